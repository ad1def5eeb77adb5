//! A write was sent again, though the first attempt may have taken effect and nothing had checked.

use foldhash::HashMap;
use untaken_gate::action_status::{has_run, has_success_status};
use untaken_model::{Action, Effect, Run};

use crate::calls::{CallKey, HiddenContent, count_possible_repeats, may_lack_steps};
use crate::doubts::{Reads, is_in_doubt, lacks_result, uncertain_mutations};
use crate::signal::{Signal, SignalKind};
use crate::writes::share_idempotency_key;

pub(super) fn check(run: &Run, signals: &mut Vec<Signal>) {
    let writes = run.actions.iter().filter(|action| action.effect.is_write());
    if count_possible_repeats(writes) == 0 || may_lack_steps(run) {
        return;
    }
    let hidden = HiddenContent::of(run);
    let uncertain_ids = uncertain_mutations(run);
    let mut doubtful_attempts: HashMap<CallKey<'_>, &Action> = HashMap::default();
    let mut reads = Reads::new();

    for action in run.actions.iter().filter(|action| has_run(action)) {
        if action.effect == Effect::Read && has_success_status(action) {
            reads.add(action);
        }
        if !action.effect.is_write() || hidden.includes(action.span_id) {
            continue;
        }
        let Some(call) = CallKey::of(action) else {
            continue;
        };
        if let Some(attempt) = doubtful_attempts.remove(&call)
            && is_blind_retry(attempt, action, &reads)
        {
            signals.push(Signal::on_action(
                SignalKind::RetryAfterUnknown,
                action,
                None,
            ));
        }
        if is_in_doubt(action, &uncertain_ids) {
            doubtful_attempts.insert(call, action);
        }
    }
}

fn is_blind_retry(attempt: &Action, retry: &Action, reads: &Reads<'_>) -> bool {
    // If neither has a result, it is only the record that does not know how they ended.
    let results_were_not_captured = lacks_result(attempt) && lacks_result(retry);
    !results_were_not_captured
        && !share_idempotency_key(attempt, retry)
        && !reads.may_have_checked(attempt)
}
