//! Matrix products.

use strida_core::Result;
use strida_core::op::Op;

use crate::Tensor;
use crate::arg::common_dtype;

impl Tensor {
    /// The matrix product over the last two axes, with the axes before them broadcast, as in NumPy.
    ///
    /// A vector acts as a row on the left and as a column on the right. Any view is read where it lies, so a transposed
    /// operand costs no copy. Integers are exact and wrap, and half precision accumulates in `f32`.
    ///
    /// ```
    /// use strida::prelude::*;
    ///
    /// let a = Tensor::new([[1, 2], [3, 4]])?;
    /// assert_eq!(a.matmul(&a.transpose()).to_vec::<i32>()?, [5, 11, 11, 25]);
    ///
    /// let error = a.matmul(&Tensor::ones([3], DType::I32)?).unwrap_err();
    /// assert_eq!(error.to_string(), "matmul: inner sizes differ: i32[2, 2] @ i32[3]");
    /// # Ok::<(), strida::Error>(())
    /// ```
    pub fn matmul(&self, other: &Tensor) -> Result<Tensor> {
        if self.dtype == other.dtype {
            return Tensor::apply(&Op::Matmul, &[self, other]);
        }
        let dtype = common_dtype("matmul", &[self, other])?;
        let product = self.converted(dtype, "matmul")?.matmul(&*other.converted(dtype, "matmul")?);
        product.map_err(|error| error.with_joined(" @ ", [self.spec(), other.spec()]))
    }
}
