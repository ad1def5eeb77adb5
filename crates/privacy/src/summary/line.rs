//! Names and lines that a person or a model wrote to be read. They are kept, with what is sensitive masked.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use untaken_model::Text;

use super::place::Verdict;
use super::{Summariser, pseudonym};
use crate::Raw;
use crate::detect::{self, Class};
use crate::field::{self, Field};
use crate::memo::Memo;
use crate::record_id::is_person_id;
use crate::words::{Cut, Words, name_words};

/// The limit on a rationale, and on every name.
const MAX_BYTES: usize = 200;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Label,
    /// A span's name with several words, which may hold a person's.
    Title,
    Prose,
}

pub struct Line {
    pub text: Text,
    /// Whether it was over the limit.
    pub was_cut: bool,
}

impl Summariser<'_> {
    /// A rationale, a state summary or the like, as one line.
    pub fn line(&self, line: Raw<'_>) -> Option<Line> {
        line.non_empty()
            .with_text(|text| self.masked(text, Form::Prose, MAX_BYTES))
    }

    /// A line that was stored under other rules, and has been cut already.
    pub fn stored_line(&self, line: &str) -> Text {
        self.masked(line, Form::Prose, line.len()).text
    }

    /// A reference or a version: usually a constant, but free to hold anything.
    pub fn label(&self, label: Raw<'_>) -> Option<Text> {
        label
            .non_empty()
            .with_text(|text| match is_clean(text) && !self.holds_sensitive(text) {
                true => text.into(),
                false => self.masked(text, Form::Label, MAX_BYTES).text,
            })
    }

    /// The name of a tool, agent, model or service. A name in code must read the same in every run, or it could not
    /// be counted: `get_bill` stays as it is when the customer is called Bill.
    pub fn name(&self, name: Raw<'_>) -> Option<Text> {
        match name.text() {
            Some(text) if !text.is_empty() && !text.contains(' ') && is_clean(text) => {
                Some(text.into())
            }
            _ => self.label(name),
        }
    }

    /// A version, which may look like an IP address.
    pub fn release(&self, version: Raw<'_>) -> Option<Text> {
        let is_numeric = |text: &&str| {
            text.len() <= 24
                && text.contains('.')
                && text.bytes().all(|it| it.is_ascii_digit() || it == b'.')
        };
        version
            .text()
            .filter(is_numeric)
            .map(Text::from)
            .or_else(|| self.name(version))
    }

    /// A span's name. One such as `execute_tool get_bill` is as constant as the name of its `subject`.
    pub fn span_name(&self, name: Raw<'_>, subject: Raw<'_>) -> Option<Text> {
        let operation = name
            .text()
            .zip(subject.text())
            .and_then(|(name, subject)| name.strip_suffix(subject));
        let is_constant = matches!(
            operation,
            Some("" | "chat " | "execute_tool " | "invoke_agent " | "generate_content ")
        );
        match name.text() {
            Some(text) if is_constant && !subject.contains(" ") && is_clean(text) => {
                Some(text.into())
            }
            Some(text) if text.contains(' ') => {
                Some(self.masked(text, Form::Title, MAX_BYTES).text)
            }
            _ => self.label(name),
        }
    }

    /// The type of an error. Senders also put whole messages here, so only what reads as a type's name is kept.
    pub fn error_type(&self, kind: Raw<'_>) -> Option<Text> {
        const WORDS: &[&str] = &[
            "conflict",
            "declined",
            "denied",
            "err",
            "error",
            "exceeded",
            "exception",
            "exhausted",
            "expired",
            "failed",
            "failure",
            "fault",
            "forbidden",
            "found",
            "insufficient",
            "internal",
            "interrupt",
            "invalid",
            "iteration",
            "limit",
            "limited",
            "refused",
            "rejected",
            "retry",
            "timeout",
            "unauthorized",
            "unavailable",
        ];
        kind.non_empty().with_text(|text| {
            let is_code = text.len() <= 4 && text.bytes().all(|byte| byte.is_ascii_digit());
            let is_name = text
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_.:$".contains(&byte))
                && name_words(text)
                    .iter()
                    .any(|word| WORDS.contains(&word.as_str()));
            if is_code || is_name && is_clean(text) {
                return text.into();
            }
            let mut described = String::new();
            self.describe(text, Verdict::Described, &mut described);
            described.into()
        })
    }

    /// An id that a machine made, such as a call's.
    pub fn token(&self, token: Raw<'_>) -> Option<Text> {
        let is_opaque = |text: &str| {
            let prefix = ["call_", "toolu_", "tooluse_", "fc_", "adk-"]
                .iter()
                .any(|prefix| text.starts_with(prefix));
            prefix
                && text.len() <= 64
                && text
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        };
        token
            .text()
            .filter(|text| is_opaque(text))
            .map(Text::from)
            .or_else(|| self.label(token))
    }

    /// `limit` is on the text as it was written, so that masking never costs a line its ending.
    fn masked(&self, whole: &str, form: Form, limit: usize) -> Line {
        let whole = whole.trim();
        let was_cut = whole.len() > limit;
        let end = if was_cut {
            whole.floor_char_boundary(limit - '…'.len_utf8())
        } else {
            whole.len()
        };
        // Far enough past the limit that a detail which straddles it is still recognised.
        let text = &whole[..whole.floor_char_boundary(end + 7 * MAX_BYTES)];
        let mut out = String::with_capacity(end);
        let mut at = 0;
        for (span, class, hash) in self.sensitive_spans(text, form) {
            if span.start >= end {
                break;
            }
            if span.start >= at {
                out.push_str(&text[at..span.start]);
                match hash.filter(|_| class.is_personal()) {
                    Some(hash) => out.push_str(&pseudonym(class, hash)),
                    None => self.describe(&text[span.clone()], Verdict::Hidden(class), &mut out),
                }
            }
            at = at.max(span.end);
        }
        out.push_str(&text[at.min(end)..end]);
        let mut line: Text = out
            .chars()
            .map(|character| {
                if character.is_control() {
                    ' '
                } else {
                    character
                }
            })
            .collect();
        if was_cut {
            line.push('…');
        }
        Line {
            text: line,
            was_cut,
        }
    }

    /// By start, the longest first.
    fn sensitive_spans(&self, text: &str, form: Form) -> Vec<(Range<usize>, Class, Option<i64>)> {
        static STAND_IN: LazyLock<Regex> = LazyLock::new(|| {
            detect::regex("<[a-z]{3,6}(?::[0-9a-f]{12}| [0-9]{1,6}B #[0-9a-f]{8})>")
        });
        static LONG_NUMBER: LazyLock<Regex> = LazyLock::new(|| detect::regex(r"(?-u)\b\d{9,}\b"));
        let mut spans: Vec<_> = detect::find(text)
            .chain(labelled(text))
            .map(|(span, class)| (span, class, None))
            .collect();
        self.sensitive.scan(text, Cut::Fine, |span, (class, hash)| {
            spans.push((span, class, Some(hash)))
        });
        let ids =
            Words::new(text, Cut::Whole).filter(|word| is_person_id(&text[word.span.clone()]));
        spans.extend(ids.map(|word| (word.span, Class::Person, None)));
        if form != Form::Label {
            spans.extend(
                self.people_in(text)
                    .into_iter()
                    .map(|(span, class)| (span, class, None)),
            );
        }
        if form == Form::Prose {
            // In prose these could be phone or account numbers. One that is joined to a prefix is a record's id.
            let stands_alone =
                |span: &Range<usize>| !text[..span.start].ends_with(['-', '#', '.', ':']);
            let numbers = LONG_NUMBER
                .find_iter(text)
                .map(|found| found.range())
                .filter(stands_alone);
            spans.extend(numbers.map(|span| (span, Class::Person, None)));
        }
        for stand_in in STAND_IN.find_iter(text) {
            spans.retain(|(span, ..)| span.start < stand_in.start() || span.end > stand_in.end());
        }
        spans.sort_by_key(|(span, ..)| (span.start, usize::MAX - span.end));
        spans
    }
}

/// Values whose label gives them away: a URL's query, `dob=…`, and the step after `/users/` in a path.
fn labelled(text: &str) -> impl Iterator<Item = (Range<usize>, Class)> {
    static LABELLED: LazyLock<Regex> =
        LazyLock::new(|| detect::regex(r"\?([\w.%-]+=\S*)|([\w.-]+)=([^\s&,;]+)"));
    let pairs = LABELLED
        .captures_iter(text)
        .filter_map(|found| match found.get(1) {
            Some(query) => Some((query.range(), Class::Url)),
            None => Some((
                found.get(3)?.range(),
                match Field::of(&found[2]) {
                    Field::Secret | Field::Token => Class::Secret,
                    Field::Tokens if found[3].parse::<u32>().is_err() => Class::Secret,
                    Field::Name | Field::Detail | Field::Party => Class::Person,
                    _ => return None,
                },
            )),
        });
    let is_path = text.starts_with('/') || text.contains(" /");
    let people = text
        .match_indices('/')
        .filter(move |_| is_path)
        .filter_map(|(slash, _)| {
            let step = text[slash + 1..]
                .split(['/', '?', ' '])
                .next()
                .filter(|step| step.starts_with(char::is_alphanumeric))?;
            field::is_keyed_by_people(text[..slash].rsplit('/').next()?)
                .then_some((slash + 1..slash + 1 + step.len(), Class::Person))
        });
    pairs.chain(people)
}

/// Whether text is short, on one line, and free of anything that a detector finds.
fn is_clean(text: &str) -> bool {
    thread_local!(static CLEAN: Memo<bool> = Memo::default());
    let check = |text: &str| {
        !text.contains(char::is_control)
            && detect::find(text).chain(labelled(text)).next().is_none()
            && !Words::new(text, Cut::Whole).any(|word| is_person_id(&text[word.span]))
    };
    text.len() <= MAX_BYTES && CLEAN.with(|clean| clean.get(text, check))
}
