//! What mapping saves. This is a program of its own because it counts all the memory of the default context.

use anyhow::Result;
use strida::prelude::*;
use strida_models::{Bert, Files};

#[test]
fn loading_and_running_a_model_copies_no_weights() -> Result<()> {
    let model = Bert::load(&Files::open(Bert::DEFAULT)?)?;
    assert_eq!(strida::Context::default().memory_use().peak, 0);

    model.embed(&["Hello"])?;
    let (peak, smallest_matrix) = (strida::Context::default().memory_use().peak, 384 * 384 * size_of::<f32>());
    assert!(peak < smallest_matrix, "{peak} bytes were in use");

    // A copy of even that one would have been counted.
    let _copy = Tensor::zeros([384, 384], DType::F32).copy()?;
    assert!(strida::Context::default().memory_use().peak >= smallest_matrix);
    Ok(())
}
