//! Turns telemetry into assembled runs in memory, as `untaken import` and then `untaken show` would.
//!
//! What only the store or the query engine does is left out: the limits on the size of a run,
//! sampling, retention, and the links from an interrupted run to the run that resumes it.

mod settled_runs;

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use serde_json::Value;
use untaken_assembly::fixture::{self, Disclosure, Fixture};
use untaken_assembly::{Dialects, RuleSections, Rules, content};
use untaken_codec::Bundle;
use untaken_conversation::{Conversation, Exchange};
use untaken_ingest::file::{self, FileError, Location, Receiver};
use untaken_ingest::{Batch, Limits};
use untaken_model::{Run, RunId, Tenant};
use untaken_privacy::Keys;

use self::settled_runs::SettledRuns;
use crate::spans::request;

/// Assembles the spans of one run, with the default settings.
#[track_caller]
pub fn assemble(spans: &[Value]) -> Run {
    Import::new().add_spans(spans).run()
}

/// Resolves a path that is relative to the root of the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}

/// The records that have been imported so far.
#[derive(Default)]
pub struct Import {
    rules: Rules,
    /// Those since the last [`Import::settle`], by the id that they were filed under.
    bundles: BTreeMap<RunId, Bundle>,
    settled: SettledRuns,
}

impl Import {
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes the `[actions]`, `[privacy]`, `[prices]` and `[[dialect]]` sections of a configuration file.
    pub fn with_config(config: &str) -> Self {
        let sections: RuleSections = toml::from_str(config).unwrap();
        Self {
            rules: sections.apply_to(Rules::default()),
            ..Self::default()
        }
    }

    pub fn with_dialects(dialects: Dialects) -> Self {
        let mut import = Self::new();
        import.rules.dialects = dialects;
        import
    }

    /// Imports spans, given as OTLP JSON, and asserts that none is rejected.
    #[track_caller]
    pub fn add_spans(&mut self, spans: &[Value]) -> &mut Self {
        self.add_content(request(spans))
    }

    /// Imports a file, and asserts that nothing in it is rejected.
    #[track_caller]
    pub fn add_file(&mut self, path: &Path) -> &mut Self {
        self.add_content(std::fs::read(path).unwrap())
    }

    /// Imports the content of a file, in any format that `untaken import` accepts, and asserts that
    /// nothing in it is rejected.
    #[track_caller]
    pub fn add_content(&mut self, content: impl AsRef<[u8]>) -> &mut Self {
        let errors = self.try_add_content(content);
        assert!(errors.is_empty(), "{errors:?}");
        self
    }

    /// Imports what is valid in the content of a file, and returns what is wrong with the rest.
    pub fn try_add_content(&mut self, content: impl AsRef<[u8]>) -> Vec<FileError> {
        let mut collector = Collector {
            bundles: &mut self.bundles,
            errors: Vec::new(),
        };
        file::read(content.as_ref(), Limits::default(), &mut collector);
        collector.errors
    }

    /// Divides the records so far into runs, as the store does when it settles. What is added
    /// afterwards arrives late.
    pub fn settle(&mut self) -> &mut Self {
        self.settled = self.divide_into_runs();
        self.bundles.clear();
        self
    }

    fn divide_into_runs(&self) -> SettledRuns {
        let mut runs = self.settled.clone();
        for (&trace_id, records) in &self.bundles {
            runs.add(trace_id, records, &self.rules, &test_keys());
        }
        runs
    }

    /// Assembles every run, the oldest first. Approvers and principals are decrypted.
    pub fn runs(&self) -> Vec<Run> {
        let keys = test_keys();
        let mut runs = Vec::new();
        for (run_id, bundle) in &self.divide_into_runs().records {
            if let Some(mut run) = untaken_assembly::assemble(*run_id, bundle, &self.rules, &keys) {
                reveal_names(&mut run, &keys);
                runs.push(run);
            }
        }
        runs.sort_by_key(|run| run.overview.started_at);
        runs
    }

    /// Assembles the only run.
    #[track_caller]
    pub fn run(&self) -> Run {
        let mut runs = self.runs();
        assert_eq!(runs.len(), 1, "the records must belong to one run");
        runs.remove(0)
    }

    /// What each model call was sent and what it answered, for every run, the oldest first.
    pub fn exchanges(&self) -> Vec<Exchange> {
        let records = self.divide_into_runs().records;
        let mut exchanges = Vec::new();
        for run in self.runs() {
            exchanges.extend(content::exchanges(&records[&run.run_id], &self.rules, None));
        }
        exchanges
    }

    /// The conversation of all the runs together, as if they were one session.
    pub fn conversation(&self) -> Conversation {
        let records = self.divide_into_runs().records;
        let keys = test_keys();
        let mut builder = content::ConversationBuilder::new(&self.rules, &keys);
        let runs = self.runs();
        for run in &runs {
            builder.notice_run(&records[&run.run_id]);
        }
        for run in &runs {
            builder.add_run(run.run_id, &records[&run.run_id]);
        }
        builder.finish()
    }

    /// The conversation of each run by itself, the oldest first.
    pub fn conversations(&self) -> Vec<Conversation> {
        self.for_each_run(|run_id, bundle| {
            content::conversation(run_id, bundle, &self.rules, &test_keys())
        })
    }

    /// The first words of each run, the oldest first.
    pub fn first_words(&self, max_chars: usize) -> Vec<Option<String>> {
        self.for_each_run(|_, bundle| content::first_words(bundle, &self.rules, max_chars))
    }

    fn for_each_run<T>(&self, read: impl Fn(RunId, &Bundle) -> T) -> Vec<T> {
        let records = self.divide_into_runs().records;
        let runs = self.runs().into_iter();
        runs.map(|run| read(run.run_id, &records[&run.run_id]))
            .collect()
    }

    /// The records of each run, in the same order as [`Import::conversations`].
    pub fn records(&self) -> Vec<Bundle> {
        self.for_each_run(|_run_id, records| records.clone())
    }

    /// Builds a fixture with a turn for each run, and reads it back from the text of its file.
    pub fn fixture(&self, disclosure: Disclosure) -> Fixture {
        let runs: Vec<(RunId, Bundle)> = self.divide_into_runs().records.into_iter().collect();
        let fixture = fixture::build_from_records(&runs, &self.rules, &test_keys(), disclosure);
        Fixture::parse(&serde_json::to_string(&fixture).unwrap()).unwrap()
    }
}

/// Adds each record of a file to its run, unless the run has it already.
struct Collector<'a> {
    bundles: &'a mut BTreeMap<RunId, Bundle>,
    errors: Vec<FileError>,
}

impl Receiver for Collector<'_> {
    fn on_batch(&mut self, batch: Batch) -> ControlFlow<()> {
        for arrived in batch.into_runs() {
            let known = self.bundles.entry(arrived.run_id).or_default();
            let new_records = arrived.bundle.without_known(known);
            known.append(new_records);
        }
        ControlFlow::Continue(())
    }

    fn on_error(&mut self, _location: Location, error: FileError) {
        self.errors.push(error);
    }
}

/// The keys are fixed, so that hashes and pseudonyms are the same each time that a test runs.
pub fn test_keys() -> Keys {
    Keys::new(Tenant::default(), &[1; 32], &[2; 32])
}

fn reveal_names(run: &mut Run, keys: &Keys) {
    for identity in run.identities_mut() {
        if let Some(name) = keys.reveal(&identity.0) {
            identity.0 = name;
        }
    }
}
