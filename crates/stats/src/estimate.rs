//! An estimate with its confidence interval, and the standard intervals for shares.

use serde::{Deserialize, Deserializer, Serialize};

/// The quantile of the normal distribution for a two-sided 95% interval.
pub const Z_95: f64 = 1.959_964;
/// The quantile of the normal distribution for a two-sided 99% interval.
pub const Z_99: f64 = 2.575_829;

/// An estimated value, with the lower and upper ends of its confidence interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Estimate {
    /// Null if nothing was decided, so that only the interval is known.
    // In memory that is NaN, which carries over to any difference that is worked out from it.
    #[serde(deserialize_with = "null_as_nan")]
    #[schemars(with = "Option<f64>")]
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

fn null_as_nan<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or(f64::NAN))
}

impl Estimate {
    /// A chance that is known to be 1.
    pub const CERTAIN: Self = Self {
        value: 1.0,
        low: 1.0,
        high: 1.0,
    };

    /// A share for which there is no evidence.
    pub(crate) const UNKNOWN_SHARE: Self = Self {
        value: f64::NAN,
        low: 0.0,
        high: 1.0,
    };

    /// `None` if nothing was decided, so that only the interval is known.
    pub fn measured_value(self) -> Option<f64> {
        (!self.value.is_nan()).then_some(self.value)
    }

    /// Returns a share that was observed in a sample of size `n`, with Wilson's score interval. `z`
    /// sets the confidence level.
    pub(crate) fn wilson(share: f64, n: f64, z: f64) -> Self {
        let centre = share + z * z / (2.0 * n);
        let margin = z * (share * (1.0 - share) / n + z * z / (4.0 * n * n)).sqrt();
        let scale = 1.0 + z * z / n;

        // At the extremes, the formula could miss 0 or 1 by a rounding error.
        let low = if share <= 0.0 {
            0.0
        } else {
            (centre - margin) / scale
        };
        let high = if share >= 1.0 {
            1.0
        } else {
            (centre + margin) / scale
        };
        Self {
            value: share,
            low,
            high,
        }
    }

    /// Subtracts another share from this share. The result has Newcombe's interval, which is built
    /// from the Wilson intervals of the two shares.
    #[must_use]
    pub fn minus(self, other: Self) -> Self {
        let value = self.value - other.value;
        if value.is_nan() {
            return Self {
                value,
                low: self.low - other.high,
                high: self.high - other.low,
            };
        }

        let margin_below = (self.value - self.low).hypot(other.high - other.value);
        let margin_above = (self.high - self.value).hypot(other.value - other.low);
        Self {
            value,
            low: (value - margin_below).max(-1.0),
            high: (value + margin_above).min(1.0),
        }
    }
}
