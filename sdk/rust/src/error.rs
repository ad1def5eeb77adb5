//! Why a call gave no result.

use std::any::Any;
use std::io;

use serde::{Deserialize, Serialize};

use crate::{ErrorClass, Request};

/// Why a tool or a model gave no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error<E> {
    /// Its own error, unchanged.
    #[error("{0}")]
    Failed(E),
    /// A policy or a person did not let it run.
    #[error("the call to {tool} was denied: {reason}")]
    Denied {
        /// The tool's name.
        tool: String,
        /// The check that fired, or the answer that was given.
        reason: String,
    },
    /// It needs an approval, and the run waits for one. Keep the request's token.
    #[error("the call to {} needs an approval", .0.tool)]
    ApprovalRequired(Box<Request>),
    /// A resumed run's token could not be read.
    #[error(transparent)]
    BadToken(#[from] crate::BadToken),
    /// Under replay, the failure that was recorded, where `E` is none of [`Failure`], `String` and `io::Error`.
    #[error(transparent)]
    Replayed(Failure),
}

/// An error that says its class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// The kind of fault.
    pub class: ErrorClass,
    /// What went wrong. It is sent to Untaken alone.
    pub message: String,
}

impl Failure {
    /// A failure of this class.
    pub fn new(class: ErrorClass, message: impl Into<String>) -> Self {
        Self {
            class,
            message: message.into(),
        }
    }

    /// As an `E`, where one can be made.
    pub(crate) fn replayed<E: 'static>(self) -> Error<E> {
        let as_io = io::Error::other(self.clone());
        let forms: [Box<dyn Any>; 3] = [
            Box::new(self.clone()),
            Box::new(self.message.clone()),
            Box::new(as_io),
        ];
        forms
            .into_iter()
            .find_map(|form| form.downcast().ok())
            .map_or(Error::Replayed(self), |it| Error::Failed(*it))
    }
}

pub(crate) fn class_of(error: &dyn Any) -> ErrorClass {
    type Boxed = Box<dyn std::error::Error + Send + Sync>;
    let known = (error
        .downcast_ref::<Failure>()
        .map(|it| it as &dyn std::error::Error))
    .or_else(|| Some(error.downcast_ref::<io::Error>()?))
    .or_else(|| Some(&**error.downcast_ref::<Box<dyn std::error::Error>>()?))
    .or_else(|| Some(&**error.downcast_ref::<Boxed>()?));
    let mut causes = std::iter::successors(known, |error| error.source());
    let class = causes.find_map(|it| {
        it.downcast_ref()
            .map(|it: &Failure| it.class)
            .or_else(|| class_of_io(it.downcast_ref()?))
    });
    class.unwrap_or(ErrorClass::Internal)
}

fn class_of_io(error: &io::Error) -> Option<ErrorClass> {
    use io::ErrorKind::*;
    Some(match error.kind() {
        TimedOut | Interrupted | WouldBlock | BrokenPipe | NotConnected => ErrorClass::Transient,
        ConnectionRefused | ConnectionReset | ConnectionAborted | HostUnreachable | NetworkDown => {
            ErrorClass::Transient
        }
        PermissionDenied => ErrorClass::Authorization,
        InvalidInput | InvalidData | NotFound => ErrorClass::Validation,
        AlreadyExists => ErrorClass::Conflict,
        _ => error.get_ref()?.downcast_ref::<Failure>()?.class,
    })
}

/// `Error` for `untaken_sdk::error::Error<alloc::string::String>`.
pub(crate) fn type_name<E>() -> &'static str {
    let path = std::any::type_name::<E>()
        .split('<')
        .next()
        .unwrap_or_default();
    path.rsplit("::").next().unwrap_or(path)
}
