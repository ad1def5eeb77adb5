//! Divides traces into runs in memory, as the store does on disk.

use std::collections::BTreeMap;
use std::convert::Infallible;

use untaken_assembly::Rules;
use untaken_assembly::split::{self, Outcome, Routes, Trace};
use untaken_codec::{Bundle, Records};
use untaken_model::RunId;
use untaken_privacy::Keys;

#[derive(Clone, Default)]
pub(super) struct SettledRuns {
    pub(super) records: BTreeMap<RunId, Bundle>,
    routes: BTreeMap<RunId, Routes>,
}

impl SettledRuns {
    pub(super) fn add(&mut self, trace_id: RunId, new: &Bundle, rules: &Rules, keys: &Keys) {
        let routes = self.routes.remove(&trace_id).unwrap_or_default();
        let mut records = Bundle::default();
        if !routes.is_split() {
            records = self.records.get(&trace_id).cloned().unwrap_or_default();
        }
        let stored_spans = Records::new(&records).spans;
        records.append(new.without_known(&records));

        let trace = Trace {
            id: trace_id,
            records: &records,
            includes_stored: !routes.is_split(),
            routes: &routes,
            stored_spans: &stored_spans.iter().map(|span| span.id).collect(),
        };
        let mut load = |run_id| Ok::<_, Infallible>(self.records.get(&run_id).cloned());
        let Ok(outcome) = split::assemble_or_split(trace, rules, keys, &mut load);
        let split = match outcome {
            Outcome::Split(split) => split,
            Outcome::Whole { routes, .. } => {
                self.routes.insert(trace_id, routes);
                self.records.insert(trace_id, records);
                return;
            }
        };

        self.routes.insert(trace_id, split.routes);
        for (run_id, share) in split.shares {
            let stored = self.records.entry(run_id).or_default();
            if share.replaces_stored {
                *stored = Bundle::default();
            }
            stored.append(share.records.without_known(stored));
        }
    }
}
