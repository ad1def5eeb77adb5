//! Judges from a key whether its value is a credential.
//!
//! A summary hides whatever might be one. A reader of the content needs the rest, so these rules are
//! narrower: a payment's `authorization`, a `token` that is a currency and a page's token stay.

use crate::field::credential_words::{Mention, find_mention};
use crate::field::{FieldKind, is_secret_key_or_code};
use crate::memo::Memo;
use crate::name_style::name_words;

/// A key that ends with one of these always holds a credential.
#[rustfmt::skip]
const CERTAIN_WORDS: &[&str] = &[
    "apikey", "bearer", "cvc", "cvv", "jwt", "otp", "passcode", "passphrase", "passwd", "password",
    "passwords", "pin", "secret",
];

/// A key that ends with one of these may hold a credential, or a word, or a record.
#[rustfmt::skip]
const LIKELY_WORDS: &[&str] = &[
    "auth", "authorization", "cookie", "cookies", "credential", "credentials", "pwd", "secrets",
    "sig", "signature",
];

/// In front of `token`, these words mean a credential.
#[rustfmt::skip]
const TOKEN_QUALIFIERS: &[&str] = &[
    "access", "api", "auth", "authorization", "bearer", "bot", "refresh", "secret", "security",
    "session",
];

/// With `token`, these words mean a place in a list, or a request's own id.
const CURSOR_WORDS: &[&str] = &["continuation", "idempotency", "next", "page", "pagination"];

/// A key that ends with one of these holds a fact about a credential, as `password_policy` does.
#[rustfmt::skip]
const DETAIL_WORDS: &[&str] = &[
    "at", "date", "email", "error", "file", "id", "length", "link", "message", "name", "path",
    "pattern", "policy", "reset", "status", "stdin", "url",
];

/// A shorter value under a key that only may hold a credential is taken for a word or a code.
const MIN_OPAQUE_BYTES: usize = 6;

const MAX_WORD_BYTES: usize = 15;

/// How surely a key says that its value is a credential.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum KeyStrength {
    None,
    /// The value is a credential unless it reads as words or as a short number.
    Likely,
    Certain,
}

impl KeyStrength {
    pub(crate) fn of(key: &str) -> Self {
        thread_local!(static CACHE: Memo<KeyStrength> = Memo::default());
        CACHE.with(|cache| cache.get(key, classify_key))
    }

    /// The strength of a field of an object that has this strength. The fields of a payment's
    /// `authorization` or of a map's `pin` say for themselves what they are.
    pub(super) fn of_child(self, key: &str) -> Self {
        let is_named_field = matches!(
            FieldKind::of(key),
            FieldKind::RecordId | FieldKind::BareId | FieldKind::Amount | FieldKind::PersonalDetail
        );
        let inherited = if is_named_field {
            Self::None
        } else {
            self.min(Self::Likely)
        };
        Self::of(key).max(inherited)
    }

    pub(crate) fn masks(self, value: &str) -> bool {
        match self {
            Self::None => false,
            Self::Likely => is_opaque(value),
            Self::Certain => !value.is_empty(),
        }
    }
}

fn classify_key(key: &str) -> KeyStrength {
    let words = name_words(key);
    let has_any = |list: &[&str]| words.iter().any(|word| list.contains(&word.as_str()));
    let mut from_end = words.iter().rev().map(|word| word.as_str());
    let last = from_end.next().unwrap_or_default();
    let qualifier = from_end.next().unwrap_or_default();

    let is_token = matches!(last, "token" | "tokens");
    let is_qualified_secret = matches!(last, "key" | "code" | "value" | "hash")
        && (CERTAIN_WORDS.contains(&qualifier) || is_secret_key_or_code(qualifier, last));
    let mention = find_mention(key);
    if CERTAIN_WORDS.contains(&last)
        || mention == Some(Mention::Certain)
        || is_qualified_secret
        || (is_token && TOKEN_QUALIFIERS.contains(&qualifier))
    {
        return KeyStrength::Certain;
    }

    let is_other_token = FieldKind::of(key) == FieldKind::Token
        && matches!(last, "token" | "value")
        && !has_any(CURSOR_WORDS);
    let is_header = last == "key" && has_any(&["x", "auth", "subscription"]);
    let is_possible = mention.is_some() && !DETAIL_WORDS.contains(&last);
    if is_possible
        || words == ["pass"]
        || LIKELY_WORDS.contains(&last)
        || is_other_token
        || is_header
    {
        KeyStrength::Likely
    } else {
        KeyStrength::None
    }
}

/// False for words, a short number, a date and a path.
pub(super) fn is_opaque(value: &str) -> bool {
    let is_word = |word: &str| {
        let has_one_case =
            word.chars().skip(1).all(char::is_lowercase) || word.chars().all(char::is_uppercase);
        word.len() <= MAX_WORD_BYTES && has_one_case && word.chars().all(char::is_alphabetic)
    };
    let mut words = value.split([' ', '_', '-', ',', '.', '\'', '\n']);
    value.len() >= MIN_OPAQUE_BYTES
        && !value.starts_with('/')
        && !crate::date::is_iso_date(value)
        && !words.all(is_word)
}
