//! Infers retries: a call that repeats a failed call, with the same arguments, is its retry.

use foldhash::HashMap;
use untaken_model::{Action, SpanId, Status, Text};

#[derive(PartialEq, Eq, Hash)]
struct CallSignature {
    name: Text,
    arguments_digest: Text,
}

/// Sets `recovers_span_id` on each retry, unless an SDK has already recorded it.
pub(super) fn link_retries(actions: &mut [Action]) {
    let mut open_failures: HashMap<CallSignature, SpanId> = HashMap::default();
    for action in actions {
        let has_failed = action.status == Status::Failed;
        // Most runs have no failure, and this saves building a signature for each of their calls.
        if open_failures.is_empty() && !has_failed {
            continue;
        }
        let Some(digest) = &action.args_digest else {
            continue;
        };
        let signature = CallSignature {
            name: action.name.clone(),
            arguments_digest: digest.clone(),
        };

        let earlier_failure = open_failures.remove(&signature);
        if earlier_failure.is_some() && action.recovers_span_id.is_none() {
            action.recovers_span_id = earlier_failure;
            action.infer("recovers_span_id");
        }
        if has_failed {
            open_failures.insert(signature, action.span_id);
        }
    }
}
