//! What the cold tier keeps of a run, and which of that could point to a person.

use std::collections::BTreeSet;

use foldhash::HashSet;
use serde_json::{Value, json};
use untaken_model::*;
use untaken_privacy::{is_currency, long, name_words, names_an_amount, names_an_id};

/// What stands in a cold file where something has been sealed.
const SEALED: &str = "<sealed>";
const ERASED: &str = "<erased>";

/// The columns that name the code, the policy or the write. Any other is sealed, and so is one that is added later.
#[rustfmt::skip]
fn is_open(column: &str) -> bool {
    matches!(
        column,
        "action" | "agent" | "approval_ref" | "approver" | "argument" | "constraint_field" | "constraint_name" | "error_type"
            | "from_name" | "inferred" | "model" | "mutation_id" | "name" | "plan" | "plan_position" | "policy_record"
            | "policy_version" | "prompt_version" | "release" | "route" | "service" | "site" | "source" | "workflow"
    )
}

fn is_withheld(outcome: Option<PolicyOutcome>) -> bool {
    outcome.is_some_and(|it| it != PolicyOutcome::Allow)
}

pub(crate) fn is_governed_action(action: &Action) -> bool {
    is_withheld(action.policy_outcome)
        || action.approval_status.is_some()
        || action.approval_ref.is_some()
}

/// Whether it had a denial, an approval or a transform, even with no action.
pub(crate) fn is_governed(run: &Run) -> bool {
    !run.approvals.is_empty()
        || run.actions.iter().any(is_governed_action)
        || run
            .decisions
            .iter()
            .any(|it| is_withheld(it.policy_outcome))
}

pub fn is_consequential(action: &Action) -> bool {
    action.effect != Effect::Read || is_governed_action(action)
}

pub fn has_any(run: &Run) -> bool {
    run.actions.iter().any(is_consequential) || is_governed(run)
}

/// The consequential steps, their envelopes, and the steps whose results they used. `None` if there are none.
pub fn extract(run: &Run) -> Option<Run> {
    fn some<R: Clone>(rows: &[R], is_kept: impl Fn(&R) -> bool) -> Vec<R> {
        rows.iter().filter(|row| is_kept(row)).cloned().collect()
    }
    has_any(run).then_some(())?;
    let actions = run.actions.iter().filter(|it| is_consequential(it));
    let mut kept: HashSet<_> = actions
        .flat_map(|it| [Some(it.span_id), it.decision_id, it.recovers_span_id])
        .flatten()
        .collect();
    // The choice that led to a request for approval has no action to name it.
    let asked_after: HashSet<_> = run
        .approvals
        .iter()
        .filter(|it| it.action_span_id.is_none())
        .map(|it| it.after_position)
        .collect();
    let is_held = |it: &&Decision| {
        is_withheld(it.policy_outcome)
            || it.actions == 0 && asked_after.contains(&it.after_position)
    };
    kept.extend(
        run.decisions
            .iter()
            .filter(is_held)
            .map(|it| it.decision_id)
            .chain(run.approvals.iter().map(|it| it.span_id)),
    );
    let influences = some(&run.influences, |it| kept.contains(&it.to_span_id));
    kept.extend(influences.iter().filter_map(|it| it.from_span_id));
    let (actions, observations) = (
        some(&run.actions, |it| kept.contains(&it.span_id)),
        some(&run.observations, |it| kept.contains(&it.span_id)),
    );
    let left_out = run.actions.len() + run.observations.len() - actions.len() - observations.len();
    let mut gaps = some(&run.gaps, |it| {
        it.span_id.is_none_or(|id| kept.contains(&id))
    });
    gaps.extend((left_out > 0).then(|| Gap::of(GapKind::Expired, left_out)));
    Some(Run {
        run_id: run.run_id,
        overview: Overview {
            sampling: None,
            weight: None,
            ..run.overview.clone()
        },
        decisions: some(&run.decisions, |it| kept.contains(&it.decision_id)),
        candidates: some(&run.candidates, |it| kept.contains(&it.decision_id)),
        approvals: run.approvals.clone(),
        notes: some(&run.notes, |it| {
            it.noted_by.is_some() || it.is_current && it.label.is_some()
        }),
        commitments: some(&run.commitments, |it| kept.contains(&it.span_id)),
        actions,
        observations,
        influences,
        gaps,
        ..Run::default()
    })
}

/// Which numbers of a write's arguments stay outside the seal. Both are stored formats.
#[derive(Clone, Copy, PartialEq)]
pub enum OpenNumbers {
    Amounts,
    /// As cold files of version 1 have them.
    AllButIds,
}

fn is_amount_key(key: &str) -> bool {
    const MORE: &[&str] = &[
        "betrag", "eur", "gbp", "importe", "importo", "montant", "monto", "qty", "refund",
        "subtotal", "sum", "usd", "金额",
    ];
    names_an_amount(key)
        || name_words(key)
            .last()
            .is_some_and(|word| MORE.contains(&word.as_str()))
}

/// Flags, currencies and amounts stay, and so do the keys that a programmer chose.
fn hide(key: &str, value: &mut Value, open: OpenNumbers) {
    let is_open_number = || match open {
        OpenNumbers::Amounts => is_amount_key(key),
        OpenNumbers::AllButIds => !names_an_id(key),
    };
    let is_amount = |text: &str| names_an_amount(key) && text.parse::<f64>().is_ok();
    let is_number = value.is_number() || long::digits(value).is_some();
    match value {
        _ if is_number && !is_open_number() => *value = SEALED.into(),
        Value::String(text) if !is_number && !is_amount(text) && !is_currency(key, text) => {
            *text = SEALED.into()
        }
        Value::Array(items) => items.iter_mut().for_each(|item| hide(key, item, open)),
        Value::Object(fields) => {
            let is_data = |name: &String| {
                name.contains('<') || name.bytes().filter(u8::is_ascii_digit).count() > 2
            };
            if fields.keys().any(is_data) {
                let field = |(at, (name, value))| {
                    (
                        if is_data(&name) {
                            format!("{SEALED}{at}")
                        } else {
                            name
                        },
                        value,
                    )
                };
                *fields = std::mem::take(fields)
                    .into_iter()
                    .enumerate()
                    .map(field)
                    .collect();
            }
            fields.iter_mut().for_each(|(name, value)| {
                hide(if name == "value" { key } else { name }, value, open)
            });
        }
        _ => {}
    }
}

/// What a cold file shows in place of this text, if not the text.
fn veiled(column: &str, text: &str, open: OpenNumbers) -> Option<Text> {
    match column {
        "args" | "proposed_args" => {
            let mut value = long::parse(text).unwrap_or(json!(SEALED));
            hide("", &mut value, open);
            Some(long::to_string(&value))
                .filter(|it| it.contains(SEALED))
                .map(Text::from)
        }
        _ => (!is_open(column) || text.contains('<')).then_some(Text::const_new(SEALED)),
    }
}

/// Takes out whatever could point to a person, and returns it.
pub fn veil(run: &mut Run, open: OpenNumbers) -> Vec<Text> {
    let mut taken = Vec::new();
    run.edit_texts(|column, text| {
        taken.extend(veiled(column, text, open).map(|shown| std::mem::replace(text, shown)))
    });
    taken
}

/// The arguments of a veiled run that hold a number which is no amount, each as `tool.argument`.
pub fn unsealed_numbers(run: &Run) -> BTreeSet<String> {
    let of_actions = run.actions.iter().flat_map(|action| {
        [&action.args, &action.proposed_args].map(|args| (action.name.as_str(), args))
    });
    let of_approvals = run.approvals.iter().map(|approval| {
        (
            approval.action.as_deref().unwrap_or_default(),
            &approval.args,
        )
    });
    let mut found = BTreeSet::new();
    for (tool, arguments) in of_actions.chain(of_approvals) {
        let Some(stored) = arguments.as_deref().and_then(long::parse) else {
            continue;
        };
        let mut sealed = stored.clone();
        hide("", &mut sealed, OpenNumbers::Amounts);
        let fields = stored.as_object().into_iter().flatten();
        found.extend(
            fields
                .filter(|(key, value)| sealed[key] != **value)
                .map(|(key, _)| format!("{tool}.{key}")),
        );
    }
    found
}

/// Puts back what [`veil`] took, or with `None` marks it as erased.
pub fn unveil(run: &mut Run, taken: Option<Vec<Text>>) {
    run.seals.clear();
    let is_erased = taken.is_none();
    let mut taken = taken.into_iter().flatten();
    run.edit_texts(|_, text| {
        if text.contains(SEALED) {
            *text = taken
                .next()
                .unwrap_or_else(|| text.replace(SEALED, ERASED).into());
        }
    });
    if is_erased {
        (
            run.overview.session,
            run.overview.thread,
            run.overview.user_id,
        ) = (None, None, None);
        run.gaps.retain(|gap| gap.kind != GapKind::Erased);
        run.gaps.push(Gap::of(GapKind::Erased, 1));
    }
}

/// What the ledger commits to when a veiled run goes cold: all that erasure leaves of what was done and who allowed it.
/// This text is a stored format.
pub fn facts(run: &Run, commitment: impl Fn(&Identity) -> String) -> String {
    let actions = run
        .actions
        .iter()
        .filter(|it| is_consequential(it))
        .map(|it| {
            let approver = it.approver.as_ref().map(&commitment);
            let permission = (
                it.policy_outcome,
                &it.policy_version,
                &it.approval_ref,
                it.approval_status,
                approver,
            );
            (
                it.span_id,
                it.started_at.map(|it| it.0),
                &it.name,
                &it.args,
                it.effect,
                it.status,
                &it.mutation_id,
                permission,
            )
        });
    let approvals = (run.approvals.iter()).map(|it| {
        (
            it.span_id,
            &it.approval_ref,
            it.status,
            &it.action,
            &it.args,
            it.approver.as_ref().map(&commitment),
        )
    });
    let facts = (
        run.run_id,
        &run.overview.workflow,
        Vec::from_iter(actions),
        Vec::from_iter(approvals),
    );
    // Only a map with keys that are not text can fail.
    serde_json::to_string(&facts).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_veil_keeps_the_amount_and_comes_off_whole() {
        let args = r#"{"amount":49.5,"currency":"EUR","charge":"ch_12","to":["<email:0a>"],"by":{"<person:1b>":1,"ORD-998":2},"note":"<sealed>","nick":"danaq","order_id":998,"klant":8842,"fee":{"value":"1.50"}}"#;
        let (name, rationale, mutation_id) = (
            "refund".into(),
            Some("It was <sealed>".into()),
            Some("re_1".into()),
        );
        let action = Action {
            name,
            args: Some(args.into()),
            rationale,
            mutation_id,
            entities: vec!["crm:4".into()],
            ..Action::default()
        };
        let whole = Run {
            actions: vec![action],
            ..Run::default()
        };
        let mut run = whole.clone();
        let taken = veil(&mut run, OpenNumbers::Amounts);
        let (veiled, mut erased) = (run.clone(), run.clone());
        unveil(&mut run, Some(taken));
        assert_eq!(run, whole);

        unveil(&mut erased, None);
        let Action {
            args,
            rationale,
            mutation_id,
            entities,
            ..
        } = &erased.actions[0];
        let left = r#"{"amount":49.5,"currency":"EUR","charge":"<erased>","to":["<erased>"],"by":{"<erased>0":"<erased>","<erased>1":"<erased>"},"note":"<erased>","nick":"<erased>","order_id":"<erased>","klant":"<erased>","fee":{"value":"1.50"}}"#;
        assert_eq!(
            json!([args, rationale, mutation_id, entities]),
            json!([left, "<erased>", "re_1", ["<erased>"]])
        );
        veil(&mut erased, OpenNumbers::Amounts);
        assert_eq!(
            facts(&erased, |_| String::new()),
            facts(&veiled, |_| String::new())
        );
    }
}
