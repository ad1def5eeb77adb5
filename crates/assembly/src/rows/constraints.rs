//! The rules that fired: a constraint on a candidate, or the checks on a call.

use untaken_model::{ClosedSet, Comparison, PolicyOutcome, Text};
use untaken_privacy::{Context, Raw};

use super::{Builder, list};

/// No policy has this many checks on one tool.
const MAX_CHECKS: usize = 64;

/// The limit and the actual value are JSON.
pub(super) struct Fired {
    pub(super) name: Option<Text>,
    pub(super) field: Option<Text>,
    pub(super) op: Option<Comparison>,
    pub(super) limit: Option<Text>,
    pub(super) actual: Option<Text>,
}

impl<'a> Builder<'_, 'a> {
    /// A limit comes from a policy file. The value that broke it is evidence, but may be anyone's data, so it is
    /// summarised as the field `tested` would be.
    pub(super) fn fired(&self, sent: Raw<'a>, tested: Raw<'_>, context: Context<'_>) -> Fired {
        let (op, limit) = Comparison::ALL
            .iter()
            .find_map(|&op| Some((op, sent.get(op.as_str()).some()?)))
            .unzip();
        let limit = limit.unwrap_or_default();
        let listed = if limit.is_list() {
            limit.items()
        } else {
            std::slice::from_ref(&limit)
        };
        Fired {
            name: self.summariser.name(sent.get("name").or(sent)),
            field: self.summariser.name(sent.get("field")),
            op,
            limit: self.summariser.field_summary(
                tested,
                limit,
                Context {
                    listed_values: listed,
                    ..context
                },
            ),
            actual: self
                .summariser
                .field_summary(tested, sent.get("actual"), context),
        }
    }

    pub(super) fn checks(&self, sent: Raw<'a>, context: Context<'_>) -> Option<Text> {
        let quoted = |text: Option<&str>| serde_json::Value::from(text);
        let checks = list(sent.some()?, self.shape)
            .iter()
            .take(MAX_CHECKS)
            .map(|&check| {
                let fired = self.fired(check, check.get("field").after_last('.'), context);
                format!(
                    r#"{{"name":{},"outcome":{},"field":{},"op":{},"limit":{},"actual":{}}}"#,
                    quoted(fired.name.as_deref()),
                    quoted(check.get("outcome").member_of().map(PolicyOutcome::as_str)),
                    quoted(fired.field.as_deref()),
                    quoted(fired.op.map(Comparison::as_str)),
                    fired.limit.as_deref().unwrap_or("null"),
                    fired.actual.as_deref().unwrap_or("null"),
                )
            });
        let checks: Vec<_> = checks.collect();
        (!checks.is_empty()).then(|| format!("[{}]", checks.join(",")).into())
    }
}
