//! `percentile_ms(histogram, share)`: a percentile over many rows of `aggregates`.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::common::{ScalarValue, exec_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf};
use untaken_retention::aggregates::Histogram;

pub(crate) const NAME: &str = "percentile_ms";

#[derive(Debug, Default)]
struct Percentile {
    histogram: Histogram,
    share: Option<f64>,
}

pub(crate) fn function() -> AggregateUDF {
    // Its state has the form of its arguments.
    let types = vec![DataType::new_list(DataType::Int64, true), DataType::Float64];
    let start = Arc::new(
        |_: datafusion::logical_expr::function::AccumulatorArgs<'_>| {
            Ok(Box::<Percentile>::default() as _)
        },
    );
    create_udaf(
        NAME,
        types.clone(),
        DataType::Float64.into(),
        Volatility::Immutable,
        start,
        types.into(),
    )
}

impl Accumulator for Percentile {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for histogram in values[0].as_list::<i32>().iter().flatten() {
            self.histogram.merge(
                histogram
                    .as_primitive::<Int64Type>()
                    .values()
                    .as_chunks()
                    .0
                    .iter()
                    .copied(),
            );
        }
        self.share = self.share.or(values[1]
            .as_primitive::<Float64Type>()
            .iter()
            .flatten()
            .next());
        match self.share {
            Some(share) if !(0.0..=1.0).contains(&share) => {
                exec_err!("percentile_ms takes a share from 0 to 1, such as 0.95")
            }
            _ => Ok(()),
        }
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let buckets = Vec::from_iter(self.histogram.buckets().flatten().map(ScalarValue::from));
        Ok(vec![
            ScalarValue::List(ScalarValue::new_list_nullable(&buckets, &DataType::Int64)),
            self.share.into(),
        ])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self
            .share
            .and_then(|share| self.histogram.percentile(share))
            .into())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + 32 * self.histogram.buckets().count()
    }
}
