//! The error of every operation, and how the errors of the crates below become one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_ingest::CappedReadError;
use untaken_query::QueryError;
use untaken_replay::ReplayError;
use untaken_store::Error as StoreError;

/// Why a request failed. It crosses the API as JSON, so a command reports it alike with and without a server.
#[derive(Debug, Serialize, Deserialize, thiserror::Error, JsonSchema)]
#[error("{message}")]
pub struct Failure {
    #[serde(rename = "error")]
    pub kind: FailureKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    Invalid,
    Unauthenticated,
    Forbidden,
    NotFound,
    WrongMethod,
    TooLarge,
    Unsupported,
    /// The request was understood, and the record cannot answer it.
    Undetermined,
    /// Worth trying again. OTLP clients retry a 503 and drop a 500, so no fault of ours is ever a 500.
    Unavailable,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl ToString) -> Self {
        Self {
            kind,
            message: message.to_string(),
        }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(FailureKind::Invalid, message)
    }

    pub fn forbidden(message: impl ToString) -> Self {
        Self::new(FailureKind::Forbidden, message)
    }

    pub fn not_found(message: impl ToString) -> Self {
        Self::new(FailureKind::NotFound, message)
    }

    pub fn undetermined(message: impl ToString) -> Self {
        Self::new(FailureKind::Undetermined, message)
    }

    pub fn unavailable(message: impl ToString) -> Self {
        Self::new(FailureKind::Unavailable, message)
    }
}

impl From<&StoreError> for Failure {
    fn from(error: &StoreError) -> Self {
        match error {
            StoreError::NoSuchRun(_)
            | StoreError::NoSuchRunOrExpired(_)
            | StoreError::NoSuchFinding
            | StoreError::OnlyLogs(_)
            | StoreError::PayloadsGone(..)
            | StoreError::NoPayloadsToPin(_)
            | StoreError::NotInColdTier(_) => Self::not_found(error),

            StoreError::AmbiguousRun { .. }
            | StoreError::NotAStore(_)
            | StoreError::FolderInUse(_)
            | StoreError::NewerFormat { .. }
            | StoreError::Refused(_) => Self::invalid(error),

            StoreError::KeyMissing(_)
            | StoreError::KeyWrong(_)
            | StoreError::KeyUnusable { .. } => Self::forbidden(error),

            StoreError::Damaged { .. }
            | StoreError::Io { .. }
            | StoreError::Random(_)
            | StoreError::Catalog(_)
            | StoreError::Encoding(_)
            | StoreError::Ledger(_)
            | StoreError::WriteFailed(_)
            | StoreError::Service { .. }
            | StoreError::Cancelled
            | StoreError::Conflict(_) => Self::unavailable(error),
        }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::from(&error)
    }
}

impl From<QueryError> for Failure {
    fn from(error: QueryError) -> Self {
        match error {
            QueryError::Store(error) => Self::from(&*error),
            QueryError::Sql(_) => Self::invalid(error),
            QueryError::Engine(_) => Self::unavailable(error),
        }
    }
}

impl From<ReplayError> for Failure {
    fn from(error: ReplayError) -> Self {
        match error {
            ReplayError::Invalid(cause) => Self::invalid(cause),
            ReplayError::Undetermined(cause) => Self::undetermined(cause),
        }
    }
}

impl From<CappedReadError> for Failure {
    fn from(error: CappedReadError) -> Self {
        match error {
            CappedReadError::TooLarge(_) => Self::new(
                FailureKind::TooLarge,
                format!("the request was refused: {error}"),
            ),
            CappedReadError::Io(_) => {
                Self::invalid(format!("the request does not decompress: {error}"))
            }
        }
    }
}
