//! Linear algebra, judged by residuals on matrices of every troublesome kind, and by closed forms.

mod composed;
mod edges;
mod extremes;
mod factors;
mod matrices;
mod norms;
mod spectra;
