//! Strida's Fourier transforms, on rustfft and realfft.
