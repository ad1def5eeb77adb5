//! Turns Arrow batches into a [`Sheet`] of text.

use arrow::array::RecordBatch;
use arrow::buffer::NullBuffer;
use arrow::datatypes::Schema;
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use futures::TryStreamExt;
use untaken_reports::{Sheet, SheetColumn, SheetLimit};

use crate::{QueryError, QueryFuture, TenantQueries, TimeLimitScope};

impl TenantQueries {
    /// Runs one read-only statement, and stops it once the sheet is full.
    pub fn sql_to_sheet<'a>(
        &'a self,
        statement: &'a str,
        limit: SheetLimit,
    ) -> QueryFuture<'a, Sheet> {
        Box::pin(async move {
            let mut rows = self
                .execute_sql(statement, TimeLimitScope::WholeQuery)
                .await?;
            let mut sheet = new_sheet(&rows.schema(), limit);
            while !sheet.is_truncated
                && let Some(batch) = rows.try_next().await?
            {
                add_to_sheet(&mut sheet, &batch)?;
            }
            Ok(sheet)
        })
    }
}

pub fn new_sheet(schema: &Schema, limit: SheetLimit) -> Sheet {
    let columns = schema.fields().iter().map(|field| SheetColumn {
        name: field.name().clone(),
        is_number: field.data_type().is_numeric(),
    });
    Sheet::new(columns.collect(), limit)
}

/// Adds as many of the batch's rows as fit.
pub fn add_to_sheet(sheet: &mut Sheet, batch: &RecordBatch) -> Result<(), QueryError> {
    format_rows(sheet, batch)
        .map_err(|error| QueryError::Sql(format!("the answer cannot be printed: {error}")))
}

fn format_rows(sheet: &mut Sheet, batch: &RecordBatch) -> Result<(), ArrowError> {
    let options = FormatOptions::new();
    let mut columns = Vec::new();
    for column in batch.columns() {
        columns.push(ColumnFormatter {
            nulls: column.logical_nulls(),
            values: ArrayFormatter::try_new(column, &options)?,
        });
    }

    for row_index in 0..batch.num_rows() {
        let mut row = Vec::with_capacity(columns.len());
        for column in &columns {
            row.push(column.format_cell(row_index)?);
        }
        sheet.push(row);
        if sheet.is_truncated {
            break;
        }
    }
    Ok(())
}

struct ColumnFormatter<'a> {
    nulls: Option<NullBuffer>,
    values: ArrayFormatter<'a>,
}

impl ColumnFormatter<'_> {
    fn format_cell(&self, row_index: usize) -> Result<Option<String>, ArrowError> {
        if let Some(nulls) = &self.nulls
            && nulls.is_null(row_index)
        {
            return Ok(None);
        }
        Ok(Some(self.values.value(row_index).try_to_string()?))
    }
}
