//! Ids and times are most of what tells one record from the next. Stored, they are zeros in their records and are listed
//! apart, so that a compressor finds whole records alike, and a time takes only its distance from the one before.
//!
//! No tag or length changes, so the same walk finds the same places in both directions, whatever the bytes are.

use prost::Message;

#[derive(Message)]
pub(super) struct Stamps {
    /// For each id, whether it is the last one of its kind again.
    #[prost(bool, repeated, tag = "1")]
    is_repeat: Vec<bool>,
    /// The others, end to end.
    #[prost(bytes = "vec", tag = "2")]
    ids: Vec<u8>,
    #[prost(sint64, repeated, tag = "3")]
    time_steps: Vec<i64>,
}

enum Stamp<'b> {
    /// After its kind: a trace's, a span's or a parent's.
    Id(usize, &'b mut [u8]),
    Time(&'b mut [u8; 8]),
}

const FIXED_64: usize = 1;
const DELIMITED: usize = 2;

/// Each field's number, wire type and bytes, up to the first that does not read.
fn fields(mut rest: &mut [u8]) -> impl Iterator<Item = (usize, usize, &mut [u8])> {
    std::iter::from_fn(move || {
        let mut unread = Some(&rest[..]).filter(|it| !it.is_empty())?;
        let key = prost::decode_length_delimiter(&mut unread).ok()?;
        let length = match key & 7 {
            0 => prost::decode_length_delimiter(&mut unread)
                .map(|_| 0)
                .ok()?,
            FIXED_64 => 8,
            DELIMITED => prost::decode_length_delimiter(&mut unread).ok()?,
            5 => 4,
            _ => return None,
        };
        let read = rest.len() - unread.len();
        let value;
        (value, rest) = std::mem::take(&mut rest)[read..].split_at_mut_checked(length)?;
        Some((key >> 3, key & 7, value))
    })
}

/// `stored` is an encoded `Stored`. The numbers are those of its fields, of `Group`'s and of OTLP's.
fn visit(stored: &mut [u8], mut visit: impl FnMut(Stamp<'_>)) {
    const SPAN: usize = 3;
    const LOG: usize = 4;
    let groups = fields(stored).filter(|&(number, ..)| number == 1);
    for (kind, _, record) in groups.flat_map(|(.., group)| fields(group)) {
        for (number, wire_type, value) in fields(record) {
            match (kind, number, wire_type, value.len()) {
                (SPAN, 1, DELIMITED, 16) | (LOG, 9, DELIMITED, 16) => visit(Stamp::Id(0, value)),
                (SPAN, 2, DELIMITED, 8) | (LOG, 10, DELIMITED, 8) => visit(Stamp::Id(1, value)),
                (SPAN, 4, DELIMITED, 8) => visit(Stamp::Id(2, value)),
                (SPAN, 7 | 8, FIXED_64, _) | (LOG, 1 | 11, FIXED_64, _) => {
                    value
                        .as_mut_array()
                        .into_iter()
                        .for_each(|time| visit(Stamp::Time(time)));
                }
                _ => {}
            }
        }
    }
}

impl Stamps {
    pub(super) fn take_out(stored: &mut [u8]) -> Self {
        let (mut stamps, mut last_ids, mut last_time) = (Self::default(), [const { 0..0 }; 3], 0);
        visit(stored, |stamp| match stamp {
            Stamp::Id(kind, id) => {
                let is_repeat = stamps.ids[last_ids[kind].clone()] == *id;
                if !is_repeat {
                    last_ids[kind] = stamps.ids.len()..stamps.ids.len() + id.len();
                    stamps.ids.extend_from_slice(id);
                }
                stamps.is_repeat.push(is_repeat);
                id.fill(0);
            }
            Stamp::Time(time) => {
                let time = i64::from_le_bytes(std::mem::take(time));
                stamps
                    .time_steps
                    .push(time.wrapping_sub(std::mem::replace(&mut last_time, time)));
            }
        });
        stamps
    }

    /// `None` if they do not fit the records.
    pub(super) fn put_back(&self, stored: &mut [u8]) -> Option<()> {
        let (mut is_repeat, mut ids, mut time_steps) =
            (self.is_repeat.iter(), &self.ids[..], self.time_steps.iter());
        let (mut last_ids, mut last_time, mut fits) = ([None::<&[u8]>; 3], 0_i64, Some(()));
        let mut put = |stamp: Stamp<'_>| match stamp {
            Stamp::Id(kind, id) => {
                if !*is_repeat.next()? {
                    last_ids[kind] = ids.split_off(..id.len());
                }
                last_ids[kind].map(|last| id.copy_from_slice(last))
            }
            Stamp::Time(time) => {
                last_time = last_time.wrapping_add(*time_steps.next()?);
                *time = last_time.to_le_bytes();
                Some(())
            }
        };
        visit(stored, |stamp| fits = fits.and(put(stamp)));
        fits
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use untaken_privacy::Plaintext;

    use super::super::{Bundle, Group};
    use crate::proto::{LogRecord, Span, encoded};

    fn span(id: u8, parent: u8, start: u64) -> Bytes {
        let (trace_id, span_id, parent_span_id) = (
            vec![0xaa; 16].into(),
            vec![id; 8].into(),
            vec![parent; 8].into(),
        );
        encoded(&Span {
            trace_id,
            span_id,
            parent_span_id,
            start,
            end: start + 5,
            name: "a".into(),
            ..Span::default()
        })
    }

    fn log() -> Bytes {
        let (trace_id, span_id) = (vec![0xaa; 16].into(), vec![3; 8].into());
        encoded(&LogRecord {
            trace_id,
            span_id,
            time: 1001,
            ..LogRecord::default()
        })
    }

    fn stored(spans: &[Bytes], logs: &[Bytes]) -> Plaintext {
        let group = Group {
            spans: spans.into(),
            logs: logs.into(),
            ..Group::default()
        };
        Bundle {
            groups: vec![group],
            stored: None,
        }
        .into_plaintext()
    }

    #[test]
    #[expect(
        clippy::disallowed_methods,
        reason = "the stored bytes are what is tested"
    )]
    fn the_stored_form_does_not_change() {
        const STORED: &str = "\
            0aa1011a3b0a100000000000000000000000000000000012080000000000000000220800000000000000002a016139000000\
            00000000004100000000000000001a3b0a100000000000000000000000000000000012080000000000000000220800000000\
            000000002a016139000000000000000041000000000000000022250900000000000000004a10000000000000000000000000\
            00000000520800000000000000001a3c0a0800000001000101011228aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa020202020202\
            0202010101010101010103030303030303031a06d00f0a000a11";
        let (spans, logs) = ([span(2, 1, 1000), span(3, 1, 1005)], [log()]);
        assert_eq!(hex::encode(stored(&spans, &logs).expose()), STORED);
        let read = Bundle::from_plaintext(&Plaintext::new(hex::decode(STORED).unwrap())).unwrap();
        assert_eq!(
            (&read.groups[0].spans[..], &read.groups[0].logs[..]),
            (&spans[..], &logs[..])
        );
    }

    #[test]
    fn any_bytes_come_back_as_they_were() {
        for (whole, other) in [(span(2, 1, u64::MAX - 5), log()), (log(), span(0, 0, 1))] {
            for (at, bit) in (0..whole.len()).flat_map(|at| (0..8).map(move |bit| (at, bit))) {
                let mut flipped = whole.to_vec();
                flipped[at] ^= 1 << bit;
                let records = [
                    flipped.into(),
                    whole.slice(..at),
                    whole.slice(at..),
                    other.clone(),
                ];
                let read = Bundle::from_plaintext(&stored(&records, &records)).unwrap();
                assert_eq!(
                    (&read.groups[0].spans[..], &read.groups[0].logs[..]),
                    (&records[..], &records[..])
                );
            }
        }
    }
}
