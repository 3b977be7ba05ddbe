//! The tables of kernels, from which the four public modules are generated.
//!
//! A row is a kernel's documentation, its name, its number of operands, and how many registers it interleaves. More of
//! them hide more latency, until they spill, and cost build time.

use crate::lanes::Pair;

pub(crate) type X1<V> = V;
pub(crate) type X2<V> = Pair<V>;
pub(crate) type X4<V> = Pair<X2<V>>;
pub(crate) type X8<V> = Pair<X4<V>>;

/// Defines the kernels of `$family`'s functions, which take a `$group` of `$register`s.
macro_rules! kernels {
    ($family:ident, $group:ident, $register:ident: $($(#[$doc:meta])* $name:ident $arity:tt $width:ident,)*) => {
        $($(#[$doc])*
        ///
        /// # Safety
        ///
        #[doc = concat!("As for a [`Kernel`](crate::Kernel) with ", $arity, " operand(s) of this module's type.")]
        pub unsafe fn $name(out: *mut u8, operands: *const $crate::Operand, len: usize) {
            use $crate::lanes::$register;
            use $crate::map::{Function, Group, map};

            struct This;
            impl<V: $crate::lanes::Lanes> Function<$group<V>, $arity> for This {
                #[inline(always)]
                fn apply(operands: [$group<V>; $arity]) -> impl Group {
                    kernels!(@call $family::$name, operands, $arity)
                }
            }

            #[inline(always)]
            unsafe fn run<S: strida_simd::Simd>(simd: S, out: *mut u8, operands: *const $crate::Operand, len: usize) {
                type Wide<S> = $group<$crate::table::$width<$register<S>>>;
                // SAFETY: the caller's promise is the same.
                unsafe { map::<S, This, Wide<S>, $group<$register<S>>, $arity>(simd, out, operands, len) }
            }
            // SAFETY: the caller's promise is the same.
            strida_simd::dispatch!(simd => unsafe { run(simd, out, operands, len) })
        })*
    };
    (@call $function:path, $operands:ident, 1) => { $function($operands[0]) };
    (@call $function:path, $operands:ident, 2) => { $function($operands[0], $operands[1]) };
}

macro_rules! real_kernels {
    ($register:ident) => {
        use $crate::real;
        use $crate::table::X1;

        kernels! { real, X1, $register:
            /// `1 / sqrt(x)`.
            rsqrt 1 X1,
            /// `e` to the power `x`.
            exp 1 X4,
            /// 2 to the power `x`, exact for a whole `x`.
            exp2 1 X4,
            /// `exp(x) - 1`, accurate near zero.
            expm1 1 X2,
            /// The natural logarithm.
            log 1 X4,
            /// The logarithm to base 2, exact for a power of two.
            log2 1 X2,
            /// The logarithm to base 10, exact for a power of ten.
            log10 1 X2,
            /// `log(1 + x)`, accurate near zero.
            log1p 1 X2,
            /// The sine.
            sin 1 X4,
            /// The cosine.
            cos 1 X4,
            /// The tangent.
            tan 1 X2,
            /// The inverse sine.
            asin 1 X2,
            /// The inverse cosine.
            acos 1 X2,
            /// The inverse tangent.
            atan 1 X2,
            /// The hyperbolic sine.
            sinh 1 X2,
            /// The hyperbolic cosine.
            cosh 1 X2,
            /// The hyperbolic tangent.
            tanh 1 X8,
            /// The inverse hyperbolic sine.
            asinh 1 X2,
            /// The inverse hyperbolic cosine.
            acosh 1 X2,
            /// The inverse hyperbolic tangent.
            atanh 1 X2,
            /// The error function.
            erf 1 X4,
            /// `1 / (1 + exp(-x))`.
            sigmoid 1 X4,
            /// `x / (1 + exp(-x))`.
            silu 1 X4,
            /// `x` times the standard normal distribution function at `x`.
            gelu 1 X4,
            /// `x (1 + tanh(sqrt(2/π) (x + 0.044715 x^3))) / 2`.
            gelu_tanh 1 X8,
            /// `x` to the power `y`, exact if the result can be represented.
            pow 2 X4,
            /// The angle of the point whose ordinate is the first operand and whose abscissa is the second.
            atan2 2 X4,
            /// `sqrt(x^2 + y^2)`, without overflow or underflow on the way.
            hypot 2 X1,
            /// `log(exp(x) + exp(y))`, without overflow on the way.
            logaddexp 2 X2,
            /// The exact remainder with the sign of `x`, as C's `fmod`.
            fmod 2 X1,
            /// The remainder with the sign of `y`, as Python's `%`. A zero `y` gives NaN.
            remainder 2 X1,
            /// The quotient that goes with [`remainder`], as NumPy's `//`. A zero `y` gives `x / y`.
            floor_divide 2 X1,
            /// The quotient that goes with [`fmod`]: the exact one, rounded towards zero.
            trunc_divide 2 X1,
        }
    };
}

macro_rules! complex_kernels {
    ($register:ident) => {
        use $crate::complex::{self, Complex, Interleaved};

        kernels! { complex, Complex, $register:
            /// The principal square root.
            sqrt 1 X1,
            /// `1 / sqrt(z)`.
            rsqrt 1 X1,
            /// `1 / z`.
            reciprocal 1 X1,
            /// `z / abs(z)`, and zero at zero.
            sign 1 X1,
            /// `e` to the power `z`.
            exp 1 X4,
            /// 2 to the power `z`.
            exp2 1 X1,
            /// `exp(z) - 1`, accurate near zero.
            expm1 1 X1,
            /// The principal natural logarithm.
            log 1 X1,
            /// The principal logarithm to base 2.
            log2 1 X1,
            /// The principal logarithm to base 10.
            log10 1 X1,
            /// `log(1 + z)`, accurate near zero.
            log1p 1 X1,
            /// The sine.
            sin 1 X1,
            /// The cosine.
            cos 1 X1,
            /// The tangent.
            tan 1 X2,
            /// The hyperbolic sine.
            sinh 1 X1,
            /// The hyperbolic cosine.
            cosh 1 X1,
            /// The hyperbolic tangent.
            tanh 1 X2,
            /// The principal inverse sine.
            asin 1 X1,
            /// The principal inverse cosine.
            acos 1 X1,
            /// The principal inverse tangent.
            atan 1 X1,
            /// The principal inverse hyperbolic sine.
            asinh 1 X1,
            /// The principal inverse hyperbolic cosine.
            acosh 1 X1,
            /// The principal inverse hyperbolic tangent.
            atanh 1 X2,
            /// The modulus, which is a real number.
            abs 1 X1,
            /// The argument, which is a real number from −π to π.
            angle 1 X1,
            /// The quotient, without overflow or underflow on the way.
            divide 2 X1,
            /// `exp(w log(z))`, or repeated multiplication if `w` is a whole number from −64 to 64.
            pow 2 X1,
        }

        kernels! { complex, Interleaved, $register:
            /// The product by the plain formula. Exchanging the operands changes no bit.
            multiply 2 X2,
        }
    };
}
