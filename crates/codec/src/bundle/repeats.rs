//! Removes from each record the long range of bytes that it shares with an earlier record.
//!
//! Every model call sends the whole conversation so far, so its record mostly repeats the record of
//! the previous call. A compressor would have to search for that repetition. Here the position is
//! roughly known, so a comparison is enough:
//!
//! 1. Take one block from the earlier record, halfway along the shorter of the two records.
//! 2. Look for that block near the same offset in the new record.
//! 3. Extend the match in both directions, a block at a time.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use prost::Message;

/// How many earlier large records are compared with a new one. The latest is not enough, because
/// the records of tools and sub-agents come between those of one conversation.
const MAX_SOURCES: usize = 4;

/// A shorter match is not removed.
const MIN_REPEAT_BYTES: usize = 512;

/// The sizes of the records that are compared. The upper bound lets offsets fit in 32 bits.
const COMPARED_SIZES: Range<usize> = 2 * MIN_REPEAT_BYTES..u32::MAX as usize;

const BLOCK_BYTES: usize = 32;

/// How far the shared range may have moved because the fields before it changed in length.
const MAX_SHIFT_BYTES: usize = 256;

/// A range of bytes that was removed from a record because an earlier record has the same bytes.
#[derive(Clone, Message)]
pub(super) struct Repeat {
    /// The record that the bytes were removed from.
    #[prost(uint32, tag = "1")]
    record_index: u32,
    /// Where the bytes were in that record.
    #[prost(uint32, tag = "2")]
    offset: u32,
    #[prost(uint32, tag = "3")]
    length: u32,
    /// The earlier record that has the bytes.
    #[prost(uint32, tag = "4")]
    source_index: u32,
    /// Where the bytes are in the earlier record, once that record has been restored.
    #[prost(uint32, tag = "5")]
    source_offset: u32,
}

/// An earlier record, as it was before anything was removed from it.
struct Source {
    index: u32,
    bytes: Bytes,
}

/// Removes repeated ranges from `records`, and returns what [`restore`] needs to put them back.
///
/// `inspect` is shown the bytes that remain, plus one block from each end of a removed range. Any
/// string of up to [`BLOCK_BYTES`] bytes that occurs in a record is thus shown unbroken at least
/// once.
pub(super) fn extract<'a>(
    records: impl Iterator<Item = &'a mut Bytes>,
    mut inspect: impl FnMut(&[u8]),
) -> Vec<Repeat> {
    let mut repeats = Vec::new();
    // The latest source is at the front.
    let mut sources: VecDeque<Source> = VecDeque::new();
    for (index, record) in (0..).zip(records) {
        if !COMPARED_SIZES.contains(&record.len()) {
            inspect(record);
            continue;
        }
        let original = record.clone();
        let repeat = sources
            .iter()
            .find_map(|source| find_repeat(index, &original, source));
        if let Some(repeat) = repeat {
            let start = repeat.offset as usize;
            let end = start + repeat.length as usize;
            *record = [&original[..start], &original[end..]].concat().into();
            inspect(&original[..start + BLOCK_BYTES]);
            inspect(&original[end - BLOCK_BYTES..]);

            // This record continues the source's conversation, so it takes the source's place.
            sources.retain(|source| source.index != repeat.source_index);
            repeats.push(repeat);
        } else {
            inspect(record);
        }
        sources.truncate(MAX_SOURCES - 1);
        sources.push_front(Source {
            index,
            bytes: original,
        });
    }
    repeats
}

/// Shows `visit` each record without the range that it shares with an earlier one. Some of that
/// range is shown too, as far as a separator, so that no stretch between separators is cut.
pub(super) fn visit_unrepeated(
    records: &[Bytes],
    is_separator: impl Fn(u8) -> bool,
    mut visit: impl FnMut(&[u8]),
) {
    let repeats = extract(records.to_vec().iter_mut(), |_| {});
    let mut repeats = repeats.iter().peekable();
    for (index, record) in (0..).zip(records) {
        let Some(repeat) = repeats.next_if(|repeat| repeat.record_index == index) else {
            visit(record);
            continue;
        };
        let start = repeat.offset as usize;
        let shared = &record[start..start + repeat.length as usize];
        let first_separator = shared.iter().position(|&byte| is_separator(byte));
        let last_separator = shared.iter().rposition(|&byte| is_separator(byte));
        match first_separator.zip(last_separator) {
            Some((first, last)) => {
                visit(&record[..start + first]);
                visit(&record[start + last..]);
            }
            None => visit(record),
        }
    }
}

/// Undoes [`extract`]. Returns `None` if a repeat refers to bytes that the records do not have.
pub(super) fn restore(repeats: &[Repeat], records: &mut [&mut Bytes]) -> Option<()> {
    for repeat in repeats {
        let source = records.get(repeat.source_index as usize)?;
        let source_tail = source.get(repeat.source_offset as usize..)?;
        let removed = source_tail.get(..repeat.length as usize)?;

        let record = records.get(repeat.record_index as usize)?;
        let (before, after) = record.split_at_checked(repeat.offset as usize)?;
        let restored = [before, removed, after].concat();
        *records[repeat.record_index as usize] = restored.into();
    }
    Some(())
}

/// Finds a long range that `record` shares with `source`, by the steps at the top of this file.
fn find_repeat(record_index: u32, record: &[u8], source: &Source) -> Option<Repeat> {
    let source_anchor = record.len().min(source.bytes.len()) / 2;
    let block = &source.bytes[source_anchor..source_anchor + BLOCK_BYTES];
    let record_anchor = find_block_near(record, block, source_anchor)?;

    let (record_before, record_after) = record.split_at(record_anchor);
    let (source_before, source_after) = source.bytes.split_at(source_anchor);
    let bytes_before = common_suffix_blocks(record_before, source_before) * BLOCK_BYTES;
    let bytes_after = common_prefix_blocks(record_after, source_after) * BLOCK_BYTES;
    let length = bytes_before + bytes_after;
    if length < MIN_REPEAT_BYTES {
        return None;
    }
    Some(Repeat {
        record_index,
        offset: (record_anchor - bytes_before) as u32,
        length: length as u32,
        source_index: source.index,
        source_offset: (source_anchor - bytes_before) as u32,
    })
}

fn find_block_near(record: &[u8], block: &[u8], expected_offset: usize) -> Option<usize> {
    // Often the block has not moved at all. It usually moves only if a length prefix grows.
    if record[expected_offset..].starts_with(block) {
        return Some(expected_offset);
    }
    let window_start = expected_offset.saturating_sub(MAX_SHIFT_BYTES);
    let window_end = record.len().min(expected_offset + MAX_SHIFT_BYTES);
    let offset_in_window = memchr::memmem::find(&record[window_start..window_end], block)?;
    Some(window_start + offset_in_window)
}

/// Counts the whole blocks that are equal at the start of both slices.
fn common_prefix_blocks(left: &[u8], right: &[u8]) -> usize {
    let (left_blocks, _) = left.as_chunks::<BLOCK_BYTES>();
    let (right_blocks, _) = right.as_chunks::<BLOCK_BYTES>();
    let pairs = left_blocks.iter().zip(right_blocks);
    pairs.take_while(|(left, right)| left == right).count()
}

/// Counts the whole blocks that are equal at the end of both slices.
fn common_suffix_blocks(left: &[u8], right: &[u8]) -> usize {
    let (_, left_blocks) = left.as_rchunks::<BLOCK_BYTES>();
    let (_, right_blocks) = right.as_rchunks::<BLOCK_BYTES>();
    let pairs = left_blocks.iter().rev().zip(right_blocks.iter().rev());
    pairs.take_while(|(left, right)| left == right).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Multiplying a counter by this gives numbers that look unrelated.
    const SCRAMBLER: usize = 2_654_435_761;

    /// Imitates a model call's record: a header of varying length, a history and an answer.
    fn model_call(speaker: usize, turns: usize) -> Bytes {
        let header = "#".repeat(turns % 7);
        let history: String = (0..turns)
            .map(|turn| format!("{speaker} says {:x}; ", turn * SCRAMBLER))
            .collect();
        format!("{header}[{history}] and then the answer to turn {turns}").into()
    }

    fn total_bytes(records: &[Bytes]) -> usize {
        records.iter().map(Bytes::len).sum()
    }

    #[test]
    fn two_interleaved_conversations_are_each_stored_about_once_and_are_restored() {
        let mut sent = Vec::new();
        for round in 1..60 {
            sent.push(model_call(1, 20 * round));
            sent.push("short".into());
            sent.push(model_call(2, 30 * round));
        }
        let mut stored = sent.clone();
        let repeats = extract(stored.iter_mut(), |_| {});

        let last_round = &sent[sent.len() - 3..];
        assert!(
            total_bytes(&stored) < 2 * total_bytes(last_round),
            "{} of {}",
            total_bytes(&stored),
            total_bytes(&sent)
        );

        let mut too_few_records = stored[..9].to_vec();
        let mut to_restore: Vec<_> = too_few_records.iter_mut().collect();
        assert_eq!(restore(&repeats, &mut to_restore), None);

        let mut to_restore: Vec<_> = stored.iter_mut().collect();
        restore(&repeats, &mut to_restore).unwrap();
        assert_eq!(stored, sent);
    }

    #[test]
    fn a_word_that_crosses_the_end_of_a_removed_range_is_inspected_unbroken() {
        let history: String = (0..400)
            .map(|turn| format!("{:x} ", turn * SCRAMBLER))
            .collect();
        for padding in 0..2 * BLOCK_BYTES {
            let shared = format!("{history}{}Inter", " ".repeat(padding));
            let mut records = [
                Bytes::from(format!("{shared}val")),
                Bytes::from(format!("{shared}rupt")),
            ];
            let mut saw_word = false;
            let repeats = extract(records.iter_mut(), |bytes| {
                saw_word |= bytes.ends_with(b"Interrupt");
            });
            assert!(saw_word, "{padding}");
            assert_eq!(repeats.len(), 1, "{padding}");
        }
    }
}
