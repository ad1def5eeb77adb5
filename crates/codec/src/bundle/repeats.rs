//! Each model call sends the conversation so far. Stored, a record leaves out the long stretch that it shares with an
//! earlier one, which costs a comparison where compressing it would cost a search.

use std::collections::VecDeque;

use bytes::Bytes;
use prost::Message;

/// How many large records back to look, since those of tools and sub-agents come between.
const CANDIDATES: usize = 4;
const SHORTEST: usize = 512;
/// A stretch is found by this many bytes, and grows by as many at a time.
const STEP: usize = 32;
/// How far the fields in front of it may have moved it.
const DRIFT: usize = 256;

/// `length` bytes were taken out of a record at `at`. Record `source` has them at `from`.
#[derive(Clone, Message)]
pub(super) struct Repeat {
    #[prost(uint32, tag = "1")]
    record: u32,
    #[prost(uint32, tag = "2")]
    at: u32,
    #[prost(uint32, tag = "3")]
    length: u32,
    #[prost(uint32, tag = "4")]
    source: u32,
    #[prost(uint32, tag = "5")]
    from: u32,
}

/// Where a stretch through the middle of `earlier` is in `record`, where it is in `earlier`, and its length.
fn shared(record: &[u8], earlier: &[u8]) -> Option<[usize; 3]> {
    let from = record.len().min(earlier.len()) / 2;
    let near = from.saturating_sub(DRIFT);
    let (window, needle) = (
        &record[near..record.len().min(from + DRIFT)],
        &earlier[from..from + STEP],
    );
    // Only a length's own bytes usually move it, and often nothing does.
    let at = if record[from..].starts_with(needle) {
        from
    } else {
        near + memchr::memmem::find(window, needle)?
    };
    let alike = |(a, b): &(&[u8; STEP], &[u8; STEP])| a == b;
    let (record, earlier) = (record.split_at(at), earlier.split_at(from));
    let before = record
        .0
        .as_rchunks()
        .1
        .iter()
        .rev()
        .zip(earlier.0.as_rchunks().1.iter().rev())
        .take_while(alike);
    let after = record
        .1
        .as_chunks()
        .0
        .iter()
        .zip(earlier.1.as_chunks().0)
        .take_while(alike);
    let (before, after) = (before.count() * STEP, after.count() * STEP);
    (before + after >= SHORTEST).then_some([at - before, from - before, before + after])
}

/// `see_new` is shown what is left, with enough around it that any [`STEP`] bytes of a record are shown together once.
pub(super) fn take_out<'r>(
    records: impl Iterator<Item = &'r mut Bytes>,
    mut see_new: impl FnMut(&[u8]),
) -> Vec<Repeat> {
    let (mut repeats, mut recent) = (Vec::new(), VecDeque::<(u32, Bytes)>::new());
    for (number, record) in (0..).zip(records) {
        if !(2 * SHORTEST..u32::MAX as usize).contains(&record.len()) {
            see_new(record);
            continue;
        }
        let found = recent
            .iter()
            .enumerate()
            .find_map(|(place, (source, it))| Some((place, *source, shared(record, it)?)));
        let whole = record.clone();
        if let Some((place, source, [at, from, length])) = found {
            *record = [&whole[..at], &whole[at + length..]].concat().into();
            repeats.push(Repeat {
                record: number,
                at: at as u32,
                length: length as u32,
                source,
                from: from as u32,
            });
            recent.remove(place);
            [&whole[..at + STEP], &whole[at + length - STEP..]]
                .into_iter()
                .for_each(&mut see_new);
        } else {
            see_new(record);
        }
        recent.truncate(CANDIDATES - 1);
        recent.push_front((number, whole));
    }
    repeats
}

/// `None` if they do not fit the records.
pub(super) fn put_back(repeats: &[Repeat], records: &mut [&mut Bytes]) -> Option<()> {
    repeats.iter().try_for_each(
        |&Repeat {
             record,
             at,
             length,
             source,
             from,
         }| {
            let stretch = records
                .get(source as usize)?
                .get(from as usize..)?
                .get(..length as usize)?;
            let (head, tail) = records
                .get(record as usize)?
                .split_at_checked(at as usize)?;
            let whole = [head, stretch, tail].concat();
            *records[record as usize] = whole.into();
            Some(())
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_interleaved_conversations_are_each_stored_about_once_and_come_back_whole() {
        let call = |who: usize, turns: usize| {
            let history = String::from_iter(
                (0..turns).map(|turn| format!("{who} says {:x}; ", turn * 2_654_435_761)),
            );
            Bytes::from(format!(
                "{}[{history}] and then the answer to turn {turns}",
                "#".repeat(turns % 7)
            ))
        };
        let sent = Vec::from_iter(
            (1..60).flat_map(|turn| [call(1, 20 * turn), "short".into(), call(2, 30 * turn)]),
        );
        let mut stored = sent.clone();
        let repeats = take_out(stored.iter_mut(), |_| {});
        let size = |records: &[Bytes]| records.iter().map(Bytes::len).sum::<usize>();
        assert!(
            size(&stored) < 2 * size(&sent[sent.len() - 3..]),
            "{} of {}",
            size(&stored),
            size(&sent)
        );
        assert_eq!(
            put_back(&repeats, &mut Vec::from_iter(&mut stored[..9])),
            None
        );

        let mut stored = sent.clone();
        put_back(
            &take_out(stored.iter_mut(), |_| {}),
            &mut Vec::from_iter(&mut stored),
        )
        .unwrap();
        assert_eq!(stored, sent);
    }

    #[test]
    fn a_mark_is_seen_though_it_straddles_what_is_taken_out() {
        let history =
            String::from_iter((0..400_u64).map(|turn| format!("{:x} ", turn * 2_654_435_761)));
        for padding in 0..2 * STEP {
            let shared = format!("{history}{}Inter", " ".repeat(padding));
            let mut records =
                ["val", "rupt"].map(|ending| Bytes::from(format!("{shared}{ending}")));
            let mut is_seen = false;
            let repeats = take_out(records.iter_mut(), |new| {
                is_seen |= new.ends_with(b"Interrupt")
            });
            assert!(is_seen && repeats.len() == 1, "{padding}");
        }
    }
}
