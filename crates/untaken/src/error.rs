use std::io;
use std::process::ExitCode;

use anstream::eprintln;
use miette::{Diagnostic, NamedSource, SourceSpan};
use untaken_gate::Invalid;
use untaken_server::{Failure, FailureKind};

use crate::terminal::{BAD, inert};

pub(crate) type Result<T = (), E = Error> = std::result::Result<T, E>;

pub(crate) enum Error {
    Failure(Failure),
    Underlined(Box<Underlined>),
    /// Writing the command's own output failed.
    Output(io::Error),
    /// Bad input that has been described already.
    Reported,
    /// The command has printed a difference.
    Difference,
    /// The command has printed why it could not tell.
    Inconclusive,
}

#[derive(Debug, thiserror::Error, Diagnostic)]
#[error("{message}")]
pub(crate) struct Underlined {
    message: String,
    #[source_code]
    text: NamedSource<String>,
    #[label]
    place: Option<SourceSpan>,
    #[help]
    help: Option<String>,
}

impl Error {
    pub(crate) fn in_text(
        name: impl ToString,
        text: &str,
        Invalid {
            message,
            place,
            help,
        }: Invalid,
    ) -> Self {
        let name = name.to_string();
        let message = if place.is_some() {
            message
        } else {
            format!("{name}: {message}")
        };
        // An ASCII control character is one byte, as its stand-in is, so the place stays right.
        let text = text.replace(
            |it: char| it.is_ascii_control() && !it.is_ascii_whitespace(),
            "?",
        );
        Self::Underlined(Box::new(Underlined {
            message: Vec::from_iter(message.lines().map(inert)).join("\n"),
            text: NamedSource::new(name, text),
            place: place.map(SourceSpan::from),
            help,
        }))
    }

    pub(crate) fn usage(message: impl ToString) -> Self {
        Failure::new(FailureKind::Invalid, message).into()
    }

    pub(crate) fn undetermined(message: impl ToString) -> Self {
        Failure::new(FailureKind::Unavailable, message).into()
    }

    pub(crate) fn into_message(self) -> String {
        match self {
            Self::Failure(failure) => failure.message,
            Self::Underlined(error) => error.message,
            Self::Output(error) => error.to_string(),
            Self::Reported | Self::Difference | Self::Inconclusive => {
                "it could not be determined".into()
            }
        }
    }

    pub(crate) fn report(self) -> ExitCode {
        let (message, code) = match self {
            // The reader, such as `head`, has all that it wants.
            Self::Output(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                return ExitCode::SUCCESS;
            }
            Self::Output(error) => (format!("the output could not be written: {error}"), 3),
            Self::Failure(Failure {
                kind: FailureKind::Unavailable | FailureKind::Undetermined,
                message,
            }) => (message, 3),
            Self::Failure(failure) => (failure.message, 2),
            Self::Underlined(error) => {
                eprintln!("{:?}", miette::Report::new(*error));
                return ExitCode::from(2);
            }
            Self::Difference => return ExitCode::from(1),
            Self::Reported => return ExitCode::from(2),
            Self::Inconclusive => return ExitCode::from(3),
        };
        eprintln!(
            "{BAD}error:{BAD:#} {}",
            message.lines().map(inert).collect::<Vec<_>>().join("\n")
        );
        ExitCode::from(code)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Failure(failure)
    }
}

impl From<untaken_store::Error> for Error {
    fn from(error: untaken_store::Error) -> Self {
        Self::Failure(Failure::from(&error))
    }
}

impl From<untaken_replay::Error> for Error {
    fn from(error: untaken_replay::Error) -> Self {
        match error {
            untaken_replay::Error::Invalid(message) => Self::usage(message),
            untaken_replay::Error::Undetermined(message) => Self::undetermined(message),
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Output(error)
    }
}
