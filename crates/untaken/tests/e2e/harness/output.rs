//! What a finished command printed, and assertions on it.

use std::process::Command;

use serde_json::Value;

#[derive(Debug, PartialEq)]
pub(crate) struct Output {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Output {
    /// Runs the command to its end.
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = match command.output() {
            Ok(output) => output,
            Err(error) => panic!("{:?} did not start: {error}", command.get_program()),
        };
        Self {
            code: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// Asserts success and returns the standard output.
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}", self.stderr);
        self.stdout
    }

    /// Asserts success and parses the standard output.
    #[track_caller]
    pub(crate) fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// Asserts the exit code and parses the standard output.
    #[track_caller]
    pub(crate) fn report(self, code: i32) -> Value {
        assert_eq!(self.code, code, "{self:#?}");
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// Asserts the exit code, and that the standard output contains the text.
    #[track_caller]
    pub(crate) fn prints(self, code: i32, text: &str) -> Self {
        assert!(
            self.code == code && self.stdout.contains(text),
            "wanted exit {code} and {text:?}, got {self:#?}"
        );
        self
    }

    /// Asserts the exit code, and that the standard error contains the message.
    #[track_caller]
    pub(crate) fn fails(self, code: i32, message: &str) -> Self {
        assert!(
            self.code == code && self.stderr.contains(message),
            "wanted exit {code} and {message:?}, got {self:#?}"
        );
        self
    }
}
