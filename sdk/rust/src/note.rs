//! The details that a tool's own code can add to the record of its call.

use untaken_vocabulary::{ErrorClass, Status};

/// Details of a call that only the tool's own code knows. See [`annotate`](crate::annotate).
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Note {
    /// A one-line summary of the result.
    pub summary: Option<String>,
    /// How the call ended, for a tool that returns `Ok` without having fully succeeded.
    pub status: Option<Status>,
    /// The class of the error that the call met.
    pub error_class: Option<ErrorClass>,
    /// The records that the call touched besides those the tool declares, each as `system:id`.
    pub entities: Vec<String>,
    /// The id that the changed system gave to the write.
    pub mutation_id: Option<String>,
}
