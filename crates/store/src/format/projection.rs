//! Which of a run's tables and columns a reader wants.

use untaken_model::Run;
use untaken_model::table::{Row, Table};

/// The default has no table and no column.
///
/// A table that is left out reads as having no rows. A column that is left out reads as null. If it
/// cannot be null it reads as zero, as empty, or as the first member of its set. So a reader must
/// name everything that it looks at.
#[derive(Clone, Default)]
pub struct Projection {
    /// For each of `Run::TABLES`, the names of the columns. `None` if the table is left out.
    tables: [Option<Vec<&'static str>>; Run::TABLES.len()],
}

impl Projection {
    pub fn everything() -> Self {
        Self {
            tables: std::array::from_fn(|index| Some(column_names(&Run::TABLES[index]))),
        }
    }

    /// Adds every column of the table.
    #[must_use]
    pub fn with_table<R: Row>(self) -> Self {
        self.with_columns::<R>(&column_names(&R::TABLE))
    }

    /// Adds the table, with these of its columns.
    #[must_use]
    pub fn with_columns<R: Row>(mut self, names: &[&str]) -> Self {
        let mut columns = column_names(&R::TABLE);
        debug_assert!(
            names.iter().all(|name| columns.contains(name)),
            "`{}` lacks one of {names:?}",
            R::TABLE.name
        );
        columns.retain(|column| names.contains(column));
        if let Some(index) = table_index::<R>() {
            self.tables[index].get_or_insert_default().extend(columns);
        }
        self
    }

    #[must_use]
    pub fn without_table<R: Row>(mut self) -> Self {
        if let Some(index) = table_index::<R>() {
            self.tables[index] = None;
        }
        self
    }

    /// The columns of the table that has this index in `Run::TABLES`. `None` if it is left out.
    pub(crate) fn columns(&self, table_index: usize) -> Option<&[&'static str]> {
        self.tables[table_index].as_deref()
    }
}

fn column_names(table: &Table) -> Vec<&'static str> {
    table.columns.iter().map(|column| column.name).collect()
}

/// The index of a table in `Run::TABLES`.
pub(super) fn table_index<R: Row>() -> Option<usize> {
    Run::TABLES
        .iter()
        .position(|table| table.name == R::TABLE.name)
}
