//! The candidates of a decision.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// One thing that a decision could choose, with the fields that constraints test.
///
/// ```
/// # use untaken_vocabulary::Candidate;
/// let warehouse = Candidate::new("query_db")
///     .score(0.92)
///     .expected_latency_ms(8000)
///     .field("region", "eu");
/// assert_eq!(warehouse.get("region"), Some(&"eu".into()));
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    name: String,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

impl Candidate {
    /// Creates a candidate that has a name and no other fields.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            fields: Map::new(),
        }
    }

    /// Sets how good the candidate is. A higher score ranks first.
    #[must_use]
    pub fn score(self, score: f64) -> Self {
        self.field("score", score)
    }

    /// Sets whether the candidate can be used at present.
    #[must_use]
    pub fn available(self, available: bool) -> Self {
        self.field("available", available)
    }

    /// Sets how long the candidate is expected to take.
    #[must_use]
    pub fn expected_latency_ms(self, milliseconds: u64) -> Self {
        self.field("expected_latency_ms", milliseconds)
    }

    /// Sets what the candidate is expected to cost.
    #[must_use]
    pub fn estimated_cost(self, cost: f64) -> Self {
        self.field("estimated_cost", cost)
    }

    /// Sets any other field.
    #[must_use]
    pub fn field(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.fields.insert(name.into(), value.into());
        self
    }

    /// Returns the candidate's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the value of a field.
    pub fn get(&self, field: &str) -> Option<&Value> {
        self.fields.get(field)
    }

    /// Returns all the fields. The name is not among them.
    pub fn fields(&self) -> &Map<String, Value> {
        &self.fields
    }
}
