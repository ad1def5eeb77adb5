//! A run, or a conversation, as all that is needed to play it again.

mod look_alikes;
mod recorded;
mod request;
mod rows;
mod stock;

use bumpalo::Bump;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use untaken_codec::{Bundle, Records};
use untaken_model::{ApprovalStatus, Effect, ErrorClass, Picker, RunId, SpanId, Status};
pub use untaken_privacy::Disclosure;
use untaken_privacy::{Keys, Raw, Summariser};
use untaken_vocabulary::payload;

pub use self::request::Request;
pub use self::rows::{Exported, Prose};
use crate::Rules;
use crate::shape::Shape;

/// The version of the file.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fixture {
    pub untaken_fixture: u32,
    pub turns: Vec<Turn>,
}

/// One run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Turn {
    pub run_id: RunId,
    /// Its first span, which experiments are tied to.
    pub span_id: SpanId,
    pub workflow: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    #[serde(default)]
    pub input: Value,
    /// The earlier turns, in an adapter's own form.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub state: Value,
    /// In place of `input` and `state`, for a run from stock instrumentation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<Value>,
    pub steps: Vec<Step>,
    pub status: Status,
    /// The site of the point of commitment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commitment: Option<String>,
    /// The sites whose values never arrived, have expired or were cut; `input` for the run's own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lacking: Vec<String>,
    /// The values that stand in for sensitive ones. A file without this list may have any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub look_alikes: Option<Vec<String>>,
    /// The run as the tables have it. A replay does not read this.
    #[serde(default, serialize_with = "rows::without_nulls")]
    pub rows: Option<untaken_model::Run>,
}

/// One boundary that the run crossed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub site: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub span_id: Option<SpanId>,
    /// What was asked.
    pub asked: Asked,
    /// What came back: the selected names, a reply, a result, an observation, an answer or a number.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub value: Value,
    /// A model's reply in the GenAI conventions' form.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub messages: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Fault>,
    /// The sites of the steps that it used, directly.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub used: Vec<String>,
    /// How many of the steps that follow it began before it ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub overlaps: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Asked {
    Decision {
        picker: Picker,
        /// The candidates that the policy left open, by rank.
        eligible: Vec<String>,
    },
    Model(Request),
    Tool {
        arguments: Value,
        effect: Effect,
        #[serde(default, skip_serializing_if = "is_default")]
        denied: bool,
    },
    Context,
    Approval {
        tool: String,
        arguments: Value,
    },
    Clock,
    Random,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    #[serde(default, rename = "type")]
    pub kind: Option<String>,
    pub class: ErrorClass,
    pub message: String,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Fixture {
    /// Reads the text of a fixture file. An error names the place.
    pub fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Header {
            untaken_fixture: u32,
        }
        let invalid = |error: serde_json::Error| match error.is_eof() {
            true => format!("it is cut short at line {}", error.line()),
            false => error.to_string(),
        };
        let fixture: Self = match serde_json::from_str::<Header>(text)
            .map_err(invalid)?
            .untaken_fixture
        {
            ..=FORMAT => serde_json::from_str(text).map_err(invalid)?,
            newer => {
                return Err(format!(
                    "it has format version {newer}, and this release reads up to {FORMAT}; upgrade untaken"
                ));
            }
        };
        if fixture.turns.is_empty() {
            Err("`turns` is empty".into())
        } else {
            Ok(fixture)
        }
    }
}

impl Step {
    pub fn new(site: impl Into<String>, asked: Asked, value: Value) -> Self {
        let (span_id, messages, error, used, overlaps) = Default::default();
        Self {
            site: site.into(),
            span_id,
            asked,
            value,
            messages,
            error,
            used,
            overlaps,
        }
    }
}

/// The names of the candidates that nothing closed, from their form on the wire.
pub fn eligible(candidates: &[Value]) -> Vec<String> {
    let is_open = |it: &&Value| {
        it["selected"] == true
            || matches!(
                it["reason"].as_str(),
                None | Some("outranked" | "not_chosen")
            )
    };
    candidates
        .iter()
        .filter(is_open)
        .filter_map(|it| it["name"].as_str().map(String::from))
        .collect()
}

pub fn selected(candidates: &[Value]) -> Value {
    candidates
        .iter()
        .filter(|it| it["selected"] == true)
        .map(|it| it["name"].clone())
        .collect()
}

fn answer(status: ApprovalStatus, approver: Value) -> Value {
    serde_json::json!({ "status": status, "approver": approver })
}

/// A step, after the times at which it began and ended.
type Timed = (u64, u64, Step);

struct Reader<'r, 'a> {
    shape: &'r Shape<'a>,
    run: &'r untaken_model::Run,
    summariser: &'r Summariser<'r>,
    disclosure: Disclosure,
}

impl Reader<'_, '_> {
    fn value(&self, value: Raw<'_>) -> Value {
        self.summariser.disclose(value, self.disclosure)
    }

    fn json(&self, json: Raw<'_>) -> Value {
        self.summariser.disclose_json(json, self.disclosure)
    }

    /// A name in the code, which must stay as it is.
    fn name(&self, name: Raw<'_>) -> String {
        self.summariser
            .disclose(name, Disclosure::AsSent)
            .as_str()
            .unwrap_or_default()
            .into()
    }

    fn fault(&self, fault: untaken_dialects::Fault<'_>, class: Option<ErrorClass>) -> Fault {
        Fault {
            kind: fault.kind.some().map(|kind| self.name(kind)),
            class: class.unwrap_or(ErrorClass::Internal),
            message: self.value(fault.text).as_str().unwrap_or_default().into(),
        }
    }

    fn turn(&self, keys: &Keys) -> Turn {
        let overview = &self.run.overview;
        let mut turn = Turn {
            run_id: self.run.run_id,
            span_id: self
                .shape
                .tree
                .top_down
                .first()
                .map(|&root| self.shape.steps[root].id)
                .unwrap_or_default(),
            workflow: overview.workflow.as_deref().unwrap_or("run").into(),
            session: overview.session.as_deref().map(String::from),
            input: Value::Null,
            state: Value::Null,
            messages: Vec::new(),
            steps: Vec::new(),
            status: overview.status,
            commitment: None,
            lacking: Vec::new(),
            look_alikes: None,
            rows: Some(self.rows(keys)),
        };
        let is_recorded = self
            .shape
            .steps
            .iter()
            .any(|step| step.scope.is(payload::SCOPE));
        let mut timed = if is_recorded {
            self.recorded(&mut turn)
        } else {
            self.stock(&mut turn)
        };
        timed.sort_by_key(|(start, ..)| *start);
        let sites: foldhash::HashMap<_, _> = timed
            .iter()
            .filter_map(|(.., it)| Some((it.span_id?, it.site.clone())))
            .collect();
        let mut used: foldhash::HashMap<SpanId, std::collections::BTreeSet<_>> =
            foldhash::HashMap::default();
        for influence in &self.run.influences {
            used.entry(influence.to_span_id).or_default().extend(
                influence
                    .from_span_id
                    .and_then(|id| sites.get(&id).cloned()),
            );
        }
        let starts: Vec<_> = timed.iter().map(|(start, ..)| *start).collect();
        turn.commitment = overview
            .commitment_span_id
            .and_then(|id| sites.get(&id).cloned());
        turn.steps
            .extend(timed.into_iter().enumerate().map(|(at, (_, end, step))| {
                Step {
                    used: step
                        .span_id
                        .and_then(|id| used.remove(&id))
                        .into_iter()
                        .flatten()
                        .collect(),
                    overlaps: match step.asked {
                        Asked::Tool { .. } => {
                            starts[at + 1..].partition_point(|&start| start < end)
                        }
                        _ => 0,
                    },
                    ..step
                }
            }));
        turn.look_alikes = Some(self.summariser.take_look_alikes());
        turn
    }
}

/// The runs are the turns, in order. What is sensitive in one is disguised in all.
pub fn build(
    runs: &[(RunId, Bundle)],
    rules: &Rules,
    keys: &Keys,
    disclosure: Disclosure,
) -> Fixture {
    let (arena, records) = (
        Bump::new(),
        Vec::from_iter(runs.iter().map(|(_, bundle)| Records::new(bundle))),
    );
    let shapes: Vec<_> = records
        .iter()
        .map(|records| Shape::new(untaken_dialects::translate(&records, &arena), &arena))
        .collect();
    let mut summariser = Summariser::new(keys, &rules.privacy);
    shapes
        .iter()
        .for_each(|shape| crate::rows::notice(shape, &mut summariser));
    if disclosure == Disclosure::Disguised {
        shapes
            .iter()
            .for_each(|shape| look_alikes::notice_people(shape, &mut summariser));
    }
    let turns = runs
        .iter()
        .zip(&records)
        .zip(&shapes)
        .filter(|(_, shape)| !shape.steps.is_empty())
        .map(|(((run_id, _), records), shape)| {
            let run = crate::rows::build(*run_id, shape, records, &[], rules, keys);
            Reader {
                shape,
                run: &run,
                summariser: &summariser,
                disclosure,
            }
            .turn(keys)
        });
    Fixture {
        untaken_fixture: FORMAT,
        turns: turns.collect(),
    }
}
