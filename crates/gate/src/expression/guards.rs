//! CEL functions that keep a summary from being mistaken for the value that it stands for.
//!
//! A stored run may have `<text 14B #3f61e5c0>` in place of an argument. A test such as
//! `action.args.note == "urgent"` would then be false, although the truth is unknown. So the type
//! checker wraps such values in a guard. The guard fails if it meets a summary, which makes the
//! rule undetermined.

use cel::objects::Key;
use cel::{Context, ExecutionError, Value};
use untaken_model::Identity;
use untaken_privacy::{is_redaction, is_summary, may_describe};

use super::display::to_display_json;

/// The arguments of a call that has none, in a run whose content is incomplete.
pub(super) const NOT_RECORDED: &str = "<not recorded>";

/// The function that returns false for a text, or fails if a part of the text has been masked.
pub(super) const FAIL_IF_MASKED: &str = "@masked";

/// The function that compares two recorded values, or fails if one has been kept and the other is
/// a summary that may stand for it. Runs that were stored under different rules can differ so.
pub(super) const EQUALS_RECORDED: &str = "@equals";

/// The name of every inserted function starts with this. A user cannot write such a name.
pub(super) const INTERNAL_PREFIX: char = '@';

const UNLIMITED_DEPTH: u32 = u32::MAX;

/// A function that returns its argument, or fails if too little of the argument is known. How much
/// must be known depends on what the expression does with the value.
#[derive(Clone, Copy)]
pub(super) enum Guard {
    /// All of the value must be known.
    FullyKnown,
    /// The value is compared with another recorded value. A summary is good enough if it includes a
    /// hash, because equal values have equal hashes.
    Comparable,
    /// The members of the value are counted, looped over or tested for. The members may be
    /// summaries, but none may be left out.
    MembersKnown,
    /// The value is compared with `null`. A summary is good enough if it stands for some value.
    PresenceKnown,
}

impl Guard {
    const ALL: [Self; 4] = [
        Self::FullyKnown,
        Self::Comparable,
        Self::MembersKnown,
        Self::PresenceKnown,
    ];

    pub(super) fn function_name(self) -> &'static str {
        match self {
            Self::FullyKnown => "@known",
            Self::Comparable => "@comparable",
            Self::MembersKnown => "@visible",
            Self::PresenceKnown => "@recorded",
        }
    }

    fn rejects(self, value: &Value) -> bool {
        match self {
            Self::FullyKnown => has_placeholder(value, UNLIMITED_DEPTH, |_| true),
            Self::Comparable => has_placeholder(value, UNLIMITED_DEPTH, |text| !has_hash(text)),
            Self::MembersKnown => {
                has_placeholder(value, 0, |_| true)
                    || has_placeholder(value, 1, counts_omitted_items)
            }
            Self::PresenceKnown => has_placeholder(value, 0, |text| {
                text == NOT_RECORDED || (text.starts_with('<') && counts_omitted_items(text))
            }),
        }
    }
}

/// Registers the guards, [`EQUALS_RECORDED`] and [`FAIL_IF_MASKED`]. The message of a failure is
/// the rejected value.
pub(super) fn add_guard_functions(context: &mut Context<'_, '_>) {
    for guard in Guard::ALL {
        let name = guard.function_name();
        _ = context.add_function(name, move |value: Value| {
            if guard.rejects(&value) {
                return Err(ExecutionError::function_error(
                    name,
                    to_display_json(&value),
                ));
            }
            Ok(value)
        });
    }
    _ = context.add_function(EQUALS_RECORDED, |left: Value, right: Value| {
        if left != right && may_be_equal(&left, &right) {
            let masked = if has_placeholder(&left, UNLIMITED_DEPTH, |_| true) {
                &left
            } else {
                &right
            };
            return Err(ExecutionError::function_error(
                EQUALS_RECORDED,
                to_display_json(masked),
            ));
        }
        Ok(Value::Bool(left == right))
    });
    _ = context.add_function(FAIL_IF_MASKED, |value: Value| match &value {
        Value::String(text) if has_masked_part(text) => Err(ExecutionError::function_error(
            FAIL_IF_MASKED,
            to_display_json(&value),
        )),
        _ => Ok(Value::Bool(false)),
    });
}

fn may_be_equal(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::String(left), Value::String(right)) => {
            left == right || may_describe(left, right) || may_describe(right, left)
        }
        (Value::List(left), Value::List(right)) => {
            left.len() == right.len()
                && left
                    .iter()
                    .zip(right.iter())
                    .all(|(left, right)| may_be_equal(left, right))
        }
        (Value::Map(left), Value::Map(right)) => {
            let has_match = |(key, value)| {
                right
                    .map
                    .get(key)
                    .is_some_and(|other| may_be_equal(value, other))
            };
            left.map.len() == right.map.len() && left.map.iter().all(has_match)
        }
        _ => left == right,
    }
}

/// True if the value holds a placeholder for which `is_rejected` is true. A map with a summary
/// among its keys always counts, since any field could be behind that key.
///
/// At a `depth` of 0, only the value itself is examined. The items of a list need a depth of 1, and
/// the values of a map a depth of 2.
fn has_placeholder(value: &Value, depth: u32, is_rejected: fn(&str) -> bool) -> bool {
    let is_in_member = |member: &Value| has_placeholder(member, depth - 1, is_rejected);
    match value {
        Value::String(text) => is_placeholder(text) && is_rejected(text),
        Value::List(items) => depth > 0 && items.iter().any(is_in_member),
        Value::Map(fields) => {
            let has_hidden_key = fields
                .map
                .keys()
                .any(|key| matches!(key, Key::String(key) if is_summary(key)));
            has_hidden_key || (depth > 1 && fields.map.values().any(is_in_member))
        }
        _ => false,
    }
}

/// True for a summary, a sender's mark for a redacted value, or an encrypted identity.
fn is_placeholder(text: &str) -> bool {
    is_summary(text) || is_redaction(text) || text.starts_with(Identity::SEALED)
}

/// True for a placeholder such as `<text 14B #3f61e5c0>` or `<email:8c1d40aa91f2>`.
fn has_hash(placeholder: &str) -> bool {
    placeholder.contains(['#', ':'])
}

/// True for a placeholder such as `<12 more>`, which ends a list that was cut short.
fn counts_omitted_items(placeholder: &str) -> bool {
    placeholder.ends_with(" more>")
}

/// True if the text has a summary inside it, as in `wrote to <email:8c1d40aa91f2>` or
/// `paid <number>`.
fn has_masked_part(text: &str) -> bool {
    for after_bracket in text.split('<').skip(1) {
        let Some((inner, _)) = after_bracket.split_once('>') else {
            continue;
        };
        if inner.starts_with(char::is_alphanumeric)
            && (inner.contains([' ', ':']) || inner.bytes().all(|byte| byte.is_ascii_lowercase()))
        {
            return true;
        }
    }
    false
}
