//! Maps from elements' bits to integers with the same order.
//!
//! A *code* can be turned back into the bits, so it tells the two zeros apart, and each NaN from the others. A *key*
//! is the same for all elements that compare equal. In both, every NaN is above infinity.

use strida_element::{DType, Kind};
use strida_simd::dispatch;

use crate::int::Int;

/// How to order a dtype whose elements, or whose real and imaginary parts, have the bits of a `B`.
#[derive(Clone, Copy)]
pub(crate) struct Format<B> {
    kind: Kind,
    /// The bits of infinity. Any greater magnitude is NaN.
    infinity: B,
    /// The bits that count downwards in a negative number.
    magnitude: B,
    /// Subtracting this wraps the patterns that belong last, negative NaNs or large unsigned integers, to the top.
    rotation: B,
    /// All ones to reverse the order.
    flip: B,
}

impl<B: Int> Format<B> {
    #[inline]
    pub(crate) fn new(dtype: DType, descending: bool) -> Format<B> {
        let fraction = B::wrap(match dtype.real() {
            DType::BF16 => (1 << 7) - 1,
            DType::F16 => (1 << 10) - 1,
            DType::F32 => (1 << 23) - 1,
            DType::F64 => (1 << 52) - 1,
            _ => 0,
        });
        let (magnitude, rotation) = match dtype.kind() {
            Kind::Float | Kind::Complex => (B::MAX, fraction),
            Kind::Integer if !dtype.is_unsigned() => (B::ZERO, B::ZERO),
            Kind::Integer | Kind::Bool => (B::ZERO, B::MIN),
        };
        let flip = if descending { !B::ZERO } else { B::ZERO };
        Format { kind: dtype.kind(), infinity: B::MAX ^ fraction, magnitude, rotation, flip }
    }

    /// The number of keys that an element has. The second decides where the first are equal.
    pub(crate) fn parts(self) -> usize {
        if self.kind == Kind::Complex { 2 } else { 1 }
    }

    /// Whether elements with different bits can compare equal in a sort by code.
    pub(crate) fn is_float(self) -> bool {
        self.kind == Kind::Float
    }

    /// Turns sign and magnitude into two's complement less one, or back.
    #[inline(always)]
    fn fold(self, bits: B) -> B {
        bits ^ ((bits >> (B::BITS - 1)) & self.magnitude)
    }

    #[inline(always)]
    fn code(self, bits: B) -> B {
        self.fold(bits).minus(self.rotation) ^ self.flip
    }

    /// The element that has `code`.
    #[inline(always)]
    pub(crate) fn element(self, code: B) -> B {
        self.fold((code ^ self.flip).plus(self.rotation))
    }

    /// The ascending key of NaN, which is a quiet one's bits. It ends in zeros, as round numbers' keys do.
    #[inline(always)]
    fn nan(self) -> B {
        self.infinity | (self.infinity >> 1)
    }

    /// The ascending key of a float.
    #[inline(always)]
    fn level(self, bits: B) -> B {
        let magnitude = bits & B::MAX;
        let signed = if bits < B::ZERO { B::ZERO.minus(magnitude) } else { magnitude };
        if magnitude > self.infinity { self.nan() } else { signed }
    }

    /// NumPy's order: by real and then imaginary part, then those where only the imaginary part is NaN, only the real
    /// part, and both.
    #[inline(always)]
    fn complex_keys(self, [real, imag]: [B; 2]) -> [B; 2] {
        let (real, imag, nan) = (self.level(real), self.level(imag), self.nan());
        let major = if imag == nan { nan.minus(B::wrap(1)) } else { real };
        if real == nan { [nan, imag] } else { [major, if imag == nan { real } else { imag }] }
    }

    /// Writes the codes of real `elements`. Says whether one may compare equal to an element with other bits.
    pub(crate) fn encode(self, elements: &[B], codes: &mut [B::Key]) -> bool {
        let has_twins = dispatch!(_simd => {
            let mut twins = B::ZERO;
            for (code, &bits) in codes.iter_mut().zip(elements) {
                *code = self.code(bits).widen();
                // Only NaN makes the first negative, and only −0 the second.
                twins |= self.infinity.minus(bits & B::MAX) | (bits & B::ZERO.minus(bits));
            }
            twins < B::ZERO
        });
        has_twins && self.is_float()
    }

    /// Undoes [`encode`](Self::encode).
    pub(crate) fn decode(self, codes: &[B::Key], elements: &mut [B]) {
        dispatch!(_simd => for (bits, &code) in elements.iter_mut().zip(codes) {
            *bits = self.element(B::wrap(code.into()));
        });
    }

    /// Writes the keys of `elements`. Only complex numbers have `minor` ones.
    pub(crate) fn keys(self, elements: &[B], major: &mut [B::Key], minor: &mut [B::Key]) {
        #[inline(always)]
        fn map<B: Int>(elements: &[B], keys: &mut [B::Key], key_of: impl Fn(B) -> B) {
            for (key, &bits) in keys.iter_mut().zip(elements) {
                *key = key_of(bits).widen();
            }
        }
        dispatch!(_simd => match self.kind {
            Kind::Bool if B::BITS == 8 => map(elements, major, |bits| B::from(bits != B::ZERO) ^ self.flip),
            Kind::Float if B::BITS >= 16 => map(elements, major, |bits| self.level(bits) ^ self.flip),
            Kind::Complex if B::BITS >= 32 => {
                for ((major, minor), &parts) in major.iter_mut().zip(minor).zip(elements.as_chunks().0) {
                    let [first, second] = self.complex_keys(parts);
                    (*major, *minor) = ((first ^ self.flip).widen(), (second ^ self.flip).widen());
                }
            }
            _ => map(elements, major, |bits| bits ^ self.rotation ^ self.flip),
        });
    }

    /// Puts the zeros and the NaNs of floats that were `sorted` by code back in the order that they had in `original`.
    pub(crate) fn restore_twins(self, original: &[B], sorted: &mut [B]) {
        let key = |bits: B| self.level(bits) ^ self.flip;
        for twin in [B::ZERO, self.nan()].map(key) {
            let run =
                sorted.partition_point(|&bits| key(bits) < twin)..sorted.partition_point(|&bits| key(bits) <= twin);
            let run = &mut sorted[run];
            if run.first() != run.last() {
                let twins = original.iter().copied().filter(|&bits| key(bits) == twin);
                run.iter_mut().zip(twins).for_each(|(place, bits)| *place = bits);
            }
        }
    }
}
