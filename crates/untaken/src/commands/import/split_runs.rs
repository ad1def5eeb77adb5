//! Finds the runs that the store has split the imported traces and sessions into.

use std::collections::BTreeSet;

use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use untaken_model::RunId;

use crate::backend::Backend;
use crate::error::{CliError, Result};

/// The spans that a trace's runs share are stored as a run too, which is no agent's.
const SPLIT_RUNS_SQL: &str =
    "SELECT trace_id, run_id FROM runs WHERE trace_id IS NOT NULL AND is_agent";

/// A trace that is one run keeps its id.
pub(super) fn runs_of_traces(
    backend: &Backend,
    traces: &BTreeSet<RunId>,
) -> Result<BTreeSet<RunId>> {
    let mut whole_traces = traces.clone();
    let mut run_ids = BTreeSet::new();
    for batch in backend.sql(SPLIT_RUNS_SQL)?.batches {
        let batch = batch?;
        let to_text =
            |index| cast(batch.column(index), &DataType::Utf8).map_err(CliError::undetermined);
        let trace_column = to_text(0)?;
        let run_column = to_text(1)?;
        for (trace, run) in trace_column
            .as_string::<i32>()
            .iter()
            .zip(run_column.as_string::<i32>())
        {
            if let Some(trace_id) = trace.and_then(RunId::from_hex)
                && traces.contains(&trace_id)
            {
                whole_traces.remove(&trace_id);
                run_ids.extend(run.and_then(RunId::from_hex));
            }
        }
    }
    run_ids.append(&mut whole_traces);
    Ok(run_ids)
}
