//! Decides whether the id of a conversation may be stored as it was sent.
//!
//! An id such as `chat-17` is kept. Some applications use the customer's email address, phone
//! number or name as the id, and such an id is replaced by a pseudonym.

use untaken_model::Text;

use super::Summariser;
use super::placeholder::is_summary;
use crate::detect::{self, SensitiveKind};
use crate::ordinary::is_ordinary_word;
use crate::raw::Raw;
use crate::record_id::is_person_id;
use crate::words::Split;

/// A longer id is cut to this length.
const MAX_SESSION_ID_BYTES: usize = 1024;
/// A sensitive value up to this length, such as a postcode, may occur in a random id by chance.
const MAX_CHANCE_MATCH_BYTES: usize = 5;

impl Summariser<'_> {
    /// Adds the id of a conversation to the search index.
    pub fn notice_session(&mut self, id: Raw<'_>) {
        id.non_empty()
            .with_text(|id| self.add_identifier_to_index(id));
    }

    /// Returns the id of a conversation, or its pseudonym if the id could identify a person.
    pub fn session(&self, id: Raw<'_>) -> Option<Text> {
        id.non_empty().with_text(|id| {
            if self.session_id_is_personal(id) && !is_summary(id) {
                return self.keys.pseudonym(id);
            }
            id[..id.floor_char_boundary(MAX_SESSION_ID_BYTES)].into()
        })
    }

    fn session_id_is_personal(&self, id: &str) -> bool {
        if self.session_id_has_learnt_value(id) || is_person_id(id) {
            return true;
        }
        if detect::find_all(id).any(|detection| identifies_person(detection.kind)) {
            return true;
        }
        let is_uuid = looks_like_uuid(id);
        for part in id.split(|character: char| !character.is_alphanumeric()) {
            if may_be_phone_number(part) && !is_uuid {
                return true;
            }
            if self.may_be_user_name(part) {
                return true;
            }
        }
        false
    }

    /// True if the id is, or contains, a personal value from elsewhere in the run.
    fn session_id_has_learnt_value(&self, id: &str) -> bool {
        let is_uuid = looks_like_uuid(id);
        let mut has_personal_value = false;
        self.sensitive_values.scan(id, Split::Fine, |span, value| {
            let is_whole_id = span.len() == id.len();
            let may_be_chance = is_uuid || span.len() <= MAX_CHANCE_MATCH_BYTES;
            if identifies_person(value.kind) && (is_whole_id || !may_be_chance) {
                has_personal_value = true;
            }
        });
        has_personal_value
    }

    /// True for an unknown word of more than three letters, with optional digits: `whitfield84`.
    fn may_be_user_name(&self, part: &str) -> bool {
        let letters = part.trim_end_matches(|character: char| character.is_ascii_digit());
        letters.len() > 3
            && letters.chars().all(char::is_alphabetic)
            && !letters.chars().all(|letter| letter.is_ascii_hexdigit())
            && !is_ordinary_word(letters)
            && !self.is_developer_word(letters)
    }
}

/// [`SensitiveKind::Name`] does not count, because it may be the name of a product.
fn identifies_person(kind: SensitiveKind) -> bool {
    kind.is_personal() && kind != SensitiveKind::Name
}

fn looks_like_uuid(id: &str) -> bool {
    id.len() >= 36 && id.matches('-').count() >= 4
}

fn may_be_phone_number(part: &str) -> bool {
    (9..=15).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit())
}
