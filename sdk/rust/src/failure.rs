//! Works out the class and the type name under which an app's error is recorded.

use std::any::Any;
use std::error::Error;
use std::io::{self, ErrorKind};

use serde::{Deserialize, Serialize};
use untaken_vocabulary::ErrorClass;

/// An error that states its own class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// The class of the error.
    pub class: ErrorClass,
    /// What went wrong. The message is sent only to Untaken, and never to another backend.
    pub message: String,
}

impl Failure {
    /// Creates a failure of the given class.
    pub fn new(class: ErrorClass, message: impl Into<String>) -> Self {
        Self {
            class,
            message: message.into(),
        }
    }
}

/// Returns the class of the first error in the chain of causes that has a known class, or else
/// `Internal`.
pub(crate) fn classify_error(error: &dyn Any) -> ErrorClass {
    let mut next_cause = as_std_error(error);
    while let Some(cause) = next_cause {
        if let Some(failure) = cause.downcast_ref::<Failure>() {
            return failure.class;
        }
        if let Some(io_error) = cause.downcast_ref::<io::Error>()
            && let Some(class) = classify_io_error(io_error)
        {
            return class;
        }
        next_cause = cause.source();
    }
    ErrorClass::Internal
}

/// An app's error only has to implement `Display`, so its causes can be read only if it has one of
/// the types that are tried here.
fn as_std_error(error: &dyn Any) -> Option<&(dyn Error + 'static)> {
    if let Some(failure) = error.downcast_ref::<Failure>() {
        return Some(failure);
    }
    if let Some(io_error) = error.downcast_ref::<io::Error>() {
        return Some(io_error);
    }
    if let Some(boxed) = error.downcast_ref::<Box<dyn Error>>() {
        return Some(boxed.as_ref());
    }
    if let Some(boxed) = error.downcast_ref::<Box<dyn Error + Send + Sync>>() {
        return Some(boxed.as_ref());
    }
    None
}

fn classify_io_error(error: &io::Error) -> Option<ErrorClass> {
    match error.kind() {
        ErrorKind::TimedOut
        | ErrorKind::Interrupted
        | ErrorKind::WouldBlock
        | ErrorKind::BrokenPipe
        | ErrorKind::NotConnected
        | ErrorKind::ConnectionRefused
        | ErrorKind::ConnectionReset
        | ErrorKind::ConnectionAborted
        | ErrorKind::HostUnreachable
        | ErrorKind::NetworkDown => Some(ErrorClass::Transient),
        ErrorKind::PermissionDenied => Some(ErrorClass::Authorization),
        ErrorKind::InvalidInput | ErrorKind::InvalidData | ErrorKind::NotFound => {
            Some(ErrorClass::Validation)
        }
        ErrorKind::AlreadyExists => Some(ErrorClass::Conflict),
        _ => {
            let wrapped_failure = error.get_ref()?.downcast_ref::<Failure>()?;
            Some(wrapped_failure.class)
        }
    }
}

/// Returns a type's name without its path and its parameters. For example, this gives `Error` for
/// `untaken_sdk::error::Error<alloc::string::String>`.
pub(crate) fn short_type_name<E>() -> &'static str {
    let full_name = std::any::type_name::<E>();
    let path = full_name.split('<').next().unwrap_or_default();
    path.rsplit("::").next().unwrap_or(path)
}
