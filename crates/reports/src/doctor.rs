//! What the stored runs of each workflow could tell of an incident, and what would mend the rest.

mod ailments;
mod parts;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use untaken_model::{Index, Run, RunId, Text};

pub use self::ailments::Ailment;
use self::parts::{Knowledge, PARTS, QUESTIONS};

/// Further workflows are counted as one.
const MAX_WORKFLOWS: usize = 200;
const MAX_NAMES: usize = 20;

#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "DoctorReport")]
pub struct Report {
    pub workflows: Vec<Workflow>,
    /// The traces with no agent, model or tool span, and the services that sent them.
    pub other_traces: u64,
    pub other_services: BTreeSet<Text>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Workflow {
    pub name: Text,
    pub runs: u64,
    pub actions: u64,
    pub questions: Vec<Coverage>,
    pub parts: Vec<Coverage>,
    pub findings: Vec<Finding>,
}

/// Of the actions that a question or a part applies to, how many have it in each way.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Coverage {
    pub name: String,
    pub recorded: u64,
    pub inferred: u64,
    pub missing: u64,
    /// Null where nothing is missing.
    pub mend: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Finding {
    pub kind: Ailment,
    pub runs: u64,
    pub what: String,
    /// Some of the tools concerned.
    pub names: BTreeSet<Text>,
    pub example: RunId,
    pub mend: String,
}

impl Report {
    /// Whether every question can be answered, and nothing else was found.
    pub fn is_healthy(&self) -> bool {
        self.workflows
            .iter()
            .all(|it| it.findings.is_empty() && it.questions.iter().all(|it| it.missing == 0))
    }
}

#[derive(Default)]
struct Chart {
    runs: u64,
    actions: u64,
    questions: [[u64; 3]; QUESTIONS.len()],
    parts: [[u64; 3]; PARTS.len()],
    ailments: BTreeMap<Ailment, (u64, RunId, BTreeSet<Text>)>,
    ids: ailments::Ids,
}

#[derive(Default)]
pub struct Doctor {
    charts: BTreeMap<Text, Chart>,
    report: Report,
}

fn keep(names: &mut BTreeSet<Text>, name: Option<&Text>) {
    names.extend(name.filter(|name| !names.contains(*name)).cloned());
    if names.len() > MAX_NAMES {
        names.pop_last();
    }
}

impl Doctor {
    pub fn add(&mut self, run: &Run) {
        if !run.overview.is_agent {
            self.report.other_traces += 1;
            return keep(
                &mut self.report.other_services,
                run.overview.service.as_ref(),
            );
        }
        let name = run.overview.workflow.clone().unwrap_or("unnamed".into());
        let has_room = self.charts.len() < MAX_WORKFLOWS || self.charts.contains_key(&name);
        let chart = self
            .charts
            .entry(if has_room { name } else { "all others".into() })
            .or_default();
        chart.runs += 1;
        chart.actions += run.actions.len() as u64;
        chart.ids.add(run.run_id);
        let index = Index::new(run);
        for action in &run.actions {
            let step = parts::Step {
                run,
                action,
                decision: index.decision_of(action),
            };
            for (tallies, parts) in [
                (&mut chart.questions[..], &QUESTIONS[..]),
                (&mut chart.parts, &PARTS),
            ] {
                for (tally, part) in tallies.iter_mut().zip(parts) {
                    (part.known)(&step)
                        .into_iter()
                        .for_each(|known: Knowledge| tally[known as usize] += 1);
                }
            }
        }
        let mut counted = BTreeSet::new();
        for (ailment, name) in ailments::of(run, &index) {
            let (runs, example, names) = chart.ailments.entry(ailment).or_default();
            *runs += u64::from(counted.insert(ailment));
            *example = run.run_id.max(*example);
            keep(names, name);
        }
    }

    pub fn finish(self) -> Report {
        let workflow = |(name, mut chart): (Text, Chart)| {
            let coverage = |(&[recorded, inferred, missing], part): (&[u64; 3], &parts::Part)| {
                let mend = (missing > 0).then(|| part.mend.into());
                Coverage {
                    name: part.name.into(),
                    recorded,
                    inferred,
                    missing,
                    mend,
                }
            };
            chart.ailments.extend(
                chart
                    .ids
                    .skewed()
                    .map(|id| (Ailment::SampledUpstream, (chart.runs, id, BTreeSet::new()))),
            );
            let finding =
                |(kind, (runs, example, names)): (Ailment, (_, _, BTreeSet<Text>))| Finding {
                    kind,
                    runs,
                    what: kind.meaning().into(),
                    mend: kind.mend(&names),
                    names,
                    example,
                };
            Workflow {
                name,
                runs: chart.runs,
                actions: chart.actions,
                questions: chart
                    .questions
                    .iter()
                    .zip(&QUESTIONS)
                    .map(coverage)
                    .collect(),
                parts: chart.parts.iter().zip(&PARTS).map(coverage).collect(),
                findings: chart.ailments.into_iter().map(finding).collect(),
            }
        };
        Report {
            workflows: self.charts.into_iter().map(workflow).collect(),
            ..self.report
        }
    }
}
