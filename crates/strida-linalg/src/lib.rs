//! Strida's decompositions of one matrix, on faer.
