//! Gives a cost to a stored run that has none, from the token counts in its rows.

use foldhash::HashMap;
use untaken_dialects::Usage;
use untaken_model::{Run, Text};

use crate::prices::Prices;

#[derive(Default)]
struct TokenTotals {
    input: i64,
    output: i64,
}

/// Sets the run's cost, if it has none and every model that it used has a price.
pub fn fill_in_cost(run: &mut Run, prices: &Prices) {
    if run.overview.cost.is_none() {
        run.overview.cost = cost_from_rows(run, prices);
    }
}

fn cost_from_rows(run: &Run, prices: &Prices) -> Option<f64> {
    let mut totals_by_model: HashMap<&Text, TokenTotals> = HashMap::default();
    for span in &run.spans {
        if span.input_tokens.is_none() && span.output_tokens.is_none() {
            continue;
        }
        let model = span.model.as_ref().or(run.overview.model.as_ref())?;
        let totals = totals_by_model.entry(model).or_default();
        totals.input = totals.input.saturating_add(span.input_tokens.unwrap_or(0));
        totals.output = totals
            .output
            .saturating_add(span.output_tokens.unwrap_or(0));
    }
    if totals_by_model.is_empty() {
        return None;
    }

    let cached_tokens = run.overview.cached_input_tokens.filter(|&count| count > 0);
    if cached_tokens.is_some() && totals_by_model.len() > 1 {
        // The rows do not say which model the cached tokens belong to.
        return None;
    }

    let cost_of_model = |(model, totals): (&Text, TokenTotals)| {
        let usage = Usage {
            input: Some(totals.input),
            output: Some(totals.output),
            cached: cached_tokens,
            ..Usage::default()
        };
        prices.cost(model, &usage)
    };
    totals_by_model.into_iter().map(cost_of_model).sum()
}
