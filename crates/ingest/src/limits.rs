use serde::{Deserialize, Serialize};

/// How deep an attribute's arrays and maps may nest. Protobuf and JSON decoders give up only a little deeper.
pub(crate) const MAX_NESTING: usize = 30;

/// Input beyond these is refused.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// A request, before and after decompression; and one line or trace of a file.
    pub body_mib: std::num::NonZeroU16,
    /// The candidates of one decision.
    pub candidates: usize,
    /// The spans and log records of one run.
    pub spans_per_run: usize,
}

impl Limits {
    pub fn body_bytes(&self) -> usize {
        usize::from(self.body_mib.get()) << 20
    }
}

impl Default for Limits {
    fn default() -> Self {
        const { Self { body_mib: std::num::NonZeroU16::new(64).unwrap(), candidates: 10_000, spans_per_run: 250_000 } }
    }
}
