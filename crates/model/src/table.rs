//! Presents the model's types as flat rows.
//!
//! One use of the `table!` macro declares a struct, its JSON form, its SQL columns and their
//! documentation. Other crates read and write any such row through the traits here, so this crate
//! does not need to know any storage format.

mod cell;

pub(crate) use self::cell::closed_set_cell;
pub use self::cell::{Cell, Kind, Value};
use crate::Text;

/// The schema of one column.
#[derive(Debug)]
pub struct Column {
    pub name: &'static str,
    pub kind: Kind,
    /// The allowed values if the column holds a closed set. Otherwise this is empty.
    pub values: &'static [&'static str],
    /// The description that users see.
    pub meaning: &'static str,
}

/// The schema of one table.
#[derive(Debug)]
pub struct Table {
    pub name: &'static str,
    /// The description that users see.
    pub meaning: &'static str,
    pub columns: &'static [Column],
}

/// Receives the cells of a row from [`Row::write`].
pub trait Sink {
    /// Called once for each column, in order.
    fn put(&mut self, cell: &impl Cell);
}

/// Receives an accessor for each cell of the row type `R` from [`Row::fields`]. With these, a
/// caller can process many rows one column at a time.
pub trait Fields<R> {
    /// Called once for each column, in order.
    fn field<C: Cell + 'static>(&mut self, cell_of: impl Fn(&R) -> &C);
}

/// Supplies the cells of a row to [`Row::read`].
pub trait Source {
    /// Called once for each column, in order. Returns `None` if the cell is not a valid `C`.
    fn take<C: Cell>(&mut self) -> Option<C>;
}

/// A struct that is one row of a table.
pub trait Row: Sized + 'static {
    const TABLE: Table;

    /// Gives each cell of this row to `sink`.
    fn write(&self, sink: &mut impl Sink);

    /// Gives an accessor for each column to `visitor`.
    fn fields(visitor: &mut impl Fields<Self>);

    /// Builds a row from the cells of `source`. Returns `None` if any cell is invalid.
    fn read(source: &mut impl Source) -> Option<Self>;

    /// Calls `edit` with each free text in the row, together with the name of its column.
    fn edit_texts(&mut self, edit: &mut impl FnMut(&'static str, &mut Text));
}

/// Declares a struct with public fields, and implements [`Row`] for it.
///
/// ```text
/// table! {
///     /// The description of the table.
///     #[derive(Default)]
///     "sql_name" => StructName {
///         /// The description of the column.
///         column_name: Option<Text>,
///     }
/// }
/// ```
///
/// The `derive` line is optional. A field may have one `#[serde(…)]` attribute after its comment.
macro_rules! table {
    (
        $(#[doc = $meaning:literal])+
        $(#[derive($($derive:ident),+)])?
        $(#[schemars($schema:meta)])?
        $table:literal => $name:ident {
            $(
                $(#[doc = $field_meaning:literal])+
                $(#[serde($serde:meta)])?
                $field:ident: $type:ty,
            )+
        }
    ) => {
        $(#[doc = $meaning])+
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[derive(schemars::JsonSchema, $($($derive),+)?)]
        $(#[schemars($schema)])?
        pub struct $name {
            $(
                $(#[doc = $field_meaning])+
                $(#[serde($serde)])?
                pub $field: $type,
            )+
        }

        impl $crate::table::Row for $name {
            const TABLE: $crate::table::Table = $crate::table::Table {
                name: $table,
                meaning: concat!($($meaning),+).trim_ascii(),
                columns: &[$(
                    $crate::table::Column {
                        name: stringify!($field),
                        kind: <$type as $crate::table::Cell>::KIND,
                        values: <$type as $crate::table::Cell>::VALUES,
                        meaning: concat!($($field_meaning),+).trim_ascii(),
                    }
                ),+],
            };

            fn write(&self, sink: &mut impl $crate::table::Sink) {
                $(sink.put(&self.$field);)+
            }

            fn fields(visitor: &mut impl $crate::table::Fields<Self>) {
                $(visitor.field(|row| &row.$field);)+
            }

            fn read(source: &mut impl $crate::table::Source) -> Option<Self> {
                Some(Self {
                    $($field: source.take()?,)+
                })
            }

            fn edit_texts(&mut self, edit: &mut impl FnMut(&'static str, &mut $crate::Text)) {
                $(
                    for text in $crate::table::Cell::texts_mut(&mut self.$field) {
                        edit(stringify!($field), text);
                    }
                )+
            }
        }
    };
}
pub(crate) use table;
