//! Takes everything that could identify a person out of a cold extract, and puts it back.
//!
//! A cold file is never rewritten. So the store encrypts the removed texts under a secret of the
//! run's own, and erases the run by destroying that secret.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Map, Value};
use untaken_model::{Gap, GapKind, Run, Text};
use untaken_privacy::{big_int, is_currency, name_words, names_an_amount, names_an_id};

/// Stands in a cold file for a value that is in the run's encrypted part.
const SEALED: &str = "<sealed>";
/// Stands for such a value after the run's secret has been destroyed.
const ERASED: &str = "<erased>";

/// Which numbers in an action's arguments stay readable. Both choices are stored formats.
#[derive(Clone, Copy, PartialEq)]
pub enum ReadableNumbers {
    Amounts,
    /// Cold files of format version 1 were written this way.
    AllButIds,
}

/// Replaces each text that could identify a person, and returns the originals in order.
pub fn redact(run: &mut Run, readable: ReadableNumbers) -> Vec<Text> {
    let mut originals = Vec::new();
    // Other names come from code. A document may be named after a person, so an erasure must reach it.
    let document_names: HashSet<Text> = run
        .candidates
        .iter()
        .filter(|candidate| candidate.is_document())
        .map(|document| document.name.clone())
        .collect();
    run.edit_texts(|column, text| {
        if column == "name" && document_names.contains(text) {
            originals.push(std::mem::replace(text, Text::const_new(SEALED)));
        } else if let Some(replacement) = redacted_text(column, text, readable) {
            originals.push(std::mem::replace(text, replacement));
        }
    });
    originals
}

/// Puts back the texts that [`redact`] returned. `None` means that the run has been erased, and
/// marks it so.
pub fn unredact(run: &mut Run, originals: Option<Vec<Text>>) {
    run.seals.clear();
    let is_erased = originals.is_none();
    let mut originals = originals.unwrap_or_default().into_iter();
    run.edit_texts(|_column, text| {
        if text.contains(SEALED) {
            *text = match originals.next() {
                Some(original) => original,
                None => text.replace(SEALED, ERASED).into(),
            };
        }
    });
    if is_erased {
        run.overview.session = None;
        run.overview.thread = None;
        run.overview.user_id = None;
        run.gaps.retain(|gap| gap.kind != GapKind::Erased);
        run.gaps.push(Gap::of(GapKind::Erased, 1));
    }
}

/// For an extract from a version 1 cold file: the arguments, each as `tool.argument`, that hold a
/// readable number which is not an amount. An erasure cannot remove those numbers.
pub fn unredacted_number_arguments(redacted: &Run) -> BTreeSet<String> {
    let mut calls = Vec::new();
    for action in &redacted.actions {
        calls.push((action.name.as_str(), &action.args));
        calls.push((action.name.as_str(), &action.proposed_args));
    }
    for approval in &redacted.approvals {
        calls.push((
            approval.action.as_deref().unwrap_or_default(),
            &approval.args,
        ));
    }
    let mut names = BTreeSet::new();
    for (tool, arguments) in calls {
        let Some(stored) = arguments.as_deref().and_then(big_int::parse) else {
            continue;
        };
        let Some(stored_fields) = stored.as_object() else {
            continue;
        };
        let mut stricter = stored.clone();
        redact_json("", &mut stricter, ReadableNumbers::Amounts);
        for (key, value) in stored_fields {
            if stricter[key] != *value {
                names.insert(format!("{tool}.{key}"));
            }
        }
    }
    names
}

/// What a cold file shows in place of this text. `None` if the text can stay.
fn redacted_text(column: &str, text: &str, readable: ReadableNumbers) -> Option<Text> {
    if column == "args" || column == "proposed_args" {
        let mut arguments = big_int::parse(text).unwrap_or_else(|| SEALED.into());
        redact_json("", &mut arguments, readable);
        let redacted = big_int::to_string(&arguments);
        return if redacted.contains(SEALED) {
            Some(redacted.into())
        } else {
            None
        };
    }
    if is_readable_column(column) && !has_pseudonym(text) {
        return None;
    }
    Some(Text::const_new(SEALED))
}

/// Pseudonyms and other masks are written like `<email:0a3f>`.
fn has_pseudonym(text: &str) -> bool {
    text.contains('<')
}

/// The columns that name code, a policy or a write. All others are redacted, including any that is
/// added later.
#[rustfmt::skip]
fn is_readable_column(column: &str) -> bool {
    matches!(
        column,
        "action" | "agent" | "approval_ref" | "approver" | "argument" | "constraint_field"
            | "constraint_name" | "error_type" | "from_name" | "inferred" | "model" | "mutation_id"
            | "name" | "plan" | "plan_position" | "policy_record" | "policy_version"
            | "prompt_version" | "release" | "route" | "service" | "site" | "source" | "workflow"
    )
}

/// Redacts an argument named `key`. Booleans, currencies and amounts stay readable.
fn redact_json(key: &str, value: &mut Value, readable: ReadableNumbers) {
    if value.is_number() || big_int::digits(value).is_some() {
        let stays_readable = match readable {
            ReadableNumbers::Amounts => is_amount_key(key),
            ReadableNumbers::AllButIds => !names_an_id(key),
        };
        if !stays_readable {
            *value = SEALED.into();
        }
        return;
    }
    match value {
        Value::String(text) => {
            let is_amount = names_an_amount(key) && text.parse::<f64>().is_ok();
            if !is_amount && !is_currency(key, text) {
                *text = SEALED.into();
            }
        }
        Value::Array(items) => {
            for item in items {
                redact_json(key, item, readable);
            }
        }
        Value::Object(fields) => {
            redact_data_keys(fields);
            for (name, field) in fields {
                // In `{"fee": {"value": "1.50"}}` it is the outer key that says what the value is.
                let field_key = if name == "value" { key } else { name };
                redact_json(field_key, field, readable);
            }
        }
        _ => {}
    }
}

/// Redacts the keys that look like data, such as an order number, and not like a programmer's
/// names. Each gets its position appended, so that the keys stay distinct.
fn redact_data_keys(fields: &mut Map<String, Value>) {
    let is_data =
        |name: &String| has_pseudonym(name) || name.bytes().filter(u8::is_ascii_digit).count() > 2;
    if !fields.keys().any(is_data) {
        return;
    }
    for (position, (name, value)) in std::mem::take(fields).into_iter().enumerate() {
        let name = if is_data(&name) {
            format!("{SEALED}{position}")
        } else {
            name
        };
        fields.insert(name, value);
    }
}

fn is_amount_key(key: &str) -> bool {
    const LAST_WORDS: &[&str] = &[
        "betrag", "eur", "gbp", "importe", "importo", "montant", "monto", "qty", "refund",
        "subtotal", "sum", "usd", "金额",
    ];
    names_an_amount(key)
        || name_words(key)
            .last()
            .is_some_and(|word| LAST_WORDS.contains(&word.as_str()))
}

#[cfg(test)]
mod tests {
    use untaken_model::Action;

    use super::*;
    use crate::cold_extract::ledger_facts;

    const ARGUMENTS: &str = r#"{"amount":49.5,"currency":"EUR","charge":"ch_12","to":["<email:0a>"],"by":{"<person:1b>":1,"ORD-998":2},"note":"<sealed>","nick":"danaq","order_id":998,"klant":8842,"fee":{"value":"1.50"}}"#;

    fn refund() -> Run {
        let action = Action {
            name: "refund".into(),
            args: Some(ARGUMENTS.into()),
            rationale: Some("It was <sealed>".into()),
            mutation_id: Some("re_1".into()),
            entities: vec!["crm:4".into()],
            ..Action::default()
        };
        Run {
            actions: vec![action],
            ..Run::default()
        }
    }

    fn erased_refund() -> Run {
        let mut run = refund();
        redact(&mut run, ReadableNumbers::Amounts);
        unredact(&mut run, None);
        run
    }

    #[test]
    fn unredacting_restores_the_run() {
        let mut run = refund();
        let originals = redact(&mut run, ReadableNumbers::Amounts);
        unredact(&mut run, Some(originals));
        assert_eq!(run, refund());
    }

    #[test]
    fn an_erased_run_keeps_its_amounts_and_mutation_id_only() {
        let action = &erased_refund().actions[0];
        let arguments = r#"{"amount":49.5,"currency":"EUR","charge":"<erased>","to":["<erased>"],"by":{"<erased>0":"<erased>","<erased>1":"<erased>"},"note":"<erased>","nick":"<erased>","order_id":"<erased>","klant":"<erased>","fee":{"value":"1.50"}}"#;
        assert_eq!(action.args.as_deref(), Some(arguments));
        assert_eq!(action.rationale.as_deref(), Some("<erased>"));
        assert_eq!(action.mutation_id.as_deref(), Some("re_1"));
        assert_eq!(action.entities, ["<erased>"]);
    }

    #[test]
    fn erasure_does_not_change_the_ledger_facts() {
        let facts = |mut run: Run| {
            redact(&mut run, ReadableNumbers::Amounts);
            ledger_facts(&run, |_approver| String::new())
        };
        assert_eq!(facts(erased_refund()), facts(refund()));
    }

    #[test]
    fn an_erasure_removes_the_names_of_documents_and_not_of_tools() {
        let candidate = |name: &str, is_document| untaken_model::Candidate {
            name: name.into(),
            is_document,
            ..untaken_model::Candidate::default()
        };
        let mut run = Run {
            candidates: vec![
                candidate("rose.pdf", Some(true)),
                candidate("get_bill", None),
            ],
            ..Run::default()
        };
        let originals = redact(&mut run, ReadableNumbers::Amounts);

        for (originals, name) in [(Some(originals), "rose.pdf"), (None, ERASED)] {
            let mut read = run.clone();
            unredact(&mut read, originals);
            assert_eq!(read.candidates[0].name, name);
            assert_eq!(read.candidates[1].name, "get_bill");
        }
    }
}
