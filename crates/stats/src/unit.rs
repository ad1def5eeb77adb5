//! The independent evidence in a set of runs. The turns of a conversation rise and fall together, so they count once.

use untaken_model::table::Row;
use untaken_model::{Overview, Run};

/// The column of `runs` whose equal values make one unit. A run with no value there is a unit by itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Unit(&'static str);

impl Default for Unit {
    fn default() -> Self {
        Self::SESSION
    }
}

impl Unit {
    pub const RUN: Self = Self("run_id");
    pub const SESSION: Self = Self("session");

    pub fn columns() -> impl Iterator<Item = &'static str> {
        Overview::TABLE
            .columns
            .iter()
            .map(|column| column.name)
            .chain([Self::RUN.0])
    }

    pub fn parse(column: &str) -> Option<Self> {
        Self::columns().find(|known| *known == column).map(Self)
    }

    pub fn column(&self) -> &'static str {
        self.0
    }

    /// A hash of the run's value.
    pub fn of(&self, run: &Run) -> Option<u64> {
        let value = match *self {
            Self::RUN => return None,
            Self::SESSION => run
                .overview
                .session
                .as_ref()
                .or(run.overview.thread.as_ref())?
                .to_string(),
            Self(column) => serde_json::json!(run.overview)
                .get(column)
                .filter(|value| !value.is_null())?
                .to_string(),
        };
        blake3::hash(value.as_bytes())
            .as_bytes()
            .first_chunk()
            .copied()
            .map(u64::from_le_bytes)
    }
}
