//! How a tensor is quantised: the format of its codes, the blocks that share a scale, and the type of the scales.

use std::fmt;
use std::str::FromStr;

use strida_core::op::quantized::Format;
use strida_core::{Error, PerAxis, Result, error};

/// The values that a scale may have, so that a file can hold it in fewer bytes. In memory it is always an `f32`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ScaleType {
    /// Those of `f32`.
    #[default]
    F32,
    /// Those of `f16`.
    F16,
    /// Those of `bf16`.
    BF16,
    /// The powers of two from 2⁻¹²⁷ to 2¹²⁷.
    UE8M0,
    /// Those of [`Format::E4M3`].
    UE4M3,
}

impl ScaleType {
    /// Every type.
    pub const ALL: [ScaleType; 5] =
        [ScaleType::F32, ScaleType::F16, ScaleType::BF16, ScaleType::UE8M0, ScaleType::UE4M3];

    /// The name that it prints as and is parsed from, such as `bf16`.
    pub const fn name(self) -> &'static str {
        match self {
            ScaleType::F32 => "f32",
            ScaleType::F16 => "f16",
            ScaleType::BF16 => "bf16",
            ScaleType::UE8M0 => "ue8m0",
            ScaleType::UE4M3 => "ue4m3",
        }
    }
}

impl fmt::Display for ScaleType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for ScaleType {
    type Err = Error;

    fn from_str(name: &str) -> Result<ScaleType> {
        ScaleType::ALL.into_iter().find(|kind| kind.name() == name).ok_or_else(|| {
            let names = ScaleType::ALL.map(ScaleType::name);
            error!(Value, "scheme", "expected one of the scale types {names:?}, not {name:?}")
        })
    }
}

/// How a tensor is quantised.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scheme {
    format: Format,
    /// Without leading ones, so that equal schemes compare equal.
    block: Option<PerAxis<usize>>,
    scale_type: ScaleType,
}

impl Scheme {
    /// The length of a block that covers its whole axis. So the block `[WHOLE]` gives each row one scale.
    pub const WHOLE: usize = usize::MAX;

    /// One scale for the whole tensor.
    pub fn per_tensor(format: Format) -> Scheme {
        Scheme { format, block: None, scale_type: ScaleType::F32 }
    }

    /// One scale for each block. `block` has its lengths along the last axes, and it has one element along the others.
    pub fn per_block(format: Format, block: impl AsRef<[usize]>) -> Scheme {
        let block = block.as_ref().iter().copied().skip_while(|&len| len == 1).collect();
        Scheme { block: Some(block), ..Scheme::per_tensor(format) }
    }

    /// The same, with scales of `scale_type` and not `f32`.
    pub fn with_scale_type(self, scale_type: ScaleType) -> Scheme {
        Scheme { scale_type, ..self }
    }

    /// The type of the codes.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The lengths of a block along the last axes, from the first that is not 1. `None` means one scale in all.
    pub fn block(&self) -> Option<&[usize]> {
        self.block.as_deref()
    }

    /// The type of the scales.
    pub fn scale_type(&self) -> ScaleType {
        self.scale_type
    }

    /// The shape of the scales of a tensor of `shape`: the number of blocks along each axis, or no axes for one scale.
    pub fn scale_shape(&self, shape: &[usize]) -> Result<Vec<usize>> {
        let block = self.lengths("scheme", shape.len())?;
        let counts = shape.iter().zip(block).map(|(len, block)| len.div_ceil(block));
        Ok(if self.block.is_some() { counts.collect() } else { Vec::new() })
    }

    /// The length of a block along each of `rank` axes.
    pub(super) fn lengths(&self, operation: &'static str, rank: usize) -> Result<PerAxis<usize>> {
        let Some(block) = self.block() else { return Ok(PerAxis::from_elem(Scheme::WHOLE, rank)) };
        if block.len() > rank || block.contains(&0) {
            return Err(error!(Value, operation, "expected a block of at most {rank} lengths above 0, not {block:?}"));
        }
        Ok(std::iter::repeat_n(1, rank - block.len()).chain(block.iter().copied()).collect())
    }

    /// The same with blocks of other `lengths`, if it has blocks.
    pub(super) fn reblocked(&self, lengths: &[usize]) -> Scheme {
        let block = self.block.as_ref().and(Scheme::per_block(self.format, lengths).block);
        Scheme { block, ..*self }
    }
}
