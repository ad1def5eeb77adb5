//! The form in which `untaken import` sends a batch to a server.

use bytes::Bytes;
use prost::Message;
use untaken_codec::Group;
use untaken_model::RunId;

use super::Batch;
use crate::limits::Limits;

#[derive(Message)]
#[prost(skip_debug)]
struct WireBatch {
    #[prost(message, repeated, tag = "1")]
    groups: Vec<Group>,
    #[prost(uint32, tag = "2")]
    reported_rejections: u32,
    /// For each of `groups`, the run that it belongs to.
    #[prost(bytes = "vec", repeated, tag = "3")]
    run_ids: Vec<Vec<u8>>,
}

impl Batch {
    /// Encodes the batch to be sent to a server.
    pub fn into_wire(self) -> Vec<u8> {
        let mut wire = WireBatch {
            reported_rejections: u32::try_from(self.reported_rejections).unwrap_or(u32::MAX),
            ..WireBatch::default()
        };
        for (run_id, entry) in self.runs {
            for group in entry.bundle.groups {
                wire.groups.push(group);
                wire.run_ids.push(run_id.0.to_vec());
            }
        }
        wire.encode_to_vec()
    }

    /// Decodes what [`Self::into_wire`] wrote, or returns `None` if the bytes are not a batch.
    /// Every record is validated again, because the sender may have had different limits.
    pub fn from_wire(encoded: Bytes, limits: Limits) -> Option<Self> {
        let wire = WireBatch::decode(encoded).ok()?;
        let mut batch = Self::new(limits);
        batch.reported_rejections = wire.reported_rejections.into();
        for (index, group) in wire.groups.into_iter().enumerate() {
            let run_id = wire.run_ids.get(index).and_then(|id| RunId::from_bytes(id));
            batch.add_group(run_id, group);
        }
        Some(batch)
    }
}
