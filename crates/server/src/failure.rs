use axum::extract::rejection::{FormRejection, PathRejection, QueryRejection};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use untaken_ingest::CapError;

/// Why a request failed. It crosses the API as JSON, so a command reports it alike with and without a server.
#[derive(Debug, Serialize, Deserialize, thiserror::Error, schemars::JsonSchema)]
#[error("{message}")]
pub struct Failure {
    #[serde(rename = "error")]
    pub kind: FailureKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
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

    pub(crate) fn invalid(message: impl ToString) -> Self {
        Self::new(FailureKind::Invalid, message)
    }

    pub(crate) fn codes(&self) -> (StatusCode, tonic::Code) {
        match self.kind {
            FailureKind::Invalid => (StatusCode::BAD_REQUEST, tonic::Code::InvalidArgument),
            FailureKind::Unauthenticated => {
                (StatusCode::UNAUTHORIZED, tonic::Code::Unauthenticated)
            }
            FailureKind::Forbidden => (StatusCode::FORBIDDEN, tonic::Code::PermissionDenied),
            FailureKind::NotFound => (StatusCode::NOT_FOUND, tonic::Code::NotFound),
            FailureKind::WrongMethod => {
                (StatusCode::METHOD_NOT_ALLOWED, tonic::Code::Unimplemented)
            }
            FailureKind::TooLarge => (
                StatusCode::PAYLOAD_TOO_LARGE,
                tonic::Code::ResourceExhausted,
            ),
            FailureKind::Unsupported => (
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                tonic::Code::Unimplemented,
            ),
            FailureKind::Undetermined => (
                StatusCode::UNPROCESSABLE_ENTITY,
                tonic::Code::FailedPrecondition,
            ),
            FailureKind::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, tonic::Code::Unavailable),
        }
    }

    pub(crate) fn with_body(&self, body: impl IntoResponse) -> Response {
        let mut response = (self.codes().0, body).into_response();
        if self.kind == FailureKind::Unavailable {
            response
                .headers_mut()
                .insert(header::RETRY_AFTER, HeaderValue::from(1));
        } else if self.kind == FailureKind::Unauthenticated {
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        self.with_body(axum::Json(&self))
    }
}

impl From<&untaken_store::Error> for Failure {
    fn from(error: &untaken_store::Error) -> Self {
        use untaken_store::Error::*;
        let kind = match error {
            NoSuchRun(_) | NoSuchRunNow(_) | OnlyLogs(_) | PayloadsGone(..) | NotCold(_) => {
                FailureKind::NotFound
            }
            AmbiguousRun { .. } | NotAStore(_) | Held(_) | Newer { .. } | Refused(_) => {
                FailureKind::Invalid
            }
            KeyMissing(_) | KeyWrong(_) | Key { .. } => FailureKind::Forbidden,
            Damaged { .. }
            | Io { .. }
            | Catalog(_)
            | Encoding(_)
            | Ledger(_)
            | Shared(_)
            | Service { .. }
            | Again(_) => FailureKind::Unavailable,
        };
        Self::new(kind, error)
    }
}

impl From<untaken_store::Error> for Failure {
    fn from(error: untaken_store::Error) -> Self {
        Self::from(&error)
    }
}

impl From<untaken_query::Error> for Failure {
    fn from(error: untaken_query::Error) -> Self {
        match error {
            untaken_query::Error::Store(error) => Self::from(&*error),
            untaken_query::Error::Sql(_) => Self::new(FailureKind::Invalid, error),
            untaken_query::Error::Engine(_) => Self::new(FailureKind::Unavailable, error),
        }
    }
}

impl From<CapError> for Failure {
    fn from(error: CapError) -> Self {
        match error {
            CapError::TooLarge(_) => Self::new(
                FailureKind::TooLarge,
                format!("the request was refused: {error}"),
            ),
            CapError::Io(_) => Self::new(
                FailureKind::Invalid,
                format!("the request does not decompress: {error}"),
            ),
        }
    }
}

impl From<PathRejection> for Failure {
    fn from(rejection: PathRejection) -> Self {
        Self::invalid(rejection)
    }
}

impl From<QueryRejection> for Failure {
    fn from(rejection: QueryRejection) -> Self {
        Self::invalid(format!(
            "{rejection}. /openapi.json has the parameters, and a time is such as 2026-03-01T09:30:00Z"
        ))
    }
}

impl From<FormRejection> for Failure {
    fn from(rejection: FormRejection) -> Self {
        Self::invalid(rejection)
    }
}
