//! Masks short labels, such as the names of tools and spans, versions, error types and call ids.
//!
//! A label is usually a constant in the sender's code, but nothing stops a sender from putting
//! personal data in it. Each method returns `None` for a label that is missing.

use untaken_model::Text;

use super::line::{LineKind, MAX_LINE_BYTES, is_harmless};
use super::named_people::has_full_name;
use super::{Summariser, placeholder};
use crate::memo::Memo;
use crate::name_style::name_words;
use crate::prose::find_introduced_people;
use crate::raw::Raw;

const MAX_NUMERIC_VERSION_BYTES: usize = 24;
const MAX_ERROR_CODE_DIGITS: usize = 4;
const MAX_CALL_ID_BYTES: usize = 64;

/// What OpenTelemetry's conventions put before the name of a tool, agent or model in a span's name.
const OPERATION_PREFIXES: &[&str] = &[
    "",
    "chat ",
    "execute_tool ",
    "invoke_agent ",
    "generate_content ",
];

/// The name of an error's type has at least one of these words.
#[rustfmt::skip]
const ERROR_TYPE_WORDS: &[&str] = &[
    "conflict", "declined", "denied", "err", "error", "exceeded", "exception", "exhausted",
    "expired", "failed", "failure", "fault", "forbidden", "found", "insufficient", "internal",
    "interrupt", "invalid", "iteration", "limit", "limited", "refused", "rejected", "retry",
    "timeout", "unauthorized", "unavailable",
];

impl Summariser<'_> {
    /// Masks a reference or any other label that has no more specific method.
    pub fn label(&self, label: Raw<'_>) -> Option<Text> {
        label.non_empty().with_text(|text| {
            if is_harmless(text) && !self.contains_sensitive_value(text) {
                return text.into();
            }
            self.mask_text(text, LineKind::Label, MAX_LINE_BYTES).text
        })
    }

    /// Masks the name of a tool, an agent, a model or a service.
    ///
    /// A name from code must be the same in every run, or its uses could not be counted. So a name
    /// without spaces is not checked against the run's sensitive values: `get_bill` stays as it is
    /// even when the customer is called Bill.
    pub fn name(&self, name: Raw<'_>) -> Option<Text> {
        if let Some(text) = name.non_empty().text()
            && !text.contains(' ')
            && is_plain_name(text)
        {
            return Some(text.into());
        }
        match name.text() {
            // A name that is kept must not be checked against the run's sensitive values.
            Some(text) if !text.contains(' ') && self.keeps_whole_name(text) => Some(text.into()),
            Some(text) if is_about_person(text) => {
                Some(self.mask_text(text, LineKind::Name, MAX_LINE_BYTES).text)
            }
            _ => self.label(name),
        }
    }

    /// Masks the name of a decision. One of several words is often put together as the agent runs,
    /// so it is masked as a span's name is.
    pub fn decision_name(&self, name: Raw<'_>) -> Option<Text> {
        match name.text() {
            Some(text) if text.contains(' ') => {
                Some(self.mask_text(text, LineKind::Title, MAX_LINE_BYTES).text)
            }
            _ => self.name(name),
        }
    }

    /// Masks a version. A version such as `1.2.3.4` is kept, although it looks like an IP address.
    pub fn release(&self, version: Raw<'_>) -> Option<Text> {
        match version.text() {
            Some(text) if is_numeric_version(text) => Some(text.into()),
            _ => self.name(version),
        }
    }

    /// Masks the name of a span. `subject` is the name of the span's tool, agent or model.
    ///
    /// A conventional name such as `execute_tool get_bill` is as constant as the name of its
    /// subject, and is kept for the same reason as in [`Summariser::name`].
    pub fn span_name(&self, name: Raw<'_>, subject: Raw<'_>) -> Option<Text> {
        let Some(text) = name.text() else {
            return self.label(name);
        };
        if is_conventional_span_name(text, subject)
            && (is_plain_name(text) || self.keeps_whole_name(text))
        {
            return Some(text.into());
        }
        if text.contains(' ') {
            return Some(self.mask_text(text, LineKind::Title, MAX_LINE_BYTES).text);
        }
        self.label(name)
    }

    /// Masks the type of an error.
    ///
    /// Some senders put a whole message here. So only a code such as `404` or a type's name such as
    /// `TimeoutError` is kept, and any other text is replaced by its description.
    pub fn error_type(&self, error_type: Raw<'_>) -> Option<Text> {
        error_type.non_empty().with_text(|text| {
            if is_error_code(text) || (is_error_type_name(text) && is_harmless(text)) {
                return text.into();
            }
            let mut description = String::new();
            placeholder::write_description(self.keys, text, &mut description);
            description.into()
        })
    }

    /// Masks the id of a tool call. An id that a provider generated, such as `call_8f2Kq`, is kept
    /// without further checks. Such an id starts with one of `generated_prefixes`.
    pub fn call_id(&self, id: Raw<'_>, generated_prefixes: &[&str]) -> Option<Text> {
        match id.text() {
            Some(text) if is_generated_call_id(text, generated_prefixes) => Some(text.into()),
            _ => self.label(id),
        }
    }

    /// True for a harmless name that has no person in it, or only one whom the rules keep.
    fn keeps_whole_name(&self, name: &str) -> bool {
        is_harmless(name) && self.find_full_names_to_mask(name).is_empty()
    }
}

/// True if the name is kept under any rules.
fn is_plain_name(name: &str) -> bool {
    thread_local!(static CACHE: Memo<bool> = Memo::default());
    CACHE.with(|cache| cache.get(name, |name| is_harmless(name) && !has_full_name(name)))
}

fn is_about_person(name: &str) -> bool {
    thread_local!(static CACHE: Memo<bool> = Memo::default());
    let has_person = |name: &str| has_full_name(name) || !find_introduced_people(name).is_empty();
    CACHE.with(|cache| cache.get(name, has_person))
}

fn is_numeric_version(text: &str) -> bool {
    text.len() <= MAX_NUMERIC_VERSION_BYTES
        && text.contains('.')
        && text
            .bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'.')
}

fn is_conventional_span_name(name: &str, subject: Raw<'_>) -> bool {
    let Some(subject) = subject.text() else {
        return false;
    };
    let Some(prefix) = name.strip_suffix(subject) else {
        return false;
    };
    OPERATION_PREFIXES.contains(&prefix) && !subject.contains(' ')
}

fn is_error_code(text: &str) -> bool {
    text.len() <= MAX_ERROR_CODE_DIGITS && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_error_type_name(text: &str) -> bool {
    let is_name_character = |byte: u8| byte.is_ascii_alphanumeric() || b"_.:$".contains(&byte);
    text.bytes().all(is_name_character)
        && name_words(text)
            .iter()
            .any(|word| ERROR_TYPE_WORDS.contains(&word.as_str()))
}

fn is_generated_call_id(text: &str, prefixes: &[&str]) -> bool {
    let has_known_prefix = prefixes.iter().any(|prefix| text.starts_with(prefix));
    let is_id_character = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
    has_known_prefix && text.len() <= MAX_CALL_ID_BYTES && text.bytes().all(is_id_character)
}
