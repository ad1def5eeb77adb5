//! The start of a statement's answer, as text.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use futures::TryStreamExt;

use crate::{Answer, Error, Patience, Reader};

pub struct Heading {
    pub name: String,
    pub is_number: bool,
}

pub struct Sheet {
    pub columns: Vec<Heading>,
    pub rows: Vec<Vec<Option<String>>>,
    /// Whether the answer has more.
    pub is_cut: bool,
    room: Room,
}

#[derive(Clone, Copy)]
pub struct Room {
    pub rows: usize,
    pub bytes: usize,
}

impl Room {
    pub const ENDLESS: Self = Self {
        rows: usize::MAX,
        bytes: usize::MAX,
    };
}

impl Reader {
    /// The statement is stopped once the room is full.
    pub fn sheet<'a>(&'a self, statement: &'a str, room: Room) -> Answer<'a, Sheet> {
        Box::pin(async move {
            let mut rows = self.sql(statement, Patience::InAll).await?;
            let mut sheet = Sheet::new(&rows.schema(), room);
            while !sheet.is_cut
                && let Some(batch) = rows.try_next().await?
            {
                sheet.add(&batch)?;
            }
            Ok(sheet)
        })
    }
}

impl Sheet {
    pub fn new(schema: &Schema, room: Room) -> Self {
        let columns = schema.fields().iter().map(|it| Heading {
            name: it.name().clone(),
            is_number: it.data_type().is_numeric(),
        });
        Self {
            columns: columns.collect(),
            rows: Vec::new(),
            is_cut: false,
            room,
        }
    }

    /// Takes as many of the rows as there is room for.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<(), Error> {
        let (options, unprintable) = (FormatOptions::new(), |error| {
            Error::Sql(format!("the answer cannot be printed: {error}"))
        });
        let columns = batch
            .columns()
            .iter()
            .map(|it| Ok((it.logical_nulls(), ArrayFormatter::try_new(it, &options)?)));
        let columns: Vec<_> = columns.collect::<Result<_, _>>().map_err(unprintable)?;
        for at in 0..batch.num_rows() {
            let cells = columns.iter().map(|(nulls, column)| {
                nulls
                    .as_ref()
                    .is_none_or(|nulls| nulls.is_valid(at))
                    .then(|| column.value(at).try_to_string())
                    .transpose()
            });
            let row: Vec<_> = cells.collect::<Result<_, _>>().map_err(unprintable)?;
            let bytes = row
                .iter()
                .map(|cell| cell.as_ref().map_or(0, String::len) + 4)
                .sum();
            match self
                .room
                .bytes
                .checked_sub(bytes)
                .filter(|_| self.rows.len() < self.room.rows && !self.is_cut)
            {
                Some(left) => self.room.bytes = left,
                None => {
                    self.is_cut = true;
                    break;
                }
            }
            self.rows.push(row);
        }
        Ok(())
    }

    /// The header, as a spreadsheet can safely open it.
    pub fn inert_header(&self) -> Vec<String> {
        self.columns
            .iter()
            .map(|it| untaken_store::bundle::as_text(&it.name).into_owned())
            .collect()
    }

    /// Takes out the rows, likewise.
    pub fn drain_inert(&mut self) -> impl Iterator<Item = Vec<String>> {
        let inert = |(cell, column): (Option<String>, &Heading)| match cell.unwrap_or_default() {
            number if column.is_number => number,
            text => untaken_store::bundle::as_text(&text).into_owned(),
        };
        let columns = &self.columns;
        self.rows
            .drain(..)
            .map(move |row| row.into_iter().zip(columns).map(inert).collect())
    }
}
