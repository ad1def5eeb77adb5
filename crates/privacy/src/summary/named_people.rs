//! Masks the people whom a candidate, an agent, a workflow or a tool is named after.
//!
//! Their pseudonyms depend on nothing but the name and the key. So the uses of a name can still be
//! counted, and a rule that has the name can be matched with it.

use std::ops::Range;

use untaken_model::Text;

use super::{Masking, Summariser, placeholder};
use crate::detect::SensitiveKind;
use crate::keys::Keys;
use crate::memo::Memo;
use crate::prose;
use crate::raw::Raw;
use crate::vocabulary::NameClass;

impl Summariser<'_> {
    /// Masks the name of a candidate. An agent that is called `Sophie` is a persona, but a
    /// candidate of that name is taken for a person.
    pub fn candidate_name(&self, name: Raw<'_>) -> Option<Text> {
        match name.text() {
            Some(text) if self.is_lone_given_name(text) => Some(self.keys.name_pseudonym(text)),
            _ => self.name(name),
        }
    }

    /// Learns the person whom a candidate is named after, so that a rationale loses the name too.
    pub fn notice_candidate(&mut self, name: Raw<'_>) {
        let Some(text) = name.text() else {
            return;
        };
        if self.is_lone_given_name(text) {
            self.remember_sensitive(text, SensitiveKind::Name, Masking::EachWord);
        } else if has_full_name(text) {
            self.remember_full_names(text);
        }
    }

    pub(super) fn remember_full_names(&mut self, name: &str) {
        for span in self.find_full_names_to_mask(name) {
            self.remember_sensitive(&name[span], SensitiveKind::Name, Masking::EachWord);
        }
    }

    pub(super) fn find_full_names_to_mask(&self, name: &str) -> Vec<Range<usize>> {
        if !has_full_name(name) || self.keeps_name(name) {
            return Vec::new();
        }
        let mut people = prose::find_full_names(name);
        people.retain(|span| !self.keeps_name(&name[span.clone()]));
        people
    }

    pub(super) fn is_named_after_person(&self, candidate: &str) -> bool {
        self.is_lone_given_name(candidate) || !self.find_full_names_to_mask(candidate).is_empty()
    }

    /// An `enum` lists places and products too, so only a known given name counts there.
    pub(super) fn is_person_in_enum(&self, value: &str) -> bool {
        value.contains(' ')
            && !self.find_full_names_to_mask(value).is_empty()
            && !prose::find_known_full_names(value).is_empty()
    }

    fn is_lone_given_name(&self, name: &str) -> bool {
        name.chars().all(char::is_alphabetic)
            && NameClass::of(name) == NameClass::Given
            && !self.keeps_name(name)
    }

    fn keeps_name(&self, name: &str) -> bool {
        self.rules.keeps_names_as_sent || self.rules.safe.contains_literal(name)
    }
}

impl Keys {
    /// What the tables hold for a candidate, an agent, a workflow or a tool of this name. Returns
    /// `None` if the name has no person in it.
    pub fn masked_name(&self, name: &str) -> Option<Text> {
        if NameClass::of(name) == NameClass::Given {
            return Some(self.name_pseudonym(name));
        }
        if !has_full_name(name) {
            return None;
        }
        let mut masked = String::new();
        let mut position = 0;
        for span in prose::find_full_names(name) {
            masked.push_str(&name[position..span.start]);
            position = span.end;
            masked.push_str(&self.name_pseudonym(&name[span]));
        }
        masked.push_str(&name[position..]);
        Some(masked.into())
    }

    fn name_pseudonym(&self, name: &str) -> Text {
        let mut out = String::new();
        placeholder::write_pseudonym(SensitiveKind::Name, self.hash(name), &mut out);
        out.into()
    }
}

pub(super) fn has_full_name(name: &str) -> bool {
    thread_local!(static CACHE: Memo<bool> = Memo::default());
    CACHE.with(|cache| cache.get(name, |name| !prose::find_full_names(name).is_empty()))
}
