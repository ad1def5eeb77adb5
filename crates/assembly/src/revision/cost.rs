//! Applies the configured prices to a stored run that has no cost, or only an estimate.
//!
//! The built-in table alone never changes a stored run, so an upgrade leaves history as it was.

use foldhash::HashMap;
use untaken_model::{Overview, Run, Text};

use crate::prices::{BilledTokens, Prices};

/// True if the run lacks a settled cost, and `prices` has a configured price for one of its models.
pub fn may_gain_cost(run: &Run, prices: &Prices) -> bool {
    let overview = &run.overview;
    if has_settled_cost(overview) || overview.input_tokens.is_none() {
        return false;
    }
    let of_spans = run.spans.iter().filter_map(|span| span.model.as_ref());
    of_spans
        .chain(&overview.model)
        .filter_map(|model| prices.find(model))
        .any(|price| !price.is_estimate())
}

/// Decides between the cost that a run was stored with, and the one in `revised`.
pub fn keep_stored_cost(revised: &mut Overview, stored: &Run, prices: &Prices) {
    let earlier = &stored.overview;
    let is_replaced = match earlier.cost {
        Some(_) => !has_settled_cost(earlier) && has_settled_cost(revised),
        None => {
            has_settled_cost(revised)
                || revised.input_tokens != earlier.input_tokens
                || may_gain_cost(stored, prices)
        }
    };
    if !is_replaced {
        revised.cost = earlier.cost;
        revised.cost_estimated = earlier.cost_estimated;
    }
}

/// Sets the run's cost from the token counts in its rows, if every model that it used has a
/// configured price.
pub fn fill_in_cost(run: &mut Run, prices: &Prices) {
    if !has_settled_cost(&run.overview)
        && let Some(cost) = cost_from_rows(run, prices)
    {
        run.overview.cost = Some(cost);
        run.overview.cost_estimated = Some(false);
    }
}

fn has_settled_cost(overview: &Overview) -> bool {
    overview.cost.is_some() && !overview.has_estimated_cost()
}

fn cost_from_rows(run: &Run, prices: &Prices) -> Option<f64> {
    if run.lacks_some_tokens() {
        return None;
    }
    let mut totals_by_model: HashMap<&Text, BilledTokens> = HashMap::default();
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

    let cached = run.overview.cached_input_tokens.unwrap_or(0);
    if cached > 0 && totals_by_model.len() > 1 {
        // The rows do not say which model the cached tokens belong to.
        return None;
    }

    let cost_of_model = |(model, totals): (&Text, BilledTokens)| {
        let price = prices.find(model).filter(|price| !price.is_estimate())?;
        price.cost(&BilledTokens { cached, ..totals })
    };
    totals_by_model.into_iter().map(cost_of_model).sum()
}
