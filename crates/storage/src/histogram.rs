//! Counts durations by size.

use std::ops::{AddAssign, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

const BUCKETS: usize = Histogram::BOUNDS_US.len() + 1;

/// Unlike the histograms of Prometheus's library, it counts a whole pipeline in one step, and those
/// of several nodes or moments can be added and subtracted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    /// The last is for durations past every bound.
    pub counts: [u64; BUCKETS],
    pub sum_us: u64,
}

impl Histogram {
    /// The longest duration in each bucket.
    #[rustfmt::skip]
    pub const BOUNDS_US: [u64; 27] = [
        5, 10, 20, 30, 50, 70, 100, 200, 300, 500, 700,
        1_000, 2_000, 3_000, 5_000, 7_000, 10_000, 20_000, 30_000, 50_000,
        100_000, 150_000, 250_000, 500_000, 1_000_000, 2_000_000, 5_000_000,
    ];

    #[inline]
    pub fn record(&mut self, duration: Duration, times: u64) {
        let us = duration.as_micros() as u64;
        self.counts[Self::BOUNDS_US.partition_point(|bound| *bound < us)] += times;
        self.sum_us += us * times;
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Estimates the duration that `share` of those counted stay within. `None` if there are none.
    pub fn quantile_us(&self, share: f64) -> Option<u64> {
        let (mut rank, mut low) = (share * self.count() as f64, 0);
        for (&count, high) in self.counts.iter().zip(Self::BOUNDS_US) {
            if count > 0 && rank <= count as f64 {
                return Some(low + ((high - low) as f64 * rank / count as f64).ceil() as u64);
            }
            (rank, low) = (rank - count as f64, high);
        }
        (self.count() > 0).then_some(low)
    }
}

impl AddAssign<&Histogram> for Histogram {
    fn add_assign(&mut self, other: &Self) {
        self.counts.iter_mut().zip(other.counts).for_each(|(count, more)| *count += more);
        self.sum_us += other.sum_us;
    }
}

/// What has been counted since an earlier copy was made.
impl Sub for &Histogram {
    type Output = Histogram;

    fn sub(self, earlier: Self) -> Histogram {
        let counts = std::array::from_fn(|bucket| self.counts[bucket] - earlier.counts[bucket]);
        Histogram { counts, sum_us: self.sum_us - earlier.sum_us }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_fall_in_the_bucket_of_their_rank() {
        let mut histogram = Histogram::default();
        assert_eq!(histogram.quantile_us(0.5), None);

        histogram.record(Duration::from_micros(150), 100);
        let earlier = histogram.clone();
        assert_eq!(histogram.quantile_us(0.5), Some(150));

        histogram.record(Duration::from_secs(60), 2);
        assert_eq!(histogram.quantile_us(0.99), Some(5_000_000));

        let mut recent = &histogram - &earlier;
        assert_eq!((recent.count(), recent.sum_us), (2, 120_000_000));
        recent += &earlier;
        assert_eq!(recent, histogram);
    }
}
