//! The configured prices of models, which give a cost to a call whose sender reported none.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use untaken_dialects::Usage;

/// Prices are quoted for this many tokens.
const TOKENS_PER_PRICE: f64 = 1e6;

const MAX_AMOUNT: f64 = 1e12;

/// Prices by model. A key is either a model's name, or the start of a name followed by `*`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Prices(BTreeMap<String, Price>);

/// What one model charges for a million tokens.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Price {
    input: Amount,
    output: Amount,
    /// If this is absent, cached tokens cost the same as other input tokens.
    cached_input: Option<Amount>,
}

/// An amount of money that is finite and not negative.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "f64")]
struct Amount(f64);

impl TryFrom<f64> for Amount {
    type Error = &'static str;

    fn try_from(amount: f64) -> Result<Self, Self::Error> {
        if (0.0..MAX_AMOUNT).contains(&amount) {
            Ok(Self(amount))
        } else {
            Err("a price is a number from 0")
        }
    }
}

impl Prices {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns `None` if the model has no price, or if the input or output count is missing.
    pub(crate) fn cost(&self, model: &str, usage: &Usage) -> Option<f64> {
        let price = self.price_of(model)?;
        let input_tokens = usage.input? as f64;
        let output_tokens = usage.output? as f64;
        // The cached tokens are included in the count of input tokens.
        let cached_tokens = input_tokens.min(usage.cached.unwrap_or(0) as f64);

        let uncached_cost = (input_tokens - cached_tokens) * price.input.0;
        let cached_cost = cached_tokens * price.cached_input.unwrap_or(price.input).0;
        let output_cost = output_tokens * price.output.0;
        Some((uncached_cost + cached_cost + output_cost) / TOKENS_PER_PRICE)
    }

    /// The price under the model's exact name, or else under the longest prefix that matches.
    fn price_of(&self, model: &str) -> Option<&Price> {
        if let Some(price) = self.0.get(model) {
            return Some(price);
        }
        let matches_model = |key: &str| {
            let prefix = key.strip_suffix('*');
            prefix.is_some_and(|prefix| model.starts_with(prefix))
        };
        self.0
            .iter()
            .filter(|(key, _)| matches_model(key))
            .max_by_key(|(key, _)| key.len())
            .map(|(_, price)| price)
    }
}
