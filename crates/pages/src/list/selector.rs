//! Turns the filters of a list of runs into selectors, so that those runs can be explained.

use serde_json::json;

use crate::urls::{EXPLANATION_PATH, QueryParams};

/// The address that explains the listed runs. The workflow and the period limit the runs that they
/// are compared with too.
///
/// Returns `None` if nothing is left to compare them with, or if a filter has no selector, as a
/// search for words has not.
pub(super) fn explanation_url_of_list(list: &QueryParams) -> Option<String> {
    let mut period = Vec::new();
    let mut filters = Vec::new();
    for (name, value) in list.fields() {
        match name {
            "workflow" | "page" | "live" | "view" => {}
            "since" | "until" => period.push(format!("{name}={}", value.trim())),
            _ => filters.push((name, value.trim())),
        }
    }

    let mut query = QueryParams::default().with_optional("workflow", list.get("workflow"));
    if filters.is_empty() && period.is_empty() {
        return None;
    }
    if filters.is_empty() {
        query = query.with("selector", period.join(","));
        return Some(query.to_url(EXPLANATION_PATH));
    }

    let selector = to_conditions(&filters).or_else(|| to_expression(&filters))?;
    query = query.with("selector", selector);
    if !period.is_empty() {
        query = query.with("where", period.join(","));
    }
    Some(query.to_url(EXPLANATION_PATH))
}

/// The short form, such as `labels=wrong`, if every filter has one.
fn to_conditions(filters: &[(&str, &str)]) -> Option<String> {
    let is_plain = |character: char| character.is_alphanumeric() || "_-.".contains(character);
    let mut conditions = Vec::new();
    for &(name, value) in filters {
        let column = match name {
            "label" => "labels",
            "status" | "action" | "finding" => name,
            _ => return None,
        };
        if !value.chars().all(is_plain) {
            return None;
        }
        conditions.push(format!("{column}={value}"));
    }
    Some(conditions.join(","))
}

/// Filters on calls must hold of one call, and those on candidates of one candidate.
fn to_expression(filters: &[(&str, &str)]) -> Option<String> {
    let mut terms = Vec::new();
    let mut of_call = Vec::new();
    let mut of_candidate = Vec::new();
    for &(name, value) in filters {
        // JSON's quoting is also that of CEL.
        let text = json!(value);
        match name {
            "label" => terms.push(format!("{text} in run.labels")),
            "status" | "route" => terms.push(format!("run.{name} == {text}")),
            "reason" => terms.push(format!(
                "candidates.exists(option, option.reason == {text})"
            )),
            "action" => of_call.push(format!("call.name == {text}")),
            "action_status" => of_call.push(format!("call.status == {text}")),
            "policy_outcome" => of_call.push(format!("call.policy_outcome == {text}")),
            "constraint" => of_candidate.push(format!("option.constraint_name == {text}")),
            "rejected" => of_candidate.push(format!("option.name == {text} && !option.selected")),
            _ => return None,
        }
    }
    if !of_call.is_empty() {
        terms.push(format!("actions.exists(call, {})", of_call.join(" && ")));
    }
    if !of_candidate.is_empty() {
        let condition = of_candidate.join(" && ");
        terms.push(format!("candidates.exists(option, {condition})"));
    }
    Some(terms.join(" && "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lists_filters_become_selectors() {
        let cases = [
            ("label=wrong&page=2", Some("selector=labels=wrong")),
            (
                "workflow=shop&action=refund&since=7d",
                Some("workflow=shop selector=action=refund where=since=7d"),
            ),
            ("since=1d", Some("selector=since=1d")),
            ("label=a,b*", Some(r#"selector="a,b*" in run.labels"#)),
            (
                "action=refund&policy_outcome=deny",
                Some(
                    r#"selector=actions.exists(call, call.name == "refund" && call.policy_outcome == "deny")"#,
                ),
            ),
            ("", None),
            ("workflow=shop", None),
            ("label=wrong&q=ada", None),
        ];
        for (list, expected) in cases {
            let fields = explanation_url_of_list(&QueryParams::parse(list)).map(|url| {
                let query = QueryParams::parse(url.split_once('?').unwrap().1);
                let fields = query
                    .fields()
                    .map(|(name, value)| format!("{name}={value}"));
                Vec::from_iter(fields).join(" ")
            });
            assert_eq!(fields.as_deref(), expected, "{list}");
        }
    }
}
