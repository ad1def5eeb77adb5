//! A failure, shown as a page of its own.

use axum::response::{Html, IntoResponse, Response};
use untaken_pages::{Viewer, welcome};
use untaken_service::{Failure, FailureKind};

use crate::failure::{HttpFailure, response_with_body};

pub(super) struct ErrorPage(Failure);

impl<E: Into<HttpFailure>> From<E> for ErrorPage {
    fn from(error: E) -> Self {
        let HttpFailure(failure) = error.into();
        Self(failure)
    }
}

impl IntoResponse for ErrorPage {
    fn into_response(self) -> Response {
        let Self(failure) = self;
        let (title, remedy) = match failure.kind {
            FailureKind::NotFound => (
                "Not found",
                "Check the address, or search by an id, a record or an email.",
            ),
            FailureKind::Forbidden | FailureKind::Unauthenticated => (
                "Not allowed",
                "Whoever holds the data folder can make a token with `untaken token create`.",
            ),
            FailureKind::Unavailable => (
                "Not available now",
                "Try again in a moment. The server's log has more.",
            ),
            FailureKind::Invalid
            | FailureKind::WrongMethod
            | FailureKind::TooLarge
            | FailureKind::Unsupported
            | FailureKind::Undetermined => {
                ("That did not work", "Go back, and change what you sent.")
            }
        };
        let page = welcome::failure_page(title, &failure.message, remedy);
        response_with_body(&failure, Html(page.render_for_server(&Viewer::default())))
    }
}
