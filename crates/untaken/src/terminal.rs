//! How values are written for a person at a terminal.

use std::borrow::Cow;
use std::io::{self, BufWriter, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressFinish};
pub(crate) use untaken_wording::{bytes, count, duration, number, shortened, time};

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();
pub(crate) const NOTABLE: Style = AnsiColor::Yellow.on_default().bold();

/// Once a reader such as `head` has gone, the rest is dropped, so that the command still comes to its exit code.
struct UntilClosed<W>(W);

fn unless_closed<T>(written: io::Result<T>, closed: T) -> io::Result<T> {
    written.or_else(|error| {
        if error.kind() == io::ErrorKind::BrokenPipe {
            Ok(closed)
        } else {
            Err(error)
        }
    })
}

impl<W: Write> Write for UntilClosed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(self.0.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(self.0.flush(), ())
    }
}

/// Standard output, with colour only where it is wanted.
pub(crate) fn stdout() -> impl Write {
    BufWriter::new(UntilClosed(anstream::stdout().lock()))
}

pub(crate) fn note(message: &str) {
    anstream::eprintln!("{NOTABLE}note:{NOTABLE:#} {}", inert(message));
}

/// `None` where there is no terminal to ask at.
pub(crate) fn confirm(question: &str) -> io::Result<Option<bool>> {
    if !io::stdin().is_terminal() {
        return Ok(None);
    }
    anstream::eprint!("{NOTABLE}{question}{NOTABLE:#} [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(Some(matches!(
        answer.trim().to_lowercase().as_str(),
        "y" | "yes"
    )))
}

/// A bar on standard error, which appears when stored runs are first revised.
pub(crate) fn revision_progress() -> untaken_store::Progress {
    let bar = std::sync::OnceLock::new();
    std::sync::Arc::new(move |done, all| {
        let bar = bar.get_or_init(|| ProgressBar::new(all).with_finish(ProgressFinish::AndClear));
        bar.set_length(all);
        bar.set_position(done);
        if done == all {
            bar.finish_and_clear();
            bar.reset();
        }
    })
}

pub(crate) fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    let mut out = BufWriter::new(UntilClosed(io::stdout().lock()));
    serde_json::to_writer_pretty(&mut out, value)?;
    writeln!(out).and_then(|()| out.flush())
}

/// Text from a trace, with whatever could move the cursor or reorder a line written as an escape.
pub(crate) fn inert(text: &str) -> Cow<'_, str> {
    let is_active = |it: char| {
        it.is_control()
            || matches!(it, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(is_active) {
        return text.into();
    }
    text.chars()
        .map(|it| {
            if is_active(it) {
                it.escape_default().collect()
            } else {
                String::from(it)
            }
        })
        .collect()
}

/// As one word of a shell command.
pub(crate) fn quoted(text: &str) -> String {
    shlex::try_quote(text).map(String::from).unwrap_or_default()
}

pub(crate) fn table<R: IntoIterator<Item = String>>(
    header: &[&str],
    rows: impl Iterator<Item = R>,
) -> String {
    let mut table = comfy_table::Table::new();
    table
        .load_style(comfy_table::presets::NOTHING)
        .set_header(header.iter().map(|name| inert(name)));
    table.add_rows(rows.map(|row| {
        row.into_iter()
            .map(|cell| inert(&cell).into_owned())
            .collect::<Vec<_>>()
    }));
    table
        .column_iter_mut()
        .for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}
