use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// One thing that a decision could choose, with the facts that constraints test.
///
/// ```
/// # use crate::Candidate;
/// let warehouse = Candidate::new("query_db").score(0.92).expected_latency_ms(8000).field("region", "eu");
/// assert_eq!(warehouse.get("region"), Some(&"eu".into()));
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    name: String,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

impl Candidate {
    /// A candidate of which only the name is known.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            fields: Map::new(),
        }
    }

    /// Sets how good it is. A higher score ranks first.
    #[must_use]
    pub fn score(self, score: f64) -> Self {
        self.field("score", score)
    }

    /// Sets whether it can be reached.
    #[must_use]
    pub fn available(self, available: bool) -> Self {
        self.field("available", available)
    }

    /// Sets how long it is expected to take.
    #[must_use]
    pub fn expected_latency_ms(self, milliseconds: u64) -> Self {
        self.field("expected_latency_ms", milliseconds)
    }

    /// Sets what it is expected to cost.
    #[must_use]
    pub fn estimated_cost(self, cost: f64) -> Self {
        self.field("estimated_cost", cost)
    }

    /// Sets any other fact.
    #[must_use]
    pub fn field(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.fields.insert(name.into(), value.into());
        self
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// One of its facts.
    pub fn get(&self, field: &str) -> Option<&Value> {
        self.fields.get(field)
    }

    /// All of its facts but the name.
    pub fn fields(&self) -> &Map<String, Value> {
        &self.fields
    }
}
