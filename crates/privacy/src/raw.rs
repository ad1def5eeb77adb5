//! [`Raw`], a JSON-like value whose text other crates can test but cannot read.

mod json;
mod shell;
mod text;

use std::fmt;
use std::hash::{Hash, Hasher};

use bumpalo::Bump;
use bumpalo::collections::Vec as ArenaVec;
use compact_str::format_compact;

pub use self::text::is_redaction;

/// A value as it was sent, borrowed from its request or from an arena.
///
/// A missing value is the same as null, and so is the result of a method that does not apply to
/// the value's type. Look-ups can therefore be chained without checks in between:
/// `call.get("function").get("name").or(call.get("name"))`.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Raw<'a>(pub(crate) Node<'a>);

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Node<'a> {
    #[default]
    Null,
    Boolean(bool),
    Integer(i64),
    /// The float is always finite. There is no NaN, so [`Raw`] can implement `Eq`.
    Float(f64),
    /// The digits of an integer that does not fit in an `i64`, such as an amount in wei. As floats,
    /// two such integers that differ slightly would compare as equal.
    BigInteger(&'a str),
    Text(&'a str),
    List(&'a [Raw<'a>]),
    Map(&'a [(&'a str, Raw<'a>)]),
}

/// One segment of a path such as `items[0].sku`, which leads from a value to one of its leaves.
#[derive(Clone, Copy, PartialEq)]
pub enum Segment<'a> {
    /// A key in a map.
    Field(Raw<'a>),
    /// An index in a list.
    Item(usize),
}

/// Types and nulls.
impl Raw<'_> {
    pub const NULL: Self = Self(Node::Null);

    pub fn is_null(self) -> bool {
        matches!(self.0, Node::Null)
    }

    /// True unless the value is null.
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

    /// Returns `None` if the value is null.
    pub fn some(self) -> Option<Self> {
        if self.is_null() { None } else { Some(self) }
    }

    /// Returns `fallback` if the value is null.
    pub fn or(self, fallback: Self) -> Self {
        if self.is_null() { fallback } else { self }
    }

    pub fn fill(&mut self, value: Self) {
        *self = self.or(value);
    }

    /// Returns null in place of an empty text, list or map.
    pub fn non_empty(self) -> Self {
        match self.0 {
            Node::Text("") | Node::List([]) | Node::Map([]) => Self::NULL,
            _ => self,
        }
    }

    /// The number of bytes in a text, or of members in a list or map. It is zero for other types.
    pub fn size(self) -> usize {
        match self.0 {
            Node::Text(text) => text.len(),
            Node::List(items) => items.len(),
            Node::Map(fields) => fields.len(),
            _ => 0,
        }
    }
}

/// Lists and maps.
impl<'a> Raw<'a> {
    #[inline]
    pub fn get(self, key: &str) -> Self {
        for &(field_key, value) in self.fields() {
            if field_key == key {
                return value;
            }
        }
        Self::NULL
    }

    /// Tries each key in order, and returns the first value that is not null.
    #[inline]
    pub fn any(self, keys: &[&str]) -> Self {
        for key in keys {
            let value = self.get(key);
            if value.is_some() {
                return value;
            }
        }
        Self::NULL
    }

    /// True if this is a map with the given key, even if the key's value is null.
    #[inline]
    pub fn has(self, key: &str) -> bool {
        self.fields().iter().any(|&(field_key, _)| field_key == key)
    }

    /// The items of a list. Any other type has no items.
    pub fn items(self) -> &'a [Self] {
        match self.0 {
            Node::List(items) => items,
            _ => &[],
        }
    }

    /// The first item of a list.
    pub fn first(self) -> Self {
        self.items().first().copied().unwrap_or_default()
    }

    /// The keys and values of a map. The keys are raw too, because a key can be personal data.
    pub fn entries(self) -> impl Iterator<Item = (Self, Self)> {
        self.fields()
            .iter()
            .map(|&(key, value)| (key.into(), value))
    }

    /// Returns a copy of this map without the given keys.
    pub fn without(self, keys: &[&str], arena: &'a Bump) -> Self {
        let mut remaining = ArenaVec::new_in(arena);
        for &(key, value) in self.fields() {
            if !keys.contains(&key) {
                remaining.push((key, value));
            }
        }
        Self::from(remaining.into_bump_slice())
    }

    /// Returns a map of the fields whose keys start with `prefix`, under the rest of their keys.
    pub fn under_prefix(self, prefix: &str, arena: &'a Bump) -> Self {
        let mut found = ArenaVec::new_in(arena);
        for &(key, value) in self.fields() {
            if let Some(rest_of_key) = key.strip_prefix(prefix) {
                found.push((rest_of_key, value));
            }
        }
        Self::from(found.into_bump_slice())
    }

    /// Calls `visit` with the path and the value of everything that is not a list or a map.
    pub fn leaves(self, visit: &mut impl FnMut(&[Segment<'a>], Self)) {
        self.leaves_under(&mut Vec::new(), visit);
    }

    fn leaves_under(
        self,
        path: &mut Vec<Segment<'a>>,
        visit: &mut impl FnMut(&[Segment<'a>], Self),
    ) {
        match self.0 {
            Node::List(items) => {
                for (index, item) in items.iter().enumerate() {
                    path.push(Segment::Item(index));
                    item.leaves_under(path, visit);
                    path.pop();
                }
            }
            Node::Map(fields) => {
                for &(key, value) in fields {
                    path.push(Segment::Field(key.into()));
                    value.leaves_under(path, visit);
                    path.pop();
                }
            }
            _ => visit(path, self),
        }
    }
}

/// Numbers and booleans. Each may also have been sent as text, such as `"49"` or `"True"`.
impl Raw<'_> {
    /// A float counts as an integer if it has no fraction.
    pub fn integer(self) -> Option<i64> {
        match self.0 {
            Node::Integer(integer) => Some(integer),
            Node::Text(text) if let Ok(integer) = text.trim().parse() => Some(integer),
            _ => {
                let whole_number = self.float().filter(|float| float.fract() == 0.0)?;
                Some(whole_number as i64)
            }
        }
    }

    pub fn float(self) -> Option<f64> {
        match self.0 {
            Node::Integer(integer) => Some(integer as f64),
            Node::Float(float) => Some(float),
            Node::BigInteger(text) | Node::Text(text) => {
                let float: f64 = text.trim().parse().ok()?;
                float.is_finite().then_some(float)
            }
            _ => None,
        }
    }

    pub fn boolean(self) -> Option<bool> {
        match self.0 {
            Node::Boolean(boolean) => Some(boolean),
            _ => {
                let word = self.among(&["true", "false"])?;
                Some(word == "true")
            }
        }
    }
}

/// Direct access to the content. These methods must stay private to this crate.
impl<'a> Raw<'a> {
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

    /// Calls `use_text` with a text, or with a number written as text. For any other type, this
    /// returns `None` without calling it. The callback lets a number be written on the stack.
    pub(crate) fn with_text<R>(self, use_text: impl FnOnce(&str) -> R) -> Option<R> {
        match self.0 {
            Node::BigInteger(text) | Node::Text(text) => Some(use_text(text)),
            Node::Integer(integer) => Some(use_text(itoa::Buffer::new().format(integer))),
            Node::Float(float) => Some(use_text(&format_compact!("{float}"))),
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
            // -0.0 equals 0.0, so the two need the same hash. Adding zero turns -0.0 into 0.0.
            Node::Float(float) => (float + 0.0).to_bits().hash(state),
            Node::BigInteger(text) | Node::Text(text) => text.hash(state),
            Node::List(items) => items.hash(state),
            Node::Map(fields) => fields.hash(state),
        }
    }
}

/// The content is left out, so that it cannot reach a log or an error message.
impl fmt::Debug for Raw<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Raw(..)")
    }
}

impl From<bool> for Raw<'_> {
    fn from(boolean: bool) -> Self {
        Self(Node::Boolean(boolean))
    }
}

impl From<i64> for Raw<'_> {
    fn from(integer: i64) -> Self {
        Self(Node::Integer(integer))
    }
}

/// NaN and the infinities become null.
impl From<f64> for Raw<'_> {
    fn from(float: f64) -> Self {
        if float.is_finite() {
            Self(Node::Float(float))
        } else {
            Self::NULL
        }
    }
}

impl<'a> From<&'a str> for Raw<'a> {
    fn from(text: &'a str) -> Self {
        Self(Node::Text(text))
    }
}

impl<'a> From<&'a [Raw<'a>]> for Raw<'a> {
    fn from(items: &'a [Raw<'a>]) -> Self {
        Self(Node::List(items))
    }
}

impl<'a> From<&'a [(&'a str, Raw<'a>)]> for Raw<'a> {
    fn from(fields: &'a [(&'a str, Raw<'a>)]) -> Self {
        Self(Node::Map(fields))
    }
}
