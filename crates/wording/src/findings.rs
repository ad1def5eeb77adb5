//! What the terminal and the pages say around a list of findings, and around a drafted gate.

use crate::format::pluralize;

pub const LIMIT_OF_SIGNALS: &str = "Signals see only what their rules state, so a run with no \
                                    finding can still be wrong.";

pub const CAUTION_ABOUT_FIXTURES: &str = "Sensitive values have been replaced, but free text may \
                                          hold more. Read the fixtures before you commit them.";

pub const HINT_ABOUT_STUBS: &str = "A fixed agent may make a call that a recording lacks. The gate \
                                    then stops there, and names the --stub to give.";

pub const COUNT_IS_PARTIAL: &str = "Some stored runs have yet to be checked, so this finding's \
                                    counts may be too low.";

/// `count` includes the runs that have yet to be read for signals.
pub fn describe_checked_runs(count: u64, unread_runs: u64) -> String {
    if unread_runs > 0 {
        return "Not all runs have been checked yet.".into();
    }
    let verb = if count == 1 { "was" } else { "were" };
    format!("{} {verb} checked.", pluralize(count, "run"))
}
