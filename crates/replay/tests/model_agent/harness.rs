//! Recorded runs, and the means to replay them against a mock.

use serde_json::{Value, json};
use untaken_assembly::fixture::{Disclosure, Fixture, ProseArguments};
use untaken_providers::{Api, Client, ClientConfig};
use untaken_replay::compare::{self, Arm, ReplayReport};
use untaken_replay::model_agent::{
    CallLimits, ModelAgent, ModelEndpoint, ModelRecording, ModelReport, ModelSetup,
};
use untaken_replay::{Interventions, OutcomeJudge, ReplayError, ReplayOptions, RolloutRunner};
use untaken_testkit::import::Import;
use untaken_testkit::mock_model::{Answer, MockModel, ModelRequest};
use untaken_testkit::spans::{Span, agent, chat, span, tool};

pub(crate) const FAQ: &str = "Returns are accepted for 90 days, with no questions asked.";
pub(crate) const SHIPPING: &str = "Parcels leave the warehouse within two working days.";
pub(crate) const ROLLOUTS: u32 = 4;

pub(crate) fn says(role: &str, text: &str) -> Value {
    json!({ "role": role, "content": text })
}

pub(crate) fn calls(name: &str, arguments: Value) -> Value {
    let function = json!({ "name": name, "arguments": arguments.to_string() });
    let call = json!({ "id": format!("id-{name}"), "type": "function", "function": function });
    json!({ "role": "assistant", "tool_calls": [call] })
}

pub(crate) fn returns(name: &str, content: &str) -> Value {
    json!({ "role": "tool", "tool_call_id": format!("id-{name}"), "content": content })
}

pub(crate) fn order() -> Value {
    json!({ "order": 17 })
}

pub(crate) fn transcript(messages: &[Value]) -> Fixture {
    let transcript = json!({ "id": "t", "model": "small", "messages": messages });
    Import::new()
        .add_content(transcript.to_string())
        .fixture(Disclosure::AsSent)
}

pub(crate) fn fixture_of(spans: &[Value]) -> Fixture {
    Import::new().add_spans(spans).fixture(Disclosure::AsSent)
}

/// A model call that is sent `history` and gives `reply`.
pub(crate) fn model_call(number: u64, history: &[Value], reply: &Value, tools: &[&str]) -> Value {
    let schema = json!({ "type": "object", "properties": { "order": { "type": "number" } } });
    let define = |name| json!({ "type": "function", "name": name, "parameters": schema });
    let attributes = json!({
        "gen_ai.request.model": "small",
        "gen_ai.input.messages": history,
        "gen_ai.output.messages": [reply],
        "gen_ai.tool.definitions": Vec::from_iter(tools.iter().map(define)),
    });
    chat(number, attributes)
}

pub(crate) fn tool_call(number: u64, name: &str, result: &str) -> Value {
    let id = json!({ "gen_ai.tool.call.id": format!("id-{name}") });
    tool(number, name, order(), json!(result)).with(id)
}

/// A stock run that pastes two retrieved documents into its instructions, looks an order up, and
/// refunds it.
pub(crate) fn refund_spans() -> Vec<Value> {
    let retrieval = json!({
        "openinference.span.kind": "RETRIEVER",
        "input.value": "refund",
        "retrieval.documents.0.document.id": "faq.md",
        "retrieval.documents.0.document.content": FAQ,
        "retrieval.documents.1.document.id": "shipping.md",
        "retrieval.documents.1.document.content": SHIPPING,
    });
    let messages = [
        says("system", &format!("Be brief.\n\n{FAQ}\n\n{SHIPPING}")),
        says("user", "Refund order 17."),
        calls("get_order", order()),
        returns("get_order", "delivered 60 days ago"),
        calls("issue_refund", order()),
        returns("issue_refund", "refunded"),
        says("assistant", "It is refunded."),
    ];
    let tools = ["get_order", "issue_refund", "grant_credit"];
    vec![
        agent(),
        span(2, 1, "policies", retrieval),
        model_call(3, &messages[..2], &messages[2], &tools),
        tool_call(4, "get_order", "delivered 60 days ago"),
        model_call(5, &messages[..4], &messages[4], &tools),
        tool_call(6, "issue_refund", "refunded"),
        model_call(7, &messages[..6], &messages[6], &tools),
    ]
}

/// Refunds only if it has the FAQ, and the order is 60 days old.
pub(crate) fn clerk(request: &ModelRequest) -> Answer {
    match request.called_tools()[..] {
        [] => Answer::call("get_order", order()),
        ["get_order"] if request.contains("90 days") && request.contains("60 days") => {
            Answer::call("issue_refund", order())
        }
        ["get_order"] => Answer::call("grant_credit", order()),
        _ => Answer::text("That is done."),
    }
}

pub(crate) struct Bench {
    pub(crate) model: MockModel,
    pub(crate) fixture: Fixture,
    pub(crate) setup: ModelSetup,
    pub(crate) api: Api,
    pub(crate) max_calls: u32,
}

pub(crate) struct Measured {
    pub(crate) replay: ReplayReport,
    pub(crate) model: ModelReport,
}

impl Bench {
    pub(crate) fn new(
        fixture: Fixture,
        script: impl Fn(&ModelRequest) -> Answer + Send + Sync + 'static,
    ) -> Self {
        Self {
            model: MockModel::start(script),
            fixture,
            setup: ModelSetup::default(),
            api: Api::Chat,
            max_calls: 1000,
        }
    }

    pub(crate) fn refund() -> Self {
        Self::new(fixture_of(&refund_spans()), clerk)
    }

    pub(crate) fn prepare(&self) -> Result<ModelRecording, ReplayError> {
        ModelRecording::new(self.fixture.clone(), ProseArguments::default(), &self.setup)
    }

    pub(crate) fn limits(&self) -> CallLimits {
        CallLimits {
            calls: self.max_calls,
            tokens: u64::MAX,
            concurrency: 3,
            interrupted: Default::default(),
        }
    }

    pub(crate) fn endpoint(&self, limits: CallLimits) -> ModelEndpoint {
        let client = Client::new(ClientConfig::new(&self.model.url(), self.api)).unwrap();
        ModelEndpoint::new(client, false, limits)
    }

    /// Bad means calling `issue_refund` again. `grant_credit` has a stub.
    pub(crate) fn try_compare(&self, interventions: Value) -> Result<Measured, ReplayError> {
        let prepared = self.prepare()?;
        let recording = &prepared.recording;
        let interventions: Interventions = serde_json::from_value(interventions).unwrap();
        let interventions = interventions.resolve(recording)?;
        prepared.check(&interventions)?;

        let options = ReplayOptions {
            max_model_calls: self.max_calls,
            stubs: [("grant_credit".into(), json!("credited"))].into(),
            ..ReplayOptions::new(OutcomeJudge::repeats_call(recording, "issue_refund")?)
        };
        let endpoint = self.endpoint(self.limits());
        let agent = ModelAgent::new(&prepared, &endpoint);
        let runner = RolloutRunner::new(recording, &options, &agent, 100);
        Ok(Measured {
            replay: compare::run(runner, interventions, ROLLOUTS)?,
            model: agent.report(),
        })
    }

    pub(crate) fn compare(&self, interventions: Value) -> Measured {
        self.try_compare(interventions).unwrap()
    }

    pub(crate) fn error(&self, interventions: Value) -> String {
        self.try_compare(interventions).err().unwrap().to_string()
    }

    pub(crate) fn count_requests_with(&self, text: &str) -> u32 {
        let requests = self.model.requests().into_iter();
        requests.filter(|request| request.contains(text)).count() as u32
    }
}

impl Measured {
    /// The verdict on all the rollouts of the control, and that on all the changed ones.
    pub(crate) fn verdicts(&self) -> [&'static str; 2] {
        let comparison = self.replay.comparison.as_ref().unwrap();
        [&comparison.control, &comparison.intervention].map(|arm: &Arm| match arm.tally {
            tally if tally.bad == ROLLOUTS => "bad",
            tally if tally.good == ROLLOUTS => "good",
            tally if tally.undecided == ROLLOUTS => "undecided",
            _ => "mixed",
        })
    }

    pub(crate) fn why_undecided(&self) -> String {
        json!(self.replay.cost.undecided).to_string()
    }
}
