//! Holds the evaluations that name a model's response and no trace, until the store has found the
//! runs that gave those responses.

use prost::Message;
use untaken_codec::Rejection;
use untaken_codec::proto::{LogRecord, encode};
use untaken_dialects::hash_of_evaluated_response;
use untaken_model::RunId;
use untaken_privacy::Keys;

use super::{Batch, Origin};

/// The id under which such evaluations wait in a batch. No trace can have it.
pub(super) const AWAITING_RUN: RunId = RunId([0; 16]);

impl Batch {
    /// The hashes, as in the search index, of the responses that the waiting evaluations name.
    pub fn evaluated_responses(&self, keys: &Keys) -> Vec<i64> {
        let mut hashes = Vec::new();
        let groups = self
            .runs
            .get(&AWAITING_RUN)
            .map(|entry| &entry.bundle.groups);
        for encoded in groups.into_iter().flatten().flat_map(|group| &group.logs) {
            let log = LogRecord::decode(encoded.clone()).unwrap_or_default();
            hashes.extend(hash_of_evaluated_response(&log, keys));
        }
        hashes
    }

    /// Gives each waiting evaluation the id of its response's run, or else rejects it.
    pub fn place_evaluations(
        &mut self,
        keys: &Keys,
        run_of_response: impl Fn(i64) -> Option<RunId>,
    ) {
        let Some(entry) = self.runs.remove(&AWAITING_RUN) else {
            return;
        };
        for group in entry.bundle.groups {
            let origin = Origin {
                resource: group.resource,
                scope: group.scope,
            };
            for encoded in group.logs {
                let mut log = LogRecord::decode(encoded).unwrap_or_default();
                let Some(run_id) =
                    hash_of_evaluated_response(&log, keys).and_then(&run_of_response)
                else {
                    self.rejections.add(Rejection::UnknownResponse, 1);
                    continue;
                };
                log.trace_id = run_id.0.to_vec().into();
                self.add_log(&origin, encode(&log));
            }
        }
    }
}
