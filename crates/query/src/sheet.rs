//! Turns Arrow batches into a [`Sheet`] of text.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use futures::TryStreamExt;
use untaken_reports::{Heading, Room, Sheet};

use crate::{Answer, Error, Patience, Reader};

impl Reader {
    /// The statement is stopped once the sheet is full.
    pub fn sheet<'a>(&'a self, statement: &'a str, room: Room) -> Answer<'a, Sheet> {
        Box::pin(async move {
            let mut rows = self.sql(statement, Patience::InAll).await?;
            let mut sheet = new_sheet(&rows.schema(), room);
            while !sheet.is_cut
                && let Some(batch) = rows.try_next().await?
            {
                add_to_sheet(&mut sheet, &batch)?;
            }
            Ok(sheet)
        })
    }
}

pub fn new_sheet(schema: &Schema, room: Room) -> Sheet {
    let columns = schema.fields().iter().map(|field| Heading {
        name: field.name().clone(),
        is_number: field.data_type().is_numeric(),
    });
    Sheet::new(columns.collect(), room)
}

/// Adds as many of the batch's rows as fit.
pub fn add_to_sheet(sheet: &mut Sheet, batch: &RecordBatch) -> Result<(), Error> {
    format_rows(sheet, batch)
        .map_err(|error| Error::Sql(format!("the answer cannot be printed: {error}")))
}

fn format_rows(sheet: &mut Sheet, batch: &RecordBatch) -> Result<(), ArrowError> {
    let options = FormatOptions::new();
    let mut columns = Vec::new();
    for column in batch.columns() {
        columns.push((
            column.logical_nulls(),
            ArrayFormatter::try_new(column, &options)?,
        ));
    }
    for index in 0..batch.num_rows() {
        let mut row = Vec::with_capacity(columns.len());
        for (nulls, formatter) in &columns {
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(index)) {
                row.push(None);
            } else {
                row.push(Some(formatter.value(index).try_to_string()?));
            }
        }
        sheet.push(row);
        if sheet.is_cut {
            break;
        }
    }
    Ok(())
}
