//! The calls that models have asked for, until a span or a result takes each.

use std::collections::VecDeque;

use foldhash::HashMap;
use untaken_privacy::Raw;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Key<'a> {
    Id(Raw<'a>),
    Arguments(Raw<'a>, Raw<'a>),
    Name(Raw<'a>),
    Handoff,
}

/// Requests by key: for each turn that made some, those not yet taken.
#[derive(Default)]
pub(super) struct Waiting<'a>(HashMap<Key<'a>, Vec<(usize, VecDeque<usize>)>>);

impl<'a> Waiting<'a> {
    pub(super) fn add(&mut self, key: Key<'a>, turn: usize, request: usize) {
        let turns = self.0.entry(key).or_default();
        match turns.last_mut() {
            Some((last, requests)) if *last == turn => requests.push_back(request),
            _ => turns.push((turn, [request].into())),
        }
    }

    pub(super) fn has_had(&self, key: Key<'a>) -> bool {
        self.0.contains_key(&key)
    }

    /// The first free request of the latest turn that has one. Ids repeat, and a retry has the same arguments.
    pub(super) fn take(&mut self, key: Key<'a>, is_free: impl Fn(usize) -> bool) -> Option<usize> {
        let turns = self.0.get_mut(&key)?;
        loop {
            match turns.last_mut()?.1.pop_front() {
                Some(request) if is_free(request) => return Some(request),
                Some(_) => {}
                None => _ = turns.pop(),
            }
        }
    }
}
