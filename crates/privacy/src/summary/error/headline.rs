//! Picks the part of an error that says what went wrong, without its stack trace or its output.

/// No more than this much of the headline is read.
const MAX_HEADLINE_BYTES: usize = 2048;
const MAX_LINES: usize = 3;

const PYTHON_TRACE: &str = "Traceback (most recent call last)";
/// How a frame of a stack trace starts in JavaScript, Java, C#, Python, Ruby, PHP, Go and Rust.
const FRAME_STARTS: &[&str] = &[
    "at ",
    "File \"",
    "from ",
    "#0 ",
    "goroutine ",
    "stack backtrace",
    "Stack trace",
    "Stacktrace",
    PYTHON_TRACE,
];

pub(super) struct Headline {
    /// One line, with single spaces between its words.
    pub(super) text: String,
    /// True if something other than a stack trace was left out.
    pub(super) has_more: bool,
}

pub(super) fn headline(message: &str) -> Headline {
    let message = without_tag(message.trim());
    let message = last_python_exception(message).unwrap_or(message);
    let is_long = message.len() > MAX_HEADLINE_BYTES;
    let message = &message[..message.floor_char_boundary(MAX_HEADLINE_BYTES)];

    let mut lines = message
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty());
    let first = lines.next().unwrap_or_default();
    let later: Vec<&str> = lines.take_while(|line| !is_frame(line)).collect();
    let later_count = if only_announces_error(first) {
        MAX_LINES - 1
    } else {
        0
    };

    let mut words = Vec::new();
    for line in [first].iter().chain(later.iter().take(later_count)) {
        words.extend(line.split_whitespace().map(without_query_marks));
    }
    Headline {
        text: words.join(" "),
        has_more: later.len() > later_count || (is_long && !message.contains('\n')),
    }
}

/// An `=` ends a token, but a URL must stay one token, with its query.
fn without_query_marks(word: &str) -> String {
    match word.split_once("://") {
        Some((scheme, rest)) => format!("{scheme}://{}", rest.replace('=', "_")),
        None => word.into(),
    }
}

/// Removes a tag around the whole message, as in `<error>No such file</error>`.
fn without_tag(message: &str) -> &str {
    let inner = || {
        let (name, rest) = message.strip_prefix('<')?.split_once('>')?;
        rest.strip_suffix('>')?
            .strip_suffix(name)?
            .strip_suffix("</")
    };
    inner().unwrap_or(message)
}

/// Python prints the exception after its frames, which are indented. A trace that was cut before
/// the exception gives an empty text.
fn last_python_exception(message: &str) -> Option<&str> {
    let (_, trace) = message.rsplit_once(PYTHON_TRACE)?;
    let mut position = 0;
    for (index, line) in trace.split_inclusive('\n').enumerate() {
        if index > 0 && !line.starts_with(char::is_whitespace) {
            break;
        }
        position += line.len();
    }
    Some(&trace[position..])
}

fn only_announces_error(line: &str) -> bool {
    line.ends_with(':') || line.starts_with("Exit code") || line.contains("validation error")
}

fn is_frame(line: &str) -> bool {
    FRAME_STARTS.iter().any(|start| line.starts_with(start))
}
