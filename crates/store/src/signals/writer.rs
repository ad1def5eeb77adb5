//! Adds and removes signals within one transaction, and with them the counts, states and notices of
//! their findings.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use untaken_findings::{Day, FindingId, FindingRun, FindingState, Signal, Subject};
use untaken_model::{RunId, Tenant, Text, Time};

use crate::catalog::Transaction;
use crate::catalog::findings::{self, NoticeReason, StoredState};
use crate::catalog::signals::{self, CountKey, StoredSignal};
use crate::error::Result;

/// The cap is for each kind, so that one noisy kind cannot crowd out the others.
const MAX_FINDINGS_OF_KIND_IN_WORKFLOW: usize = 50;
const MAX_FINDINGS_IN_TENANT: usize = 2000;
/// Stands for the subjects, or the workflows, that there was no room for.
const OVERFLOW: Text = Text::const_new("(overflow)");

/// Call [`SignalWriter::finish`] before the transaction commits.
pub(crate) struct SignalWriter<'a> {
    tx: &'a dyn Transaction,
    tenant: &'a Tenant,
    now: Time,
    /// The finding that takes each workflow's subject, which is an overflow if there is no room.
    admitted: HashMap<(Option<Text>, Subject), FindingId>,
    count_changes: BTreeMap<CountKey, i64>,
    /// The signals that have been removed. One that comes back with its run's next version is no
    /// recurrence.
    removed: HashSet<(RunId, FindingId)>,
    /// For each finding that has gained runs, when the latest of them began.
    latest_gains: BTreeMap<FindingId, Time>,
}

impl<'a> SignalWriter<'a> {
    pub(crate) fn new(tx: &'a dyn Transaction, tenant: &'a Tenant, now: Time) -> Self {
        Self {
            tx,
            tenant,
            now,
            admitted: HashMap::default(),
            count_changes: BTreeMap::new(),
            removed: HashSet::default(),
            latest_gains: BTreeMap::new(),
        }
    }

    pub(super) fn remove_runs(&mut self, run_ids: &[RunId]) -> Result<()> {
        self.note_removed(signals::take_of_runs(self.tx, self.tenant, run_ids)?);
        Ok(())
    }

    pub(super) fn remove_violations(&mut self, run_ids: &[RunId]) -> Result<()> {
        self.note_removed(signals::take_violations(self.tx, self.tenant, run_ids)?);
        Ok(())
    }

    fn note_removed(&mut self, removed: Vec<StoredSignal>) {
        for signal in removed {
            self.count(&signal, -1);
            self.removed.insert((signal.run.run_id, signal.finding));
        }
    }

    /// The run must have no signals of these kinds yet.
    pub(super) fn add_own(
        &mut self,
        run_id: RunId,
        workflow: &Option<Text>,
        began_at: Time,
        signals: &[Signal],
    ) -> Result<()> {
        let mut added = HashSet::default();
        for signal in signals {
            let finding = self.admit(workflow, &signal.subject)?;
            // Several subjects can share an overflow.
            if !added.insert(finding.clone()) {
                continue;
            }
            self.insert(&StoredSignal {
                finding,
                run: FindingRun {
                    run_id,
                    began_at,
                    span_id: signal.span_id,
                },
                effect: signal.effect,
                is_own: true,
            })?;
        }
        Ok(())
    }

    fn insert(&mut self, signal: &StoredSignal) -> Result<()> {
        signals::insert(self.tx, self.tenant, signal)?;
        self.count(signal, 1);
        if !self
            .removed
            .contains(&(signal.run.run_id, signal.finding.clone()))
        {
            let began_at = signal.run.began_at;
            let latest = self
                .latest_gains
                .entry(signal.finding.clone())
                .or_insert(began_at);
            *latest = began_at.max(*latest);
        }
        Ok(())
    }

    fn count(&mut self, signal: &StoredSignal, change: i64) {
        let key = CountKey {
            finding: signal.finding.clone(),
            day: Day::of(signal.run.began_at),
            effect: signal.effect,
        };
        *self.count_changes.entry(key).or_default() += change;
    }

    /// Returns the finding that takes the subject's signals, and creates it if it is new.
    fn admit(&mut self, workflow: &Option<Text>, subject: &Subject) -> Result<FindingId> {
        let key = (workflow.clone(), subject.clone());
        if let Some(id) = self.admitted.get(&key) {
            return Ok(id.clone());
        }
        let id = self.find_or_create(workflow.as_deref(), subject)?;
        self.admitted.insert(key, id.clone());
        Ok(id)
    }

    fn find_or_create(&mut self, workflow: Option<&str>, subject: &Subject) -> Result<FindingId> {
        let id = FindingId::new(self.tenant, workflow, subject);
        if findings::get(self.tx, self.tenant, &id)?.is_some() {
            return Ok(id);
        }

        let overflow = Subject {
            kind: subject.kind,
            name: OVERFLOW,
            detail: None,
        };
        let is_last_resort = workflow == Some(OVERFLOW.as_str()) && *subject == overflow;
        if !is_last_resort && findings::count(self.tx, self.tenant)? >= MAX_FINDINGS_IN_TENANT {
            return self.admit(&Some(OVERFLOW), &overflow);
        }
        if *subject != overflow
            && findings::count_of_kind(self.tx, self.tenant, workflow, subject)?
                >= MAX_FINDINGS_OF_KIND_IN_WORKFLOW
        {
            return self.admit(&workflow.map(Text::from), &overflow);
        }

        findings::insert(self.tx, self.tenant, &id, workflow, subject)?;
        if findings::state(self.tx, self.tenant, &id)?.is_none() {
            self.open(&id, NoticeReason::New)?;
        }
        Ok(id)
    }

    fn open(&self, id: &FindingId, reason: NoticeReason) -> Result<()> {
        let state = StoredState {
            state: FindingState::Open,
            changed_at: self.now,
            reopened_at: (reason == NoticeReason::Reopened).then_some(self.now),
        };
        findings::save_state(self.tx, self.tenant, id, state)?;
        findings::queue_notice(self.tx, self.tenant, id, reason, self.now)
    }

    pub(crate) fn finish(self) -> Result<()> {
        for (key, &change) in &self.count_changes {
            if change != 0 {
                signals::add_to_count(self.tx, self.tenant, key, change)?;
            }
        }
        for (id, &began_at) in &self.latest_gains {
            let has_recurred = findings::state(self.tx, self.tenant, id)?.is_some_and(|stored| {
                stored.state == FindingState::Resolved && began_at > stored.changed_at
            });
            if has_recurred {
                self.open(id, NoticeReason::Reopened)?;
            }
        }

        let shrunk: HashSet<&FindingId> = self.removed.iter().map(|(_run_id, id)| id).collect();
        for id in shrunk {
            if !signals::has_runs(self.tx, self.tenant, id)? {
                findings::delete(self.tx, self.tenant, id)?;
                findings::cancel_notices(self.tx, self.tenant, id)?;
                findings::forget_state_unless_dismissed(self.tx, self.tenant, id)?;
            }
        }
        Ok(())
    }
}
