//! Measured figures, in words.

use std::io::{self, Write};

use untaken_replay::End;
use untaken_replay::compare::Cost;
pub(crate) use untaken_wording::{difference, share};

use crate::terminal::{DIM, NOTABLE, count, inert, number};

pub(crate) fn line(out: &mut impl Write, label: &str, text: &str) -> io::Result<()> {
    let lines: Vec<_> = text.lines().map(inert).collect();
    writeln!(
        out,
        "{DIM}{label:13}{DIM:#}{}",
        lines.join("\n             ")
    )
}

pub(crate) fn end(end: &End) -> String {
    match end {
        End::Finished(status) => format!("it ended as {status}"),
        End::Decided => "it was stopped once it was known to be bad".into(),
        End::Unsupported(why) => format!("unsupported: {why}"),
        End::Crashed(why) => format!("crashed: {why}"),
    }
}

pub(crate) fn cost(out: &mut impl Write, cost: &Cost) -> io::Result<()> {
    writeln!(out)?;
    for (why, times) in cost.undecided.iter().take(5) {
        line(
            out,
            "Undecided",
            &format!("{} × {}", number(*times), end(why)),
        )?;
    }
    if let Some(leak) = &cost.leak {
        writeln!(
            out,
            "{NOTABLE}State leaks between rollouts, so trust none of this.{NOTABLE:#} Replayed once more: {}",
            inert(leak)
        )?;
    }
    let (rollouts, calls) = (
        count(cost.rollouts, "rollout"),
        count(cost.model_calls, "live model call"),
    );
    let how = if cost.interrupted {
        "Interrupted after"
    } else {
        "Measured on"
    };
    let both_ways = if cost.undecided.is_empty() {
        ""
    } else {
        ", and count undecided rollouts both ways"
    };
    writeln!(
        out,
        "{DIM}{how} {rollouts} and {calls}. Intervals are 95%{both_ways}.{DIM:#}"
    )
}
