//! What a tool gives an assistant: plain text, of a bounded size.

use untaken_wording::format_number;

pub(super) const MAX_ANSWER_BYTES: usize = 24_000;

/// An error is text for the assistant too, so that it can act on it.
pub(super) type Answer = Result<String, String>;

/// Whether the assistant can ask for the rest of an answer that was cut.
#[derive(Clone, Copy)]
pub(super) enum Paging {
    None,
    /// Lines count from 1.
    FromLine(usize),
}

impl Paging {
    /// For a tool that has the argument `from_line`.
    pub(super) fn starting_at(from_line: Option<usize>) -> Self {
        Self::FromLine(from_line.unwrap_or(1))
    }

    fn first_line(self) -> usize {
        match self {
            Self::None => 1,
            Self::FromLine(line_number) => line_number,
        }
    }

    fn how_to_go_on(self, next_line: usize) -> String {
        match self {
            Self::None => "Ask for less.".into(),
            Self::FromLine(_) => format!("Pass from_line {next_line} for more."),
        }
    }
}

/// Strips the terminal's styles, and keeps the whole lines that fit. A first line that is too long
/// by itself is shortened.
pub(super) fn fit_to_limit(output: &[u8], paging: Paging) -> String {
    let text = anstream::adapter::strip_str(&String::from_utf8_lossy(output)).to_string();

    let mut answer = String::new();
    for (line, line_number) in text.lines().zip(1..) {
        if line_number < paging.first_line() {
            continue;
        }
        if !answer.is_empty() && answer.len() + line.len() >= MAX_ANSWER_BYTES {
            return format!(
                "{answer}Cut at the limit, after line {} of {}. {}",
                format_number(line_number - 1),
                format_number(text.lines().count()),
                paging.how_to_go_on(line_number)
            );
        }

        let kept_bytes = line.floor_char_boundary(MAX_ANSWER_BYTES);
        answer.push_str(&line[..kept_bytes]);
        if kept_bytes < line.len() {
            answer.push('…');
        }
        answer.push('\n');
    }
    answer
}
