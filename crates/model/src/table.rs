//! The model as flat rows. One declaration gives a struct, its JSON form, its SQL columns and their documentation.

use crate::{ClosedSet, Text};

/// What a column holds. The store picks an encoding by this.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Lower-case hex.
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
    /// As a reader of the tables is told it.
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

/// One cell on its way to or from a column.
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

/// A type that a row's field can have.
pub trait Cell: Sized {
    const KIND: Kind;
    /// The values that it can have, if they are a closed set.
    const VALUES: &'static [&'static str] = &[];

    fn write(&self, put: impl FnOnce(Value<'_>));

    /// `None` if the value is not one of this type.
    fn read(value: Value<'_>) -> Option<Self>;

    fn is_null(&self) -> bool {
        false
    }

    /// The free text in it. An id or a member of a closed set is none.
    fn texts_mut(&mut self) -> &mut [Text] {
        &mut []
    }
}

#[derive(Debug)]
pub struct Column {
    pub name: &'static str,
    pub kind: Kind,
    pub values: &'static [&'static str],
    pub meaning: &'static str,
}

#[derive(Debug)]
pub struct Table {
    pub name: &'static str,
    pub meaning: &'static str,
    pub columns: &'static [Column],
}

/// Takes a row's cells, one call a column, in order.
pub trait Sink {
    fn put(&mut self, cell: &impl Cell);
}

/// Takes the way from a row to each of its cells, one call a column, in order.
pub trait Fields<R> {
    fn field<C: Cell + 'static>(&mut self, of: impl Fn(&R) -> &C);
}

/// Gives a row's cells, one call a column, in order.
pub trait Source {
    fn take<C: Cell>(&mut self) -> Option<C>;
}

pub trait Row: Sized {
    const TABLE: Table;

    fn write(&self, sink: &mut impl Sink);

    fn fields(visitor: &mut impl Fields<Self>);

    fn read(source: &mut impl Source) -> Option<Self>;

    /// Shows each free text, after its column's name.
    fn edit_texts(&mut self, edit: &mut impl FnMut(&'static str, &mut Text));
}

macro_rules! table {
    (
        $(#[doc = $meaning:literal])+
        $(#[derive($($derive:ident),+)])?
        $table:literal => $name:ident { $($(#[doc = $field_meaning:literal])+ $(#[serde($serde:meta)])? $field:ident: $type:ty,)+ }
    ) => {
        $(#[doc = $meaning])+
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema, $($($derive),+)?)]
        pub struct $name {
            $($(#[doc = $field_meaning])+ $(#[serde($serde)])? pub $field: $type,)+
        }

        impl $crate::table::Row for $name {
            const TABLE: $crate::table::Table = $crate::table::Table {
                name: $table,
                meaning: concat!($($meaning),+).trim_ascii(),
                columns: &[$($crate::table::Column {
                    name: stringify!($field),
                    kind: <$type as $crate::table::Cell>::KIND,
                    values: <$type as $crate::table::Cell>::VALUES,
                    meaning: concat!($($field_meaning),+).trim_ascii(),
                }),+],
            };

            fn write(&self, sink: &mut impl $crate::table::Sink) {
                $(sink.put(&self.$field);)+
            }

            fn fields(visitor: &mut impl $crate::table::Fields<Self>) {
                $(visitor.field(|row| &row.$field);)+
            }

            fn read(source: &mut impl $crate::table::Source) -> Option<Self> {
                Some(Self { $($field: source.take()?,)+ })
            }

            fn edit_texts(&mut self, edit: &mut impl FnMut(&'static str, &mut $crate::Text)) {
                $($crate::table::Cell::texts_mut(&mut self.$field).iter_mut().for_each(|text| edit(stringify!($field), text));)+
            }
        }
    };
}
pub(crate) use table;

macro_rules! plain_cell {
    ($type:ty, $kind:ident) => {
        impl Cell for $type {
            const KIND: Kind = Kind::$kind;

            fn write(&self, put: impl FnOnce(Value<'_>)) {
                put(Value::$kind(*self));
            }

            fn read(value: Value<'_>) -> Option<Self> {
                match value {
                    Value::$kind(plain) => Some(plain),
                    _ => None,
                }
            }
        }
    };
}
plain_cell!(i64, Integer);
plain_cell!(f64, Float);
plain_cell!(bool, Boolean);

macro_rules! set_cells {
    ($($set:ident),+) => {$(
        impl Cell for $crate::$set {
            const KIND: Kind = Kind::Label;
            const VALUES: &'static [&'static str] = Self::NAMES;

            fn write(&self, put: impl FnOnce(Value<'_>)) {
                put(Value::Text(self.as_str()));
            }

            fn read(value: Value<'_>) -> Option<Self> {
                Self::parse(value.text()?)
            }
        }
    )+};
}
set_cells!(
    ActionKind,
    ApprovalStatus,
    CommitmentKind,
    Comparison,
    DecisionKind,
    Effect,
    ErrorClass,
    Evidence
);
set_cells!(Author, Measure, Picker, PolicyMode, Sampled);
set_cells!(
    GapKind,
    Origin,
    PolicyOutcome,
    RejectionReason,
    ResultUse,
    Role,
    Status
);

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
        self.as_mut().map_or(&mut [], C::texts_mut)
    }
}
