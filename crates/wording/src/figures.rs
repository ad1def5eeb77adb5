//! Numbers, sizes and times.

use std::borrow::Cow;

use untaken_model::Time;
use untaken_stats::Estimate;

/// A value of any length, as a part of a line.
pub fn shortened(text: &str) -> Cow<'_, str> {
    text.char_indices()
        .nth(160)
        .map_or(text.into(), |(at, _)| format!("{}…", &text[..at]).into())
}

/// With thousands separated.
pub fn number(number: impl TryInto<u64>) -> String {
    indicatif::HumanCount(number.try_into().unwrap_or(0)).to_string()
}

/// "1 run", "2 runs".
pub fn count(amount: impl TryInto<u64>, noun: &str) -> String {
    let amount = number(amount);
    format!("{amount} {noun}{}", if amount == "1" { "" } else { "s" })
}

pub fn bytes(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}

pub fn duration(milliseconds: f64) -> String {
    match milliseconds {
        ..0.95 => format!("{milliseconds:.1} ms"),
        ..999.5 => format!("{milliseconds:.0} ms"),
        ..90e3 => format!("{:.1} s", milliseconds / 1e3),
        ..5400e3 => format!("{:.0} min", milliseconds / 60e3),
        _ => format!("{:.1} h", milliseconds / 3600e3),
    }
}

pub fn time(time: Time) -> String {
    jiff::Timestamp::from(time).strftime("%F %T").to_string()
}

/// "+0.70 (0.48 to 0.85)".
pub fn difference(Estimate { value, low, high }: Estimate) -> String {
    format!("{value:+.2} ({low:.2} to {high:.2})")
}

/// "30% (15% to 52%)".
pub fn share(Estimate { value, low, high }: Estimate) -> String {
    format!(
        "{:.0}% ({:.0}% to {:.0}%)",
        value * 100.0,
        low * 100.0,
        high * 100.0
    )
}
