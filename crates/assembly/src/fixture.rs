//! Fixtures: files that hold everything needed to replay a run or a whole conversation.
//!
//! A fixture has one turn for each run. A turn lists the steps at which the agent depended on the
//! outside world, such as model calls, tool calls and readings of the clock. Each step has what the
//! agent asked and what came back, so a replay can give the same answers without making the calls.
//!
//! A step is identified by its site, such as `support/get_order#2` for the second call of
//! `get_order`. By default, sensitive values are replaced with look-alikes, which are made-up
//! values of the same form.

mod candidates;
mod format;
mod look_alikes;
mod model_request;
mod people;
mod prompts;
mod prose;
mod reader;
mod runs;
mod subagents;

use bumpalo::Bump;
use untaken_codec::{Bundle, Records};
use untaken_ingest::otlp::{self, Encoding, Signal};
use untaken_ingest::{Batch, Limits};
use untaken_model::{RunId, Tenant};
pub use untaken_privacy::Disclosure;
use untaken_privacy::{Keys, Summariser};

pub use self::candidates::{eligible_names, selected_names};
pub use self::format::{
    FORMAT_VERSION, Fixture, FixtureParseError, FixtureTurn, RecordedError, RecordedStep,
    StepRequest, SubagentSteps,
};
pub use self::model_request::ModelRequest;
use self::prompts::PromptWriter;
pub use self::prompts::RecordedPrompts;
pub use self::prose::ProseArguments;
use self::reader::TurnReader;
use crate::rows;
use crate::rules::Rules;
use crate::shape::Shape;

/// Builds a fixture that has these runs as its turns, in order. A value that is sensitive in any of
/// the runs is disguised in all of them.
pub fn build(
    runs: &[(RunId, Bundle)],
    rules: &Rules,
    keys: &Keys,
    disclosure: Disclosure,
) -> Fixture {
    let arena = Bump::new();
    let records: Vec<Records> = runs
        .iter()
        .map(|(_, bundle)| Records::new(bundle))
        .collect();
    let mut shapes = Vec::with_capacity(runs.len());
    for run_records in &records {
        let spans = untaken_dialects::translate(run_records, &rules.dialects, &arena);
        shapes.push(Shape::new(spans, &arena));
    }

    let mut summariser = Summariser::new(keys, &rules.privacy);
    for shape in &shapes {
        rows::scan_content(shape, &mut summariser);
    }
    if disclosure == Disclosure::Disguised {
        for shape in &shapes {
            people::scan_free_text(shape, &mut summariser);
        }
    }

    let mut prompts = PromptWriter::new(&summariser, disclosure);
    let mut turns = Vec::new();
    for (index, (run_id, _)) in runs.iter().enumerate() {
        let shape = &shapes[index];
        if shape.spans.is_empty() {
            continue;
        }
        let run = rows::build_run(*run_id, shape, &records[index], &[], rules, keys);
        // This comes before the turn is read, so that the turn lists the prompts' look-alikes too.
        prompts.add_run(*run_id, shape);
        let reader = TurnReader {
            shape,
            run: &run,
            keys,
            summariser: &summariser,
            disclosure,
        };
        turns.push(reader.read_turn());
    }
    Fixture {
        untaken_fixture: FORMAT_VERSION,
        turns,
        prompts: prompts.finish(),
    }
}

/// The OTLP requests, encoded as protobuf, in which an SDK reported one turn of a rollout.
#[derive(Default)]
pub struct ExportedTelemetry {
    pub traces: Vec<Vec<u8>>,
    pub logs: Vec<Vec<u8>>,
    /// Requests that are encoded as JSON. A rollout without the agent's code reports these.
    pub json_traces: Vec<Vec<u8>>,
}

impl Fixture {
    /// Makes a fixture from a rollout, as if the rollout had been a recorded run. Its values came
    /// from another fixture, so they are not disguised again.
    pub fn from_rollout(
        turns: Vec<ExportedTelemetry>,
        rules: &Rules,
    ) -> Result<Self, otlp::DecodeError> {
        let mut runs = Vec::new();
        for telemetry in turns {
            let mut batch = Batch::new(Limits::default());
            for request in telemetry.traces {
                otlp::decode(
                    Signal::Traces,
                    Encoding::Protobuf,
                    request.into(),
                    &mut batch,
                )?;
            }
            for request in telemetry.json_traces {
                otlp::decode(Signal::Traces, Encoding::Json, request.into(), &mut batch)?;
            }
            for request in telemetry.logs {
                otlp::decode(Signal::Logs, Encoding::Protobuf, request.into(), &mut batch)?;
            }
            for run in batch.into_runs() {
                runs.push((run.run_id, run.bundle));
            }
        }

        // These rows never reach a store, so the keys do not have to be secret.
        let keys = Keys::new(Tenant::default(), &[0; 32], &[0; 32]);
        let mut fixture = build(&runs, rules, &keys, Disclosure::AsSent);
        let is_agent_run =
            |turn: &FixtureTurn| turn.rows.as_ref().is_some_and(|run| run.overview.is_agent);
        fixture.turns.retain(is_agent_run);
        Ok(fixture)
    }
}
