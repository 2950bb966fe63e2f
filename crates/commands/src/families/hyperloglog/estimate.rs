//! From elements to registers, and from registers to a count. Both steps give Redis's results.

const INDEX_BITS: u32 = 14;
pub(super) const REGISTERS: usize = 1 << INDEX_BITS;
/// The bits of a hash that are left after its register is chosen.
const RANK_BITS: usize = 64 - INDEX_BITS as usize;

/// For each register, the highest rank seen. All are below 64.
pub(super) type Registers = [u8; REGISTERS];

/// What one element tells a sketch.
#[derive(Clone, Copy)]
pub(super) struct Observation {
    pub(super) register: usize,
    /// The position, from 1, of the lowest set bit in the rest of the hash.
    pub(super) rank: u8,
}

impl Observation {
    pub(super) fn of(element: &[u8]) -> Self {
        let hash = murmur64a(element);
        let rank = (hash >> INDEX_BITS | 1 << RANK_BITS).trailing_zeros() + 1;
        Self { register: hash as usize % REGISTERS, rank: rank as u8 }
    }
}

/// MurmurHash64A, with Redis's seed.
fn murmur64a(bytes: &[u8]) -> u64 {
    const SEED: u64 = 0xadc8_3b19;
    let scramble = |word: u64| word.wrapping_mul(0xc6a4_a793_5bd1_e995);
    let fold = |word: u64| word ^ word >> 47;

    let (words, rest) = bytes.as_chunks();
    let mut hash = words.iter().fold(SEED ^ scramble(bytes.len() as u64), |hash, word| {
        scramble(hash ^ scramble(fold(scramble(u64::from_le_bytes(*word)))))
    });
    if !rest.is_empty() {
        hash = scramble(hash ^ rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
    }
    fold(scramble(fold(hash)))
}

/// The improved estimator of Ertl, "New cardinality estimation algorithms for HyperLogLog sketches".
pub(super) fn estimate(registers: &Registers) -> u64 {
    const ALPHA: f64 = 0.5 / std::f64::consts::LN_2;
    let mut histogram = [0u32; 64];
    registers.iter().for_each(|&rank| histogram[usize::from(rank)] += 1);

    let all = REGISTERS as f64;
    let saturated = all * tau(1.0 - f64::from(histogram[RANK_BITS + 1]) / all);
    let ranked = histogram[1..=RANK_BITS].iter().rfold(saturated, |z, &n| (z + f64::from(n)) / 2.0);
    let empty = all * sigma(f64::from(histogram[0]) / all);
    match (ALPHA * all * all / (ranked + empty)).round() {
        count if count < i64::MAX as f64 => count as u64,
        // Only a forged sketch gets here.
        _ => 1 << 63,
    }
}

/// The correction for the share `x` of registers that are empty.
fn sigma(mut x: f64) -> f64 {
    if x == 1.0 {
        return f64::INFINITY;
    }
    let mut weight = 0.5;
    sum_until_stable(x, || {
        (x, weight) = (x * x, weight * 2.0);
        x * weight
    })
}

/// The correction for the share `x` of registers that are not full.
fn tau(mut x: f64) -> f64 {
    if x == 0.0 || x == 1.0 {
        return 0.0;
    }
    let mut weight = 1.0;
    let sum = sum_until_stable(1.0 - x, || {
        (x, weight) = (x.sqrt(), weight / 2.0);
        -(1.0 - x).powi(2) * weight
    });
    sum / 3.0
}

fn sum_until_stable(mut sum: f64, mut next_term: impl FnMut() -> f64) -> f64 {
    loop {
        let next = sum + next_term();
        if next == sum {
            return sum;
        }
        sum = next;
    }
}
