//! The difference between two runs, in words.

use std::io::{self, Write};

use untaken_reports::diff;
use untaken_reports::diff::{Diff, Pair, Place, Writes};
use untaken_wording::{diff as words, summary};

use crate::terminal::{BAD, BOLD, DIM, GOOD, NOTABLE, PLAIN, count, inert};

/// How many equal steps are shown on each side of a difference.
const CONTEXT: usize = 3;

fn step(pair: &Pair, out: &mut impl Write) -> io::Result<()> {
    let position = |place: &Option<Place>| {
        place
            .as_ref()
            .and_then(|it| it.position)
            .map(|it| it.to_string())
            .unwrap_or_default()
    };
    let (style, sign, place) = match (&pair.a, &pair.b) {
        (Some(place), None) => (BAD, '-', place),
        (None, Some(place)) => (GOOD, '+', place),
        (Some(place), _) if pair.changes.is_empty() => (PLAIN, ' ', place),
        (Some(place), _) => (NOTABLE, '≠', place),
        (None, None) => return Ok(()),
    };
    let kind = if matches!(place.kind, "action" | "outcome") {
        String::new()
    } else {
        format!("{} ", place.kind)
    };
    writeln!(
        out,
        "{DIM}{:>3} {:>3}{DIM:#} {style}{sign} {kind}{}{style:#}",
        position(&pair.a),
        position(&pair.b),
        inert(&place.name)
    )?;
    pair.changes
        .iter()
        .filter(|_| sign == '≠')
        .try_for_each(|it| writeln!(out, "            {}", inert(&words::change(it))))
}

fn unknown(unknown: &[String], out: &mut impl Write) -> io::Result<()> {
    unknown
        .iter()
        .try_for_each(|it| writeln!(out, "{NOTABLE}Not compared:{NOTABLE:#} {}", inert(it)))
}

pub(crate) fn tell(diff: &Diff, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{BOLD}{}{BOLD:#}", inert(&words::headline(diff)))?;
    if diff.first_divergence.is_none() {
        return unknown(&diff.unknown, out).and_then(|()| out.flush());
    }
    writeln!(out, "\n{DIM}  A   B{DIM:#}")?;
    for equal_or_not in diff
        .steps
        .chunk_by(|a, b| a.changes.is_empty() == b.changes.is_empty())
    {
        let hidden = equal_or_not.len().saturating_sub(2 * CONTEXT);
        if hidden > 1 && equal_or_not[0].changes.is_empty() {
            equal_or_not[..CONTEXT]
                .iter()
                .try_for_each(|pair| step(pair, out))?;
            writeln!(
                out,
                "{DIM}          {} alike{DIM:#}",
                count(hidden, "more step")
            )?;
            equal_or_not[CONTEXT + hidden..]
                .iter()
                .try_for_each(|pair| step(pair, out))?;
        } else {
            equal_or_not.iter().try_for_each(|pair| step(pair, out))?;
        }
    }
    unknown(&diff.unknown, out).and_then(|()| out.flush())
}

pub(crate) fn tell_writes(writes: &Writes, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{BOLD}{}{BOLD:#}", words::writes(writes))?;
    for (style, sign, list) in [
        (BAD, '-', &writes.only_a),
        (GOOD, '+', &writes.only_b),
        (PLAIN, ' ', &writes.both),
    ] {
        for diff::Write {
            name,
            args,
            certain,
            position,
            ..
        } in list
        {
            let (arguments, doubt) = (
                args.as_deref().map(summary).unwrap_or_default(),
                if *certain {
                    ""
                } else {
                    ", which may have taken effect"
                },
            );
            writeln!(
                out,
                "{style}{sign} {}{style:#}({}) {DIM}step {position}{doubt}{DIM:#}",
                inert(name),
                inert(&arguments)
            )?;
        }
    }
    if !writes.unknown_effects.is_empty() {
        writeln!(
            out,
            "{NOTABLE}Left out,{NOTABLE:#} until [actions] declares their effects: {}",
            inert(&writes.unknown_effects.join(", "))
        )?;
    }
    unknown(&writes.unknown, out).and_then(|()| out.flush())
}
