//! The wording of an explanation's figures.

use untaken_reports::explanation::{ExplainedGroup, Explanation};
use untaken_stats::Estimate;

use crate::pluralize;

/// Says what was compared and how strictly. Returns `None` if nothing was compared.
pub fn describe_comparison(explanation: &Explanation) -> Option<String> {
    if explanation.others.runs == 0 {
        return None;
    }
    Some(format!(
        "Compared {} with {}: {}. Searched {} and pairs. If none mattered, the chance of listing \
         any would be at most {:.0}%.",
        describe_group(explanation.selected),
        describe_group(explanation.others),
        explanation.compared_with,
        pluralize(explanation.tested, "factor"),
        explanation.error_rate * 100.0,
    ))
}

fn describe_group(group: ExplainedGroup) -> String {
    let runs = pluralize(group.runs, "run");
    if group.sessions == group.runs {
        return runs;
    }
    format!("{runs} in {}", pluralize(group.sessions, "session"))
}

/// A rare factor keeps a decimal, so that it does not read as 0%.
pub fn format_percent(share: f64) -> String {
    let percent = share * 100.0;
    if percent > 0.0 && percent < 10.0 {
        return format!("{:.1}%", percent.max(0.1));
    }
    format!("{percent:.0}%")
}

/// A difference of two shares and the ends of its interval, in percentage points.
pub fn format_points(Estimate { value, low, high }: Estimate) -> [String; 3] {
    let decimals = usize::from(value.abs() < 0.1 || low.abs() < 0.01);
    [value, low, high].map(|share| format!("{:+.decimals$}", share * 100.0))
}
