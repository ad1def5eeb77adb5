//! Tells whether a shell command plainly does nothing but read.
//!
//! A wrong "read" hides a write, and a wrong "unknown" costs little. So this accepts only a small
//! part of the shell's grammar and a short list of programs, and rejects everything else.

use std::iter::Peekable;
use std::mem;
use std::str::Chars;

use super::Raw;

/// Programs that write nothing and start no other program, whatever their arguments.
const READERS: &[&str] = &[
    "[",
    "basename",
    "cat",
    "cd",
    "cmp",
    "column",
    "comm",
    "cut",
    "df",
    "diff",
    "dirname",
    "du",
    "echo",
    "egrep",
    "false",
    "fgrep",
    "grep",
    "head",
    "id",
    "jq",
    "ls",
    "md5sum",
    "nl",
    "od",
    "printenv",
    "ps",
    "pwd",
    "readlink",
    "realpath",
    "sha1sum",
    "sha256sum",
    "sleep",
    "stat",
    "tac",
    "tail",
    "test",
    "tr",
    "true",
    "uname",
    "wc",
    "which",
    "whoami",
];

const GIT_READERS: &[&str] = &[
    "blame",
    "cat-file",
    "describe",
    "diff",
    "grep",
    "log",
    "ls-files",
    "ls-tree",
    "merge-base",
    "rev-list",
    "rev-parse",
    "shortlog",
    "show",
    "status",
];

/// With only these options, `git branch`, `git tag` and `git remote` list what exists.
const GIT_LISTING_OPTIONS: &[&str] =
    &["-a", "-r", "-v", "-vv", "--all", "--list", "--show-current"];

/// The beginnings of the primaries of `find` that delete, write a file or run a program.
const FIND_WRITERS: &[&str] = &["-delete", "-exec", "-ok", "-fprint", "-fls"];

/// How deep `bash -c` may be nested.
const MAX_DEPTH: usize = 2;

impl Raw<'_> {
    /// True if this is a shell command that only reads. It may be a script, or a list of a program
    /// and its arguments.
    pub fn is_reading_command(self) -> bool {
        if let Some(script) = self.text() {
            return script_only_reads(script, 0);
        }
        let words: Option<Vec<&str>> = self.items().iter().map(|word| word.text()).collect();
        words.is_some_and(|words| program_only_reads(&words, 0))
    }
}

fn script_only_reads(script: &str, depth: usize) -> bool {
    let Some(commands) = Splitter::split(script) else {
        return false;
    };
    !commands.is_empty()
        && commands.iter().all(|command| {
            let words: Vec<&str> = command.words.iter().map(String::as_str).collect();
            // An expansion can turn into any option, such as `-delete`.
            let options_are_known = !command.has_expansion || READERS.contains(&words[0]);
            options_are_known && program_only_reads(&words, depth)
        })
}

fn program_only_reads(words: &[&str], depth: usize) -> bool {
    let Some((&path, arguments)) = words.split_first() else {
        return false;
    };
    let in_system_folder = path
        .strip_prefix("/usr")
        .unwrap_or(path)
        .strip_prefix("/bin/");
    let has_prefix = |prefixes: &[&str]| has_argument_with_prefix(arguments, prefixes);
    match in_system_folder.unwrap_or(path) {
        "bash" | "sh" | "zsh" => match arguments {
            ["-c" | "-lc", script] => depth < MAX_DEPTH && script_only_reads(script, depth + 1),
            _ => false,
        },
        "date" => arguments
            .iter()
            .all(|word| *word == "-u" || word.starts_with('+')),
        "find" => !has_prefix(FIND_WRITERS),
        "git" => git_only_reads(arguments),
        "rg" => !has_prefix(&["--pre", "--hostname-bin"]),
        "sed" => sed_only_prints(arguments),
        "sort" => !has_short_option(arguments, 'o') && !has_prefix(&["--o", "--co"]),
        "tree" => !has_short_option(arguments, 'o') && !has_short_option(arguments, 'R'),
        // The second operand of `uniq` is a file to write.
        "uniq" => arguments
            .iter()
            .all(|word| word.len() > 1 && word.starts_with('-') && *word != "--"),
        program => READERS.contains(&program),
    }
}

fn has_argument_with_prefix(arguments: &[&str], prefixes: &[&str]) -> bool {
    arguments
        .iter()
        .any(|word| prefixes.iter().any(|prefix| word.starts_with(prefix)))
}

/// Short options can be run together, as in `-no`.
fn has_short_option(arguments: &[&str], letter: char) -> bool {
    arguments
        .iter()
        .any(|word| word.starts_with('-') && !word.starts_with("--") && word.contains(letter))
}

fn git_only_reads(mut arguments: &[&str]) -> bool {
    while let ["--no-pager", rest @ ..] | ["-C", _, rest @ ..] = arguments {
        arguments = rest;
    }
    match arguments {
        ["branch" | "tag" | "remote", options @ ..] => options
            .iter()
            .all(|word| GIT_LISTING_OPTIONS.contains(word)),
        [subcommand, options @ ..] => {
            GIT_READERS.contains(subcommand)
                && !has_argument_with_prefix(options, &["--ou", "--op", "--ext-"])
                && !has_short_option(options, 'O')
        }
        [] => false,
    }
}

/// A script of `sed` can write files and run programs, so only `sed -n 10,20p FILE…` is accepted.
fn sed_only_prints(arguments: &[&str]) -> bool {
    let ["-n", script, files @ ..] = arguments else {
        return false;
    };
    let prints_lines = script
        .chars()
        .all(|letter| letter.is_ascii_digit() || ",$p; ".contains(letter));
    prints_lines && !has_argument_with_prefix(files, &["-"])
}

/// One program with its arguments, without their quotes.
#[derive(Default)]
struct Command {
    words: Vec<String>,
    /// The shell may replace some word, because it has a variable or starts with a wildcard.
    has_expansion: bool,
}

/// Splits a script at its pipes and separators. Each method returns `None` at anything that could
/// write or run something else, such as a redirection, a substitution or a subshell.
struct Splitter<'a> {
    rest: Peekable<Chars<'a>>,
    commands: Vec<Command>,
    command: Command,
    word: Option<String>,
}

impl<'a> Splitter<'a> {
    fn split(script: &'a str) -> Option<Vec<Command>> {
        let mut splitter = Self {
            rest: script.chars().peekable(),
            commands: Vec::new(),
            command: Command::default(),
            word: None,
        };
        while let Some(letter) = splitter.rest.next() {
            splitter.read(letter)?;
        }
        splitter.end_command();
        Some(splitter.commands)
    }

    fn read(&mut self, letter: char) -> Option<()> {
        match letter {
            ' ' | '\t' => self.end_word(),
            '\n' | ';' | '|' | '&' => self.end_command(),
            '\'' | '"' => self.read_quoted(letter)?,
            '\\' => self.read_escaped()?,
            '$' => self.read_variable()?,
            '>' => self.read_harmless_redirection()?,
            '`' | '(' | ')' | '{' | '}' | '<' | '#' => return None,
            '*' | '?' | '[' => {
                let word = self.word.as_deref().unwrap_or_default();
                self.command.has_expansion |= word.is_empty() || word.starts_with('-');
                self.push(letter);
            }
            _ => self.push(letter),
        }
        Some(())
    }

    fn read_quoted(&mut self, quote: char) -> Option<()> {
        self.word.get_or_insert_default();
        loop {
            match self.rest.next()? {
                letter if letter == quote => return Some(()),
                letter if quote == '\'' => self.push(letter),
                '`' => return None,
                '$' => self.read_variable()?,
                // Within double quotes, a backslash escapes only these.
                '\\' if self
                    .rest
                    .peek()
                    .is_some_and(|next| "$`\"\\\n".contains(*next)) =>
                {
                    self.read_escaped()?;
                }
                letter => self.push(letter),
            }
        }
    }

    fn read_escaped(&mut self) -> Option<()> {
        let letter = self.rest.next()?;
        if letter != '\n' {
            self.push(letter);
        }
        Some(())
    }

    /// Accepts `$NAME` and `$?`, and nothing else that starts with a dollar sign.
    fn read_variable(&mut self) -> Option<()> {
        let first = self
            .rest
            .next_if(|letter| letter.is_ascii_alphanumeric() || "_?".contains(*letter))?;
        self.command.has_expansion = true;
        self.push('$');
        self.push(first);
        Some(())
    }

    /// Accepts only output that is thrown away, or is joined to the other stream.
    fn read_harmless_redirection(&mut self) -> Option<()> {
        self.word.take_if(|word| word == "1" || word == "2");
        self.end_word();
        while self.rest.next_if_eq(&' ').is_some() {}

        let mut target = String::new();
        target.extend(self.rest.next_if_eq(&'&'));
        while let Some(letter) = self.rest.next_if(|letter| !" \t\n;|&".contains(*letter)) {
            target.push(letter);
        }
        matches!(target.as_str(), "/dev/null" | "&1" | "&2").then_some(())
    }

    fn push(&mut self, letter: char) {
        self.word.get_or_insert_default().push(letter);
    }

    fn end_word(&mut self) {
        self.command.words.extend(self.word.take());
    }

    fn end_command(&mut self) {
        self.end_word();
        let command = mem::take(&mut self.command);
        if !command.words.is_empty() {
            self.commands.push(command);
        }
    }
}

#[cfg(test)]
mod tests {
    use bumpalo::Bump;

    use super::*;

    #[test]
    fn plain_reads_are_reads() {
        for script in [
            "cat notes.txt",
            "cd src && ls -la | head -20",
            "grep -rn 'a > b; rm $(x)' . 2>/dev/null | wc -l",
            "rg -n \"fn \\w+\" src 2>&1",
            "find . -name '*.rs' -type f",
            "sed -n '10,20p' main.rs",
            "git -C repo --no-pager log --oneline -5; git branch -a",
            "sort -n sizes | uniq -c",
            "/bin/bash -lc 'cat $HOME/notes *.md'",
        ] {
            assert!(Raw::from(script).is_reading_command(), "{script}");
        }
    }

    #[test]
    fn anything_that_may_write_is_not_a_read() {
        for script in [
            "",
            "python3 check.py",
            "./cat notes",
            "cat a > b",
            "cat a>>b",
            "cat a &> b",
            "cat a >&b",
            "cat a >/dev/null.txt",
            "cat a | tee b",
            "cat a && rm a",
            "cat a & rm a",
            "cat a\nrm a",
            "cat a #'\nrm a #'",
            "cat $(rm a)",
            "cat \"$(rm a)\"",
            "cat `rm a`",
            "cat <(rm a)",
            "cat <<END\nls\nEND",
            "cat 'unclosed",
            "PAGER=rm git log",
            "ls | xargs rm",
            "find . -delete",
            "find . -'delete'",
            "find . $ACTION",
            "find . -exec rm {} +",
            "sed -i s/a/b/ notes",
            "sed -n 1p -i notes",
            "sed -n 'w copy' notes",
            "sort -no notes notes",
            "uniq notes copy",
            "rg --pre ./run x",
            "git push",
            "git branch -D main",
            "git branch new",
            "git diff --output=patch",
            "git -c core.pager=rm log",
            "date -s tomorrow",
            "bash -c 'rm a'",
        ] {
            assert!(!Raw::from(script).is_reading_command(), "{script}");
        }
    }

    #[test]
    fn a_command_may_be_a_list_of_words() {
        let arena = Bump::new();
        let reads = |json: &str| Raw::from(json).json(&arena).is_reading_command();
        assert!(reads(r#"["bash", "-lc", "ls | wc -l"]"#));
        assert!(!reads(r#"["bash", "-lc", "ls > files"]"#));
        assert!(!reads("[]"));
    }
}
