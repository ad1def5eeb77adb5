//! How a command fails: what is printed, and which exit code follows.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::process::ExitCode;

use anstream::eprintln;
use miette::{Diagnostic, NamedSource, SourceSpan};
use untaken_cases::CaseError;
use untaken_gate::ParseError;
use untaken_replay::ReplayError;
use untaken_service::{Failure, FailureKind};

use crate::terminal::{BAD, escape_controls};

const EXIT_DIFFERENCE: u8 = 1;
const EXIT_USAGE: u8 = 2;
const EXIT_UNDETERMINED: u8 = 3;

pub(crate) type Result<T = (), E = CliError> = std::result::Result<T, E>;

/// Any ending of a command other than exit code 0.
#[derive(Debug, thiserror::Error)]
pub(crate) enum CliError {
    /// A message, and a kind that decides the exit code.
    #[error(transparent)]
    Failure(#[from] Failure),
    /// A mistake in a text that the user wrote.
    #[error(transparent)]
    Parse(Box<ParseDiagnostic>),
    /// Writing the command's own output failed.
    #[error(transparent)]
    Output(#[from] io::Error),
    /// The input was bad, and the command has already printed why.
    #[error("it could not be determined")]
    AlreadyReported,
    /// The command has printed a difference.
    #[error("it could not be determined")]
    Difference,
    /// The command has printed why it could not tell.
    #[error("it could not be determined")]
    Inconclusive,
}

/// A mistake that is printed with the text around it, and underlined.
#[derive(Debug, thiserror::Error, Diagnostic)]
#[error("{message}")]
pub(crate) struct ParseDiagnostic {
    message: String,
    #[source_code]
    text: NamedSource<String>,
    #[label]
    underline: Option<SourceSpan>,
    #[help]
    help: Option<String>,
}

impl CliError {
    /// The user's flags or input are at fault.
    pub(crate) fn usage(message: impl ToString) -> Self {
        Failure::invalid(message).into()
    }

    /// The command could not come to an answer, through no fault of the user's.
    pub(crate) fn undetermined(message: impl ToString) -> Self {
        Failure::unavailable(message).into()
    }

    /// A usage error about a file that the user named.
    pub(crate) fn in_file(path: &Path, fault: impl Display) -> Self {
        Self::usage(format!("{}: {fault}", path.display()))
    }

    /// A usage error about `text`, which the user knows as `name`.
    pub(crate) fn in_text(name: impl ToString, text: &str, error: ParseError) -> Self {
        let name = name.to_string();
        // The name is printed above the underlined excerpt. With no excerpt, the message needs it.
        let message = match error.underline {
            Some(_) => error.message,
            None => format!("{name}: {}", error.message),
        };
        // An ASCII control character and `?` are one byte each, so the underline stays in place.
        let printable_text = text.replace(
            |character: char| character.is_ascii_control() && !character.is_ascii_whitespace(),
            "?",
        );
        Self::Parse(Box::new(ParseDiagnostic {
            message: escape_each_line(&message),
            text: NamedSource::new(name, printable_text),
            underline: error.underline.map(SourceSpan::from),
            help: error.help,
        }))
    }

    /// Prints whatever is left to say on standard error, and returns the exit code.
    pub(crate) fn report(self) -> ExitCode {
        match self {
            Self::Failure(failure) => {
                print_error(&failure.to_string());
                match failure.kind {
                    FailureKind::Unavailable | FailureKind::Undetermined => {
                        EXIT_UNDETERMINED.into()
                    }
                    FailureKind::Invalid
                    | FailureKind::Unauthenticated
                    | FailureKind::Forbidden
                    | FailureKind::NotFound
                    | FailureKind::WrongMethod
                    | FailureKind::TooLarge
                    | FailureKind::Unsupported => EXIT_USAGE.into(),
                }
            }
            Self::Parse(diagnostic) => {
                eprintln!("{:?}", miette::Report::new(*diagnostic));
                EXIT_USAGE.into()
            }
            // The reader, such as `head`, has all that it wants.
            Self::Output(error) if error.kind() == io::ErrorKind::BrokenPipe => ExitCode::SUCCESS,
            Self::Output(error) => {
                print_error(&format!("the output could not be written: {error}"));
                EXIT_UNDETERMINED.into()
            }
            Self::AlreadyReported => EXIT_USAGE.into(),
            Self::Difference => EXIT_DIFFERENCE.into(),
            Self::Inconclusive => EXIT_UNDETERMINED.into(),
        }
    }
}

fn print_error(message: &str) {
    eprintln!("{BAD}error:{BAD:#} {}", escape_each_line(message));
}

/// Escapes control characters, but keeps the line breaks.
fn escape_each_line(message: &str) -> String {
    let lines: Vec<_> = message.lines().map(escape_controls).collect();
    lines.join("\n")
}

impl From<untaken_store::Error> for CliError {
    fn from(error: untaken_store::Error) -> Self {
        Self::Failure(Failure::from(&error))
    }
}

impl From<ReplayError> for CliError {
    fn from(error: ReplayError) -> Self {
        Self::Failure(error.into())
    }
}

impl From<CaseError> for CliError {
    fn from(error: CaseError) -> Self {
        match error {
            CaseError::Parse { path, text, error } => Self::in_text(path.display(), &text, *error),
            CaseError::Replay {
                error: ref cause, ..
            } => match **cause {
                ReplayError::Invalid(_) => Self::usage(error),
                ReplayError::Undetermined(_) => Self::undetermined(error),
            },
            CaseError::NoSandbox(_) => Self::undetermined(error),
            CaseError::File { .. }
            | CaseError::Policy(_)
            | CaseError::NoCommand { .. }
            | CaseError::NothingToCheck { .. }
            | CaseError::NoRulesForModel { .. } => Self::usage(error),
        }
    }
}
