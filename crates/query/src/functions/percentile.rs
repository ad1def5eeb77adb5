//! `percentile_ms(histogram, share)`: a percentile over many rows of `aggregates`.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::common::{ScalarValue, exec_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf};
use untaken_retention::aggregates::Histogram;

use super::PERCENTILE_NAME;

pub(super) fn function() -> AggregateUDF {
    let argument_types = vec![DataType::new_list(DataType::Int64, true), DataType::Float64];
    // The state has the form of the arguments, so merging states is the same as adding rows.
    let state_types = Arc::new(argument_types.clone());
    create_udaf(
        PERCENTILE_NAME,
        argument_types,
        DataType::Float64.into(),
        Volatility::Immutable,
        Arc::new(new_accumulator),
        state_types,
    )
}

fn new_accumulator(_: AccumulatorArgs<'_>) -> Result<Box<dyn Accumulator>> {
    Ok(Box::<PercentileAccumulator>::default())
}

#[derive(Debug, Default)]
struct PercentileAccumulator {
    histogram: Histogram,
    /// The first share that was given and is not null.
    share: Option<f64>,
}

impl Accumulator for PercentileAccumulator {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        let histograms = arguments[0].as_list::<i32>();
        let shares = arguments[1].as_primitive::<Float64Type>();

        for histogram in histograms.iter().flatten() {
            self.histogram
                .add_column(histogram.as_primitive::<Int64Type>().values());
        }
        if self.share.is_none() {
            self.share = shares.iter().flatten().next();
        }
        if let Some(share) = self.share
            && !(0.0..=1.0).contains(&share)
        {
            return exec_err!("percentile_ms takes a share from 0 to 1, such as 0.95");
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let column = self.histogram.to_column();
        let values: Vec<_> = column.into_iter().map(ScalarValue::from).collect();
        let histogram = ScalarValue::new_list_nullable(&values, &DataType::Int64);
        Ok(vec![ScalarValue::List(histogram), self.share.into()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let percentile = self
            .share
            .and_then(|share| self.histogram.percentile(share));
        Ok(percentile.into())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + 16 * self.histogram.to_column().len()
    }
}
