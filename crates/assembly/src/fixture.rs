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
mod repeats;
mod runs;
mod subagents;

use std::cell::RefCell;
use std::convert::Infallible;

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
pub use self::model_request::{ModelRequest, SharedPrompts};
use self::prompts::PromptWriter;
pub use self::prompts::{ContinuedPrompt, RecordedPrompts};
pub use self::prose::ProseArguments;
use self::reader::TurnReader;
pub use self::repeats::{BrokenRepeat, restore_repeats};
use self::repeats::{RepeatRemover, retain_turns};
use crate::rows;
use crate::rules::Rules;
use crate::shape::Shape;

/// Builds a fixture that has these runs as its turns, in order. A value that is sensitive in any of
/// the runs is disguised in all of them.
///
/// `load` gives the records of the run at an index. So that only one run is in memory at a time, it
/// is called up to three times for each, and must give the same records each time.
pub fn build<E>(
    run_ids: &[RunId],
    mut load: impl FnMut(usize) -> Result<Bundle, E>,
    rules: &Rules,
    keys: &Keys,
    disclosure: Disclosure,
) -> Result<Fixture, E> {
    // A replay finds its workflow, its sites and its candidates by their names, and its rows are
    // compared with rows that were made under another key.
    let mut rules = rules.clone();
    rules.privacy.keeps_names_as_sent = true;
    let rules = &rules;

    let mut summariser = Summariser::new(keys, &rules.privacy);
    if disclosure == Disclosure::Disguised {
        for scan in [rows::scan_content, people::scan_free_text] {
            for index in 0..run_ids.len() {
                with_shape(&load(index)?, rules, |shape, _records| {
                    scan(shape, &mut summariser);
                });
                summariser.clear_search_hashes();
            }
        }
    }

    let mut prompts = PromptWriter::new(&summariser, disclosure);
    let mut repeats = RepeatRemover::default();
    let mut turns = Vec::new();
    for (index, &run_id) in run_ids.iter().enumerate() {
        with_shape(&load(index)?, rules, |shape, records| {
            if shape.spans.is_empty() {
                return;
            }
            let run = rows::build_run(run_id, shape, records, &[], rules, keys);
            // This comes before the turn is read, so that the turn lists the prompts' look-alikes too.
            prompts.add_run(run_id, shape);
            let reader = TurnReader {
                shape,
                run: &run,
                keys,
                summariser: &summariser,
                disclosure,
                look_alikes: RefCell::default(),
            };
            turns.push(reader.read_turn(&mut repeats));
        });
    }
    Ok(Fixture {
        untaken_fixture: format::version_needed_by(&turns),
        turns,
        prompts: prompts.finish(),
    })
}

/// Like [`build`], for runs that are in memory already.
pub fn build_from_records(
    runs: &[(RunId, Bundle)],
    rules: &Rules,
    keys: &Keys,
    disclosure: Disclosure,
) -> Fixture {
    let run_ids: Vec<RunId> = runs.iter().map(|(run_id, _)| *run_id).collect();
    let load = |index: usize| Ok::<_, Infallible>(runs[index].1.clone());
    let Ok(fixture) = build(&run_ids, load, rules, keys, disclosure);
    fixture
}

fn with_shape(bundle: &Bundle, rules: &Rules, visit: impl FnOnce(&Shape<'_>, &Records)) {
    let records = Records::new(bundle);
    let arena = Bump::new();
    let spans = untaken_dialects::translate(&records, &rules.dialects, &arena);
    visit(&Shape::new(spans, &arena), &records);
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
        let mut fixture = build_from_records(&runs, rules, &keys, Disclosure::AsSent);
        let is_agent_run =
            |turn: &FixtureTurn| turn.rows.as_ref().is_some_and(|run| run.overview.is_agent);
        retain_turns(&mut fixture.turns, is_agent_run);
        Ok(fixture)
    }
}
