//! Tensors in files.
//!
//! Each format has a module with `load`, `map` and `save` for plain tensors. An [`Archive`] takes its format from the
//! file's extension, and also holds metadata and quantised tensors.
//!
//! ```
//! use strida::io::safetensors;
//! use strida::prelude::*;
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("model.safetensors");
//! let weight = Tensor::new([[1u8, 2], [3, 4]])?;
//! safetensors::save(&path, [("weight", weight.transpose())])?;
//! assert_eq!(safetensors::load(&path)?["weight"].to_vec::<u8>()?, [1, 3, 2, 4]);
//! # Ok::<(), strida::Error>(())
//! ```
//!
//! - **Loading** reads into memory that the tensors own. Nothing is allocated for data that the file is too short for.
//! - **Mapping** gives tensors that borrow the file's bytes, which the system reads in when they are first used. A tensor
//!   is copied when it is first written, or at once if its bytes are unaligned, big-endian or compressed.
//! - **Saving** takes any view, and writes a new file that then takes the old one's place. So a save that fails leaves
//!   the old file whole, and tensors that were mapped from it keep their values.

mod archive;
#[cfg(feature = "burnpack")]
pub mod burnpack;
mod fault;
pub mod npy;
pub mod npz;
mod quantized;
pub mod safetensors;
mod shards;
mod sink;
mod source;
mod unique;

pub use archive::{Archive, metadata};

const _: () = assert!(cfg!(target_endian = "little"), "files are little-endian, and their bytes are used as they are");
