//! Brings a stored run under today's settings. Effects are declared, a missing cost is filled in and more is masked.
//! Nothing is ever unmasked or repriced.

use bumpalo::Bump;
use foldhash::{HashMap, HashSet};
use serde_json::Value;
use untaken_dialects::Usage;
use untaken_model::*;
use untaken_privacy::{Context, Keys, PrivacyRules, Raw, Summariser, is_summary, long};

use crate::Prices;

/// Adds or removes the commitments of the actions that have become irreversible, or have ceased to be.
pub(crate) fn recommit(run: &mut Run, changed: &[SpanId]) {
    let changed: HashSet<_> = changed.iter().collect();
    run.commitments.retain(|commitment| {
        commitment.kind != CommitmentKind::Mutation || !changed.contains(&commitment.span_id)
    });
    for action in run
        .actions
        .iter()
        .filter(|action| changed.contains(&action.span_id))
    {
        let certain = matches!(action.status, Status::Success | Status::Partial);
        let is_held = action
            .approval_status
            .is_some_and(|status| status != ApprovalStatus::Granted);
        let may_have_landed = matches!(action.status, Status::Unknown | Status::Other) && !is_held
            || action.status == Status::Failed && action.error_class == Some(ErrorClass::Transient);
        if action.effect == Effect::Irreversible && (certain || may_have_landed) {
            let evidence = if certain && !action.is_inferred("status") {
                Evidence::Recorded
            } else {
                Evidence::Inferred
            };
            run.commitments.push(Commitment {
                span_id: action.span_id,
                kind: CommitmentKind::Mutation,
                certain,
                evidence,
            });
        }
    }
    let of_actions = run
        .actions
        .iter()
        .map(|action| (action.span_id, action.position - 1));
    let steps_before: HashMap<_, _> = run
        .approvals
        .iter()
        .map(|approval| (approval.span_id, approval.after_position))
        .chain(of_actions)
        .collect();
    let crossings = run
        .commitments
        .iter()
        .filter(|commitment| commitment.certain && commitment.kind != CommitmentKind::Consumed);
    run.overview.commitment_span_id = crossings
        .map(|commitment| commitment.span_id)
        .min_by_key(|span| steps_before.get(span));
}

/// Gives a cost to a run that has none, from its rows.
pub fn price(run: &mut Run, prices: &Prices) {
    if run.overview.cost.is_some() {
        return;
    }
    let mut by_model: HashMap<_, Usage> = HashMap::default();
    for span in run
        .spans
        .iter()
        .filter(|span| span.input_tokens.or(span.output_tokens).is_some())
    {
        let usage = by_model
            .entry(span.model.as_ref().or(run.overview.model.as_ref()))
            .or_default();
        usage.input = Some(
            usage
                .input
                .unwrap_or(0)
                .saturating_add(span.input_tokens.unwrap_or(0)),
        );
        usage.output = Some(
            usage
                .output
                .unwrap_or(0)
                .saturating_add(span.output_tokens.unwrap_or(0)),
        );
    }
    let cached = run
        .overview
        .cached_input_tokens
        .filter(|&tokens| tokens > 0);
    // The rows do not say which model the cached tokens were for.
    if by_model.is_empty() || by_model.len() > 1 && cached.is_some() {
        return;
    }
    run.overview.cost = by_model
        .into_iter()
        .map(|(model, usage)| prices.cost(model?, &Usage { cached, ..usage }))
        .sum();
}

/// The columns that hold a summary as JSON, or else a sender's line.
fn is_content(column: &str) -> bool {
    matches!(
        column,
        "args" | "proposed_args" | "result_summary" | "attributes" | "fields"
    )
}

/// Masks what these rules hide and the stored rows still show. It needs no payload.
pub fn mask(run: &mut Run, rules: &PrivacyRules, keys: &Keys) {
    let arena = Bump::new();
    let parsed = |text: &str| Raw::from(&*arena.alloc_str(text)).json(&arena);
    let mut summariser = Summariser::new(keys, rules);
    let own = run
        .actions
        .iter()
        .flat_map(|action| [Some(&action.name), action.agent.as_ref()])
        .flatten();
    let own = own
        .chain(run.candidates.iter().map(|candidate| &candidate.name))
        .chain(&run.overview.workflow);
    own.chain(&run.overview.service)
        .for_each(|name| summariser.notice_own_name(name.as_str().into()));
    for action in &run.actions {
        [&action.args, &action.result_summary]
            .into_iter()
            .flatten()
            .for_each(|text| summariser.notice(parsed(text), &action.name));
    }
    run.overview
        .session
        .iter()
        .for_each(|session| summariser.notice_session(session.as_str().into()));
    let mut tool = Text::default();
    run.edit_texts(|column, text| {
        let value = if is_content(column) {
            parsed(text)
        } else {
            Raw::NULL
        };
        let masked = match column {
            "name" | "action" if !text.contains(' ') => {
                tool = text.clone();
                None
            }
            "session" | "thread" => summariser.session(text.as_str().into()),
            "entities" if !text.contains('<') => summariser.entity_ref(text.as_str().into()),
            _ if value.is_map() || value.is_list() || value.is_text() && text.starts_with('"') => {
                summariser.summary(
                    value,
                    Context {
                        tool: &tool,
                        is_stored: true,
                        ..Context::default()
                    },
                    (usize::MAX, 64),
                )
            }
            "rationale" | "state_summary" | "text" | "result_summary" => {
                Some(summariser.stored_line(text))
            }
            _ => None,
        };
        if let Some(masked) = masked {
            *text = masked;
        }
    });
    for span in run.spans.iter_mut().filter(|span| span.name.contains(' ')) {
        span.name = summariser.stored_line(&span.name);
    }
    let mut hashes = summariser.into_mentions();
    hashes.extend(run.mentions.drain(..).flat_map(|mentions| mentions.hashes));
    hashes.sort_unstable();
    hashes.dedup();
    run.mentions
        .extend((!hashes.is_empty()).then_some(Mentions { hashes }));
}

/// Wherever `earlier` masked something that `run`, assembled again under other rules, shows, the mask stays.
pub fn keep_masks(run: &mut Run, earlier: &Run) {
    let actions = by_id(&earlier.actions, |action| action.span_id);
    for action in &mut run.actions {
        let Some(old) = actions.get(&action.span_id) else {
            continue;
        };
        // The amounts of what is now known to be a write are its evidence.
        let shows_numbers = action.effect.is_write() && !old.effect.is_write();
        if old.args_digest.is_some() {
            keep(&mut action.args, &old.args, shows_numbers);
        }
        for (new, old) in [
            (&mut action.proposed_args, &old.proposed_args),
            (&mut action.result_summary, &old.result_summary),
            (&mut action.rationale, &old.rationale),
            (&mut action.state_summary, &old.state_summary),
            (&mut action.policy_checks, &old.policy_checks),
            (&mut action.mutation_id, &old.mutation_id),
        ] {
            keep(new, old, false);
        }
        if old.args_digest.is_some() && old.result_digest.is_some() {
            action
                .entities
                .retain(|entity| old.entities.contains(entity) || entity.contains('<'));
        }
    }
    let observations = by_id(&earlier.observations, |observation| observation.span_id);
    for observation in &mut run.observations {
        let Some(old) = observations.get(&observation.span_id) else {
            continue;
        };
        keep(&mut observation.result_summary, &old.result_summary, false);
        observation
            .entities
            .retain(|entity| old.entities.contains(entity) || entity.contains('<'));
    }
    let approvals = by_id(&earlier.approvals, |approval| {
        (
            approval.action.clone(),
            approval.requested_at,
            approval.approval_ref.clone(),
        )
    });
    for approval in &mut run.approvals {
        if let Some(old) = approvals.get(&(
            approval.action.clone(),
            approval.requested_at,
            approval.approval_ref.clone(),
        )) {
            keep(&mut approval.args, &old.args, false);
        }
    }
    let decisions = by_id(&earlier.decisions, |decision| decision.decision_id);
    for decision in &mut run.decisions {
        let Some(old) = decisions.get(&decision.decision_id) else {
            continue;
        };
        keep(&mut decision.rationale, &old.rationale, false);
        keep(&mut decision.state_summary, &old.state_summary, false);
    }
    let candidates = by_id(&earlier.candidates, |candidate| {
        (candidate.decision_id, candidate.name.clone())
    });
    for candidate in &mut run.candidates {
        let Some(old) = candidates.get(&(candidate.decision_id, candidate.name.clone())) else {
            continue;
        };
        keep(&mut candidate.fields, &old.fields, false);
        keep(
            &mut candidate.constraint_actual,
            &old.constraint_actual,
            false,
        );
    }
    let spans = by_id(&earlier.spans, |span| span.span_id);
    for span in &mut run.spans {
        let Some(old) = spans.get(&span.span_id) else {
            continue;
        };
        keep(&mut span.attributes, &old.attributes, false);
        keep_line(&mut span.name, &old.name);
    }
    let notes = by_id(&earlier.notes, |note| {
        (note.noted_at, note.span_id, note.name.clone())
    });
    for note in &mut run.notes {
        if let Some(old) = notes.get(&(note.noted_at, note.span_id, note.name.clone())) {
            keep(&mut note.text, &old.text, false);
        }
    }
    keep(&mut run.overview.session, &earlier.overview.session, false);
    keep(&mut run.overview.thread, &earlier.overview.thread, false);
}

fn by_id<R, K: Eq + std::hash::Hash>(rows: &[R], id: impl Fn(&R) -> K) -> HashMap<K, &R> {
    rows.iter().map(|row| (id(row), row)).collect()
}

fn keep(new: &mut Option<Text>, old: &Option<Text>, shows_numbers: bool) {
    let (Some(new), Some(old)) = (new, old) else {
        return;
    };
    if new == old {
        return;
    }
    match long::parse(new).zip(long::parse(old)) {
        Some((mut value, old)) => {
            keep_values(&mut value, &old, shows_numbers);
            *new = long::to_string(&value).into();
        }
        None => keep_line(new, old),
    }
}

fn keep_line(new: &mut Text, old: &Text) {
    if old.matches('<').count() > new.matches('<').count() {
        new.clone_from(old);
    }
}

fn keep_values(new: &mut Value, old: &Value, shows_numbers: bool) {
    match (new, old) {
        (Value::Array(items), Value::Array(old_items)) => {
            for (item, old) in items.iter_mut().zip(old_items) {
                keep_values(item, old, shows_numbers);
            }
            // A summary that has shrunk has room for members that the earlier one left out.
            if let Some(more) = old_items
                .last()
                .filter(|last| last.as_str().is_some_and(|text| text.ends_with(" more>")))
            {
                items.truncate(old_items.len() - 1);
                items.push(more.clone());
            }
        }
        (Value::Object(fields), Value::Object(old_fields)) => {
            let left_out = old_fields.get("<more>");
            fields.retain(|key, _| {
                old_fields.contains_key(key)
                    || is_summary(key)
                    || left_out.is_none() && !old_fields.keys().any(|old| is_summary(old))
            });
            for (key, old) in old_fields {
                match fields.get_mut(key) {
                    Some(value) => keep_values(value, old, shows_numbers),
                    None if is_summary(key) => _ = fields.insert(key.clone(), old.clone()),
                    None => {}
                }
            }
        }
        (new, Value::String(old)) if is_summary(old) && !new.as_str().is_some_and(is_summary) => {
            let is_currency =
                new.as_str().is_some_and(|text| text.len() == 3) && old.starts_with("<text ");
            if !(shows_numbers && (old.starts_with("<number ") || is_currency)) {
                *new = old.as_str().into();
            }
        }
        _ => {}
    }
}
