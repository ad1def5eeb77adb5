//! Every model call repeats the conversation so far. This finds what is new in each.

use std::collections::VecDeque;

use bumpalo::Bump;
use foldhash::HashMap;
use untaken_privacy::Raw;

use crate::messages::{Speaker, parts};
use crate::{Part, results};

/// How many conversations may be interleaved, as those of sub-agents are, and still be read by their ends alone.
const INTERLEAVED: usize = 8;

#[derive(Default)]
pub(super) struct History<'a> {
    recent: VecDeque<Raw<'a>>,
    /// How many times each part has been heard. A retry can repeat a call and its result exactly.
    heard: HashMap<Part<'a>, u32>,
    /// The latest results that came as text, and what was in each.
    results: VecDeque<(Raw<'a>, (Raw<'a>, bool))>,
}

impl<'a> History<'a> {
    pub(super) fn news(&mut self, input: Raw<'a>, arena: &'a Bump) -> Vec<Part<'a>> {
        if input.is_null() {
            return Vec::new();
        }
        let continued = self
            .recent
            .iter()
            .enumerate()
            .find_map(|(at, &it)| Some((at, input.items_after(it, arena)?)));
        let mut news = match continued {
            Some((at, tail)) => {
                self.recent.remove(at);
                let news = parts(tail.into(), Speaker::User, arena);
                news.iter()
                    .for_each(|&part| *self.heard.entry(part).or_default() += 1);
                news
            }
            None => self.compare(parts(input.json(arena), Speaker::User, arena)),
        };
        // Text that is a list but does not parse was cut short; read whole, it would all count as the user's words.
        news.retain(|&part| {
            !matches!(part, Part::Reply(_))
                && (part != Part::User(input) || !input.starts_with("["))
        });
        if input.is_text() {
            self.recent.push_front(input);
            self.recent.truncate(INTERLEAVED);
        }
        for part in &mut news {
            if let Part::Result {
                value, is_error, ..
            } = part
            {
                let (inner, is_marked) = self.unwrap(*value, arena);
                (*value, *is_error) = (inner, *is_error || is_marked);
            }
        }
        news
    }

    /// As [`results::unwrap`]. A result comes on its tool's span and then in the history, and is parsed once.
    pub(super) fn unwrap(&mut self, sent: Raw<'a>, arena: &'a Bump) -> (Raw<'a>, bool) {
        if let Some(&(_, unwrapped)) = self.results.iter().find(|&&(text, _)| text == sent) {
            return unwrapped;
        }
        let unwrapped = results::unwrap(sent, arena);
        if sent.is_text() {
            self.results.truncate(INTERLEAVED - 1);
            self.results.push_front((sent, unwrapped));
        }
        unwrapped
    }

    fn compare(&mut self, mut all: Vec<Part<'a>>) -> Vec<Part<'a>> {
        let mut occurrences: HashMap<Part<'a>, u32> = HashMap::default();
        all.retain(|&part| {
            let (occurrence, heard) = (
                occurrences.entry(part).or_default(),
                self.heard.entry(part).or_default(),
            );
            *occurrence += 1;
            let is_new = *occurrence > *heard;
            *heard += u32::from(is_new);
            is_new
        });
        all
    }
}
