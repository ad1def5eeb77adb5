//! Groups runs into units that are independent of each other.
//!
//! The turns of one conversation tend to succeed or fail together, so they count as one piece of
//! evidence and not as several.

use untaken_model::table::Row;
use untaken_model::{Overview, Run};

/// A column of the `runs` table. Runs with the same value in that column form one unit, and a run
/// with no value there is a unit by itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Unit(&'static str);

impl Default for Unit {
    fn default() -> Self {
        Self::SESSION
    }
}

impl Unit {
    /// Each run is a unit by itself.
    pub const RUN: Self = Self("run_id");
    /// Each conversation is a unit. A run with no session is grouped by its thread.
    pub const SESSION: Self = Self("session");

    /// The names of the columns by which runs can be grouped.
    pub fn columns() -> impl Iterator<Item = &'static str> {
        let overview_columns = Overview::TABLE.columns.iter().map(|column| column.name);
        overview_columns.chain([Self::RUN.column()])
    }

    /// Returns `None` if `column` is not one of [`Unit::columns`].
    pub fn parse(column: &str) -> Option<Self> {
        Self::columns().find(|&name| name == column).map(Self)
    }

    pub fn column(&self) -> &'static str {
        self.0
    }

    /// Returns a hash that identifies the run's unit, or `None` if the run is a unit by itself.
    pub fn of(&self, run: &Run) -> Option<u64> {
        let value = self.value_in(&run.overview)?;
        let hash = blake3::hash(value.as_bytes());
        let first_bytes = hash.as_bytes().first_chunk()?;
        Some(u64::from_le_bytes(*first_bytes))
    }

    fn value_in(&self, overview: &Overview) -> Option<String> {
        match *self {
            Self::RUN => None,
            Self::SESSION => {
                let conversation = overview.session.as_ref().or(overview.thread.as_ref())?;
                Some(conversation.to_string())
            }
            Self(column) => {
                let row = serde_json::json!(overview);
                let value = row.get(column)?;
                if value.is_null() {
                    None
                } else {
                    Some(value.to_string())
                }
            }
        }
    }
}
