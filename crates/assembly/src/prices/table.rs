//! Reads the built-in table of list prices, which `scripts/refresh_prices.py` generates.

use std::sync::LazyLock;

use foldhash::HashMap;
use untaken_model::Time;

use super::{Amount, BilledTokens, Price, Prices};

/// Stands in the table for a value that is absent.
const ABSENT: &str = "-";

static BUILT_IN: LazyLock<PriceTable> = LazyLock::new(|| PriceTable::parse(Prices::BUILT_IN_TABLE));

pub(super) struct PriceTable {
    /// The day on which the table was made.
    date: Time,
    models: Vec<ListedModel>,
    index_by_name: HashMap<&'static str, usize>,
}

/// A model's prices, in order of their first day and then of the length of context.
#[derive(Default)]
pub(super) struct ListedModel(Vec<ListedPrice>);

struct ListedPrice {
    since: Option<Time>,
    /// The price applies to all the tokens of a call that has more input tokens than this.
    above_input_tokens: i64,
    price: Price,
}

impl PriceTable {
    pub(super) fn built_in() -> &'static Self {
        &BUILT_IN
    }

    pub(super) fn get(&self, name: &str) -> Option<&ListedModel> {
        self.models.get(*self.index_by_name.get(name)?)
    }

    fn parse(text: &'static str) -> Self {
        let mut table = Self {
            date: Time(0),
            models: Vec::new(),
            index_by_name: HashMap::default(),
        };
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            if let Some(date) = line.strip_prefix("date ") {
                table.date = parse_day(date).unwrap_or(table.date);
            } else if !line.starts_with(' ') {
                for name in line.split(' ') {
                    table.index_by_name.insert(name, table.models.len());
                }
                table.models.push(ListedModel::default());
            } else if let Some(model) = table.models.last_mut() {
                model.0.extend(ListedPrice::parse(line));
            }
        }
        table
    }
}

impl ListedModel {
    pub(super) fn price_for(&self, tokens: &BilledTokens) -> Option<&Price> {
        let used_at = tokens.used_at.unwrap_or(BUILT_IN.date);
        let context_tokens = if tokens.is_sum { 0 } else { tokens.input };
        let applies = |listed: &&ListedPrice| {
            listed.since.is_none_or(|since| since <= used_at)
                && (listed.above_input_tokens == 0 || context_tokens > listed.above_input_tokens)
        };
        self.0.iter().rfind(applies).map(|listed| &listed.price)
    }
}

impl ListedPrice {
    fn parse(line: &str) -> Option<Self> {
        let cells: Vec<&str> = line.split_whitespace().collect();
        let [since, above, input, cached_input, cache_write, output] = cells[..] else {
            return None;
        };
        Some(Self {
            since: parse_day(since),
            above_input_tokens: above.parse().ok()?,
            price: Price {
                input: parse_amount(input)?,
                // A model that makes embeddings has no output.
                output: parse_amount(output).unwrap_or(Amount(0.0)),
                cached_input: parse_amount(cached_input),
                cache_write: parse_amount(cache_write),
            },
        })
    }
}

fn parse_day(cell: &str) -> Option<Time> {
    if cell == ABSENT {
        return None;
    }
    Time::parse(cell, Time(0)).ok()
}

fn parse_amount(cell: &str) -> Option<Amount> {
    Amount::try_from(cell.parse::<f64>().ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_of_the_table_is_read() {
        let table = PriceTable::built_in();
        let price_lines = Prices::BUILT_IN_TABLE
            .lines()
            .filter(|line| line.starts_with(' '));
        let prices = table.models.iter().flat_map(|model| &model.0);

        assert!(table.date > Time(0));
        assert_eq!(prices.count(), price_lines.count());
        for model in &table.models {
            let order = |listed: &ListedPrice| (listed.since, listed.above_input_tokens);
            assert!(model.0.is_sorted_by_key(order));
        }
    }
}
