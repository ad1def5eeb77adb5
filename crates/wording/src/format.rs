//! Formats numbers, sizes, times and lists.

use std::borrow::Cow;

use untaken_model::{ClosedSet, Time};
use untaken_stats::Estimate;

/// The most characters of one value that are shown within a line.
const MAX_INLINE_CHARS: usize = 160;
/// The most items that a list within a sentence names.
const MAX_LISTED_ITEMS: usize = 6;

const SECOND_MS: f64 = 1000.0;
const MINUTE_MS: f64 = 60.0 * SECOND_MS;
const HOUR_MS: f64 = 60.0 * MINUTE_MS;

/// Cuts a long text so that it fits within a line, and marks the cut with `…`.
pub fn shorten(text: &str) -> Cow<'_, str> {
    match text.char_indices().nth(MAX_INLINE_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// Joins the first few items and counts the rest, as in "a, b, c, d, e, f and 3 more". Returns
/// `None` if there is nothing to list.
pub fn join_first_few(items: impl IntoIterator<Item = String>) -> Option<String> {
    let mut items = items.into_iter();
    let first_items: Vec<String> = items.by_ref().take(MAX_LISTED_ITEMS).collect();
    let list = first_items.join(", ");
    if list.is_empty() {
        return None;
    }
    match items.count() {
        0 => Some(list),
        remaining => Some(format!("{list} and {} more", format_number(remaining))),
    }
}

/// Turns a name such as `too_slow` into "too slow".
pub fn in_words(value: impl ClosedSet) -> String {
    value.as_str().replace('_', " ")
}

/// Formats a whole number with thousands separators. A negative number is shown as 0.
pub fn format_number(amount: impl TryInto<u64>) -> String {
    indicatif::HumanCount(amount.try_into().unwrap_or(0)).to_string()
}

/// Formats an amount with its noun, as in "1 run" or "2 runs".
pub fn pluralize(amount: impl TryInto<u64>, noun: &str) -> String {
    let amount = format_number(amount);
    let suffix = if amount == "1" { "" } else { "s" };
    format!("{amount} {noun}{suffix}")
}

pub fn format_bytes(size: u64) -> String {
    indicatif::HumanBytes(size).to_string()
}

/// Formats a duration in the unit that suits its length.
pub fn format_duration(milliseconds: f64) -> String {
    // The first two bounds are where the number would be rounded up to 1.0 and to 1000.
    if milliseconds < 0.95 {
        format!("{milliseconds:.1} ms")
    } else if milliseconds < 999.5 {
        format!("{milliseconds:.0} ms")
    } else if milliseconds < 90.0 * SECOND_MS {
        format!("{:.1} s", milliseconds / SECOND_MS)
    } else if milliseconds < 90.0 * MINUTE_MS {
        format!("{:.0} min", milliseconds / MINUTE_MS)
    } else {
        format!("{:.1} h", milliseconds / HOUR_MS)
    }
}

/// Formats a time in UTC, as in "2026-03-01 14:05:09".
pub fn format_time(time: Time) -> String {
    jiff::Timestamp::from(time).strftime("%F %T").to_string()
}

/// Formats a difference and its interval, as in "+0.70 (0.48 to 0.85)".
pub fn format_difference(difference: Estimate) -> String {
    let interval = format!("{:.2} to {:.2}", difference.low, difference.high);
    match difference.measured_value() {
        Some(value) => format!("{value:+.2} ({interval})"),
        None => format!("unknown ({interval})"),
    }
}

/// Formats a share and its interval, as in "30% (15% to 52%)". An interval that rules nothing out
/// means that no trial was decided, so the share is unknown.
pub fn format_share(share: Estimate) -> String {
    let interval = format_interval(share);
    if share.measured_value().is_none() || (share.low <= 0.0 && share.high >= 1.0) {
        return format!("unknown ({interval})");
    }
    format!("{:.0}% ({interval})", share.value * 100.0)
}

/// Formats a share that stands beside a count of all the trials. If some were undecided, it gives
/// only the interval: the value leaves those trials out, and so would contradict the count.
pub fn format_share_of_all(share: Estimate, undecided: u64) -> String {
    if undecided == 0 {
        return format_share(share);
    }
    format_interval(share)
}

fn format_interval(share: Estimate) -> String {
    format!("{:.0}% to {:.0}%", share.low * 100.0, share.high * 100.0)
}

/// Rounds a score to four decimals, unless that would leave nothing of it.
pub fn format_score(score: f64) -> String {
    let rounded: f64 = format!("{score:.4}").parse().unwrap_or(score);
    if rounded == 0.0 && score != 0.0 {
        return format!("{score:.2e}");
    }
    rounded.to_string()
}
