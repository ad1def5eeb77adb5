//! Summaries of arguments, results and attributes, as JSON in the shape of the original.

use std::fmt::Write;
use std::sync::LazyLock;

use compact_str::format_compact;
use regex::Regex;
use untaken_model::Text;

use super::place::{Place, Verdict};
use super::{Context, Summariser, hex_digits, write_pseudonym};
use crate::detect::{self, Class};
use crate::field::Field;
use crate::memo::Memo;
use crate::ordinary::is_ordinary;
use crate::raw::Node;
use crate::words::{Cut, Phrase, name_words};
use crate::{Raw, Segment};

/// The largest number that is kept wherever it stands.
const SMALL: f64 = 100.0;
/// The longest text that is kept because it was declared safe.
const MAX_KEPT: usize = 256;

impl Summariser<'_> {
    /// Once the summary passes `budget` bytes, or below `depth` levels, only the number of members is given.
    pub fn summary(
        &self,
        value: Raw<'_>,
        context: Context<'_>,
        (budget, depth): (usize, usize),
    ) -> Option<Text> {
        let mut writer = Writer {
            summariser: self,
            context,
            budget,
            out: String::with_capacity(384),
        };
        writer.value(value.some()?, &Place::top(context.tool, self.rules), depth);
        Some(writer.out.into())
    }

    /// The summary of a value that stands in a field named `key`.
    pub fn field_summary(
        &self,
        key: Raw<'_>,
        value: Raw<'_>,
        context: Context<'_>,
    ) -> Option<Text> {
        let place =
            Place::top(context.tool, self.rules).field(key.text().unwrap_or_default(), self.rules);
        let mut writer = Writer {
            summariser: self,
            context,
            budget: 1024,
            out: String::new(),
        };
        writer.value(value.some()?, &place, 2);
        Some(writer.out.into())
    }

    /// A path such as `items[0].sku`.
    pub fn path(&self, path: &[Segment<'_>]) -> Text {
        let mut out = String::new();
        for segment in path {
            match segment {
                Segment::Item(index) => _ = write!(out, "[{index}]"),
                Segment::Field(key) => {
                    if !out.is_empty() {
                        out.push('.');
                    }
                    self.write_key(key.text().unwrap_or_default(), &mut out);
                }
            }
        }
        out.into()
    }

    /// A key is kept if a programmer could have typed it. One that is data, such as an id or a name, is a value.
    fn write_key(&self, key: &str, out: &mut String) {
        thread_local!(static TYPED: Memo<bool> = Memo::default());
        let is_typed = TYPED.with(|typed| typed.get(key, is_identifier));
        if is_typed && !self.is_made_of_sensitive(key) || is_stand_in(key) {
            out.push_str(key);
        } else {
            match self.verdict(
                key.into(),
                key,
                &Place::top("", self.rules),
                Context::default(),
            ) {
                Verdict::RecordId => out.push_str(key),
                verdict => self.describe(key, verdict, out),
            }
        }
    }

    /// Every letter must be part of something sensitive: a customer called Day does not hide the field `day_rate`.
    pub(super) fn is_made_of_sensitive(&self, key: &str) -> bool {
        let (mut covered, mut has_gap) = (0, false);
        let has_letters = |part: &str| part.bytes().any(|byte| byte.is_ascii_alphabetic());
        if !self.sensitive.is_empty() {
            self.sensitive.scan(key, Cut::Fine, |span, _| {
                has_gap |= span.start > covered && has_letters(&key[covered..span.start]);
                covered = covered.max(span.end);
            });
        }
        covered > 0 && !has_gap && !has_letters(&key[covered..]) && Field::of(key) == Field::Plain
    }

    pub(super) fn verdict(
        &self,
        value: Raw<'_>,
        text: &str,
        place: &Place<'_>,
        context: Context<'_>,
    ) -> Verdict {
        if context.is_stored && super::is_summary(text) {
            return Verdict::Kept;
        }
        let is_number = !value.is_text();
        let by_name = if place.counts_tokens(value) {
            Some(Verdict::Kept)
        } else {
            place.verdict_by_name(text)
        };
        let is_configured = self.rules.safe.match_path(&place.path);
        let keep = match by_name {
            // The configuration may overrule a field's name, as for a `city` that is a destination.
            Some(Verdict::Hidden(class))
                if !is_configured || !matches!(class, Class::Person | Class::Name) =>
            {
                return Verdict::Hidden(class);
            }
            _ if is_configured => Verdict::Kept,
            _ if self.rules.strict => return Verdict::Described,
            Some(verdict) => verdict,
            None if is_kept(value, text, place, context) => Verdict::Kept,
            None => Verdict::Described,
        };
        if is_number && text.len() < 7 {
            return keep;
        }
        let known = || Phrase::new(text, Cut::Fine).and_then(|phrase| self.sensitive.get(phrase));
        let classify = if is_number {
            detect::classify_number
        } else {
            detect::classify
        };
        match (text.len() <= MAX_KEPT && !is_configured)
            .then(known)
            .flatten()
        {
            Some((class, _)) => Verdict::Hidden(class),
            None if keep == Verdict::Described => keep,
            None if text.len() > MAX_KEPT || !is_configured && self.holds_sensitive(text) => {
                Verdict::Described
            }
            None if keep == Verdict::Kept && classify(text).is_some() => Verdict::Described,
            None => keep,
        }
    }

    pub(super) fn describe(&self, text: &str, verdict: Verdict, out: &mut String) {
        let hash = self.keys.hash(text);
        let class = match verdict {
            Verdict::Hidden(class) if class.is_personal() => {
                return write_pseudonym(class, hash, out);
            }
            Verdict::Hidden(class) => class.name(),
            _ if detect::is_date(text) => "date",
            _ if text.starts_with("http://") || text.starts_with("https://") => "url",
            _ => "text",
        };
        out.extend([
            "<",
            class,
            " ",
            itoa::Buffer::new().format(text.len()),
            "B #",
        ]);
        out.extend(hex_digits(hash).take(8).chain(['>']));
    }
}

fn is_kept(value: Raw<'_>, text: &str, place: &Place<'_>, context: Context<'_>) -> bool {
    let is_word = || {
        text.len() <= 40
            && text
                .bytes()
                .all(|byte| byte.is_ascii_lowercase() || b"_-".contains(&byte))
    };
    let number = (!value.is_text() || place.field == Field::Amount)
        .then(|| value.float())
        .flatten();
    // A whole number this long is an account, a phone or a date, unless its field says that it is an amount.
    let digits = text.strip_prefix('-').unwrap_or(text);
    let is_identifying = place.field != Field::Amount
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && (digits.len() > 8
            || text.len() == 8
                && (text.starts_with("19") || text.starts_with("20"))
                && !text.ends_with("00"));
    // Under a key that says nothing, seven digits may be a customer's number.
    let is_unexplained = place.field != Field::Amount
        && digits.len() >= 7
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && !name_words(place.key).iter().all(|word| is_ordinary(word));
    context.is_stored
        || text.is_empty()
        || context.keeps_numbers && crate::field::is_currency(place.key, text)
        || number.is_some_and(|number| {
            context.keeps_numbers && !is_identifying && !is_unexplained || number.abs() <= SMALL
        })
        || context.is_authored && (is_word() || is_summary(text))
        || context.safe_fields.iter().any(|field| field.is(place.key))
        || context.listed_values.contains(&value)
}

/// An SDK's stand-in for a value that it held back, such as `<text 14B>`.
fn is_summary(text: &str) -> bool {
    let inner = text
        .strip_prefix('<')
        .and_then(|text| text.strip_suffix('>'))
        .unwrap_or_default();
    let (kind, size) = inner.split_once(' ').unwrap_or((inner, ""));
    matches!(
        kind,
        "text" | "number" | "boolean" | "list" | "object" | "bytes"
    ) && size
        .trim_end_matches('B')
        .bytes()
        .all(|byte| byte.is_ascii_digit())
}

/// A key that an earlier summary wrote.
fn is_stand_in(key: &str) -> bool {
    static STAND_IN: LazyLock<Regex> = LazyLock::new(|| {
        detect::regex("^<(?:more|[a-z]{3,6}(?::[0-9a-f]{12}| [0-9]{1,6}B #[0-9a-f]{8}))>$")
    });
    key.starts_with('<') && STAND_IN.is_match(key)
}

/// `Status` is a field, and `Whitfield` is a key of a map.
fn is_identifier(key: &str) -> bool {
    let capitalised =
        |part: &str| part.starts_with(char::is_uppercase) && part.contains(char::is_lowercase);
    key.len() <= 96
        && key
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_.-$:".contains(&byte))
        && key.bytes().filter(u8::is_ascii_digit).count() <= 2
        && (!capitalised(key) || crate::field::is_familiar(key))
}

struct Writer<'w> {
    summariser: &'w Summariser<'w>,
    context: Context<'w>,
    budget: usize,
    out: String,
}

impl Writer<'_> {
    // Writing to a `String` cannot fail, here and below.
    fn value(&mut self, value: Raw<'_>, place: &Place<'_>, depth: usize) {
        let rules = self.summariser.rules;
        match value.0 {
            Node::Integer(count) if place.key == "<more>" && self.context.is_stored => {
                _ = write!(self.out, "{count}")
            }
            Node::Null => self.out.push_str("null"),
            Node::Boolean(_) if rules.strict && !rules.safe.match_path(&place.path) => {
                self.out.push_str("\"<boolean>\"")
            }
            Node::Boolean(boolean) => _ = write!(self.out, "{boolean}"),
            Node::List(items @ [_, ..]) if depth == 0 => {
                _ = write!(self.out, "\"<list {}>\"", items.len())
            }
            Node::Map(fields @ [_, ..]) if depth == 0 => {
                _ = write!(self.out, "\"<object {}>\"", fields.len())
            }
            Node::List(items) => {
                self.out.push('[');
                if let Some(left) =
                    self.members(items, |writer, &item| writer.value(item, place, depth - 1))
                {
                    _ = write!(self.out, "\"<{left} more>\"");
                }
                self.out.push(']');
            }
            Node::Map(fields) => {
                let place = place.object(fields);
                self.out.push('{');
                let left = self.members(fields, |writer, &(key, value)| {
                    writer.out.push('"');
                    writer.summariser.write_key(key, &mut writer.out);
                    writer.out.push_str("\":");
                    writer.value(value, &place.field(key, rules), depth - 1);
                });
                if let Some(left) = left {
                    _ = write!(self.out, "\"<more>\":{left}");
                }
                self.out.push('}');
            }
            _ => value
                .with_text(|text| self.scalar(value, text, place))
                .unwrap_or_default(),
        }
    }

    /// Returns how many members the budget left out.
    fn members<T>(&mut self, members: &[T], mut write: impl FnMut(&mut Self, &T)) -> Option<usize> {
        for (index, member) in members.iter().enumerate() {
            if index > 0 {
                self.out.push(',');
            }
            if self.out.len() > self.budget {
                return Some(members.len() - index);
            }
            write(self, member);
        }
        None
    }

    fn scalar(&mut self, value: Raw<'_>, text: &str, place: &Place<'_>) {
        match self.summariser.verdict(value, text, place, self.context) {
            Verdict::Kept | Verdict::RecordId if !value.is_text() => self.out.push_str(text),
            Verdict::RecordId => self.out.extend(["\"", text, "\""]),
            Verdict::Kept => _ = write!(self.out, "{}", serde_json::Value::from(text)),
            Verdict::Described if !value.is_text() => self.range(text),
            verdict => {
                self.out.push('"');
                self.summariser.describe(text, verdict, &mut self.out);
                self.out.push('"');
            }
        }
    }

    /// The powers of ten on either side of a number that is written with no exponent.
    fn range(&mut self, number: &str) {
        let digits = number
            .trim_start_matches(['-', '0'])
            .bytes()
            .take_while(u8::is_ascii_digit)
            .count() as u32;
        let sign = if number.starts_with('-') { -1 } else { 1 };
        let least_with = |length| match digits {
            ..=12 => format_compact!("{}", sign * 10_i64.pow(length) / 10),
            _ => format_compact!("{sign}e{}", length - 1),
        };
        let (near, far) = (least_with(digits), least_with(digits + 1));
        let (low, high) = if sign < 0 { (far, near) } else { (near, far) };
        _ = write!(self.out, "\"<number {low}..{high}>\"");
    }
}
