//! Where a value stands, and what that alone says of it.

use compact_str::format_compact;
use untaken_model::Text;

use crate::detect::{self, Class};
use crate::field::{self, Field};
use crate::memo::Memo;
use crate::record_id::{is_person_id, is_record_id, may_be_national_id, names_its_record};
use crate::{PrivacyRules, Raw};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    Kept,
    RecordId,
    Hidden(Class),
    /// Known by its class, its size and a hash; or by its range, if it is a number.
    Described,
}

#[derive(Clone)]
pub(super) struct Place<'a> {
    pub(super) key: &'a str,
    pub(super) field: Field,
    /// Whether an `id` here is a person's.
    is_about_person: bool,
    /// What a `value` here is, in an object such as `{"name": "pin", "value": 4821}`.
    labelled: Field,
    /// The tool and the keys so far, joined by dots; empty unless the rules name fields.
    pub(super) path: Text,
}

impl<'a> Place<'a> {
    pub(super) fn top(tool: &str, rules: &PrivacyRules) -> Self {
        thread_local!(static TOOLS: Memo<bool> = Memo::default());
        let is_about_person = TOOLS.with(|tools| tools.get(tool, field::names_a_party));
        let path = if rules.names_fields() {
            tool.into()
        } else {
            Text::default()
        };
        Self {
            key: "",
            field: Field::Plain,
            is_about_person,
            labelled: Field::Plain,
            path,
        }
    }

    /// An object with an email or a surname in it describes a person, whatever it is called.
    pub(super) fn object(&self, fields: &[(&str, Raw<'_>)]) -> Self {
        let is_personal = |key: &str| {
            matches!(Field::of(key), Field::Name | Field::Detail) && !field::is_party_id(key)
        };
        let describes_person = fields.iter().any(|(key, _)| *key == "id")
            && fields
                .iter()
                .any(|&(key, _)| key != "name" && is_personal(key));
        let object = Raw::from(fields);
        let label = object
            .has("value")
            .then(|| object.any(&["name", "key", "field"]).text())
            .flatten();
        let labelled = label.map(Field::of).unwrap_or_default();
        Self {
            is_about_person: self.is_about_person || describes_person,
            labelled,
            ..self.clone()
        }
    }

    pub(super) fn field<'k>(&self, key: &'k str, rules: &PrivacyRules) -> Place<'k> {
        let path = if rules.names_fields() {
            format_compact!("{}.{key}", self.path)
        } else {
            Text::default()
        };
        let field = match Field::of(key) {
            own @ (Field::Secret | Field::Name) => own,
            _ if self.field.is_inherited() => self.field,
            _ if rules.sensitive.match_path(&path) => Field::Detail,
            Field::Plain if self.labelled.is_inherited() && key == "value" => self.labelled,
            Field::Plain if self.field == Field::Amount && key == "value" => Field::Amount,
            Field::BareId if self.is_about_person => Field::LikelyPerson,
            own => own,
        };
        let is_about_person = field == Field::Party
            || self.is_about_person && matches!(key, "data" | "result" | "results");
        Place {
            key,
            field,
            is_about_person,
            labelled: Field::Plain,
            path,
        }
    }

    pub(super) fn counts_tokens(&self, value: Raw<'_>) -> bool {
        self.field == Field::Tokens
            && !value.is_text()
            && value.float().is_some_and(|count| count.abs() < 1e10)
    }

    /// Whether this is a long number, written as text, under a key that says nothing of it.
    pub(super) fn may_hold_national_id(&self, text: &str) -> bool {
        let is_number = || {
            text.bytes()
                .all(|byte| byte.is_ascii_digit() || byte == b' ' || byte == b'-')
        };
        self.field == Field::Plain
            && (9..=20).contains(&text.len())
            && is_number()
            && !self.key.is_empty()
            && !detect::is_date(text)
            && detect::classify(text).is_none()
            && !field::is_familiar(self.key)
            && !field::names_a_record(self.key)
    }

    /// The verdict on a value that follows from its field's name or its own shape, with no regard to the run.
    pub(super) fn verdict_by_name(&self, text: &str) -> Option<Verdict> {
        let under_id_key = matches!(self.field, Field::Id | Field::BareId);
        let by_shape = || detect::classify(text);
        Some(match self.field {
            Field::Secret | Field::Token | Field::Tokens => Verdict::Hidden(Class::Secret),
            Field::LikelyPerson if names_its_record(text) && is_record_id(text, true) => {
                Verdict::RecordId
            }
            Field::Name | Field::Detail | Field::Party | Field::LikelyPerson => {
                let class = detect::may_be_personal(text).then(by_shape).flatten();
                Verdict::Hidden(class.filter(|class| class.is_personal()).unwrap_or(
                    if self.field == Field::Name {
                        Class::Name
                    } else {
                        Class::Person
                    },
                ))
            }
            _ if !under_id_key
                && (text.len() > 64 || !text.bytes().any(|byte| byte.is_ascii_digit())) =>
            {
                return None;
            }
            _ if detect::is_date(text) => return None,
            _ => {
                // An id is met in a result, its summary, its entities and the next call.
                thread_local!(static SHAPES: [Memo<Option<Verdict>>; 2] = Default::default());
                let verdict = SHAPES.with(|it| {
                    it[usize::from(under_id_key)].get(text, |text| of_id(text, under_id_key))
                })?;
                let is_explained = || {
                    self.field == Field::BareId
                        || self.field == Field::Amount
                        || field::names_a_record(self.key)
                };
                if verdict == Verdict::RecordId && may_be_national_id(text) && !is_explained() {
                    Verdict::Hidden(Class::Person)
                } else {
                    verdict
                }
            }
        })
    }
}

/// The verdict on a value that may be an id.
fn of_id(text: &str, under_id_key: bool) -> Option<Verdict> {
    if is_person_id(text) {
        return Some(Verdict::Hidden(Class::Person));
    }
    // Nothing that a detector finds is both shorter than this and shaped like an id.
    let detected = || (text.len() >= 7).then(|| detect::classify(text)).flatten();
    is_record_id(text, under_id_key).then(|| detected().map_or(Verdict::RecordId, Verdict::Hidden))
}
