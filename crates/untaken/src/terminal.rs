//! Writes to, and asks, a person at a terminal.

use std::borrow::Cow;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressFinish};

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();
pub(crate) const NOTABLE: Style = AnsiColor::Yellow.on_default().bold();

/// Discards output once a reader such as `head` has gone, so that the command still reaches its
/// exit code.
struct IgnoreBrokenPipe<W>(W);

impl<W: Write> Write for IgnoreBrokenPipe<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.0.write(bytes) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(bytes.len()),
            result => result,
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self.0.flush() {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            result => result,
        }
    }
}

/// Buffered standard output, which drops colour where it is not wanted.
pub(crate) fn stdout() -> impl Write {
    BufWriter::new(IgnoreBrokenPipe(anstream::stdout().lock()))
}

pub(crate) fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    let mut out = BufWriter::new(IgnoreBrokenPipe(io::stdout().lock()));
    serde_json::to_writer_pretty(&mut out, value)?;
    writeln!(out)?;
    out.flush()
}

/// Like [`print_json`], and also escapes the controls that JSON allows in a text.
pub(crate) fn print_untrusted_json(value: &serde_json::Value) -> io::Result<()> {
    let json = format!("{value:#}\n");
    let mut out = BufWriter::new(IgnoreBrokenPipe(io::stdout().lock()));
    let mut position = 0;
    for (start, character) in json.char_indices() {
        if character != '\n' && needs_escape(character) {
            write!(
                out,
                "{}\\u{:04x}",
                &json[position..start],
                u32::from(character)
            )?;
            position = start + character.len_utf8();
        }
    }
    write!(out, "{}", &json[position..])?;
    out.flush()
}

/// Prints a remark on standard error.
pub(crate) fn print_note(message: &str) {
    anstream::eprintln!("{NOTABLE}note:{NOTABLE:#} {}", escape_controls(message));
}

pub(crate) enum Confirmation {
    Yes,
    No,
    /// Standard input is not a terminal, so nobody was asked.
    NoTerminal,
}

pub(crate) fn confirm(question: &str) -> io::Result<Confirmation> {
    if !io::stdin().is_terminal() {
        return Ok(Confirmation::NoTerminal);
    }
    anstream::eprint!("{NOTABLE}{question}{NOTABLE:#} [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(Confirmation::Yes),
        _ => Ok(Confirmation::No),
    }
}

/// A progress bar on standard error, which appears only once stored runs are being revised.
pub(crate) fn revision_progress() -> untaken_store::Progress {
    let bar = OnceLock::new();
    Arc::new(move |done, total| {
        let bar = bar.get_or_init(|| ProgressBar::new(total).with_finish(ProgressFinish::AndClear));
        bar.set_length(total);
        bar.set_position(done);
        if done == total {
            bar.finish_and_clear();
            bar.reset();
        }
    })
}

/// Makes text from a trace safe to print, by escaping whatever could move the cursor or reorder a
/// line.
pub(crate) fn escape_controls(text: &str) -> Cow<'_, str> {
    if !text.contains(needs_escape) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if needs_escape(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    Cow::Owned(escaped)
}

fn needs_escape(character: char) -> bool {
    let is_separator_or_bidi_control =
        matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_noncharacter = matches!(character, '\u{fffe}' | '\u{ffff}');
    character.is_control() || is_separator_or_bidi_control || is_noncharacter
}

/// Formats a path with its control characters escaped.
pub(crate) fn format_path(path: &Path) -> String {
    escape_controls(&path.display().to_string()).into_owned()
}

/// Lays out aligned columns with no borders. Control characters in every cell are escaped.
pub(crate) fn format_table<Row: IntoIterator<Item = String>>(
    header: &[&str],
    rows: impl IntoIterator<Item = Row>,
) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING);
    table.set_header(header.iter().map(|name| escape_controls(name)));
    for row in rows {
        let cells: Vec<String> = row
            .into_iter()
            .map(|cell| escape_controls(&cell).into_owned())
            .collect();
        table.add_row(cells);
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}
