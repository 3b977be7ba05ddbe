//! Finds the true bytes of a mask, eight at a time and with no branch on any one of them.

use strida_simd::dispatch;

/// The most bytes that [`true_places`] takes at once.
pub const MASK_BLOCK: usize = 4096;
/// Bytes that are skipped together if all are false. Fewer skip more, and mispredict more often.
const SKIP: usize = 64;

/// For each byte, the places of its set bits.
static PLACES: [[u16; 8]; 256] = {
    let (mut table, mut bits) = ([[0; 8]; 256], 0);
    while bits < 256 {
        let (mut left, mut count) = (bits, 0);
        while left != 0 {
            table[bits][count] = left.trailing_zeros() as u16;
            (left, count) = (left & (left - 1), count + 1);
        }
        bits += 1;
    }
    table
};

/// The number of bytes that are not zero.
pub fn count_true(mask: &[u8]) -> usize {
    #[inline(always)]
    fn count(mask: &[u8]) -> usize {
        // Counts that fit a byte take a vector's whole width.
        let (groups, rest) = mask.as_chunks::<128>();
        let mut total = rest.iter().filter(|&&byte| byte != 0).count();
        for group in groups {
            total += usize::from(group.iter().fold(0, |count: u8, &byte| count + byte.min(1)));
        }
        total
    }
    dispatch!(_simd => count(mask))
}

/// The places of the bytes of `mask` that are not zero, in `room`.
///
/// # Panics
///
/// The mask is longer than [`MASK_BLOCK`].
pub fn true_places<'a>(mask: &[u8], room: &'a mut [u16; MASK_BLOCK + 8]) -> &'a [u16] {
    #[inline(always)]
    fn find(mask: &[u8], room: &mut [u16; MASK_BLOCK + 8]) -> usize {
        let ((groups, rest), mut count) = (mask.as_chunks::<SKIP>(), 0);
        let mut last = [0; SKIP];
        last[..rest.len()].copy_from_slice(rest);
        for (number, group) in groups.iter().chain([&last]).enumerate() {
            if *group == [0; SKIP] {
                continue;
            }
            for (place, &bytes) in (number * SKIP..).step_by(8).zip(group.as_chunks::<8>().0) {
                let bits = true_bits(u64::from_le_bytes(bytes));
                for (slot, bit) in room[count..count + 8].iter_mut().zip(PLACES[usize::from(bits)]) {
                    *slot = place as u16 + bit;
                }
                count += bits.count_ones() as usize;
            }
        }
        count
    }
    assert!(mask.len() <= MASK_BLOCK);
    let count = dispatch!(_simd => find(mask, room));
    &room[..count]
}

/// A bit for each byte of `word`, set if the byte is not zero.
#[inline(always)]
fn true_bits(word: u64) -> u8 {
    const LOW: u64 = 0x7f7f_7f7f_7f7f_7f7f;
    let tops = (((word & LOW) + LOW) | word) & !LOW;
    // The product has each byte's top bit shifted to its own place in the highest byte.
    (tops.wrapping_mul(0x0002_0408_1020_4081) >> 56) as u8
}
