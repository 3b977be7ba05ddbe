//! Draws against a scalar statement of the documented stream, against published values, and against their statistics.

use std::f64::consts::TAU;

use fastrand::Rng;
use strida::prelude::*;
use strida::random::{self, Key};
use strida::{ErrorKind, Kind, Result, Scalar};

use crate::draw::{self, fusing_from, pick, with_threads};
use crate::naive::{cast, complex, elements, epsilon};

const SEED: u64 = 0x0123_4567_89ab_cdef;
/// On both sides of a vector, a step, a batch and a thread's share.
const LENGTHS: [usize; 10] = [0, 1, 2, 15, 65, 257, 513, 2048, 4099, 70_001];
const FLOATS: [DType; 4] = [DType::F16, DType::BF16, DType::F32, DType::F64];

fn threefry(key: [u32; 2], counter: [u32; 2]) -> [u32; 2] {
    let schedule = [key[0], key[1], key[0] ^ key[1] ^ 0x1bd1_1bda];
    let (mut x, mut y) = (counter[0].wrapping_add(key[0]), counter[1].wrapping_add(key[1]));
    for round in 1..=20 {
        x = x.wrapping_add(y);
        y = y.rotate_left([13, 15, 26, 6, 17, 29, 16, 24][(round - 1) % 8]) ^ x;
        if round % 4 == 0 {
            x = x.wrapping_add(schedule[round / 4 % 3]);
            y = y.wrapping_add(schedule[(round / 4 + 1) % 3]).wrapping_add(round as u32 / 4);
        }
    }
    [x, y]
}

fn block(number: u64) -> u64 {
    let halves = |number: u64| [(number >> 32) as u32, number as u32];
    let [low, high] = threefry(halves(SEED), halves(number));
    u64::from(high) << 32 | u64::from(low)
}

fn further_bits(element: usize) -> u64 {
    block(1 << 63 | element as u64)
}

/// The first `len` words of `size` bytes in the stream of [`SEED`].
fn words(len: usize, size: usize) -> Vec<u128> {
    let bytes: Vec<u8> = (0..).flat_map(|number| block(number).to_le_bytes()).take(len * size).collect();
    bytes.chunks(size).map(|word| word.iter().rfold(0, |word, &byte| word << 8 | u128::from(byte))).collect()
}

/// The key of [`SEED`], on several threads and in memory that starts spoilt.
fn key() -> Key {
    Key::new(SEED).unwrap().words().to_context(&fusing_from(0, 3)).unwrap().try_into().unwrap()
}

fn floats(x: Result<Tensor>) -> Vec<f64> {
    x.cast(DType::F64).to_vec().unwrap()
}

/// Panics unless the counts of `outcomes` suit their `chances`, by Pearson's statistic.
fn assert_fits(outcomes: impl IntoIterator<Item = usize>, chances: &[f64]) {
    let mut counts = vec![0.0; chances.len()];
    outcomes.into_iter().for_each(|outcome| counts[outcome] += 1.0);
    let (total, freedom) = (counts.iter().sum::<f64>(), chances.len() as f64 - 1.0);
    let term = |(count, chance): (&f64, &f64)| (count - total * chance).powi(2) / (total * chance).max(1e-9);
    let statistic: f64 = counts.iter().zip(chances).map(term).sum();
    assert!(statistic < freedom + 5.0 * (2.0 * freedom).sqrt() + 5.0, "{counts:?} do not suit {chances:?}");
}

#[test]
fn threefry_gives_the_known_answers_of_random123() {
    let keys = Tensor::new([[0, 0], [u32::MAX; 2], [0x1319_8a2e, 0x0370_7344]]).unwrap();
    let counters = Tensor::new([[0, 0], [u32::MAX; 2], [0x243f_6a88, 0x85a3_08d3]]).unwrap();
    let expected = [0x6b20_0159, 0x99ba_4efe, 0x1cb9_96fc, 0xbb00_2be7, 0xc492_3a9c, 0x483d_f7a0];
    assert_eq!(random::threefry(&keys, &counters).to_vec::<u32>().unwrap(), expected);
    let [keys, counters] = [keys, counters].map(|words| words.cast(DType::I32).unwrap());
    assert_eq!(random::threefry(&keys, &counters).to_vec::<i32>().unwrap(), expected.map(u32::cast_signed));
}

#[test]
fn threefry_broadcasts_any_views() {
    let context = with_threads(3);
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let shape = draw::shape(&mut rng, if seed % 10 == 0 { 30_000 } else { 1000 });
        let [keys, counters] = [(); 2].map(|()| {
            let own: Vec<_> = shape.iter().map(|&len| pick(&mut rng, &[len, len, 1])).chain([2]).collect();
            draw::view(&mut rng, &own, DType::U32, &context)
        });
        let blocks = random::threefry(&keys, &counters).unwrap();
        let [keys, counters] = [keys, counters].map(|x| x.broadcast_to(blocks.shape()).to_vec::<u32>().unwrap());
        let pairs = keys.as_chunks().0.iter().zip(counters.as_chunks().0);
        let expected: Vec<_> = pairs.flat_map(|(&key, &counter)| threefry(key, counter)).collect();
        assert!(blocks.to_vec::<u32>().unwrap() == expected, "seed {seed}");
    }
}

#[test]
fn keys_are_those_of_jax() {
    let read = |key: Key| key.words().to_vec::<u32>().unwrap();
    let key = Key::new(42).unwrap();
    assert_eq!(key.split().unwrap().map(read), [[1_832_780_943, 270_669_613], [64_467_757, 2_916_123_636]]);
    assert_eq!(read(key.fold_in(1).unwrap()), [64_467_757, 2_916_123_636]);
    assert_eq!(read(key.fold_in(5 << 32 | 6).unwrap()), threefry([0, 42], [5, 6]));
    assert_eq!(key.split_stacked([3, 4]).unwrap().shape(), [3, 4, 2]);

    let backwards = Key::try_from(Tensor::new([42u32, 9, 0]).slice(s![..;-2]).unwrap()).unwrap();
    assert_eq!(backwards.split::<2>().unwrap().map(read), key.split().unwrap().map(read));
}

#[test]
fn bits_and_integers_follow_the_stream() {
    let key = key();
    for dtype in DType::ALL.into_iter().filter(|dtype| dtype.kind() == Kind::Integer) {
        let (lowest, highest) = dtype.integer_range().unwrap();
        for len in LENGTHS {
            let whole = words(len, dtype.size()).into_iter().map(|word| cast(Scalar::Integer(word as i128), dtype));
            let whole: Vec<_> = whole.collect();
            assert!(elements(&random::bits(&key, [len], dtype).unwrap()) == whole, "{dtype}[{len}]");
            assert!(elements(&random::integers(&key, [len], .., dtype).unwrap()) == whole, "{dtype}[{len}]");
        }
        let counts = [1, 3, 255, 50_257, (1 << 28) - 1, 1 << 28, (1 << 28) + 1, 3 << 60, u128::from(u64::MAX)];
        for count in counts.into_iter().filter(|&count| count <= (highest - lowest) as u128) {
            let (low, size) = (highest + 1 - count as i128, if count <= 1 << 28 { 4 } else { 8 });
            let scaled = |(index, word): (usize, u128)| {
                let product = word * count + ((u128::from(further_bits(index)) * count) >> 64);
                Scalar::Integer(low + (product >> (8 * size)) as i128)
            };
            let expected: Vec<_> = words(9001, size).into_iter().enumerate().map(scaled).collect();
            assert!(elements(&random::integers(&key, [9001], low.., dtype).unwrap()) == expected, "{count} of {dtype}");
        }
    }
}

#[test]
fn integers_are_even_over_small_and_awkward_ranges() {
    let (key, third) = (key(), [1.0 / 3.0; 3]);
    let thirds = |low: i128, step: i128, dtype| {
        let values = elements(&random::integers(&key, [60_000], low..low + 3 * step, dtype).unwrap());
        values.into_iter().map(move |value| if let Scalar::Integer(value) = value { value - low } else { -1 })
    };
    for (low, step, dtype) in [(1 << 40, 1, DType::I64), (0, 1 << 30, DType::U32), (-1 << 63, 1 << 62, DType::I64)] {
        assert_fits(thirds(low, step, dtype).map(|value| (value / step) as usize), &third);
        assert_fits(thirds(low, step, dtype).map(|value| (value % 3) as usize), &third);
    }
}

#[test]
fn uniform_values_follow_the_stream_and_stay_below_the_bound() {
    let key = key();
    for dtype in FLOATS {
        let (wide, size) = (dtype.compute(), dtype.compute().size());
        let (digits, round) = (if size == 4 { 24 } else { 53 }, |x: f64, dtype| cast(x.into(), dtype).to_f64());
        for (len, [low, high]) in LENGTHS.into_iter().zip([[0.0, 1.0], [-2.5, 0.0], [-7.0, -3.0]].into_iter().cycle()) {
            let got = floats(random::uniform(&key, [len], low..high, dtype));
            let last = got.iter().copied().fold(low, f64::max);
            for (got, word) in got.into_iter().zip(words(len, size)) {
                let fraction = (word >> (8 * size - digits)) as f64 / (1u64 << digits) as f64;
                let expected = round(round(low + round(fraction * (high - low), wide), wide), dtype);
                assert!(got < high && got == if expected < high { expected } else { last }, "{got} in {dtype}");
            }
        }
        let narrow = floats(random::uniform(&key, [1000], 1.0..1.0 + 2.0 * epsilon(dtype), dtype));
        assert!(narrow.iter().all(|x| [1.0, 1.0 + epsilon(dtype)].contains(x)) && narrow.contains(&1.0));
        assert_eq!(floats(random::uniform(&key, [2], 3.0..3.0, dtype)), [3.0; 2]);
    }
    let values = floats(random::uniform(&key, [200_000], 0.0..10.0, DType::F32));
    assert_fits(values.chunks(2).map(|pair| pair[0] as usize * 10 + pair[1] as usize), &[0.01; 100]);
}

#[test]
fn normal_values_follow_the_stream() {
    let key = key();
    for dtype in DType::ALL.into_iter().filter(|dtype| dtype.kind() >= Kind::Float) {
        let (wide, parts) = (dtype.real().compute(), dtype.size() / dtype.real().size());
        let unit = 0.5f64.powi(8 * wide.size() as i32);
        for len in LENGTHS {
            let got = elements(&random::normal(&key, [len], dtype).unwrap());
            let got: Vec<_> =
                got.into_iter().flat_map(|x| [complex(x).re, complex(x).im].into_iter().take(parts)).collect();
            for (got, pair) in got.chunks(2).zip(words(len * parts + 1, wide.size()).chunks(2)) {
                let fraction = cast(((pair[0] | 1) as f64 * unit).into(), wide).to_f64();
                let (radius, angle) = ((-2.0 / parts as f64 * fraction.ln()).sqrt(), pair[1] as f64 * unit * TAU);
                for (got, expected) in got.iter().zip([radius * angle.cos(), radius * angle.sin()]) {
                    let error = radius * (epsilon(dtype) + 6.0 * epsilon(wide));
                    assert!((got - expected).abs() <= error, "{got} is not {expected} in {dtype}[{len}]");
                }
            }
        }
    }
}

#[test]
fn normal_values_have_the_right_tails() {
    // The chances of a magnitude from 0 to 1, from 1 to 2, and so on.
    let bands = [0.682_689_492, 0.271_810_244, 0.042_800_468, 0.002_636_454, 6.276_918e-5, 5.733e-7];
    for dtype in [DType::F32, DType::F64] {
        let values = floats(random::normal(&key(), [4_000_000], dtype));
        assert_fits(values.iter().map(|x| x.abs() as usize), &bands);
        let signs = |four: &[f64]| four.iter().fold(0, |bits, &x| bits << 1 | usize::from(x < 0.0));
        assert_fits(values.chunks(4).map(signs), &[1.0 / 16.0; 16]);
    }
}

#[test]
fn flips_follow_the_stream_with_one_chance_or_many() {
    let (key, mut rng) = (key(), Rng::with_seed(1));
    let expected = |chances: &[f64]| -> Vec<bool> {
        let fraction = |(index, byte): (usize, u128)| byte << 53 | u128::from(further_bits(index) >> 11);
        let fractions = words(chances.len(), 1).into_iter().enumerate().map(fraction);
        fractions.zip(chances).map(|(fraction, p)| fraction < (p * (1u64 << 61) as f64).ceil() as u128).collect()
    };
    for len in LENGTHS {
        for p in [0.0, 0.001, 0.3, 0.5, 0.999, 1.0] {
            assert!(
                random::bernoulli(&key, p, [len]).to_vec::<bool>().unwrap() == expected(&vec![p; len]),
                "{p} in {len}"
            );
        }
        // These chances all tie with their byte of the stream.
        let tied: Vec<_> = words(len, 1).into_iter().map(|byte| (byte as f64 + rng.f64()) / 256.0).collect();
        let flips = random::bernoulli(&key, Tensor::from_slice(&tied, [len]), [len]);
        assert!(flips.to_vec::<bool>().unwrap() == expected(&tied), "{len} ties");
    }
    for dtype in FLOATS.repeat(20) {
        let shape = draw::shape(&mut rng, 5000);
        let p = draw::partner(&mut rng, &shape, dtype, key.words().context());
        let flips = random::bernoulli(&key, &p, &shape).to_vec::<bool>().unwrap();
        assert!(flips == expected(&floats(p.broadcast_to(&shape))), "{:?}", p.layout());
    }
}

#[test]
fn a_chance_far_below_one_in_256_is_honoured() {
    let flips = random::bernoulli(&key(), 1e-4, [8_000_000]).to_vec::<bool>().unwrap();
    assert_fits(flips.into_iter().map(usize::from), &[1.0 - 1e-4, 1e-4]);
}

#[test]
fn categories_come_with_their_chances_by_counting_and_by_searching() {
    let mut rng = Rng::with_seed(2);
    for (categories, dtype) in [(5, DType::F32), (40, DType::BF16), (40, DType::F64)] {
        let logit = |index| if index % 4 == 0 || index == 39 { f64::NEG_INFINITY } else { rng.f64() * 3.0 + 100.0 };
        let columns =
            Tensor::from_vec((0..categories).flat_map(|index| [index; 3]).map(logit).collect(), [categories, 3]);
        let columns = columns.cast(dtype).unwrap();
        let shared = random::categorical(&key(), &columns, 0, Some(&[20_000, 3])).unwrap();
        let own =
            random::categorical(&key(), &columns.broadcast_to([20_000, categories, 3]).unwrap(), 1, None).unwrap();
        for (draws, column) in [shared, own].iter().flat_map(|draws| [0, 1, 2].map(|column| (draws, column))) {
            let weights: Vec<_> = floats(columns.slice(s![.., column])).iter().map(|logit| logit.exp()).collect();
            let chances: Vec<_> = weights.iter().map(|weight| weight / weights.iter().sum::<f64>()).collect();
            assert_fits(
                draws.slice(s![.., column]).to_vec::<i64>().unwrap().into_iter().map(|at| at as usize),
                &chances,
            );
        }
    }
}

#[test]
fn logits_that_are_not_finite_still_give_a_position() {
    for categories in [4, 30] {
        let mut logits = Tensor::zeros([4, categories], DType::F32).unwrap();
        logits.slice_assign(s![0, 2], f32::INFINITY).unwrap();
        logits.slice_assign(s![1, 1], f32::NAN).unwrap();
        logits.slice_assign(s![2..], f32::NEG_INFINITY).unwrap();
        logits.slice_assign(s![3, -1], -1e30).unwrap();
        let draws = random::categorical(&key(), &logits, -1, Some(&[50, 4])).to_vec::<i64>().unwrap();
        assert!(draws.iter().all(|position| (0..categories as i64).contains(position)));
        assert!(draws.chunks(4).all(|row| row[0] == 2 && row[3] == categories as i64 - 1));
    }
    let draw = |shape: [usize; 2]| random::categorical(&key(), &Tensor::zeros(shape, DType::I32).unwrap(), 1, None);
    assert_eq!(draw([2, 1]).to_vec::<i64>().unwrap(), [0, 0]);
    assert_eq!(draw([0, 30]).unwrap().shape(), [0]);
    assert_eq!(draw([2, 0]).unwrap_err().kind(), ErrorKind::Value);
}

#[test]
fn every_order_is_as_likely() {
    let key = Key::new(SEED).unwrap();
    let orders = (0..3000).map(|index| random::permutation(&key.fold_in(index).unwrap(), 3).to_vec::<i64>().unwrap());
    assert_fits(orders.map(|order| 2 * order[0] as usize + usize::from(order[1] > order[2])), &[1.0 / 6.0; 6]);
    for len in LENGTHS {
        let (ranks, mut expected) = (words(len, 8), Vec::from_iter(0..len as i64));
        expected.sort_by_key(|&index| ranks[index as usize]);
        assert!(random::permutation(&key, len).to_vec::<i64>().unwrap() == expected, "{len}");
    }
    let x = Tensor::arange(0, 20, 1, DType::I64).reshape([2, 10]).unwrap();
    let expected = x.slice(s![.., ..1]).add(random::permutation(&key, 10)).to_vec::<i64>().unwrap();
    assert_eq!(random::shuffle(&key, &x, -1).to_vec::<i64>().unwrap(), expected);
}

#[test]
fn bad_arguments_are_errors() {
    let (key, kind) = (key(), |result: Result<Tensor>| result.unwrap_err().kind());
    let message = random::normal(&key, [2], DType::I32).unwrap_err().to_string();
    assert_eq!(message, "normal: expected a float or complex dtype, not i32: u32[2]");
    assert_eq!(kind(random::uniform(&key, [2], 0.0..1.0, DType::C64)), ErrorKind::DType);
    assert_eq!(kind(random::bits(&key, [2], DType::Bool)), ErrorKind::DType);
    for (low, high) in [(1.0, 0.0), (0.0, f64::NAN), (0.0, 1e39), (-3e38, 3e38), (f64::INFINITY, f64::INFINITY)] {
        assert_eq!(kind(random::uniform(&key, [0], low..high, DType::F32)), ErrorKind::Value);
    }
    assert_eq!(kind(random::integers(&key, [2], 3..3, DType::I8)), ErrorKind::Value);
    assert_eq!(kind(random::integers(&key, [2], 0..=128, DType::I8)), ErrorKind::Overflow);
    assert_eq!(kind(random::integers(&key, [2], i128::MIN..=i128::MAX, DType::I64)), ErrorKind::Overflow);
    assert_eq!(kind(random::bernoulli(&key, 1.5, [2])), ErrorKind::Value);
    assert_eq!(kind(random::bernoulli(&key, f64::NAN, [2])), ErrorKind::Value);
    assert_eq!(kind(random::bernoulli(&key, Tensor::new([0.5; 3]), [2])), ErrorKind::Shape);
    assert_eq!(kind(random::normal(&key, [1 << 40, 1 << 40], DType::F32)), ErrorKind::Shape);
    assert_eq!(kind(random::normal(&key, [1 << 48], DType::F32)), ErrorKind::Memory);

    let three = Tensor::new([1u32, 2, 3]).unwrap();
    assert_eq!(kind(random::threefry(key.words(), &three)), ErrorKind::Shape);
    assert_eq!(kind(random::threefry(key.words(), &Tensor::new([1, 2]).unwrap())), ErrorKind::DType);
    assert_eq!(Key::try_from(three).unwrap_err().to_string(), "key: expected a key, which is u32[2]: u32[3]");
}
