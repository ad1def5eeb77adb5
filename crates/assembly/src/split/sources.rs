//! The records that are being divided, and the runs that they come from.

use std::collections::BTreeMap;

use untaken_codec::Bundle;
use untaken_model::RunId;

use super::routes::Routes;
use super::{Share, Split, Trace};

pub(super) struct Sources {
    trace_id: RunId,
    pub(super) list: Vec<Source>,
}

pub(super) struct Source {
    /// The id that the records are filed under.
    pub(super) run_id: RunId,
    pub(super) records: Bundle,
    /// The run's stored records are all here, so that those which go elsewhere leave it.
    includes_stored: bool,
}

impl Sources {
    pub(super) fn new(trace: Trace<'_>) -> Self {
        let source = Source {
            run_id: trace.id,
            records: trace.records.clone(),
            includes_stored: trace.includes_stored,
        };
        Self {
            trace_id: trace.id,
            list: vec![source],
        }
    }

    /// Has a run's stored records divided again.
    pub(super) fn reopen(&mut self, run_id: RunId, records: Bundle) {
        self.list.push(Source {
            run_id,
            records,
            includes_stored: true,
        });
    }

    pub(super) fn all_records(&self) -> Bundle {
        let mut all = Bundle::default();
        for source in &self.list {
            all.append(source.records.clone());
        }
        all
    }

    /// Gives each run its marker. A run that gets no records has a share only if it was reopened, or
    /// if its marker differs from that in `earlier`.
    pub(super) fn to_split(
        &self,
        divided: BTreeMap<RunId, Bundle>,
        routes: Routes,
        earlier: &Routes,
    ) -> Split {
        let new_share = |records| Share {
            records,
            replaces_stored: false,
        };
        let mut shares = BTreeMap::new();
        for (run_id, records) in divided {
            shares.insert(run_id, new_share(records));
        }
        for source in self.list.iter().filter(|source| source.includes_stored) {
            let share = shares.entry(source.run_id);
            share
                .or_insert_with(|| new_share(Bundle::default()))
                .replaces_stored = true;
        }
        if !routes.is_split() {
            return Split { routes, shares };
        }

        for (index, route) in routes.runs.iter().enumerate() {
            let run_id = routes.run_id(self.trace_id, index);
            let earlier_revision = earlier.runs.get(index).map(|earlier| earlier.revision);
            let has_marker = earlier.is_split() && earlier_revision == Some(route.revision);
            if has_marker && !shares.contains_key(&run_id) {
                continue;
            }
            let marker = Bundle::from_part(route.to_marker(self.trace_id));
            let share = shares.entry(run_id);
            let share = share.or_insert_with(|| new_share(Bundle::default()));
            share.records.append(marker);
        }
        Split { routes, shares }
    }
}
