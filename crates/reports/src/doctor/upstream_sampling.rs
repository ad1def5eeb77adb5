//! Detects a ratio sampler that drops traces before they reach the server.
//!
//! Such a sampler derives a number from each trace id, and keeps the trace if the number is on one
//! side of a threshold. So if the numbers of all stored runs crowd at one end of their range, a
//! sampler has dropped the other runs.

use untaken_model::RunId;

/// The number of ways in which OpenTelemetry SDKs derive a number from a trace id.
const SAMPLER_VARIANTS: usize = 4;

/// A range is suspicious if random ids would all fall within it with less than this probability.
/// Over both ends of all variants, that is less than one false alarm in a million.
const FALSE_ALARM_PROBABILITY: f64 = 1e-7;

/// Ids that are not random, such as those from a counter, cover a far narrower range than any
/// sampler leaves. A range has to be wider than this to count as random.
const MIN_RANDOM_WIDTH: f64 = 1e-5;

#[derive(Default)]
pub(super) struct SamplerDetector {
    id_count: u32,
    ranges: [ObservedRange; SAMPLER_VARIANTS],
    highest_id: RunId,
}

/// The lowest and highest number seen, on a scale from 0 to 1.
#[derive(Default)]
struct ObservedRange {
    lowest: f64,
    highest: f64,
}

impl SamplerDetector {
    pub(super) fn add(&mut self, id: RunId) {
        for (range, number) in self.ranges.iter_mut().zip(sampler_numbers(id)) {
            if self.id_count == 0 {
                range.lowest = number;
                range.highest = number;
            } else {
                range.lowest = range.lowest.min(number);
                range.highest = range.highest.max(number);
            }
        }
        self.id_count = self.id_count.saturating_add(1);
        self.highest_id = self.highest_id.max(id);
    }

    pub(super) fn suspects_sampler(&self) -> bool {
        let ids_are_random = self
            .ranges
            .iter()
            .all(|range| range.highest - range.lowest > MIN_RANDOM_WIDTH);
        ids_are_random && self.ranges.iter().any(|range| self.is_suspicious(range))
    }

    /// Returns one of the ids that were added.
    pub(super) fn example(&self) -> RunId {
        self.highest_id
    }

    fn is_suspicious(&self, range: &ObservedRange) -> bool {
        // All numbers lie within this distance of 0, or within this distance of 1.
        let distance_from_end = range.highest.min(1.0 - range.lowest);
        distance_from_end.powf(self.id_count.into()) < FALSE_ALARM_PROBABILITY
    }
}

/// Returns the number that each variant of sampler derives from the id, on a scale from 0 to 1.
fn sampler_numbers(id: RunId) -> [f64; SAMPLER_VARIANTS] {
    let all_bits = u128::from_be_bytes(id.0);
    let last_eight_bytes = all_bits as u64;
    let last_seven_bytes = last_eight_bytes << 8;

    // Java reads the last eight bytes as a signed number, and takes its magnitude.
    let magnitude = (last_eight_bytes as i64).unsigned_abs().saturating_mul(2);

    // Node combines the four 32-bit words of the id with XOR.
    let mut combined_words = 0_u32;
    for word in 0..4 {
        combined_words ^= (all_bits >> (32 * word)) as u32;
    }

    let numbers = [
        last_eight_bytes,
        last_seven_bytes,
        magnitude,
        u64::from(combined_words) << 32,
    ];
    numbers.map(|number| number as f64 / u64::MAX as f64)
}
