//! Tests of every routine against residuals in double precision, and of its bits against other ways to run it.

mod accuracy;
mod independence;
mod matrix;
mod run;
mod samples;
mod special;

use strida_element::DType;

const DTYPES: [DType; 4] = [DType::F32, DType::F64, DType::C64, DType::C128];
