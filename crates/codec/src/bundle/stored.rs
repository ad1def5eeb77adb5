//! The bytes that a bundle is stored as.
//!
//! Encoding has three steps, which decoding undoes in reverse order:
//!
//! 1. [`repeats`] cuts out of each record the long range that it shares with an earlier record.
//! 2. The groups and the list of repeats are encoded as a [`StoredBundle`].
//! 3. [`stamps`](super::stamps) moves the ids and times out of those bytes and into a [`Trailer`],
//!    which is appended.

use bytes::Bytes;
use prost::Message;
use untaken_privacy::Plaintext;

use super::Group;
use super::repeats::{self, Repeat};
use super::stamps::Stamps;

// An estimate of a trailer's size, which is used only to size the buffer.
const TRAILER_BASE_BYTES: usize = 64;
const TRAILER_BYTES_PER_RECORD: usize = 32;

#[derive(Message)]
#[prost(skip_debug)]
pub(super) struct StoredBundle {
    #[prost(message, repeated, tag = "1")]
    groups: Vec<Group>,
    #[prost(message, repeated, tag = "2")]
    repeats: Vec<Repeat>,
}

/// Follows a [`StoredBundle`] directly. The two messages use different field numbers, so either can
/// be decoded from the combined bytes: protobuf skips the fields of the other.
#[derive(Message)]
struct Trailer {
    #[prost(message, optional, tag = "3")]
    stamps: Option<Stamps>,
}

impl StoredBundle {
    /// Cuts the repeated ranges out of the records. See [`repeats::extract`] for `inspect`.
    pub(super) fn new(mut groups: Vec<Group>, inspect: impl FnMut(&[u8])) -> Self {
        let repeats = repeats::extract(all_records_mut(&mut groups), inspect);
        Self { groups, repeats }
    }

    pub(super) fn to_plaintext(&self) -> Plaintext {
        let record_count: usize = self.groups.iter().map(Group::record_count).sum();
        let trailer_bytes = TRAILER_BASE_BYTES + TRAILER_BYTES_PER_RECORD * record_count;
        let mut bytes = Vec::with_capacity(self.encoded_len() + trailer_bytes);

        // Encoding fails only if the buffer is full, and a `Vec` grows as needed.
        _ = self.encode(&mut bytes);
        let stamps = Stamps::extract(&mut bytes);
        let trailer = Trailer {
            stamps: Some(stamps),
        };
        _ = trailer.encode(&mut bytes);
        Plaintext::new(bytes)
    }
}

/// Returns the groups with their records as they were sent, or `None` if the bytes are invalid.
pub(super) fn decode_groups(stored: &[u8]) -> Option<Vec<Group>> {
    let mut bytes = stored.to_vec();
    let trailer = Trailer::decode(stored).ok()?;
    if let Some(stamps) = trailer.stamps {
        stamps.restore(&mut bytes)?;
    }
    let mut bundle = StoredBundle::decode(Bytes::from(bytes)).ok()?;
    if !bundle.repeats.is_empty() {
        let mut records: Vec<&mut Bytes> = all_records_mut(&mut bundle.groups).collect();
        repeats::restore(&bundle.repeats, &mut records)?;
    }
    Some(bundle.groups)
}

/// Yields the records in the order by which a [`Repeat`] numbers them.
fn all_records_mut(groups: &mut [Group]) -> impl Iterator<Item = &mut Bytes> {
    groups
        .iter_mut()
        .flat_map(|group| group.spans.iter_mut().chain(&mut group.logs))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bundle::Bundle;
    use crate::proto::{LogRecord, Span, encode};

    fn span(id: u8, parent_id: u8, start: u64) -> Bytes {
        encode(&Span {
            trace_id: vec![0xaa; 16].into(),
            span_id: vec![id; 8].into(),
            parent_span_id: vec![parent_id; 8].into(),
            start,
            end: start + 5,
            name: "a".into(),
            ..Span::default()
        })
    }

    fn log() -> Bytes {
        encode(&LogRecord {
            trace_id: vec![0xaa; 16].into(),
            span_id: vec![3; 8].into(),
            time: 1001,
            ..LogRecord::default()
        })
    }

    fn store(spans: &[Bytes], logs: &[Bytes]) -> Plaintext {
        let group = Group {
            spans: spans.into(),
            logs: logs.into(),
            ..Group::default()
        };
        Bundle::from_groups(vec![group]).into_plaintext()
    }

    fn assert_decodes_to(plaintext: &Plaintext, spans: &[Bytes], logs: &[Bytes]) {
        let bundle = Bundle::from_plaintext(plaintext).unwrap();
        assert_eq!(bundle.groups[0].spans, spans);
        assert_eq!(bundle.groups[0].logs, logs);
    }

    #[test]
    #[expect(
        clippy::disallowed_methods,
        reason = "the test is about the stored bytes"
    )]
    fn the_stored_form_does_not_change() {
        const STORED_HEX: &str = "\
            0aa1011a3b0a100000000000000000000000000000000012080000000000000000220800000000000000002a016139000000\
            00000000004100000000000000001a3b0a100000000000000000000000000000000012080000000000000000220800000000\
            000000002a016139000000000000000041000000000000000022250900000000000000004a10000000000000000000000000\
            00000000520800000000000000001a3c0a0800000001000101011228aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa020202020202\
            0202010101010101010103030303030303031a06d00f0a000a11";
        let spans = [span(2, 1, 1000), span(3, 1, 1005)];
        let logs = [log()];
        assert_eq!(hex::encode(store(&spans, &logs).expose()), STORED_HEX);

        let plaintext = Plaintext::new(hex::decode(STORED_HEX).unwrap());
        assert_decodes_to(&plaintext, &spans, &logs);
    }

    #[test]
    fn damaged_records_survive_a_round_trip() {
        check_every_bit_flip_and_cut(&span(2, 1, u64::MAX - 5), &log());
        check_every_bit_flip_and_cut(&log(), &span(0, 0, 1));
    }

    fn check_every_bit_flip_and_cut(record: &Bytes, intact_record: &Bytes) {
        for offset in 0..record.len() {
            for bit in 0..8 {
                let mut flipped = record.to_vec();
                flipped[offset] ^= 1 << bit;
                let records = [
                    flipped.into(),
                    record.slice(..offset),
                    record.slice(offset..),
                    intact_record.clone(),
                ];
                assert_decodes_to(&store(&records, &records), &records, &records);
            }
        }
    }
}
