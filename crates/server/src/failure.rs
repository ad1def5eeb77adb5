//! How a [`Failure`] is told over HTTP and gRPC.

use axum::Json;
use axum::extract::rejection::{FormRejection, PathRejection, QueryRejection};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use tonic::Code;
use untaken_service::{Failure, FailureKind};

/// A failure that a handler can return. It is answered as JSON.
pub(crate) struct HttpFailure(pub(crate) Failure);

pub(crate) fn http_status(failure: &Failure) -> StatusCode {
    match failure.kind {
        FailureKind::Invalid => StatusCode::BAD_REQUEST,
        FailureKind::Unauthenticated => StatusCode::UNAUTHORIZED,
        FailureKind::Forbidden => StatusCode::FORBIDDEN,
        FailureKind::NotFound => StatusCode::NOT_FOUND,
        FailureKind::WrongMethod => StatusCode::METHOD_NOT_ALLOWED,
        FailureKind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        FailureKind::Unsupported => StatusCode::UNSUPPORTED_MEDIA_TYPE,
        FailureKind::Undetermined => StatusCode::UNPROCESSABLE_ENTITY,
        FailureKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
    }
}

pub(crate) fn grpc_code(failure: &Failure) -> Code {
    match failure.kind {
        FailureKind::Invalid => Code::InvalidArgument,
        FailureKind::Unauthenticated => Code::Unauthenticated,
        FailureKind::Forbidden => Code::PermissionDenied,
        FailureKind::NotFound => Code::NotFound,
        FailureKind::WrongMethod | FailureKind::Unsupported => Code::Unimplemented,
        FailureKind::TooLarge => Code::ResourceExhausted,
        FailureKind::Undetermined => Code::FailedPrecondition,
        FailureKind::Unavailable => Code::Unavailable,
    }
}

/// A response with the failure's status and the headers that go with it, and any body.
pub(crate) fn response_with_body(failure: &Failure, body: impl IntoResponse) -> Response {
    let mut response = (http_status(failure), body).into_response();
    let headers = response.headers_mut();
    if failure.kind == FailureKind::Unavailable {
        headers.insert(header::RETRY_AFTER, HeaderValue::from(1));
    }
    if failure.kind == FailureKind::Unauthenticated {
        headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

impl IntoResponse for HttpFailure {
    fn into_response(self) -> Response {
        let Self(failure) = self;
        response_with_body(&failure, Json(&failure))
    }
}

impl From<Failure> for HttpFailure {
    fn from(failure: Failure) -> Self {
        Self(failure)
    }
}

impl From<PathRejection> for HttpFailure {
    fn from(rejection: PathRejection) -> Self {
        Self(Failure::invalid(rejection))
    }
}

impl From<QueryRejection> for HttpFailure {
    fn from(rejection: QueryRejection) -> Self {
        Self(Failure::invalid(format!(
            "{rejection}. /openapi.json has the parameters, and a time is such as 2026-03-01T09:30:00Z"
        )))
    }
}

impl From<FormRejection> for HttpFailure {
    fn from(rejection: FormRejection) -> Self {
        Self(Failure::invalid(rejection))
    }
}
