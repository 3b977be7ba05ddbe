//! The stream further on than a tensor in a test can reach. The tests of the `strida` crate follow its start.

use strida_random::{GRAIN, PAIRS, Part, bits, threefry};

#[test]
fn counters_carry_into_their_high_word() {
    let (key, first) = ([7, 9], (1 << 32) - GRAIN);
    let mut blocks = vec![0u64; GRAIN + PAIRS / 2];
    // SAFETY: there is room for the elements, and the first is a multiple of the grain.
    unsafe { bits(Part { key, first, len: blocks.len(), out: blocks.as_mut_ptr().cast() }, 8) };

    let skipped = blocks.len() - PAIRS;
    let mut words = [32, 0].map(|shift| std::array::from_fn(|index| ((first + skipped + index) >> shift) as u32));
    threefry(&key.map(|word| [word; PAIRS]), &mut words, PAIRS);
    let expected = words[0].iter().zip(words[1]).map(|(&low, high)| u64::from(high) << 32 | u64::from(low));
    assert_eq!(blocks[skipped..], expected.collect::<Vec<_>>());
}
