//! Writes the spans of a run from a few facts about it.

use serde_json::{Value, json};
use untaken_model::{RunId, Time};
use untaken_testkit::spans::{self, Span, agent, tool};

/// Run number `n` begins `n` seconds after this.
const EPOCH: Time = Time(1_790_000_000_000_000_000);

pub(crate) fn second(number: u64) -> Time {
    Time(EPOCH.0 + number as i64 * 1_000_000_000)
}

pub(crate) fn run_id(number: u64) -> RunId {
    RunId::from_hex(&spans::run_id(number)).unwrap()
}

#[derive(Clone)]
pub(crate) struct Script {
    number: u64,
    release: Option<String>,
    root: Option<Value>,
    steps: Vec<Value>,
}

/// A run of the workflow `clerk`, with no steps yet.
pub(crate) fn run(number: u64) -> Script {
    Script {
        number,
        release: None,
        root: Some(agent().during(number * 1000, number * 1000 + 999)),
        steps: Vec::new(),
    }
}

/// A run that looks one order up.
pub(crate) fn routine(number: u64) -> Script {
    run(number).call("get_order", number)
}

/// A run that shows `repeated_write` by itself.
pub(crate) fn double_refund(number: u64) -> Script {
    run(number).call("issue_refund", 5).call("issue_refund", 5)
}

impl Script {
    /// Adds a step, which is given its number.
    pub(crate) fn step(mut self, build: impl FnOnce(u64) -> Value) -> Self {
        let number = self.steps.len() as u64 + 2;
        let start = self.number * 1000 + 2 * number;
        self.steps.push(build(number).during(start, start + 1));
        self
    }

    pub(crate) fn call(self, name: &str, amount: u64) -> Self {
        self.step(|number| {
            tool(
                number,
                name,
                json!({ "amount": amount }),
                json!({ "step": number }),
            )
        })
    }

    pub(crate) fn failing_call(self, name: &str, message: &str) -> Self {
        self.step(|number| {
            tool(number, name, json!({ "amount": number }), json!("no")).failing(message)
        })
    }

    pub(crate) fn lookups(self, count: u64) -> Self {
        (0..count).fold(self, |script, page| script.call("get_order", page))
    }

    /// Adds attributes to the last step.
    pub(crate) fn with(mut self, plain: Value) -> Self {
        let last = self.steps.pop().unwrap();
        self.steps.push(last.with(plain));
        self
    }

    pub(crate) fn session(mut self, id: &str) -> Self {
        self.root = self
            .root
            .map(|root| root.with(json!({ "gen_ai.conversation.id": id })));
        self
    }

    pub(crate) fn release(mut self, name: &str) -> Self {
        self.release = Some(name.into());
        self
    }

    /// Makes the run last through the first thousand seconds.
    pub(crate) fn long_lasting(mut self) -> Self {
        self.root = self.root.map(|root| root.during(0, 1_000_000));
        self
    }

    /// Adds a step whose parent never arrives.
    pub(crate) fn with_gap(self) -> Self {
        self.step(|number| {
            tool(number, "get_order", json!({}), json!("ok")).set("parentSpanId", spans::id(999))
        })
    }

    /// The last step alone, and the run without it.
    pub(crate) fn split_off_last_step(mut self) -> [Self; 2] {
        let last = Self {
            root: None,
            steps: Vec::from_iter(self.steps.pop()),
            ..self.clone()
        };
        [last, self]
    }

    pub(crate) fn to_resource_spans(&self) -> Value {
        let resource = match &self.release {
            Some(release) => json!({ "service.version": release }),
            None => json!({}),
        };
        let all_spans = self.steps.iter().chain(&self.root);
        let all_spans: Vec<Value> = all_spans
            .map(|span| span.clone().in_run(self.number))
            .collect();
        json!({
            "resource": { "attributes": spans::attributes(&resource) },
            "scopeSpans": [{ "spans": all_spans }],
        })
    }
}

/// A number from 0 to 99 that looks random, and depends only on its arguments.
pub(crate) fn dice(purpose: &str, number: u64) -> u64 {
    let hash = blake3::hash(format!("{purpose} {number}").as_bytes());
    u64::from_le_bytes(*hash.as_bytes().first_chunk().unwrap()) % 100
}
