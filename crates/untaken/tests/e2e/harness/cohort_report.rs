//! Reads the JSON report of a `diff` of two cohorts.

use serde_json::Value;

use super::items;

/// Returns the report's measure with this family and name.
#[track_caller]
pub(crate) fn measure<'r>(report: &'r Value, family: &str, name: &str) -> &'r Value {
    items(&report["measures"])
        .iter()
        .find(|measure| measure["family"] == family && measure["name"] == name)
        .unwrap()
}
