//! Holds the raw content of runs, and controls how that content may be stored.
//!
//! A [`Raw`] value can be walked, compared and searched, but it has no `Display`, no `Serialize`
//! and no accessor for its text. It can therefore be stored in only two forms: as a summary, which
//! a [`Summariser`] writes, or as a block that an [`ObjectKey`] has encrypted. There are two
//! deliberate exceptions. [`Summariser::disclose`] writes whole values for replay fixtures, and a
//! [`Revealer`] gives content to a reader who may open payloads.

pub mod big_int;
mod cipher;
mod date;
mod detect;
mod field;
mod identifier;
mod json_repair;
mod keys;
mod masked_glob;
mod matching;
mod memo;
mod name_style;
mod ordinary;
mod passages;
mod pattern;
mod per_call_field;
mod phrases;
mod prose;
mod raw;
mod record_id;
mod record_reference;
mod reveal;
mod root_key;
mod rules;
mod seal;
mod summary;
mod vocabulary;
mod words;

pub use cipher::KeyError;
pub use field::{is_currency, names_an_amount, names_an_id, refers_to_person};
pub use identifier::Identifier;
pub use json_repair::repair_json;
pub use keys::Keys;
pub use matching::{ValueId, ValueIndex};
pub use memo::Memo;
pub use name_style::name_words;
pub use passages::PassageIndex;
pub use per_call_field::PerCallField;
pub use prose::find_people_in_name;
pub use raw::{Raw, Segment, is_redaction};
pub use record_reference::{IdFinder, RecordReference};
pub use reveal::{CREDENTIAL_MASK, Revealer};
pub use root_key::RootKey;
pub use rules::{Patterns, PrivacyRules};
pub use seal::{CompressedBlock, ObjectKey, Plaintext};
pub use summary::{
    Context, DefinedValues, Disclosure, FailedCall, Line, ProseAuthor, Summariser, SummaryLimits,
    UserPhrases, described_size, find_placeholders, is_summary, may_describe,
};
