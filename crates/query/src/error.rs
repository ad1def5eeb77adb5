//! The crate's error, and how DataFusion's errors are sorted into it.

use std::sync::Arc;

use datafusion::error::DataFusionError;
use untaken_model::public_tables;

use crate::MEMORY_LIMIT_MIB;

const MISPLACED_SUBQUERY: &str = "this subquery cannot be run where it stands. Move it to `WHERE` or \
    to the select list, relate it to the outer query with `=` alone, or use a join";

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    /// In an `Arc`, because DataFusion gives back only a reference to an error that passed through it.
    #[error(transparent)]
    Store(#[from] Arc<untaken_store::Error>),
    /// The query itself is at fault.
    #[error("{0}")]
    Sql(String),
    /// The query may be sound, but it could not be run.
    #[error("the query failed: {0}")]
    Engine(String),
}

impl QueryError {
    pub(crate) fn task_panicked() -> Self {
        Self::Engine("internal error".into())
    }

    pub(crate) fn engine(cause: impl ToString) -> Self {
        Self::Engine(cause.to_string())
    }

    /// Wraps the error to pass through DataFusion. `From<DataFusionError>` unwraps it again.
    pub(crate) fn into_datafusion(self) -> DataFusionError {
        DataFusionError::External(self.into())
    }

    fn unknown_table(datafusion_message: &str) -> Self {
        let message = datafusion_message.replace("untaken.public.", "");
        let names: Vec<_> = public_tables().map(|table| table.name).collect();
        Self::Sql(format!("{message}. The tables are {}", names.join(", ")))
    }
}

impl From<untaken_store::Error> for QueryError {
    fn from(error: untaken_store::Error) -> Self {
        Self::Store(error.into())
    }
}

impl From<DataFusionError> for QueryError {
    fn from(error: DataFusionError) -> Self {
        let root = error.find_root();
        match root {
            DataFusionError::External(cause) => match cause.downcast_ref::<Self>() {
                Some(Self::Store(error)) => Self::Store(error.clone()),
                Some(Self::Sql(message)) => Self::Sql(message.clone()),
                Some(Self::Engine(_)) | None => Self::engine(cause),
            },
            DataFusionError::ParquetError(_)
            | DataFusionError::ObjectStore(_)
            | DataFusionError::IoError(_) => Self::Engine(root.message().into()),
            DataFusionError::ResourcesExhausted(_) => Self::Sql(format!(
                "the query needs more than {MEMORY_LIMIT_MIB} MiB of memory"
            )),
            DataFusionError::SQL(error, _) => Self::Sql(error.to_string()),
            // DataFusion has no variant for an unknown table.
            DataFusionError::Plan(message) if message.starts_with("table '") => {
                Self::unknown_table(message)
            }
            DataFusionError::Plan(message) | DataFusionError::NotImplemented(message)
                if is_about_misplaced_subquery(message) =>
            {
                Self::Sql(MISPLACED_SUBQUERY.into())
            }
            _ => Self::Sql(root.message().into()),
        }
    }
}

/// DataFusion has no variant for these either, and follows each with a dump of its plan.
fn is_about_misplaced_subquery(message: &str) -> bool {
    let is_unplanned = message.starts_with("Physical plan does not support logical expression");
    (is_unplanned && message.contains("Subquery"))
        || message.contains("subquery can only be used in")
}
