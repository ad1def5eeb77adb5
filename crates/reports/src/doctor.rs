//! Checks whether each workflow records enough to explain an incident, and says how to fix what is
//! missing.

mod coverage;
mod mapping_draft;
mod pointer_rationale;
mod problems;
mod upstream_sampling;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use untaken_model::{Index, Run, RunId, Text};

use self::coverage::{ActionRecord, CoverageCounts, PARTS, QUESTIONS, Requirement};
use self::mapping_draft::UnreadKeys;
pub use self::problems::ProblemKind;
use self::upstream_sampling::SamplerDetector;

/// Any further workflows are counted together under one name.
const MAX_WORKFLOWS: usize = 200;
/// The most tools or services that one list in the report names.
const MAX_NAMES: usize = 20;

#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct DoctorReport {
    pub workflows: Vec<WorkflowHealth>,
    /// The number of traces that have no agent, model or tool span.
    pub other_traces: u64,
    /// Some of the services that sent those traces.
    pub other_services: BTreeSet<Text>,
}

/// How completely one workflow is recorded.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "Workflow")]
pub struct WorkflowHealth {
    pub name: Text,
    pub runs: u64,
    pub actions: u64,
    /// The four questions that every run should answer.
    pub questions: Vec<Coverage>,
    /// The fourteen parts that the record of an action should have.
    pub parts: Vec<Coverage>,
    pub findings: Vec<DoctorProblem>,
}

/// For one question or part, the number of actions for which it is recorded, inferred or missing.
/// Actions to which it does not apply are not counted.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Coverage {
    pub name: String,
    pub recorded: u64,
    pub inferred: u64,
    pub missing: u64,
    /// How to record what is missing. Null if nothing is missing.
    #[serde(rename = "mend")]
    pub fix: Option<String>,
}

/// A problem with how a workflow's runs are recorded.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "Finding")]
pub struct DoctorProblem {
    pub kind: ProblemKind,
    /// The number of runs that have the problem.
    pub runs: u64,
    /// A description of the problem.
    pub what: String,
    /// Some of the tools that are affected. For `not_understood`, the instrumentations.
    pub names: BTreeSet<Text>,
    pub example: RunId,
    /// How to fix the problem.
    #[serde(rename = "mend")]
    pub fix: String,
}

impl DoctorReport {
    /// True if every question can be answered for every action, and no problem was found.
    pub fn is_healthy(&self) -> bool {
        self.workflows.iter().all(WorkflowHealth::is_healthy)
    }
}

impl WorkflowHealth {
    fn is_healthy(&self) -> bool {
        self.findings.is_empty() && self.questions.iter().all(|question| question.missing == 0)
    }
}

/// Builds a [`DoctorReport`] from runs that are added one at a time.
#[derive(Default)]
pub struct Doctor {
    workflows: BTreeMap<Text, WorkflowCounts>,
    other_traces: u64,
    other_services: BTreeSet<Text>,
}

impl Doctor {
    pub fn add(&mut self, run: &Run) {
        if !run.overview.is_agent {
            self.other_traces += 1;
            if let Some(service) = &run.overview.service {
                insert_name(&mut self.other_services, service);
            }
            return;
        }
        let mut name = run.overview.workflow.clone().unwrap_or("unnamed".into());
        if self.workflows.len() >= MAX_WORKFLOWS && !self.workflows.contains_key(&name) {
            name = "all others".into();
        }
        self.workflows.entry(name).or_default().add(run);
    }

    pub fn finish(self) -> DoctorReport {
        let workflows = self
            .workflows
            .into_iter()
            .map(|(name, counts)| counts.finish(name))
            .collect();
        DoctorReport {
            workflows,
            other_traces: self.other_traces,
            other_services: self.other_services,
        }
    }
}

/// The running totals for one workflow.
#[derive(Default)]
struct WorkflowCounts {
    runs: u64,
    actions: u64,
    questions: [CoverageCounts; QUESTIONS.len()],
    parts: [CoverageCounts; PARTS.len()],
    problems: BTreeMap<ProblemKind, ProblemCounts>,
    sampler_detector: SamplerDetector,
    unread_keys: UnreadKeys,
}

#[derive(Default)]
struct ProblemCounts {
    runs: u64,
    /// The highest id among the affected runs, so that the order of the runs does not matter.
    example: RunId,
    tools: BTreeSet<Text>,
}

impl WorkflowCounts {
    fn add(&mut self, run: &Run) {
        self.runs += 1;
        self.actions += run.actions.len() as u64;
        self.sampler_detector.add(run.run_id);
        self.unread_keys.add(run);
        let index = Index::new(run);
        self.count_coverage(run, &index);
        self.count_problems(run, &index);
    }

    fn count_coverage(&mut self, run: &Run, index: &Index<'_>) {
        for action in &run.actions {
            let record = ActionRecord {
                run,
                action,
                decision: index.decision_of(action),
            };
            for (counts, question) in self.questions.iter_mut().zip(&QUESTIONS) {
                counts.add(question, &record);
            }
            for (counts, part) in self.parts.iter_mut().zip(&PARTS) {
                counts.add(part, &record);
            }
        }
    }

    fn count_problems(&mut self, run: &Run, index: &Index<'_>) {
        let mut kinds_in_run = BTreeSet::new();
        for problem in problems::find_problems(run, index) {
            let counts = self.problems.entry(problem.kind).or_default();
            let is_first_in_run = kinds_in_run.insert(problem.kind);
            if is_first_in_run {
                counts.runs += 1;
            }
            counts.example = counts.example.max(run.run_id);
            if let Some(tool) = problem.tool {
                insert_name(&mut counts.tools, tool);
            }
        }
    }

    fn finish(mut self, name: Text) -> WorkflowHealth {
        if self.sampler_detector.suspects_sampler() {
            let counts = ProblemCounts {
                runs: self.runs,
                example: self.sampler_detector.example(),
                tools: BTreeSet::new(),
            };
            self.problems.insert(ProblemKind::SampledUpstream, counts);
        }
        let findings = self
            .problems
            .into_iter()
            .map(|(kind, counts)| counts.into_problem(kind, &self.unread_keys))
            .collect();
        WorkflowHealth {
            name,
            runs: self.runs,
            actions: self.actions,
            questions: report_coverage(&QUESTIONS, &self.questions),
            parts: report_coverage(&PARTS, &self.parts),
            findings,
        }
    }
}

impl ProblemCounts {
    fn into_problem(self, kind: ProblemKind, unread_keys: &UnreadKeys) -> DoctorProblem {
        DoctorProblem {
            kind,
            runs: self.runs,
            what: kind.description().into(),
            fix: kind.fix(&self.tools, unread_keys),
            names: self.tools,
            example: self.example,
        }
    }
}

fn report_coverage(requirements: &[Requirement], all_counts: &[CoverageCounts]) -> Vec<Coverage> {
    let mut coverage = Vec::with_capacity(requirements.len());
    for (requirement, counts) in requirements.iter().zip(all_counts) {
        let fix = match counts.missing {
            0 => None,
            _ => Some(requirement.fix.into()),
        };
        coverage.push(Coverage {
            name: requirement.name.into(),
            recorded: counts.recorded,
            inferred: counts.inferred,
            missing: counts.missing,
            fix,
        });
    }
    coverage
}

/// Adds the name to the set, which keeps only the [`MAX_NAMES`] names that sort first.
fn insert_name(names: &mut BTreeSet<Text>, name: &Text) {
    if !names.contains(name) {
        names.insert(name.clone());
    }
    if names.len() > MAX_NAMES {
        names.pop_last();
    }
}
