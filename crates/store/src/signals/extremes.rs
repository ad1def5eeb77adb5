//! Judges runs against their workflow's history: outliers, and first uses of a write.
//!
//! The history may not yet hold what makes a run stand out, or what makes it ordinary. So the runs that
//! come closest are remembered, and judged again whenever the history changes.

use std::cmp::Reverse;

use untaken_findings::across_runs::outlier::Measure;
use untaken_findings::across_runs::{RunProfile, WorkflowHistory};
use untaken_findings::{FindingRun, SignalKind, Subject};
use untaken_model::{ClosedSet, Effect, RunId, Text, Time};

use super::writer::SignalWriter;
use crate::catalog::histories::{self, ExtremeRun};
use crate::error::Result;

/// How many of the largest runs that are under the limit are remembered.
const RUNNERS_UP: usize = 100;

/// One workflow, as a transaction changes it.
pub(super) struct HistoryChange<'a> {
    pub(super) workflow: &'a str,
    pub(super) before: &'a WorkflowHistory,
    pub(super) after: &'a WorkflowHistory,
    pub(super) added: &'a [(RunId, RunProfile)],
}

/// A run to judge, and whether the catalog has it.
struct Contender {
    extreme: ExtremeRun,
    is_stored: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Signal,
    Remember,
    Forget,
}

impl HistoryChange<'_> {
    pub(super) fn judge(&self, writer: &mut SignalWriter<'_>) -> Result<()> {
        for &measure in Measure::ALL {
            self.judge_sizes(writer, measure)?;
        }
        self.judge_first_writes(writer)
    }

    fn judge_sizes(&self, writer: &mut SignalWriter<'_>, measure: Measure) -> Result<()> {
        let name = measure.as_str();
        let mut contenders = Vec::new();
        for (run_id, profile) in self.added {
            if let Some(size) = profile.sizes.get(measure)
                && !measure.is_always_usual(size)
            {
                contenders.push(Contender::new(
                    SignalKind::Outlier,
                    Text::const_new(name),
                    size,
                    *run_id,
                    profile,
                ));
            }
        }
        let old_limit = self.before.usual_sizes.limit(measure);
        let limit = self.after.usual_sizes.limit(measure);
        if contenders.is_empty() && limit == old_limit {
            return Ok(());
        }
        // A run over both limits has its signal and keeps it.
        let stored = histories::large_runs_up_to(
            writer.tx,
            writer.tenant,
            self.workflow,
            name,
            limit.max(old_limit),
        )?;
        contenders.extend(stored.into_iter().map(Contender::stored));

        // Of equal runs the stored ones are kept, which saves writing.
        contenders.sort_unstable_by_key(|contender| {
            Reverse((contender.extreme.value, contender.is_stored))
        });
        let outliers = contenders.partition_point(|contender| contender.extreme.value > limit);
        writer.look_up(without_signal(&contenders[..outliers]))?;
        for (index, contender) in contenders.into_iter().enumerate() {
            let verdict = if index < outliers {
                Verdict::Signal
            } else if index < outliers + RUNNERS_UP {
                Verdict::Remember
            } else {
                Verdict::Forget
            };
            self.carry_out(writer, contender, verdict)?;
        }
        Ok(())
    }

    fn judge_first_writes(&self, writer: &mut SignalWriter<'_>) -> Result<()> {
        let first_uses = &self.after.first_uses;
        let mut contenders = Vec::new();
        for (run_id, profile) in self.added {
            for call in &profile.first_calls {
                if call.effect.is_write() && first_uses.is_first(&call.name, call.called_at) {
                    let mut contender = Contender::new(
                        SignalKind::FirstWrite,
                        call.name.clone(),
                        call.called_at.0,
                        *run_id,
                        profile,
                    );
                    contender.extreme.run.span_id = Some(call.span_id);
                    contender.extreme.effect = call.effect;
                    contenders.push(contender);
                }
            }
        }
        if contenders.is_empty() && *first_uses == self.before.first_uses {
            return Ok(());
        }
        let stored = histories::first_writes(writer.tx, writer.tenant, self.workflow)?;
        contenders.extend(stored.into_iter().map(Contender::stored));

        writer.look_up(without_signal(&contenders))?;
        for contender in contenders {
            let name = &contender.extreme.name;
            let called_at = Time(contender.extreme.value);
            let verdict = if first_uses.fires_on(name, called_at) {
                Verdict::Signal
            } else if first_uses.is_first(name, called_at) {
                Verdict::Remember
            } else {
                Verdict::Forget
            };
            self.carry_out(writer, contender, verdict)?;
        }
        Ok(())
    }

    fn carry_out(
        &self,
        writer: &mut SignalWriter<'_>,
        contender: Contender,
        verdict: Verdict,
    ) -> Result<()> {
        let Contender {
            mut extreme,
            is_stored,
        } = contender;
        let has_changed = extreme.has_signal != (verdict == Verdict::Signal);
        if has_changed {
            extreme.has_signal = !extreme.has_signal;
            let subject = Subject::of_tool(extreme.kind, &extreme.name, None);
            if extreme.has_signal {
                writer.add_derived(self.workflow, &subject, extreme.run, extreme.effect)?;
            } else {
                writer.retract(self.workflow, &subject, extreme.run.run_id)?;
            }
        }

        match verdict {
            Verdict::Forget if is_stored => {
                histories::delete_extreme_run(writer.tx, writer.tenant, &extreme)
            }
            Verdict::Signal | Verdict::Remember if has_changed || !is_stored => {
                histories::save_extreme_run(writer.tx, writer.tenant, self.workflow, &extreme)
            }
            Verdict::Forget | Verdict::Signal | Verdict::Remember => Ok(()),
        }
    }
}

fn without_signal(contenders: &[Contender]) -> impl Iterator<Item = RunId> {
    let extremes = contenders.iter().map(|contender| &contender.extreme);
    extremes
        .filter(|extreme| !extreme.has_signal)
        .map(|extreme| extreme.run.run_id)
}

impl Contender {
    fn new(kind: SignalKind, name: Text, value: i64, run_id: RunId, profile: &RunProfile) -> Self {
        let extreme = ExtremeRun {
            kind,
            name,
            value,
            run: FindingRun {
                run_id,
                began_at: profile.began_at,
                span_id: None,
            },
            effect: Effect::Unknown,
            has_signal: false,
        };
        Self {
            extreme,
            is_stored: false,
        }
    }

    fn stored(extreme: ExtremeRun) -> Self {
        Self {
            extreme,
            is_stored: true,
        }
    }
}
