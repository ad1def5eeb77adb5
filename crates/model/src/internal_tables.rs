//! The tables that are stored with a run, but that users cannot query.

use crate::Text;
use crate::table::table;

table! {
    /// The search index: one row for each run that can be found by a value.
    "mentions" => Mentions {
        /// The keyed hashes of the values, sorted.
        hashes: Vec<i64>,
    }
}

table! {
    /// In the cold tier, one row for each run.
    "seals" => Seal {
        /// The texts that were removed from the run's other rows, encrypted with a key that belongs
        /// to this run alone.
        sealed: Text,
    }
}
