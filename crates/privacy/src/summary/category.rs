//! Recognises the values that say what kind of thing something is, and not who someone is: a
//! status, a cabin class, an airport, the date of an event, or a value that a tool's definition
//! names.
//!
//! Both the value and its place must show this. `gold` is kept under `tier`, but not under `who`,
//! and nothing is kept where the tool or a key is about a private topic such as health.

use super::location::Location;
use super::{Context, Summariser};
use crate::date::year_of_iso_date;
use crate::field::FieldKind;
use crate::memo::Memo;
use crate::name_style::name_words;
use crate::raw::{Node, Raw};
use crate::vocabulary::{WordClass, is_category_word, is_private_topic};

const MAX_CATEGORY_BYTES: usize = 40;
const MAX_CATEGORY_WORDS: usize = 4;
/// An earlier date is more likely to be a birth date than anything else.
const FIRST_KEPT_YEAR: u32 = 2010;
/// Capitals that are no longer than this are a code, such as `JFK`. Longer ones may be a surname.
const MAX_CODE_LETTERS: usize = 3;

/// A key that ends with one of these words holds a category.
#[rustfmt::skip]
const CATEGORY_KEYS: &[&str] = &[
    "action", "cabin", "category", "channel", "class", "decision", "environment", "fare", "format",
    "frequency", "interval", "kind", "level", "membership", "method", "mode", "operation", "outcome",
    "phase", "plan", "priority", "queue", "reason", "resolution", "result", "severity", "size",
    "sort", "source", "stage", "state", "status", "tier", "type", "urgency",
];

/// A key with one of these words says which event a date belongs to.
#[rustfmt::skip]
const EVENT_WORDS: &[&str] = &[
    "activation", "arrival", "billing", "booked", "booking", "cancelled", "canceled", "change",
    "check", "checkin", "checkout", "closed", "completed", "contract", "created", "cycle",
    "deadline", "delivered", "delivery", "depart", "departure", "due", "effective", "end", "eta",
    "expires", "flight", "invoice", "modified", "order", "ordered", "outbound", "paid", "payment",
    "period", "pickup", "placed", "purchase", "purchased", "refunded", "renewal", "reservation",
    "return", "scheduled", "sent", "ship", "shipped", "shipping", "start", "timestamp",
    "transaction", "travel", "updated",
];

/// A key of only these words holds a date, and leaves it to its surroundings to say of what.
const VAGUE_DATE_WORDS: &[&str] = &[
    "date", "dates", "datetime", "day", "from", "new", "since", "time", "to", "until",
];

/// Things that happen on a date. Their plurals with `s` count too.
#[rustfmt::skip]
const DATED_THINGS: &[&str] = &[
    "availability", "bill", "book", "booking", "calendar", "charge", "delivery", "flight",
    "forecast", "hotel", "invoice", "meeting", "order", "payment", "refund", "report",
    "reservation", "schedule", "shipment", "slot", "train", "transaction", "trip", "weather",
];

const AIR_TRAVEL_WORDS: &[&str] = &["airline", "airport", "flight", "iata"];

/// A key of only these words may hold an airport's code.
const AIRPORT_KEY_WORDS: &[&str] = &[
    "airport",
    "arrival",
    "code",
    "departure",
    "destination",
    "from",
    "iata",
    "origin",
    "to",
];

/// What a tool's definition says about the values that the tool takes.
#[derive(Clone, Copy, Default)]
pub struct DefinedValues<'d> {
    /// The values of each `enum` and `const` in its schema.
    pub listed: &'d [Raw<'d>],
    /// The descriptions of the tool and of its parameters.
    pub descriptions: &'d [Raw<'d>],
}

/// What the words of a key, or of a tool's name, are about.
#[derive(Clone, Copy)]
struct Topics {
    is_private: bool,
    is_category: bool,
    is_event: bool,
    is_vague_date: bool,
    is_airport: bool,
    has_dated_thing: bool,
    has_air_travel: bool,
    has_only_plain_words: bool,
}

impl Topics {
    fn of(name: &str) -> Self {
        thread_local!(static CACHE: Memo<Topics> = Memo::default());
        CACHE.with(|cache| cache.get(name, Self::of_uncached))
    }

    fn of_uncached(name: &str) -> Self {
        let words = name_words(name);
        let is_in = |list: &[&str], word: &str| {
            list.contains(&word) || list.contains(&word.strip_suffix('s').unwrap_or(word))
        };
        let has_any = |list: &[&str]| words.iter().any(|word| is_in(list, word));
        let has_only =
            |list: &[&str]| !words.is_empty() && words.iter().all(|word| is_in(list, word));
        let has_only_plain_words = !words.is_empty()
            && words
                .iter()
                .all(|word| WordClass::of(word) != WordClass::Doubtful);
        Self {
            is_private: words.iter().any(|word| is_private_topic(word)),
            is_category: has_only_plain_words
                && words.last().is_some_and(|last| is_in(CATEGORY_KEYS, last)),
            is_event: has_only_plain_words && has_any(EVENT_WORDS),
            is_vague_date: has_only(VAGUE_DATE_WORDS),
            is_airport: has_only(AIRPORT_KEY_WORDS) && name != "code",
            has_dated_thing: has_any(DATED_THINGS),
            has_air_travel: has_any(AIR_TRAVEL_WORDS),
            has_only_plain_words,
        }
    }
}

impl Summariser<'_> {
    /// Learns the arguments that look like categories but stand where none is kept. Such a value is
    /// then masked throughout the run, so that equal arguments have equal summaries.
    pub fn notice_doubtful_categories(&mut self, arguments: Raw<'_>, context: Context<'_>) {
        let location = Location::root(context.tool, self.rules);
        self.notice_doubtful_at(arguments, &location, context);
    }

    fn notice_doubtful_at(
        &mut self,
        value: Raw<'_>,
        location: &Location<'_>,
        context: Context<'_>,
    ) {
        match value.0 {
            Node::List(items) => {
                for &item in items {
                    self.notice_doubtful_at(item, location, context);
                }
            }
            Node::Map(fields) => {
                let map_location = location.enter_map(fields);
                for &(key, child) in fields {
                    if child.is_list() || child.is_map() || looks_like_category(child) {
                        let field_location = map_location.enter_field(key, self.rules);
                        self.notice_doubtful_at(child, &field_location, context);
                    }
                }
            }
            Node::Text(text)
                if looks_like_category(value) && !self.is_kept(value, text, location, context) =>
            {
                self.doubtful_categories.insert(text.into());
            }
            _ => {}
        }
    }

    /// `text` is `value` written as text.
    pub(super) fn is_harmless_category(
        &self,
        value: Raw<'_>,
        text: &str,
        location: &Location<'_>,
        context: Context<'_>,
    ) -> bool {
        let is_category = if context.defined_values.listed.contains(&value) {
            !Topics::of(text).is_private && !self.is_person_in_enum(text)
        } else {
            value.is_text()
                && text.len() <= MAX_CATEGORY_BYTES
                && (is_described(text, context.defined_values)
                    || (fits_its_place(text, location, context.tool)
                        && !self.doubtful_categories.contains(text)))
        };
        is_category && !is_in_private_place(location, context.tool)
    }
}

fn looks_like_category(value: Raw<'_>) -> bool {
    value.text().is_some_and(|text| {
        text.len() <= MAX_CATEGORY_BYTES
            && (is_airport_code(text) || is_recent_date(text) || has_only_category_words(text))
    })
}

fn fits_its_place(text: &str, location: &Location<'_>, tool: &str) -> bool {
    let key = Topics::of(location.key);
    if is_recent_date(text) {
        return key.is_event || (key.is_vague_date && is_date_of_thing(location, tool));
    }
    if key.is_airport && is_airport_code(text) {
        return is_near(location, tool, |topics| topics.has_air_travel);
    }
    if key.is_category {
        return has_only_category_words(text);
    }
    key.has_only_plain_words && Raw::from(text).among(&["yes", "no"]).is_some()
}

/// A date under a key such as `date` is kept only if it belongs to a thing, and no person is near.
fn is_date_of_thing(location: &Location<'_>, tool: &str) -> bool {
    let is_inside_person = location
        .ancestors()
        .any(|outer| outer.field_kind == FieldKind::Person);
    let is_beside_person = location.sibling_keys().any(describes_person);
    !is_inside_person
        && !is_beside_person
        && is_near(location, tool, |topics| topics.has_dated_thing)
}

/// A person's id does not count, because any record may refer to its owner.
fn describes_person(key: &str) -> bool {
    let is_personal = matches!(
        FieldKind::of(key),
        FieldKind::Name | FieldKind::PersonalDetail | FieldKind::Person
    );
    is_personal && !(key.ends_with("id") || key.ends_with("Id") || key.ends_with("ID"))
}

/// True if the tool's name, the value's key, a key above it or a key beside it passes the test.
fn is_near(location: &Location<'_>, tool: &str, test: impl Fn(Topics) -> bool) -> bool {
    let keys_above = location.ancestors().map(|outer| outer.key);
    let mut names = keys_above.chain([tool]).chain(location.sibling_keys());
    names.any(|name| test(Topics::of(name)))
}

/// A key beside the value counts, since the `status` beside a `diagnosis` is about health too. A
/// personal detail such as `date_of_birth` does not, since any customer's record has one.
fn is_in_private_place(location: &Location<'_>, tool: &str) -> bool {
    let is_private = |name: &str| !name.is_empty() && Topics::of(name).is_private;
    is_private(tool)
        || location.ancestors().any(|outer| is_private(outer.key))
        || location
            .sibling_keys()
            .any(|key| is_private(key) && FieldKind::of(key) != FieldKind::PersonalDetail)
}

fn is_recent_date(text: &str) -> bool {
    year_of_iso_date(text).is_some_and(|year| year >= FIRST_KEPT_YEAR)
}

fn is_airport_code(text: &str) -> bool {
    text.len() == 3 && text.bytes().all(|byte| byte.is_ascii_uppercase())
}

/// True for `basic_economy` and `No longer needed`.
pub(super) fn has_only_category_words(text: &str) -> bool {
    thread_local!(static CACHE: Memo<bool> = Memo::default());
    is_made_of_words(text)
        && CACHE.with(|cache| {
            cache.get(text, |text| {
                let words = name_words(text);
                (1..=MAX_CATEGORY_WORDS).contains(&words.len())
                    && words.iter().all(|word| is_category_word(word))
            })
        })
}

fn is_made_of_words(text: &str) -> bool {
    text.bytes()
        .all(|byte| byte.is_ascii_alphabetic() || matches!(byte, b' ' | b'_' | b'-'))
}

/// True if a description names the value. An example in a description may be anyone's name, so the
/// value must also be a short code, or have only words that are not names.
fn is_described(text: &str, defined: DefinedValues<'_>) -> bool {
    let mut descriptions = defined.descriptions.iter().filter_map(|raw| raw.text());
    if !descriptions.any(|description| has_whole_value(description, text)) {
        return false;
    }
    let is_code_character = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit();
    let letter_count = text.bytes().filter(u8::is_ascii_uppercase).count();
    let is_code = text.bytes().all(is_code_character)
        && (1..=MAX_CODE_LETTERS).contains(&letter_count)
        && !Topics::of(text).is_private;
    is_code
        || has_only_category_words(text)
        || (is_made_of_words(text) && has_only_plain_words(text))
}

fn has_only_plain_words(text: &str) -> bool {
    let words = name_words(text);
    !words.is_empty() && words.iter().all(|word| WordClass::of(word).is_plain())
}

fn has_whole_value(description: &str, value: &str) -> bool {
    let continues_word = |character: char| character.is_alphanumeric() || character == '_';
    description.contains(value)
        && description.match_indices(value).any(|(start, _)| {
            !description[..start].ends_with(continues_word)
                && !description[start + value.len()..].starts_with(continues_word)
        })
}
