//! Decides whether a text or a number is kept in a summary, or replaced by a placeholder.

use super::credentials::is_credential_by_surroundings;
use super::location::Location;
use super::placeholder::{is_sdk_placeholder, is_summary};
use super::{Context, Summariser};
use crate::date::is_iso_date;
use crate::detect::{self, SensitiveKind};
use crate::field::{self, FieldKind};
use crate::memo::Memo;
use crate::name_style::name_words;
use crate::ordinary::is_ordinary_word;
use crate::raw::Raw;
use crate::record_id::{
    KeyHint, has_record_prefix, is_person_id, is_record_id, may_be_national_id, may_be_password,
};

/// A number up to this size is kept even if it is not evidence.
const MAX_SMALL_NUMBER: f64 = 100.0;
/// Longer text is never kept, even in a field that was declared safe.
const MAX_KEPT_BYTES: usize = 256;
/// Longer text is not examined as a possible id, unless its key says that it is an id.
const MAX_POSSIBLE_ID_BYTES: usize = 64;
/// The longest single word that is kept from a sender's own summary.
const MAX_SENDER_WORD_BYTES: usize = 40;
/// The detectors match no number and no id that is shorter than this.
const MIN_DETECTABLE_BYTES: usize = 7;

/// What a summary does with a text or a number.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Treatment {
    Keep,
    /// The value is kept because it is the id of a record.
    KeepRecordId,
    /// The value is sensitive. It is replaced by a pseudonym, or described if it is not personal.
    Hide(SensitiveKind),
    /// No rule keeps the value. Text is replaced by its description, and a number by its range.
    Describe,
}

impl Summariser<'_> {
    /// Applies every rule to a text or a number. `text` is `value` written as text.
    pub(super) fn choose_treatment(
        &self,
        value: Raw<'_>,
        text: &str,
        location: &Location<'_>,
        context: Context<'_>,
    ) -> Treatment {
        if context.is_stored && is_summary(text) {
            return Treatment::Keep;
        }
        let by_key_and_shape = if location.holds_token_count(value) {
            Some(Treatment::Keep)
        } else {
            treatment_by_key_and_shape(text, location)
        };
        let is_configured_safe = self.rules.safe.matches_path(&location.path);

        if let Some(Treatment::Hide(kind)) = by_key_and_shape {
            // The configuration can overrule a guess from a key, as for a `city` that is a flight's
            // destination. It cannot make a secret, an email address or a card number safe.
            let may_be_overruled = matches!(kind, SensitiveKind::Person | SensitiveKind::Name);
            if !is_configured_safe || !may_be_overruled {
                return Treatment::Hide(kind);
            }
        }
        if is_configured_safe {
            return keep_unless_detected(value, text);
        }
        if self.rules.strict {
            return Treatment::Describe;
        }

        let proposed = match by_key_and_shape {
            Some(treatment) => treatment,
            // A limit with no key is one on the names of candidates.
            None if location.key.is_empty()
                && context.listed_values.contains(&value)
                && self.is_named_after_person(text) =>
            {
                Treatment::Hide(SensitiveKind::Name)
            }
            None if has_reason_to_keep(value, text, location, context) => Treatment::Keep,
            None if self.is_harmless_category(value, text, location, context) => Treatment::Keep,
            None => Treatment::Describe,
        };
        self.check_against_sensitive_values(proposed, value, text)
    }

    pub(super) fn is_kept(
        &self,
        value: Raw<'_>,
        text: &str,
        location: &Location<'_>,
        context: Context<'_>,
    ) -> bool {
        let treatment = self.choose_treatment(value, text, location, context);
        matches!(treatment, Treatment::Keep | Treatment::KeepRecordId)
    }

    /// Overrules the `proposed` treatment if the value is, or contains, something that is sensitive
    /// elsewhere in the run. For example, `DANA84` is not kept if the customer is called Dana.
    fn check_against_sensitive_values(
        &self,
        proposed: Treatment,
        value: Raw<'_>,
        text: &str,
    ) -> Treatment {
        // A short number may equal a postcode or a PIN by chance.
        if is_short_number(value, text) {
            return proposed;
        }
        if text.len() > MAX_KEPT_BYTES {
            return Treatment::Describe;
        }
        if let Some(sensitive) = self.find_sensitive_value(text) {
            return Treatment::Hide(sensitive.kind);
        }
        if matches!(proposed, Treatment::Hide(SensitiveKind::Name)) {
            return proposed;
        }
        if proposed == Treatment::Describe || self.contains_sensitive_value(text) {
            return Treatment::Describe;
        }
        if proposed == Treatment::Keep {
            return keep_unless_detected(value, text);
        }
        proposed
    }
}

fn is_short_number(value: Raw<'_>, text: &str) -> bool {
    !value.is_text() && text.len() < MIN_DETECTABLE_BYTES
}

/// The last check on a value that a rule wants to keep. The value is described instead if it is too
/// long, or if a detector finds something in it.
fn keep_unless_detected(value: Raw<'_>, text: &str) -> Treatment {
    if is_short_number(value, text) {
        return Treatment::Keep;
    }
    if text.len() > MAX_KEPT_BYTES {
        return Treatment::Describe;
    }
    let detected_kind = if value.is_text() {
        detect::classify(text)
    } else {
        detect::classify_number(text)
    };
    match detected_kind {
        Some(_) => Treatment::Describe,
        None => Treatment::Keep,
    }
}

/// Returns the treatment that follows from a value's key and shape, without regard to the rest of
/// the run. The result is [`Treatment::Hide`], [`Treatment::KeepRecordId`], or `None` if the key
/// and the shape decide nothing.
pub(super) fn treatment_by_key_and_shape(text: &str, location: &Location<'_>) -> Option<Treatment> {
    match location.field_kind {
        FieldKind::Secret | FieldKind::Token | FieldKind::TokenCount => {
            Some(Treatment::Hide(SensitiveKind::Secret))
        }
        // In `{"id": "INV-77881", "email": "a@b.co"}`, the prefix shows that this is an invoice.
        FieldKind::LikelyPersonId if has_record_prefix(text) && is_record_id(text, KeyHint::Id) => {
            Some(Treatment::KeepRecordId)
        }
        FieldKind::Name => Some(hide_personal_value(text, SensitiveKind::Name)),
        FieldKind::PersonalDetail | FieldKind::Person | FieldKind::LikelyPersonId => {
            Some(hide_personal_value(text, SensitiveKind::Person))
        }
        FieldKind::RecordId | FieldKind::BareId => treat_possible_id(text, location, KeyHint::Id),
        FieldKind::Plain | FieldKind::Amount => {
            let may_be_id = text.len() <= MAX_POSSIBLE_ID_BYTES
                && text.bytes().any(|byte| byte.is_ascii_digit());
            if !may_be_id {
                return None;
            }
            if is_credential_by_surroundings(text, location) {
                return Some(Treatment::Hide(SensitiveKind::Secret));
            }
            let treatment = treat_possible_id(text, location, KeyHint::Other)?;
            // The key may be a word for a password that no list has.
            let is_doubtful = treatment == Treatment::KeepRecordId
                && may_be_password(text)
                && !field::names_a_record(location.key);
            (!is_doubtful).then_some(treatment)
        }
    }
}

/// Hides a value as the kind that its shape shows, such as a phone number, or as `default_kind`.
fn hide_personal_value(text: &str, default_kind: SensitiveKind) -> Treatment {
    if detect::may_be_personal(text)
        && let Some(kind) = detect::classify(text)
        && kind.is_personal()
    {
        return Treatment::Hide(kind);
    }
    Treatment::Hide(default_kind)
}

fn treat_possible_id(text: &str, location: &Location<'_>, key_hint: KeyHint) -> Option<Treatment> {
    if is_iso_date(text) {
        return None;
    }
    let treatment = treatment_by_id_shape(text, key_hint)?;
    if treatment != Treatment::KeepRecordId || !may_be_national_id(text) {
        return Some(treatment);
    }
    // `X1234567` could be a passport number. It is kept under `id` or `order_number`, but not under
    // `document_number`.
    let key_explains_value = matches!(location.field_kind, FieldKind::BareId | FieldKind::Amount)
        || field::refers_to_record(location.key);
    if key_explains_value {
        Some(Treatment::KeepRecordId)
    } else {
        Some(Treatment::Hide(SensitiveKind::Person))
    }
}

/// This is cached because one id is examined several times: when a result is learnt, for its
/// summary, for its entities, and again in the arguments of the next call.
fn treatment_by_id_shape(text: &str, key_hint: KeyHint) -> Option<Treatment> {
    thread_local! {
        static UNDER_ID_KEYS: Memo<Option<Treatment>> = Memo::for_values();
        static UNDER_OTHER_KEYS: Memo<Option<Treatment>> = Memo::for_values();
    }
    let compute = |text: &str| treatment_by_id_shape_uncached(text, key_hint);
    match key_hint {
        KeyHint::Id => UNDER_ID_KEYS.with(|cache| cache.get(text, compute)),
        KeyHint::Other => UNDER_OTHER_KEYS.with(|cache| cache.get(text, compute)),
    }
}

fn treatment_by_id_shape_uncached(text: &str, key_hint: KeyHint) -> Option<Treatment> {
    if is_person_id(text) {
        return Some(Treatment::Hide(SensitiveKind::Person));
    }
    if !is_record_id(text, key_hint) {
        return None;
    }
    if text.len() >= MIN_DETECTABLE_BYTES
        && let Some(kind) = detect::classify(text)
    {
        return Some(Treatment::Hide(kind));
    }
    Some(Treatment::KeepRecordId)
}

/// The rules that keep a value about which its key and its shape have decided nothing.
fn has_reason_to_keep(
    value: Raw<'_>,
    text: &str,
    location: &Location<'_>,
    context: Context<'_>,
) -> bool {
    if context.is_stored || text.is_empty() {
        return true;
    }
    if context.keeps_numbers && field::is_currency(location.key, text) {
        return true;
    }
    if is_kept_number(value, text, location, context) {
        return true;
    }
    if context.is_sender_summary && (is_lowercase_word(text) || is_sdk_placeholder(text)) {
        return true;
    }
    let is_declared_safe = context.safe_fields.iter().any(|key| key.is(location.key));
    is_declared_safe || context.listed_values.contains(&value)
}

fn is_kept_number(
    value: Raw<'_>,
    text: &str,
    location: &Location<'_>,
    context: Context<'_>,
) -> bool {
    let is_amount = location.field_kind == FieldKind::Amount;
    // Text counts as a number only where an amount is expected, as in `{"amount": "1200.50"}`.
    if value.is_text() && !is_amount {
        return false;
    }
    let Some(number) = value.float() else {
        return false;
    };
    if number.abs() <= MAX_SMALL_NUMBER {
        return true;
    }
    context.keeps_numbers && (is_amount || !number_may_identify_person(text, location.key))
}

/// True for a whole number that may be an account, a phone number, a birth date or a customer's
/// number.
fn number_may_identify_person(number: &str, key: &str) -> bool {
    let digits = number.strip_prefix('-').unwrap_or(number);
    if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return false;
    }
    match digits.len() {
        ..=6 => false,
        // Seven or eight digits are safe only under a key that is understood, such as `sum`.
        7 | 8 => is_compact_date(number) || !has_only_ordinary_words(key),
        _ => true,
    }
}

fn has_only_ordinary_words(key: &str) -> bool {
    name_words(key).iter().all(|word| is_ordinary_word(word))
}

/// True for `19850312`. A round number such as `20000000` is not a date, since there is no day 00.
fn is_compact_date(number: &str) -> bool {
    let starts_with_century = number.starts_with("19") || number.starts_with("20");
    number.len() == 8 && starts_with_century && !number.ends_with("00")
}

/// True for a word such as `duplicate` or `not_found`.
fn is_lowercase_word(text: &str) -> bool {
    text.len() <= MAX_SENDER_WORD_BYTES
        && text
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || matches!(byte, b'_' | b'-'))
}
