//! Finds the credentials among the arguments of a command.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::credential_keys::KeyStrength;
use super::credential_text::{is_word, read_quoted};
use crate::pattern::constant_regex;

/// How a program takes a password without naming it. The same options mean other things elsewhere,
/// as in `mkdir -p` and `ssh -p22`.
#[derive(Clone, Copy)]
enum PasswordOption {
    /// `-u user:password`
    UserAndPassword,
    /// `-pPASSWORD`. With a space, the next word is a database.
    Attached,
    /// This option, with or without a space before its value.
    Short(&'static str),
}

static PROGRAM: LazyLock<Regex> = LazyLock::new(|| {
    constant_regex(concat!(
        r"(?-u)\b(?:curl|mysql[a-z]*|mariadb(?:-[a-z]+)?|7z|sshpass|mongo[a-z]*|redis-cli|sqlcmd",
        r"|(?:un)?zip|(?:docker|podman|az|oc|registry) login)(?:\.exe)? ",
    ))
});

static LONG_OPTION: LazyLock<Regex> =
    LazyLock::new(|| constant_regex(r"--[A-Za-z][A-Za-z0-9_-]*(?: +|=)"));

/// The options that follow one of these words are not those of the program before it.
const OTHER_COMMANDS: &[&str] = &["docker", "mkdir", "psql", "scp", "ssh", "sudo"];

pub(super) fn find_all(text: &str, spans: &mut Vec<Range<usize>>) {
    find_after_long_options(text, spans);

    let mut position = 0;
    while let Some(program) = PROGRAM.find_at(text, position) {
        let option = match program.as_str().trim_end().trim_end_matches(".exe") {
            "curl" => PasswordOption::UserAndPassword,
            "redis-cli" => PasswordOption::Short("-a"),
            "sqlcmd" | "zip" | "unzip" => PasswordOption::Short("-P"),
            name if name.starts_with('7')
                || name.starts_with("my")
                || name.starts_with("maria") =>
            {
                PasswordOption::Attached
            }
            _ => PasswordOption::Short("-p"),
        };
        position = find_in_arguments(text, program.end(), option, spans);
    }
}

/// Finds the value in `--password VALUE` and `--api-key=VALUE`.
fn find_after_long_options(text: &str, spans: &mut Vec<Range<usize>>) {
    let mut position = 0;
    while let Some(option) = LONG_OPTION.find_at(text, position) {
        position = option.end();
        let name = option.as_str();
        let strength = KeyStrength::of(name);
        if strength == KeyStrength::None || name.starts_with("--no-") || name.starts_with("--ask-")
        {
            continue;
        }
        let span = read_argument(text, option.end());
        let value = &text[span.clone()];
        // In "use the --password option", the next word is no value.
        let is_bare = span.start == option.end() && name.ends_with(' ');
        if is_bare && (value.starts_with('-') || is_word(value.trim_end_matches(['.', ',', ')']))) {
            continue;
        }
        position = span.end;
        if strength.masks(value) && !is_variable(value) {
            spans.push(span);
        }
    }
}

/// Reads the arguments from `start`, and returns where the search for a program may go on.
fn find_in_arguments(
    text: &str,
    start: usize,
    option: PasswordOption,
    spans: &mut Vec<Range<usize>>,
) -> usize {
    let mut position = start;
    loop {
        position = skip_spaces(text, position);
        let argument = read_argument(text, position);
        let word = &text[argument.clone()];
        let is_quoted = argument.start > position;
        if !is_quoted && (word.is_empty() || is_command(text, &argument)) {
            return position;
        }
        if !is_quoted && let Some(span) = read_password(text, &argument, option) {
            let end = span.end;
            if !span.is_empty() && !is_variable(&text[span.clone()]) {
                spans.push(span);
            }
            return end;
        }
        // The closing quote is as long as the opening one, if it is there at all.
        let quote = &text[position..argument.start];
        position = argument.end;
        if text[position..].starts_with(quote) {
            position += quote.len();
        }
    }
}

/// True if another command starts at this argument. The name of a host or a user is not one.
fn is_command(text: &str, argument: &Range<usize>) -> bool {
    let word = &text[argument.clone()];
    let before = &text[..argument.start];
    let is_value = [" -h ", " -u ", " -D "]
        .iter()
        .any(|option| before.ends_with(option));
    let with_space = text.get(argument.start..=argument.end).unwrap_or_default();
    !is_value && (OTHER_COMMANDS.contains(&word) || PROGRAM.is_match(with_space))
}

/// Returns the password that this argument has or announces.
fn read_password(
    text: &str,
    argument: &Range<usize>,
    option: PasswordOption,
) -> Option<Range<usize>> {
    let word = &text[argument.clone()];
    let value_after =
        |name: &str| read_argument(text, skip_spaces(text, argument.start + name.len()));
    match option {
        PasswordOption::Short(name) => word.starts_with(name).then(|| value_after(name)),
        PasswordOption::Attached => {
            // `docker run --name mysql -p3306:3306` publishes a port.
            let rest = word.strip_prefix("-p")?;
            let is_ports = rest.contains(':') && !rest.contains(char::is_alphabetic);
            (!is_ports).then(|| read_argument(text, argument.start + "-p".len()))
        }
        PasswordOption::UserAndPassword => {
            let is_cluster = word.starts_with('-')
                && word.ends_with('u')
                && word[1..].bytes().all(|byte| byte.is_ascii_alphabetic());
            let name = ["--user=", "-u", "-U"]
                .into_iter()
                .find(|name| word.starts_with(name));
            let value = match name {
                Some(name) => value_after(name),
                None if is_cluster || matches!(word, "--user" | "--proxy-user") => {
                    value_after(word)
                }
                None => return None,
            };
            let password = value.start + text[value.clone()].find(':')? + 1;
            if password == value.end {
                return Some(read_argument(text, password));
            }
            Some(password..value.end)
        }
    }
}

/// Skips spaces, and line breaks that a backslash continues.
fn skip_spaces(text: &str, start: usize) -> usize {
    let mut rest = text[start..].trim_start_matches([' ', '\t']);
    while let Some(next) = ["\\\n", "\\\r\n", r"\\\n"]
        .iter()
        .find_map(|end| rest.strip_prefix(end))
    {
        rest = next.trim_start_matches([' ', '\t']);
    }
    text.len() - rest.len()
}

/// The argument at `start`, without its quotes. It is empty at the end of a command.
fn read_argument(text: &str, start: usize) -> Range<usize> {
    let rest = &text[start..];
    // A quote that ends the text around the command opens nothing.
    if let Some(span) = read_quoted(text, start)
        && span.end < text.len()
        && !text[span.clone()].starts_with([',', '}', ']', ' '])
    {
        return span;
    }
    let ends_argument = |letter: char| letter.is_whitespace() || "\"'`\\;|<>".contains(letter);
    let word = &rest[..rest.find(ends_argument).unwrap_or(rest.len())];
    start..start + word.find("&&").unwrap_or(word.len())
}

/// True for what stands for a credential, such as `$PASSWORD` or a mask.
fn is_variable(value: &str) -> bool {
    value.starts_with(['$', '<', '{'])
}

/// Finds the credentials in a command that is given as a list of its arguments. Returns the ranges
/// within each argument, or nothing if the list has no option.
pub(crate) fn find_in_list(arguments: &[&str]) -> Vec<Vec<Range<usize>>> {
    if !arguments.iter().any(|argument| argument.starts_with('-')) {
        return Vec::new();
    }
    let mut spans = Vec::new();
    find_all(&arguments.join(" "), &mut spans);
    spans.sort_unstable_by_key(|span| span.start);

    let mut spans = spans.into_iter().peekable();
    let mut by_argument = Vec::new();
    let mut start = 0;
    for argument in arguments {
        let end = start + argument.len();
        let mut own = Vec::new();
        while let Some(span) = spans.next_if(|span| span.start <= end) {
            own.push(span.start - start..span.end.min(end) - start);
        }
        by_argument.push(own);
        start = end + 1;
    }
    by_argument
}
