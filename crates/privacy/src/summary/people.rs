//! What free text says of people, and the developer's own names for things, which it must not be taken for.

use std::ops::Range;

use untaken_model::Text;

use super::{Summariser, pseudonym};
use crate::detect::{self, Class};
use crate::ordinary::is_ordinary;
use crate::record_id::is_person_id;
use crate::words::{Cut, name_words};
use crate::{Raw, prose};

/// Who wrote a text.
#[derive(Clone, Copy, PartialEq)]
pub enum Prose {
    /// A user, a model or a tool. Any unknown capitalised word in it is taken for a name.
    Received,
    /// The developer's code. Only what is certainly a name is taken for one, and its other words are the developer's.
    Composed,
}

impl Summariser<'_> {
    /// Learns the name of a tool, an agent, a model or a service.
    pub fn notice_own_name(&mut self, name: Raw<'_>) {
        let Some(name) = name.text() else { return };
        if self.own_words.insert(name.into()) {
            self.own_words.extend(name_words(name));
        }
    }

    /// Learns the capitalised words of instructions.
    pub fn notice_own_words(&mut self, text: Raw<'_>) {
        let text = text.text().unwrap_or_default();
        self.own_words
            .extend(prose::capitalised(text).map(|span| Text::from_str_to_lowercase(&text[span])));
    }

    /// Learns the people in what a user wrote, and makes the run findable by its unusual words.
    pub fn notice_message(&mut self, message: Raw<'_>) {
        message.leaves(&mut |_, leaf| {
            let text = leaf
                .text()
                .filter(|text| text.len() <= super::MAX_SEARCHED)
                .unwrap_or_default();
            self.index_words(text);
            self.remember_people(text, true);
        });
    }

    /// Learns the people in each sentence of a value, so that a fixture disguises them wherever they recur.
    pub fn notice_prose(&mut self, value: Raw<'_>, author: Prose) {
        value.leaves(&mut |_, leaf| {
            if let Some(text) = leaf.text().filter(|text| text.contains(' ')) {
                self.remember_people(text, author == Prose::Composed);
            }
            if author == Prose::Composed {
                self.notice_own_words(leaf);
            }
        });
    }

    fn remember_people(&mut self, text: &str, only_if_certain: bool) {
        for span in prose::streets(text).chain(prose::birth_dates(text)) {
            self.remember(&text[span], Class::Person, false);
        }
        // The developer's words do not excuse a name that is introduced as one.
        let certain = prose::names(text, |_| false)
            .into_iter()
            .filter(|name| name.is_certain && only_if_certain);
        let likely = prose::names(text, |word| self.is_own(word))
            .into_iter()
            .filter(|_| !only_if_certain);
        for name in certain.chain(likely) {
            self.remember(&text[name.span], Class::Name, true);
        }
    }

    fn is_own(&self, word: &str) -> bool {
        self.own_words.contains(&Text::from_str_to_lowercase(word))
    }

    /// The names, streets and birth dates in a line.
    pub(super) fn people_in(&self, text: &str) -> Vec<(Range<usize>, Class)> {
        let details = prose::streets(text)
            .chain(prose::birth_dates(text))
            .map(|span| (span, Class::Person));
        let names = prose::names(text, |word| self.is_own(word))
            .into_iter()
            .map(|name| (name.span, Class::Name));
        details.chain(names).collect()
    }

    /// The id of a conversation: as it was sent, or its pseudonym if it could identify a person.
    pub fn session(&self, id: Raw<'_>) -> Option<Text> {
        id.non_empty().with_text(|id| {
            if self.identifies_a_person(id) && !super::is_summary(id) {
                pseudonym(Class::Person, self.keys.hash(id))
            } else {
                id[..id.floor_char_boundary(1024)].into()
            }
        })
    }

    fn identifies_a_person(&self, id: &str) -> bool {
        let mut parts = id.split(|character: char| !character.is_alphanumeric());
        let is_uuid = id.len() >= 36 && id.matches('-').count() >= 4;
        let is_personal_part = |part: &str| {
            let letters = part.trim_end_matches(|character: char| character.is_ascii_digit());
            let is_word = letters.chars().all(char::is_alphabetic)
                && !letters.chars().all(|it| it.is_ascii_hexdigit());
            let is_long_number = letters.is_empty() && (9..=15).contains(&part.len()) && !is_uuid;
            is_long_number
                || is_word && letters.len() > 3 && !is_ordinary(letters) && !self.is_own(letters)
        };
        let is_personal = |class| {
            matches!(
                class,
                Class::Email | Class::Phone | Class::Card | Class::Person
            )
        };
        let mut is_known = false;
        self.sensitive.scan(id, Cut::Fine, |span, (class, _)| {
            // A postcode may be among the digits of a random id.
            is_known |=
                is_personal(class) && (span.len() == id.len() || !is_uuid && span.len() > 5);
        });
        is_known
            || is_person_id(id)
            || detect::find(id).any(|(_, class)| is_personal(class))
            || parts.any(is_personal_part)
    }

    /// Makes the run findable by its conversation's id.
    pub fn notice_session(&mut self, id: Raw<'_>) {
        id.non_empty().with_text(|id| self.mention(id, true));
    }
}
