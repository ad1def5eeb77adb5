//! The state that the dialects share while they read one span.

use bumpalo::Bump;
use untaken_model::Role;
use untaken_privacy::Raw;

use crate::Step;
use crate::attributes::Attributes;
use crate::events::Event;

/// A span that is being read.
pub(crate) struct Reading<'a> {
    pub(crate) arena: &'a Bump,
    pub(crate) attributes: Attributes<'a>,
    pub(crate) events: Vec<Event<'a>>,
    pub(crate) step: Step<'a>,
    pub(crate) role: Option<Role>,
    /// Messages in any form: a list, or JSON text, which is parsed only as far as it is new.
    pub(crate) input: Raw<'a>,
    pub(crate) output: Raw<'a>,
    /// Tool definitions in any form.
    pub(crate) offers: Raw<'a>,
}

impl<'a> Reading<'a> {
    #[inline]
    pub(crate) fn take(&mut self, key: &str) -> Raw<'a> {
        self.attributes.take(key)
    }

    /// The first of these that has a value. The others are taken too, so that they do not count as unknown.
    pub(crate) fn take_any(&mut self, keys: &[&str]) -> Raw<'a> {
        keys.iter()
            .fold(Raw::NULL, |found, key| found.or(self.take(key).non_empty()))
    }

    pub(crate) fn count(&mut self, keys: &[&str]) -> Option<i64> {
        self.take_any(keys)
            .integer()
            .filter(|count| (0..1 << 40).contains(count))
    }

    pub(crate) fn suggest(&mut self, role: Role) {
        self.role.get_or_insert(role);
    }

    pub(crate) fn is(&self, role: Role) -> bool {
        self.role == Some(role)
    }
}
