use std::io;
use std::process::ExitCode;

use anstream::eprintln;
use untaken_server::{Failure, FailureKind};

use crate::config::ConfigError;
use crate::terminal::{BAD, inert};

pub(crate) type Result<T = (), E = Error> = std::result::Result<T, E>;

pub(crate) enum Error {
    Failure(Failure),
    Config(Box<ConfigError>),
    /// Writing the command's own output failed.
    Output(io::Error),
    /// Bad input that has been described already.
    Reported,
    /// The command has printed a difference.
    Difference,
    /// The command has printed why it could not tell.
    Inconclusive,
}

impl Error {
    pub(crate) fn usage(message: impl ToString) -> Self {
        Failure::new(FailureKind::Invalid, message).into()
    }

    pub(crate) fn undetermined(message: impl ToString) -> Self {
        Failure::new(FailureKind::Unavailable, message).into()
    }

    pub(crate) fn report(self) -> ExitCode {
        let (message, code) = match self {
            // The reader, such as `head`, has all that it wants.
            Self::Output(error) if error.kind() == io::ErrorKind::BrokenPipe => return ExitCode::SUCCESS,
            Self::Output(error) => (format!("the output could not be written: {error}"), 3),
            Self::Failure(failure) => (failure.message, if failure.kind == FailureKind::Unavailable { 3 } else { 2 }),
            Self::Config(error) => {
                eprintln!("{:?}", miette::Report::new(*error));
                return ExitCode::from(2);
            }
            Self::Difference => return ExitCode::from(1),
            Self::Reported => return ExitCode::from(2),
            Self::Inconclusive => return ExitCode::from(3),
        };
        eprintln!("{BAD}error:{BAD:#} {}", message.lines().map(inert).collect::<Vec<_>>().join("\n"));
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
