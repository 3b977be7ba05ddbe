//! Strida's decompositions of small matrices, one in each lane of a vector.
