//! Finds the times that a segment's rows span, from the statistics in its Parquet files.

use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::statistics::Statistics;
use untaken_model::Overview;
use untaken_model::Time;
use untaken_model::table::{Kind, Row, Table};

use super::columns::ARRIVED_AT;
use crate::catalog::segments::TimeRange;

/// The range of the table's columns of times. A run with no start time is listed by its arrival, so
/// arrivals count too if there is such a run.
pub(super) fn of_table(table: &Table, row_groups: &[RowGroupMetaData]) -> TimeRange {
    let mut range = TimeRange::EMPTY;
    for row_group in row_groups {
        let find = |name: &str| {
            let mut chunks = row_group.columns().iter();
            chunks.find(|chunk| chunk.column_descr().name() == name)
        };
        for column in table.columns {
            if column.kind == Kind::Time
                && let Some(chunk) = find(column.name)
            {
                range.extend(of_chunk(chunk));
            }
        }
        if table.name == Overview::TABLE.name && find("started_at").and_then(null_count) != Some(0)
        {
            range.extend(find(ARRIVED_AT).map_or(TimeRange::ANY, of_chunk));
        }
    }
    range
}

fn of_chunk(chunk: &ColumnChunkMetaData) -> TimeRange {
    if let Some(Statistics::Int64(statistics)) = chunk.statistics()
        && let Some(&earliest) = statistics.min_opt()
        && let Some(&latest) = statistics.max_opt()
    {
        return TimeRange {
            earliest: Time(earliest),
            latest: Time(latest),
        };
    }
    if null_count(chunk) == Some(chunk.num_values() as u64) {
        return TimeRange::EMPTY;
    }
    TimeRange::ANY
}

fn null_count(chunk: &ColumnChunkMetaData) -> Option<u64> {
    chunk.statistics()?.null_count_opt()
}
