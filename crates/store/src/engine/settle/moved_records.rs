//! What else must happen when stored records turn out to be another run's, and move there.

use foldhash::HashSet;
use untaken_model::{RunId, SpanId, Tenant, Time};
use untaken_retention::Pin;

use crate::catalog::{Transaction, cold, erasures, pins, segments};
use crate::engine::next_version::NextVersion;
use crate::engine::trace_update::RunUpdate;
use crate::error::Result;
use crate::ledger_entry::{Event, Outbox, Requester};
use crate::objects::SegmentId;

/// What the ledger gives as the reason of the entries made here.
const REASON: &str = "split";

#[derive(Default)]
pub(super) struct MovedRecords {
    sources: Vec<Source>,
}

/// A run that records leave.
struct Source {
    run_id: RunId,
    receivers: Vec<RunId>,
}

impl MovedRecords {
    pub(super) fn add_trace(&mut self, runs: &[RunUpdate]) {
        let versions = runs.iter().filter_map(|run| run.next.as_ref());
        for source in versions.clone().filter(|next| next.moved_records > 0) {
            let earlier_spans = source.previous.iter().flat_map(|run| &run.spans);
            let earlier_ids: HashSet<SpanId> = earlier_spans.map(|span| span.span_id).collect();
            let is_receiver = |next: &&NextVersion| {
                let mut spans = next.run.iter().flat_map(|run| &run.spans);
                spans.any(|span| earlier_ids.contains(&span.span_id))
            };
            let receivers = versions.clone().filter(is_receiver);
            self.sources.push(Source {
                run_id: source.entry.run_id,
                receivers: receivers.map(|next| next.entry.run_id).collect(),
            });
        }
    }

    /// Call this before the new cold records are listed. Returns the cold segments that it has emptied
    /// and taken off the list.
    pub(super) fn apply(
        &self,
        tx: &dyn Transaction,
        tenant: &Tenant,
        now: Time,
        outbox: &mut Outbox,
    ) -> Result<Vec<SegmentId>> {
        let mut emptied = Vec::new();
        for source in &self.sources {
            source.copy_pins(tx, tenant, now, outbox)?;
            // Erasing the run that has the records now could not reach them in these. Each run gets a
            // new cold record, of what is its own.
            for record in cold::all_versions(tx, tenant, source.run_id)? {
                cold::delete_version(tx, tenant, &record.entry)?;
                let segment = record.entry.segment;
                outbox.add(Event::ColdExpired {
                    file: segment.name.clone(),
                    records: 1,
                    retention: REASON.into(),
                });
                if cold::is_empty(tx, &segment)? {
                    segments::delete(tx, &segment)?;
                    emptied.push(segment);
                }
            }
        }
        Ok(emptied)
    }
}

impl Source {
    /// A user's pin or legal hold goes on covering the records that it covered.
    fn copy_pins(
        &self,
        tx: &dyn Transaction,
        tenant: &Tenant,
        now: Time,
        outbox: &mut Outbox,
    ) -> Result<()> {
        let user_pin = |run_id| -> Result<Option<Pin>> {
            let in_force = pins::in_force_on_run(tx, tenant, run_id, now)?;
            Ok(in_force.into_iter().find(Pin::is_made_by_user))
        };
        let Some(pin) = user_pin(self.run_id)? else {
            return Ok(());
        };
        let requester = Requester {
            by: REASON.into(),
            at: now,
        };
        for &run_id in &self.receivers {
            let has_as_strong_a_pin = user_pin(run_id)?.is_some_and(|own| own.hold || !pin.hold);
            if has_as_strong_a_pin || erasures::contains(tx, tenant, run_id)? {
                continue;
            }
            let copy = Pin {
                run_id,
                ..pin.clone()
            };
            pins::save(tx, tenant, &copy)?;
            outbox.add_by(&requester, Event::of_pin(&copy));
        }
        Ok(())
    }
}
