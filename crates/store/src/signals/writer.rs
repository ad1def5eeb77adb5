//! Adds and removes signals within one transaction, and with them the counts, states and notices of
//! their findings.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashSet};
use untaken_findings::{
    Day, FindingId, FindingRun, FindingState, Signal, SignalKind, Subject, WithdrawnFinding,
    is_finding,
};
use untaken_model::{Effect, RunId, Tenant, Text, Time};

use crate::catalog::Transaction;
use crate::catalog::findings::{self, NoticeReason, StoredState};
use crate::catalog::signals::{self, CountChange, CountKey, StoredSignal};
use crate::error::Result;

/// The cap is for each kind, so that one noisy kind cannot crowd out the others.
const MAX_FINDINGS_OF_KIND_IN_WORKFLOW: usize = 100;
const MAX_FINDINGS_IN_TENANT: usize = 2000;

/// Call [`SignalWriter::finish`] before the transaction commits, and until then read signals only
/// through this. A workflow's name is empty if it has none.
pub(crate) struct SignalWriter<'a> {
    pub(crate) tx: &'a dyn Transaction,
    pub(crate) tenant: &'a Tenant,
    pub(super) now: Time,
    /// New findings are old news, of which the webhook is not told.
    pub(crate) is_quiet: bool,
    /// Runs are leaving the store, so a finding that goes with them was no mistake.
    pub(super) is_removal: bool,
    /// The finding that takes each workflow's subject, which is an overflow if there is no room.
    admitted: HashMap<(Text, Subject), FindingId>,
    count_changes: BTreeMap<CountKey, CountChange>,
    /// The signals that have been removed. One that comes back with its run's next version is no
    /// recurrence.
    removed: HashSet<(RunId, FindingId)>,
    changes: BTreeMap<FindingId, FindingChange>,
    /// The findings that each run is in, for the runs that have been looked up.
    looked_up: HashMap<RunId, HashSet<FindingId>>,
    /// Signals that wait to be inserted together. They are saved before any signal is read.
    unsaved: Vec<StoredSignal>,
}

#[derive(Default)]
struct FindingChange {
    /// When the latest of the runs that it has gained began.
    latest_gain: Option<Time>,
    /// A run has been removed or replaced, as opposed to judged again.
    has_lost_run: bool,
}

impl<'a> SignalWriter<'a> {
    pub(crate) fn new(tx: &'a dyn Transaction, tenant: &'a Tenant, now: Time) -> Self {
        Self {
            tx,
            tenant,
            now,
            is_quiet: false,
            is_removal: false,
            admitted: HashMap::default(),
            count_changes: BTreeMap::new(),
            removed: HashSet::default(),
            changes: BTreeMap::new(),
            looked_up: HashMap::default(),
            unsaved: Vec::new(),
        }
    }

    pub(super) fn remove_runs(&mut self, run_ids: &[RunId]) -> Result<()> {
        self.save()?;
        self.note_lost(signals::take_of_runs(self.tx, self.tenant, run_ids)?);
        Ok(())
    }

    pub(super) fn remove_violations(&mut self, run_ids: &[RunId]) -> Result<()> {
        self.save()?;
        self.note_lost(signals::take_violations(self.tx, self.tenant, run_ids)?);
        Ok(())
    }

    fn note_lost(&mut self, removed: Vec<StoredSignal>) {
        for signal in removed {
            self.count_removed(signal).has_lost_run = true;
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
        let workflow = workflow.as_deref().unwrap_or_default();
        let mut added = HashSet::default();
        for signal in signals {
            let finding = self.admit(workflow, &signal.subject)?;
            // Several subjects can share an overflow.
            if !added.insert(finding.clone()) {
                continue;
            }
            self.insert(StoredSignal {
                finding,
                run: FindingRun {
                    run_id,
                    began_at,
                    span_id: signal.span_id,
                },
                effect: signal.effect,
                times: signal.times.into(),
                is_own: true,
            });
        }
        Ok(())
    }

    /// Call this before [`Self::add_derived`] for many runs, which saves a round trip for each.
    pub(super) fn look_up(&mut self, run_ids: impl IntoIterator<Item = RunId>) -> Result<()> {
        let mut missing = Vec::new();
        for run_id in run_ids {
            if let Entry::Vacant(entry) = self.looked_up.entry(run_id) {
                entry.insert(HashSet::default());
                missing.push(run_id);
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        self.save()?;
        for signal in signals::of_runs(self.tx, self.tenant, &missing)? {
            let findings = self.looked_up.entry(signal.run.run_id).or_default();
            findings.insert(signal.finding);
        }
        Ok(())
    }

    /// Adds a signal that it took other runs to see, unless the run has it already.
    pub(super) fn add_derived(
        &mut self,
        workflow: &str,
        subject: &Subject,
        run: FindingRun,
        effect: Effect,
    ) -> Result<()> {
        let finding = self.admit(workflow, subject)?;
        self.look_up([run.run_id])?;
        if self.looked_up[&run.run_id].contains(&finding) {
            return Ok(());
        }
        self.insert(StoredSignal {
            finding,
            run,
            effect,
            times: 1,
            is_own: false,
        });
        Ok(())
    }

    /// Takes back [`Self::add_derived`]. A signal that went to an overflow stays there.
    pub(crate) fn retract(
        &mut self,
        workflow: &str,
        subject: &Subject,
        run_id: RunId,
    ) -> Result<()> {
        let finding = FindingId::new(self.tenant, Some(workflow), subject);
        self.save()?;
        if let Some(signal) = signals::take_derived(self.tx, self.tenant, run_id, &finding)? {
            self.count_removed(signal);
        }
        Ok(())
    }

    /// The finding's signals, the latest first.
    pub(super) fn latest(
        &mut self,
        finding: &FindingId,
        limit: usize,
    ) -> Result<Vec<StoredSignal>> {
        self.save()?;
        signals::latest(self.tx, self.tenant, finding, 0, limit)
    }

    pub(crate) fn run_ids(&mut self, finding: &FindingId) -> Result<Vec<RunId>> {
        self.save()?;
        signals::run_ids(self.tx, self.tenant, finding)
    }

    fn insert(&mut self, signal: StoredSignal) {
        if let Some(findings) = self.looked_up.get_mut(&signal.run.run_id) {
            findings.insert(signal.finding.clone());
        }
        self.count(&signal, 1);
        let is_gain = !self
            .removed
            .contains(&(signal.run.run_id, signal.finding.clone()));
        let change = self.changes.entry(signal.finding.clone()).or_default();
        if is_gain {
            change.latest_gain = change.latest_gain.max(Some(signal.run.began_at));
        }
        self.unsaved.push(signal);
    }

    fn save(&mut self) -> Result<()> {
        signals::insert(self.tx, self.tenant, &std::mem::take(&mut self.unsaved))
    }

    fn count_removed(&mut self, signal: StoredSignal) -> &mut FindingChange {
        if let Some(findings) = self.looked_up.get_mut(&signal.run.run_id) {
            findings.remove(&signal.finding);
        }
        self.count(&signal, -1);
        self.removed
            .insert((signal.run.run_id, signal.finding.clone()));
        self.changes.entry(signal.finding).or_default()
    }

    fn count(&mut self, signal: &StoredSignal, sign: i64) {
        let key = CountKey {
            finding: signal.finding.clone(),
            day: Day::of(signal.run.began_at),
            effect: signal.effect,
        };
        let change = self.count_changes.entry(key).or_default();
        change.runs += sign;
        change.times += sign * signal.times;
    }

    /// Returns the finding that takes the subject's signals, and creates it if it is new.
    fn admit(&mut self, workflow: &str, subject: &Subject) -> Result<FindingId> {
        let key = (Text::from(workflow), subject.clone());
        if let Some(id) = self.admitted.get(&key) {
            return Ok(id.clone());
        }
        let id = self.find_or_create(workflow, subject)?;
        self.admitted.insert(key, id.clone());
        Ok(id)
    }

    fn find_or_create(&mut self, workflow: &str, subject: &Subject) -> Result<FindingId> {
        let id = FindingId::new(self.tenant, Some(workflow), subject);
        if findings::kind(self.tx, self.tenant, &id)?.is_some() {
            return Ok(id);
        }

        let overflow = Subject::overflow(subject.kind);
        let is_last_resort = workflow.is_empty() && *subject == overflow;
        if !is_last_resort && findings::count(self.tx, self.tenant)? >= MAX_FINDINGS_IN_TENANT {
            return self.admit("", &overflow);
        }
        if *subject != overflow
            && findings::count_of_kind(self.tx, self.tenant, workflow, subject.kind)?
                >= MAX_FINDINGS_OF_KIND_IN_WORKFLOW
        {
            return self.admit(workflow, &overflow);
        }
        findings::insert(self.tx, self.tenant, &id, workflow, subject)?;
        Ok(id)
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.save()?;
        for (key, change) in &self.count_changes {
            signals::add_to_count(self.tx, self.tenant, key, change)?;
        }
        for (id, change) in &self.changes {
            let Some(kind) = findings::kind(self.tx, self.tenant, id)? else {
                continue;
            };
            let times = signals::total_times(self.tx, self.tenant, id)?;
            if times > 0 && is_finding(kind, times) {
                self.show(id, change)?;
            } else {
                self.hide(id, kind, change)?;
            }
            if times == 0 {
                findings::delete(self.tx, self.tenant, id)?;
            }
        }
        Ok(())
    }

    fn show(&self, id: &FindingId, change: &FindingChange) -> Result<()> {
        findings::set_is_shown(self.tx, self.tenant, id, true)?;
        let reason = match findings::state(self.tx, self.tenant, id)? {
            None => NoticeReason::New,
            Some(stored)
                if stored.state == FindingState::Resolved
                    && change.latest_gain > Some(stored.changed_at) =>
            {
                NoticeReason::Reopened
            }
            Some(_) => return Ok(()),
        };

        let state = StoredState {
            state: FindingState::Open,
            changed_at: self.now,
            reopened_at: (reason == NoticeReason::Reopened).then_some(self.now),
        };
        findings::save_state(self.tx, self.tenant, id, state)?;
        findings::set_is_announced(self.tx, self.tenant, id, false)?;
        if self.is_quiet {
            return Ok(());
        }
        findings::queue_opening(self.tx, self.tenant, id, reason, self.now)
    }

    /// A verdict near its limit can come and go. Such a finding keeps its state, so that it is
    /// announced only once.
    fn hide(&self, id: &FindingId, kind: SignalKind, change: &FindingChange) -> Result<()> {
        // A repeat that a late turn has explained is no such verdict.
        let is_repeat = matches!(
            kind,
            SignalKind::RepeatedWrite | SignalKind::RetryAfterUnknown
        );
        let is_disproved = !self.is_removal && (change.has_lost_run || is_repeat);
        if is_disproved {
            self.withdraw_if_announced(id)?;
        }

        findings::set_is_shown(self.tx, self.tenant, id, false)?;
        let was_unannounced = findings::cancel_openings(self.tx, self.tenant, id)?;
        let is_forgotten =
            match findings::state(self.tx, self.tenant, id)?.map(|stored| stored.state) {
                Some(FindingState::Open) => change.has_lost_run || is_disproved || was_unannounced,
                Some(FindingState::Resolved) => change.has_lost_run,
                Some(FindingState::Dismissed) | None => false,
            };
        if is_forgotten {
            findings::delete_state(self.tx, self.tenant, id)?;
        }
        Ok(())
    }

    /// Nothing is sent about a finding that a person has dismissed or resolved.
    fn withdraw_if_announced(&self, id: &FindingId) -> Result<()> {
        let Some(finding) = findings::get(self.tx, self.tenant, id)? else {
            return Ok(());
        };
        if finding.state.state != FindingState::Open
            || !findings::is_announced(self.tx, self.tenant, id)?
        {
            return Ok(());
        }
        let withdrawn = WithdrawnFinding::new(finding.id, finding.workflow, finding.subject);
        findings::queue_withdrawal(self.tx, self.tenant, &withdrawn, self.now)
    }
}
