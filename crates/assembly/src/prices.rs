//! The prices of models, which give a cost to a call whose sender reported none.
//!
//! A price that the user has configured comes first. Otherwise the cost is estimated from the
//! built-in table of the providers' list prices.

mod names;
mod table;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use untaken_dialects::Usage;
use untaken_model::Time;

use self::table::{ListedModel, PriceTable};

/// Prices are quoted for this many tokens.
const TOKENS_PER_PRICE: f64 = 1e6;

const MAX_AMOUNT: f64 = 1e12;

/// The configured prices by model. A key is either a model's name, or the start of a name followed
/// by `*`.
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
    /// The same, for tokens that are written to a cache. Left out of the JSON if it is absent, so
    /// that an older client's fingerprint of the same prices still matches.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cache_write: Option<Amount>,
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

/// The tokens to be priced.
#[derive(Clone, Copy, Debug, Default)]
pub struct BilledTokens {
    /// Includes `cached` and `cache_written`.
    pub input: i64,
    pub output: i64,
    pub cached: i64,
    pub cache_written: i64,
    /// The counts are sums over several calls, so they do not show that any call had a long context.
    pub is_sum: bool,
    /// When the tokens were used. Without it, the prices on the date of the table apply.
    pub used_at: Option<Time>,
}

impl BilledTokens {
    /// Returns `None` if the input or output count is missing.
    pub(crate) fn from_usage(usage: &Usage) -> Option<Self> {
        Some(Self {
            input: usage.input?,
            output: usage.output?,
            cached: usage.cached.unwrap_or(0),
            cache_written: usage.cache_written.unwrap_or(0),
            ..Self::default()
        })
    }
}

/// What one model charges, and where that was found.
#[derive(Clone, Copy)]
pub struct ModelPrice<'a>(PriceSource<'a>);

#[derive(Clone, Copy)]
enum PriceSource<'a> {
    Configured(&'a Price),
    Listed(&'static ListedModel),
}

impl ModelPrice<'_> {
    /// True if the price is from the built-in table, and so in US dollars.
    pub fn is_estimate(self) -> bool {
        matches!(self.0, PriceSource::Listed(_))
    }

    /// Returns `None` if the table has no price for the day on which the tokens were used.
    pub fn cost(self, tokens: &BilledTokens) -> Option<f64> {
        let price = match self.0 {
            PriceSource::Configured(price) => price,
            PriceSource::Listed(model) => model.price_for(tokens)?,
        };
        let input_tokens = tokens.input.max(0);
        let cached_tokens = tokens.cached.clamp(0, input_tokens);
        let written_tokens = tokens.cache_written.clamp(0, input_tokens - cached_tokens);
        let plain_tokens = input_tokens - cached_tokens - written_tokens;

        let cost = plain_tokens as f64 * price.input.0
            + cached_tokens as f64 * price.cached_input.unwrap_or(price.input).0
            + written_tokens as f64 * price.cache_write.unwrap_or(price.input).0
            + tokens.output.max(0) as f64 * price.output.0;
        Some(cost / TOKENS_PER_PRICE)
    }
}

impl Prices {
    /// The text of the built-in table. A run that was stored under another table keeps its cost.
    pub const BUILT_IN_TABLE: &str = include_str!("prices/table.txt");

    /// Finds the price of a model, by its name as telemetry or a request gives it.
    pub fn find(&self, model: &str) -> Option<ModelPrice<'_>> {
        if let Some(price) = self.configured_price(model) {
            return Some(ModelPrice(PriceSource::Configured(price)));
        }

        let table = PriceTable::built_in();
        let names = names::names_to_try(model);
        let listed = names.iter().find_map(|name| table.get(name))?;
        // A price that is configured for `gpt-4o` also replaces the list price of
        // `openai/gpt-4o-2024-08-06`, but not that of a snapshot which is listed apart.
        for name in &names {
            if let Some(price) = self.0.get(name)
                && table
                    .get(name)
                    .is_none_or(|other| std::ptr::eq(other, listed))
            {
                return Some(ModelPrice(PriceSource::Configured(price)));
            }
        }
        Some(ModelPrice(PriceSource::Listed(listed)))
    }

    /// The price under the model's exact name, or else under the longest prefix that matches.
    fn configured_price(&self, model: &str) -> Option<&Price> {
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
