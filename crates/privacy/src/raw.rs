use std::fmt;
use std::hash::{Hash, Hasher};

use untaken_model::{ClosedSet, SpanId};

/// A value as it was sent, borrowed from its request or an arena. Absent and null are the same thing, so look-ups
/// chain: `call.get("function").get("name").or(call.get("name"))`.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Raw<'a>(pub(crate) Node<'a>);

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Node<'a> {
    #[default]
    Null,
    Boolean(bool),
    Integer(i64),
    /// Always finite, which makes equality total.
    Float(f64),
    /// An integer past 64 bits, such as an amount in wei, as it was written. A float would make its neighbours equal to it.
    Long(&'a str),
    Text(&'a str),
    List(&'a [Raw<'a>]),
    Map(&'a [(&'a str, Raw<'a>)]),
}

/// One step of the way from a value to one of its leaves.
#[derive(Clone, Copy)]
pub enum Segment<'a> {
    Field(Raw<'a>),
    Item(usize),
}

/// Whether this is what an instrumentation or a Collector sends in place of a value that it hides.
pub fn is_redaction(text: &str) -> bool {
    const MARKS: &[&str] = &[
        "__REDACTED__",
        "[REDACTED]",
        "<redacted>",
        "REDACTED",
        "[Filtered]",
        "****",
    ];
    text.starts_with("[Scrubbed due to ")
        || MARKS.iter().any(|mark| mark.eq_ignore_ascii_case(text))
}

impl<'a> Raw<'a> {
    pub const NULL: Self = Self(Node::Null);

    pub fn is_null(self) -> bool {
        matches!(self.0, Node::Null)
    }

    pub fn is_some(self) -> bool {
        !self.is_null()
    }

    pub fn is_text(self) -> bool {
        matches!(self.0, Node::Text(_))
    }

    pub fn is_list(self) -> bool {
        matches!(self.0, Node::List(_))
    }

    pub fn is_map(self) -> bool {
        matches!(self.0, Node::Map(_))
    }

    pub fn is_redacted(self) -> bool {
        self.text().is_some_and(is_redaction)
    }

    /// Whether this is text that begins as JSON does and stops short. Ask it of a value that did not parse.
    pub fn is_cut_json(self) -> bool {
        ["{\"", "[{", "[\"", "{'"]
            .iter()
            .any(|start| self.starts_with(start))
    }

    pub fn some(self) -> Option<Self> {
        self.is_some().then_some(self)
    }

    pub fn or(self, other: Self) -> Self {
        if self.is_null() { other } else { self }
    }

    /// Takes `other` if this has no value yet.
    pub fn fill(&mut self, other: Self) {
        *self = self.or(other);
    }

    /// Null in place of empty text, an empty list or an empty map.
    pub fn non_empty(self) -> Self {
        match self.0 {
            Node::Text("") | Node::List([]) | Node::Map([]) => Self::NULL,
            _ => self,
        }
    }

    /// The bytes of a text, or the members of a list or map.
    pub fn size(self) -> usize {
        match self.0 {
            Node::Text(text) => text.len(),
            Node::List(items) => items.len(),
            Node::Map(fields) => fields.len(),
            _ => 0,
        }
    }

    #[inline]
    pub fn get(self, key: &str) -> Self {
        self.fields()
            .iter()
            .find(|(name, _)| *name == key)
            .map_or(Self::NULL, |&(_, value)| value)
    }

    /// The first of these fields that has a value.
    #[inline]
    pub fn any(self, keys: &[&str]) -> Self {
        keys.iter()
            .find_map(|key| self.get(key).some())
            .unwrap_or_default()
    }

    #[inline]
    pub fn has(self, key: &str) -> bool {
        self.fields().iter().any(|(name, _)| *name == key)
    }

    pub fn items(self) -> &'a [Self] {
        match self.0 {
            Node::List(items) => items,
            _ => &[],
        }
    }

    pub fn first(self) -> Self {
        self.items().first().copied().unwrap_or_default()
    }

    pub fn entries(self) -> impl Iterator<Item = (Self, Self)> {
        self.fields()
            .iter()
            .map(|&(key, value)| (key.into(), value))
    }

    /// This map without the named fields.
    pub fn without(self, keys: &[&str], arena: &'a bumpalo::Bump) -> Self {
        let kept = self
            .fields()
            .iter()
            .copied()
            .filter(|(key, _)| !keys.contains(key));
        Self::from(bumpalo::collections::Vec::from_iter_in(kept, arena).into_bump_slice())
    }

    #[inline]
    pub fn is(self, text: &str) -> bool {
        self.text() == Some(text)
    }

    /// Which of `choices` this text is, in any case.
    #[inline]
    pub fn among(self, choices: &[&'static str]) -> Option<&'static str> {
        let text = self.text()?;
        choices
            .iter()
            .copied()
            .find(|choice| choice.eq_ignore_ascii_case(text))
    }

    /// In any case, since an enum's name is often sent for its value.
    pub fn member_of<S: ClosedSet>(self) -> Option<S> {
        let text = self.text()?.trim();
        S::ALL
            .iter()
            .copied()
            .find(|value| value.as_str().eq_ignore_ascii_case(text))
    }

    #[inline]
    pub fn starts_with(self, prefix: &str) -> bool {
        self.text().is_some_and(|text| text.starts_with(prefix))
    }

    #[inline]
    pub fn ends_with(self, suffix: &str) -> bool {
        self.text().is_some_and(|text| text.ends_with(suffix))
    }

    pub fn ends_with_text_of(self, other: Raw<'_>) -> bool {
        other.text().is_some_and(|suffix| self.ends_with(suffix))
    }

    #[inline]
    pub fn contains(self, part: &str) -> bool {
        self.text().is_some_and(|text| text.contains(part))
    }

    #[inline]
    pub fn strip_prefix(self, prefix: &str) -> Self {
        self.text()
            .and_then(|text| text.strip_prefix(prefix))
            .map_or(Self::NULL, Self::from)
    }

    pub fn strip_suffix(self, suffix: &str) -> Self {
        self.text()
            .and_then(|text| text.strip_suffix(suffix))
            .map_or(Self::NULL, Self::from)
    }

    /// What follows the last `separator`, or all of a text that has none.
    pub fn after_last(self, separator: char) -> Self {
        self.text()
            .and_then(|text| text.rsplit(separator).next())
            .map_or(Self::NULL, Self::from)
    }

    /// Numbers sent as text count.
    pub fn integer(self) -> Option<i64> {
        match self.0 {
            Node::Integer(integer) => Some(integer),
            Node::Text(text) if let Ok(integer) = text.trim().parse() => Some(integer),
            _ => self
                .float()
                .filter(|float| float.fract() == 0.0)
                .map(|float| float as i64),
        }
    }

    pub fn float(self) -> Option<f64> {
        match self.0 {
            Node::Integer(integer) => Some(integer as f64),
            Node::Float(float) => Some(float),
            Node::Long(text) | Node::Text(text) => text
                .trim()
                .parse()
                .ok()
                .filter(|float: &f64| float.is_finite()),
            _ => None,
        }
    }

    pub fn boolean(self) -> Option<bool> {
        match self.0 {
            Node::Boolean(boolean) => Some(boolean),
            _ => self.among(&["true", "false"]).map(|text| text == "true"),
        }
    }

    pub fn span_id(self) -> Option<SpanId> {
        SpanId::from_hex(self.text()?)
    }

    /// Visits each scalar with the way to it.
    pub fn leaves(self, visit: &mut impl FnMut(&[Segment<'a>], Self)) {
        self.leaves_under(&mut Vec::new(), visit);
    }

    fn leaves_under(
        self,
        path: &mut Vec<Segment<'a>>,
        visit: &mut impl FnMut(&[Segment<'a>], Self),
    ) {
        if !self.is_list() && !self.is_map() {
            return visit(path, self);
        }
        let items = self
            .items()
            .iter()
            .enumerate()
            .map(|(index, &item)| (Segment::Item(index), item));
        for (segment, child) in items.chain(
            self.entries()
                .map(|(key, value)| (Segment::Field(key), value)),
        ) {
            path.push(segment);
            child.leaves_under(path, visit);
            path.pop();
        }
    }

    pub(crate) fn text(self) -> Option<&'a str> {
        match self.0 {
            Node::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn fields(self) -> &'a [(&'a str, Self)] {
        match self.0 {
            Node::Map(fields) => fields,
            _ => &[],
        }
    }

    /// A text or a number, as text.
    pub(crate) fn with_text<R>(self, use_it: impl FnOnce(&str) -> R) -> Option<R> {
        match self.0 {
            Node::Long(text) | Node::Text(text) => Some(use_it(text)),
            Node::Integer(integer) => Some(use_it(itoa::Buffer::new().format(integer))),
            Node::Float(float) => Some(use_it(&compact_str::format_compact!("{float}"))),
            _ => None,
        }
    }
}

impl Eq for Raw<'_> {}

impl Hash for Raw<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.0 {
            Node::Null => {}
            Node::Boolean(boolean) => boolean.hash(state),
            Node::Integer(integer) => integer.hash(state),
            // Adding zero turns -0.0, which equals 0.0, into 0.0.
            Node::Float(float) => (float + 0.0).to_bits().hash(state),
            Node::Long(text) | Node::Text(text) => text.hash(state),
            Node::List(items) => items.hash(state),
            Node::Map(fields) => fields.hash(state),
        }
    }
}

impl fmt::Debug for Raw<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Raw(..)")
    }
}

macro_rules! raw_from {
    ($($type:ty => $node:ident,)+) => {$(
        impl<'a> From<$type> for Raw<'a> {
            fn from(value: $type) -> Self {
                Self(Node::$node(value))
            }
        }
    )+};
}
raw_from! {
    bool => Boolean,
    i64 => Integer,
    &'a str => Text,
    &'a [Raw<'a>] => List,
    &'a [(&'a str, Raw<'a>)] => Map,
}

impl From<f64> for Raw<'_> {
    fn from(float: f64) -> Self {
        if float.is_finite() {
            Self(Node::Float(float))
        } else {
            Self::NULL
        }
    }
}
