//! Counts a file's rows by some columns of text. It works on the numbers that Parquet's dictionaries give the values, so
//! no row's text is ever copied, hashed or compared.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, DictionaryArray, Int32Array, Int64Array, RecordBatch, UInt32Array,
};
use arrow::compute::take;
use arrow::datatypes::{DataType, FieldRef, Int32Type, Schema, SchemaRef};
use arrow::error::ArrowError;
use foldhash::HashMap;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};

use super::SegmentReader;
use crate::catalog::segments::TableFile;
use crate::error::{Error, Result};

const BATCH_ROWS: usize = 16 << 10;

impl SegmentReader<'_> {
    /// `schema` has the columns of text, and then one for the count. One batch may repeat a row of another.
    pub(crate) fn tally(&self, file: &TableFile, schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
        let path = self.objects.table(self.segment, &file.table);
        let (opened, footer) = self.open(&path, file)?;
        let is_wanted = |field: &FieldRef| schema.column_with_name(field.name()).is_some();
        let tallied = || -> Result<_, ArrowError> {
            let stored = footer.schema().fields();
            let coded = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
            let fields = stored.iter().map(|field| match is_wanted(field) {
                true => Arc::new(field.as_ref().clone().with_data_type(coded.clone())),
                false => field.clone(),
            });
            let options =
                ArrowReaderOptions::new().with_schema(Schema::new(Vec::from_iter(fields)).into());
            let columns = (0..stored.len()).filter(|&at| is_wanted(&stored[at]));
            let footer = ArrowReaderMetadata::try_new(footer.metadata().clone(), options)?;
            let columns = ProjectionMask::roots(footer.parquet_schema(), columns);
            let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(opened, footer)
                .with_projection(columns);
            reader
                .with_batch_size(BATCH_ROWS)
                .build()?
                .map(|batch| tally(&batch?, schema))
                .collect()
        };
        tallied().map_err(|error| Error::damaged(&path, error))
    }
}

fn tally(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let mut groups = Groups {
        of_row: vec![0; batch.num_rows()],
        count: 1,
    };
    batch
        .columns()
        .iter()
        .for_each(|column| groups.split_by(column.as_dictionary()));
    let mut found = vec![(0, 0); groups.count];
    for (row, &group) in (0..).zip(&groups.of_row) {
        found[group] = (row, found[group].1 + 1);
    }
    let (examples, counts): (Vec<u32>, Vec<i64>) =
        found.into_iter().filter(|&(_, count)| count > 0).unzip();
    let (examples, texts) = (
        UInt32Array::from(examples),
        &schema.fields()[..schema.fields().len() - 1],
    );
    // A column that the file lacks reads as null.
    let values = |field: &FieldRef| match batch
        .column_by_name(field.name())
        .map(|it| it.as_dictionary::<Int32Type>())
    {
        Some(column) => take(
            column.values(),
            &take(column.keys(), &examples, None)?,
            None,
        ),
        None => Ok(arrow::array::new_null_array(
            &DataType::Utf8,
            examples.len(),
        )),
    };
    let columns = texts
        .iter()
        .map(values)
        .chain([Ok(Arc::new(Int64Array::from(counts)) as ArrayRef)]);
    RecordBatch::try_new(schema.clone(), columns.collect::<Result<_, _>>()?)
}

/// Rows that are alike in the columns so far have one number, which is under `count`.
struct Groups {
    of_row: Vec<usize>,
    count: usize,
}

impl Groups {
    fn split_by(&mut self, column: &DictionaryArray<Int32Type>) {
        let (keys, null): (&Int32Array, _) = (column.keys(), column.values().len());
        let rows = self.of_row.iter_mut().zip(keys);
        rows.for_each(|(group, key)| {
            *group = *group * (null + 1) + key.map_or(null, |key| key as usize)
        });
        self.count *= null + 1;
        if self.count > BATCH_ROWS {
            let mut numbers = HashMap::default();
            for group in &mut self.of_row {
                let next = numbers.len();
                *group = *numbers.entry(*group).or_insert(next);
            }
            self.count = numbers.len();
        }
    }
}
