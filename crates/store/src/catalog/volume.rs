//! An amount of spans and log records.

use untaken_codec::Bundle;

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Volume {
    pub(crate) records: u64,
    pub(crate) bytes: u64,
}

impl Volume {
    /// How many times this has the records or the bytes of `unit`, whichever is more.
    pub(crate) fn ratio_to(self, unit: Self) -> f64 {
        let by_records = self.records as f64 / unit.records as f64;
        by_records.max(self.bytes as f64 / unit.bytes as f64)
    }

    pub(crate) fn of(bundle: &Bundle) -> Self {
        Self {
            records: bundle.record_count() as u64,
            bytes: bundle.sent_bytes() as u64,
        }
    }

    /// True if either the records or the bytes have reached the limit.
    pub(crate) fn reaches(self, limit: Self) -> bool {
        self.records >= limit.records || self.bytes >= limit.bytes
    }

    pub(crate) fn divided_by(self, divisor: u64) -> Self {
        Self {
            records: self.records / divisor,
            bytes: self.bytes / divisor,
        }
    }

    pub(crate) fn saturating_sub(self, other: Self) -> Self {
        Self {
            records: self.records.saturating_sub(other.records),
            bytes: self.bytes.saturating_sub(other.bytes),
        }
    }
}

impl std::ops::AddAssign for Volume {
    fn add_assign(&mut self, other: Self) {
        self.records += other.records;
        self.bytes += other.bytes;
    }
}

impl std::iter::Sum for Volume {
    fn sum<I: Iterator<Item = Self>>(volumes: I) -> Self {
        let mut total = Self::default();
        for volume in volumes {
            total += volume;
        }
        total
    }
}
