//! The types that a field of a row can have, and how each converts to and from a column's value.

use untaken_vocabulary::{
    ApprovalStatus, Author, CommitmentKind, Comparison, DecisionKind, Effect, ErrorClass, Evidence,
    Picker, PolicyMode, PolicyOutcome, RejectionReason, Status,
};

use crate::Text;

/// What a column holds. The store uses this to choose the column's encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An id in lower-case hex.
    Id,
    /// Text with few distinct values.
    Label,
    Text,
    /// Text that is stored encrypted.
    Identity,
    Texts,
    Integer,
    Integers,
    Float,
    Boolean,
    Time,
}

impl Kind {
    /// The name of the type in the documentation of the tables.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Id | Self::Label | Self::Text | Self::Identity => "text",
            Self::Texts => "list of text",
            Self::Integer => "integer",
            Self::Integers => "list of integer",
            Self::Float => "float",
            Self::Boolean => "boolean",
            Self::Time => "timestamp",
        }
    }
}

/// The value of one cell while it is being written to a column or read from one.
pub enum Value<'a> {
    Null,
    Text(&'a str),
    Texts(&'a mut dyn Iterator<Item = &'a str>),
    Integer(i64),
    Integers(&'a [i64]),
    Float(f64),
    Boolean(bool),
}

impl<'a> Value<'a> {
    pub(crate) fn text(self) -> Option<&'a str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }
}

/// A type that a field of a row can have.
pub trait Cell: Sized {
    const KIND: Kind;
    /// The allowed values if the type is a closed set. Otherwise this is empty.
    const VALUES: &'static [&'static str] = &[];

    /// Calls `put` with the cell's value. The callback lets the value borrow from the stack.
    fn write(&self, put: impl FnOnce(Value<'_>));

    /// Returns `None` if the value is not valid for this type.
    fn read(value: Value<'_>) -> Option<Self>;

    fn is_null(&self) -> bool {
        false
    }

    /// The free texts in the cell. Ids and members of closed sets are not free text.
    fn texts_mut(&mut self) -> &mut [Text] {
        &mut []
    }
}

/// Implements [`Cell`] for a primitive type. `$variant` is its variant in [`Kind`] and [`Value`].
macro_rules! primitive_cell {
    ($type:ty, $variant:ident) => {
        impl Cell for $type {
            const KIND: Kind = Kind::$variant;

            fn write(&self, put: impl FnOnce(Value<'_>)) {
                put(Value::$variant(*self));
            }

            fn read(value: Value<'_>) -> Option<Self> {
                match value {
                    Value::$variant(primitive) => Some(primitive),
                    _ => None,
                }
            }
        }
    };
}

primitive_cell!(i64, Integer);
primitive_cell!(f64, Float);
primitive_cell!(bool, Boolean);

/// Implements [`Cell`] for a closed set. Each member is stored as its spelling.
macro_rules! closed_set_cell {
    ($set:ty) => {
        impl $crate::table::Cell for $set {
            const KIND: $crate::table::Kind = $crate::table::Kind::Label;
            const VALUES: &'static [&'static str] = <Self as untaken_vocabulary::ClosedSet>::NAMES;

            fn write(&self, put: impl FnOnce($crate::table::Value<'_>)) {
                let spelling = untaken_vocabulary::ClosedSet::as_str(*self);
                put($crate::table::Value::Text(spelling));
            }

            fn read(value: $crate::table::Value<'_>) -> Option<Self> {
                untaken_vocabulary::ClosedSet::parse(value.text()?)
            }
        }
    };
}
pub(crate) use closed_set_cell;

closed_set_cell!(ApprovalStatus);
closed_set_cell!(Author);
closed_set_cell!(CommitmentKind);
closed_set_cell!(Comparison);
closed_set_cell!(DecisionKind);
closed_set_cell!(Effect);
closed_set_cell!(ErrorClass);
closed_set_cell!(Evidence);
closed_set_cell!(Picker);
closed_set_cell!(PolicyMode);
closed_set_cell!(PolicyOutcome);
closed_set_cell!(RejectionReason);
closed_set_cell!(Status);

impl Cell for Text {
    const KIND: Kind = Kind::Text;

    fn write(&self, put: impl FnOnce(Value<'_>)) {
        put(Value::Text(self));
    }

    fn read(value: Value<'_>) -> Option<Self> {
        value.text().map(Self::from)
    }

    fn texts_mut(&mut self) -> &mut [Text] {
        std::slice::from_mut(self)
    }
}

impl Cell for Vec<Text> {
    const KIND: Kind = Kind::Texts;

    fn write(&self, put: impl FnOnce(Value<'_>)) {
        put(Value::Texts(&mut self.iter().map(Text::as_str)));
    }

    fn read(value: Value<'_>) -> Option<Self> {
        match value {
            Value::Texts(texts) => Some(texts.map(Text::from).collect()),
            _ => None,
        }
    }

    fn texts_mut(&mut self) -> &mut [Text] {
        self
    }
}

impl Cell for Vec<i64> {
    const KIND: Kind = Kind::Integers;

    fn write(&self, put: impl FnOnce(Value<'_>)) {
        put(Value::Integers(self));
    }

    fn read(value: Value<'_>) -> Option<Self> {
        match value {
            Value::Integers(integers) => Some(integers.into()),
            _ => None,
        }
    }
}

impl<C: Cell> Cell for Option<C> {
    const KIND: Kind = C::KIND;
    const VALUES: &'static [&'static str] = C::VALUES;

    fn write(&self, put: impl FnOnce(Value<'_>)) {
        match self {
            Some(cell) => cell.write(put),
            None => put(Value::Null),
        }
    }

    fn read(value: Value<'_>) -> Option<Self> {
        match value {
            Value::Null => Some(None),
            value => C::read(value).map(Some),
        }
    }

    fn is_null(&self) -> bool {
        self.is_none()
    }

    fn texts_mut(&mut self) -> &mut [Text] {
        match self {
            Some(cell) => cell.texts_mut(),
            None => &mut [],
        }
    }
}
