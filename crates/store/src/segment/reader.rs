use std::borrow::Borrow;
use std::ops::Range;
use std::path::Path;

use arrow::array::RecordBatch;
use foldhash::HashMap;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use untaken_model::table::{Row, Table};
use untaken_model::{Action, Approval, LoadRows, Run, RunId};

use super::Footers;
use crate::catalog::Receipt;
use crate::catalog::segments::{SegmentId, TableFile};
use crate::error::{Error, Result};
use crate::objects::{Objects, Opened};

pub(crate) struct SegmentReader<'a> {
    pub(crate) objects: &'a Objects,
    pub(crate) footers: &'a Footers,
    pub(crate) segment: &'a SegmentId,
    pub(crate) files: &'a [TableFile],
}

impl SegmentReader<'_> {
    /// `None` for a trace of log records alone.
    pub(crate) fn run(&self, receipt: &Receipt) -> Result<Option<Run>> {
        Ok(self.runs(std::slice::from_ref(receipt))?.pop().flatten())
    }

    /// Shows the run of each receipt in the order of their rows, a few in memory at a time.
    pub(crate) fn each<R: Borrow<Receipt>>(
        &self,
        mut receipts: Vec<R>,
        mut visit: impl FnMut(&R, Option<Run>) -> Result<()>,
    ) -> Result<()> {
        receipts.sort_by_key(|it| it.borrow().place.rows.first().copied());
        receipts.chunks(256).try_for_each(|some| {
            some.iter()
                .zip(self.runs(some)?)
                .try_for_each(|(receipt, run)| visit(receipt, run))
        })
    }

    /// The runs of receipts that are in the order of their rows. Each table is read once, from the first to the last.
    fn runs(&self, receipts: &[impl Borrow<Receipt>]) -> Result<Vec<Option<Run>>> {
        self.objects.prefetch(
            self.files
                .iter()
                .map(|file| self.objects.table(self.segment, &file.table)),
        );
        let receipts = receipts.iter().map(Borrow::borrow);
        let is_unchecked = receipts
            .clone()
            .any(|receipt: &Receipt| receipt.place.checksum.is_none());
        let read_table = |(index, table): (usize, &Table)| {
            let mut ranges = receipts
                .clone()
                .map(|receipt| rows(receipt, index))
                .filter(|range| !range.is_empty());
            let Some(first) = ranges.next() else {
                return Ok(None);
            };
            let end = ranges.next_back().map_or(first.end, |last| last.end);
            self.read(table.name, first.start..end, is_unchecked)
                .map(|batch| Some((first.start, batch)))
        };
        let tables: Vec<_> = Run::TABLES
            .iter()
            .enumerate()
            .map(read_table)
            .collect::<Result<_>>()?;
        let load = |receipt: &Receipt| {
            let mut loader = Loader {
                reader: self,
                receipt,
                tables: tables.iter().enumerate(),
            };
            (!receipt.place.rows.is_empty())
                .then(|| Run::load(receipt.run_id, &mut loader))
                .transpose()
        };
        receipts.map(load).collect()
    }

    /// Every run that was written to it, whatever has become of their receipts. Only the tables that [`facts`] reads are
    /// filled.
    ///
    /// [`facts`]: untaken_retention::evidence::facts
    pub(crate) fn all_facts(&self) -> Result<Vec<Run>> {
        let mut runs = Vec::from_iter(self.whole()?.into_iter().map(|(run_id, overview)| Run {
            run_id,
            overview,
            ..Run::default()
        }));
        let places: HashMap<_, _> = runs
            .iter()
            .enumerate()
            .map(|(at, run)| (run.run_id, at))
            .collect();
        self.whole()?.into_iter().for_each(|(id, row)| {
            places
                .get(&id)
                .into_iter()
                .for_each(|&at| runs[at].actions.push(Action::clone(&row)))
        });
        self.whole()?.into_iter().for_each(|(id, row)| {
            places
                .get(&id)
                .into_iter()
                .for_each(|&at| runs[at].approvals.push(Approval::clone(&row)))
        });
        Ok(runs)
    }

    pub(super) fn open(
        &self,
        path: &Path,
        file: &TableFile,
    ) -> Result<(Opened, ArrowReaderMetadata)> {
        self.footers.verify(self.objects, path, file)?;
        let opened = self.objects.open(path)?;
        self.footers
            .of(path, &opened)
            .map(|footer| (opened, footer))
    }

    fn whole<R: Row>(&self) -> Result<Vec<(RunId, R)>> {
        let Some(file) = self.files.iter().find(|file| file.table == R::TABLE.name) else {
            return Ok(Vec::new());
        };
        let path = self.objects.table(self.segment, R::TABLE.name);
        let (opened, footer) = self.open(&path, file)?;
        let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(opened, footer)
            .build()
            .map_err(|it| Error::damaged(&path, it))?;
        let rows: Option<Vec<_>> = batches
            .map(|batch| crate::columns::rows_of_runs(&batch.ok()?))
            .collect();
        Ok(rows
            .ok_or_else(|| {
                Error::damaged(&path, "it holds a value that this release does not know")
            })?
            .into_iter()
            .flatten()
            .collect())
    }

    /// Fails unless each receipt names just the rows that the files have for its run. Returns the runs that the files
    /// have and the receipts do not.
    pub(crate) fn check_places(&self, receipts: &[impl Borrow<Receipt>]) -> Result<Vec<RunId>> {
        let mut strays = Vec::new();
        for (index, table) in Run::TABLES.iter().enumerate() {
            let mut found = self.places(table.name)?;
            for receipt in receipts.iter().map(Borrow::borrow) {
                let (stored, arrived_at) = found
                    .remove(&receipt.run_id)
                    .unwrap_or((0..0, receipt.arrived_at));
                if stored != rows(receipt, index) || arrived_at != receipt.arrived_at {
                    let why = format!(
                        "its receipt of run {} does not fit the table `{}`",
                        receipt.run_id, table.name
                    );
                    return Err(Error::damaged(Path::new("the catalog"), why));
                }
            }
            if index == 0 {
                strays.extend(found.into_keys());
            }
        }
        Ok(strays)
    }

    /// Each run's rows in a table, and when the run arrived.
    fn places(&self, table: &str) -> Result<HashMap<RunId, (Range<usize>, i64)>> {
        let mut places = HashMap::default();
        let Some(file) = self.files.iter().find(|file| file.table == table) else {
            return Ok(places);
        };
        let path = self.objects.table(self.segment, table);
        let (opened, footer) = self.open(&path, file)?;
        let keys = ProjectionMask::roots(footer.parquet_schema(), 0..crate::columns::KEY_COLUMNS);
        let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(opened, footer)
            .with_projection(keys)
            .build();
        let mut row = 0;
        for batch in batches.map_err(|error| Error::damaged(&path, error))? {
            let keys = batch.ok().as_ref().and_then(crate::columns::keys);
            for (run_id, arrived_at) in
                keys.ok_or_else(|| Error::damaged(&path, "its keys cannot be read"))?
            {
                places.entry(run_id).or_insert((row..row, arrived_at)).0.end = row + 1;
                row += 1;
            }
        }
        Ok(places)
    }

    /// The key columns are read only `with_keys`.
    fn read(&self, table: &str, rows: Range<usize>, with_keys: bool) -> Result<RecordBatch> {
        let path = self.objects.table(self.segment, table);
        let file = self.files.iter().find(|file| file.table == table);
        let file = file.ok_or_else(|| Error::damaged(&path, "the catalog does not list it"))?;
        let (opened, footer) = self.open(&path, file)?;
        let first_column = if with_keys {
            0
        } else {
            crate::columns::KEY_COLUMNS
        };
        let columns = ProjectionMask::roots(
            footer.parquet_schema(),
            first_column..footer.schema().fields().len(),
        );
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(opened, footer)
            .with_projection(columns);
        let reader = reader
            .with_offset(rows.start)
            .with_limit(rows.len())
            .with_batch_size(rows.len())
            .build();
        match reader.map_err(|error| Error::damaged(&path, error))?.next() {
            Some(Ok(batch)) if batch.num_rows() == rows.len() => Ok(batch),
            Some(Err(error)) => Err(Error::damaged(&path, error)),
            _ => Err(Error::damaged(
                &path,
                "it has fewer rows than the catalog says",
            )),
        }
    }
}

fn rows(receipt: &Receipt, table: usize) -> Range<usize> {
    receipt
        .place
        .rows
        .as_chunks()
        .0
        .get(table)
        .map_or(0..0, |&[first, count]| {
            first as usize..(first + count) as usize
        })
}

struct Loader<'l, T> {
    reader: &'l SegmentReader<'l>,
    receipt: &'l Receipt,
    tables: T,
}

impl<'l, T: Iterator<Item = (usize, &'l Option<(usize, RecordBatch)>)>> LoadRows for Loader<'l, T> {
    type Error = Error;

    fn load<R: Row>(&mut self) -> Result<Vec<R>> {
        let Some((index, Some((first, batch)))) = self.tables.next() else {
            return Ok(Vec::new());
        };
        let range = rows(self.receipt, index);
        let path = || {
            self.reader
                .objects
                .table(self.reader.segment, R::TABLE.name)
        };
        let offset = range.start.saturating_sub(*first);
        let own =
            (offset + range.len() <= batch.num_rows()).then(|| batch.slice(offset, range.len()));
        let is_own = |rows: &RecordBatch| {
            crate::columns::keys(rows)
                .into_iter()
                .flatten()
                .all(|(run_id, _)| run_id == self.receipt.run_id)
        };
        let Some(own) = own.filter(is_own) else {
            let why = format!(
                "its receipt of run {} names another run's rows",
                self.receipt.run_id
            );
            return Err(Error::damaged(Path::new("the catalog"), why));
        };
        crate::columns::rows(&own).ok_or_else(|| {
            Error::damaged(&path(), "it holds a value that this release does not know")
        })
    }
}
