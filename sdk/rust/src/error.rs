//! The error that a call of a tool or a model returns.

use std::any::Any;
use std::io;

use crate::approval::Request;
use crate::failure::Failure;
use crate::resume_token::BadToken;

/// Why a tool or a model gave no result. `E` is the error type of the app's own code.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error<E> {
    /// The app's code returned this error.
    #[error("{0}")]
    Failed(E),
    /// A policy or a person did not let the tool run.
    #[error("the call to {tool} was denied: {reason}")]
    Denied {
        /// The tool's name.
        tool: String,
        /// The check that fired, or the answer to the request for approval.
        reason: String,
    },
    /// The call needs an approval, and the run pauses. Store the request's token to resume it.
    #[error("the call to {} needs an approval", .0.tool)]
    ApprovalRequired(Box<Request>),
    /// The token for resuming a run could not be read.
    #[error(transparent)]
    BadToken(#[from] BadToken),
    /// A replay repeated a recorded failure, which could not be converted to `E`. The conversion
    /// works only for [`Failure`], `String` and `io::Error`.
    #[error(transparent)]
    Replayed(Failure),
}

impl<E: 'static> Error<E> {
    /// Converts a failure from a replay to the app's own error type, where that is possible.
    pub(crate) fn from_replayed(failure: Failure) -> Self {
        let conversions: [Box<dyn Any>; 3] = [
            Box::new(failure.clone()),
            Box::new(failure.message.clone()),
            Box::new(io::Error::other(failure.clone())),
        ];
        for converted in conversions {
            if let Ok(error) = converted.downcast::<E>() {
                return Self::Failed(*error);
            }
        }
        Self::Replayed(failure)
    }
}
