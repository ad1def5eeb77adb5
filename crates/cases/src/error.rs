//! What can go wrong with a case or its files, and the wording of it.

use std::io;
use std::path::{Path, PathBuf};

use untaken_assembly::fixture::FixtureParseError;
use untaken_gate::ParseError;
use untaken_replay::ReplayError;
use untaken_sandbox::SetupError;
use untaken_vocabulary::policy::PolicyError;

pub(crate) type Result<T = (), E = CaseError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum CaseError {
    #[error("{}: {fault}", .path.display())]
    File { path: PathBuf, fault: FileFault },
    /// A mistake in a TOML file. `text` is the whole file, so that the mistake can be underlined.
    #[error("{}: {error}", .path.display())]
    Parse {
        path: PathBuf,
        text: String,
        error: Box<ParseError>,
    },
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error(
        "{case} needs the command that starts your agent, after `--`, such as: -- python -m \
         untaken app:handle. To test only the model, give --model-url"
    )]
    NoCommand { case: String },
    #[error(
        "{case} has an intervention but no rules; add a rule, since a changed replay cannot \
        be compared with its recording"
    )]
    NothingToCheck { case: String },
    #[error("{case} has no rules, and with --model-url only rules can judge it")]
    NoRulesForModel { case: String },
    #[error("{case}: {error}")]
    Replay {
        case: String,
        error: Box<ReplayError>,
    },
    #[error(
        "nothing was replayed, because no sandbox could be set up: {0}\n\
         --no-sandbox runs your code without one. Whatever it does outside a tool then really happens"
    )]
    NoSandbox(#[from] SetupError),
}

/// What is wrong with a file or a folder. Each message is worded to follow its path.
#[derive(Debug, thiserror::Error)]
pub enum FileFault {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Walk(#[from] walkdir::Error),
    #[error("it is over {max_mib} MiB")]
    TooLarge { max_mib: u64 },
    #[error("it is not UTF-8 text")]
    NotText,
    #[error(transparent)]
    InvalidFixture(#[from] FixtureParseError),
    #[error("a turn has no `rows`, so it can only be replayed")]
    TurnWithoutRows,
    #[error("it already exists; give the new case a folder of its own")]
    CaseExists,
    #[error(
        "its rules would not be applied: a folder of cases has one file of shared rules, \
         rules.toml, at its top"
    )]
    MisplacedRules,
    #[error("{0}; to allow a new file, name its folder")]
    AllowedPathNotFound(io::Error),
}

/// A likely mistake that does not stop a case from being played.
#[derive(Debug, thiserror::Error)]
pub enum CaseWarning {
    #[error("{case}: its case.toml names the tool `{tool}`, which its fixture never calls")]
    UnknownTool { case: String, tool: String },
}

impl CaseError {
    pub(crate) fn in_file(path: &Path, fault: impl Into<FileFault>) -> Self {
        Self::File {
            path: path.into(),
            fault: fault.into(),
        }
    }

    pub(crate) fn in_text(path: &Path, text: &str, error: impl Into<ParseError>) -> Self {
        Self::Parse {
            path: path.into(),
            text: text.into(),
            error: Box::new(error.into()),
        }
    }

    pub(crate) fn in_replay(case: &str, error: ReplayError) -> Self {
        Self::Replay {
            case: case.into(),
            error: Box::new(error),
        }
    }
}
