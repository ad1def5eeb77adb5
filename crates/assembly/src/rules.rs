use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use untaken_dialects::Usage;
use untaken_model::{Effect, Run};
use untaken_privacy::{Patterns, PrivacyRules};

/// The part of the configuration that shapes a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rules {
    pub actions: ActionRules,
    pub privacy: PrivacyRules,
    #[serde(default)]
    pub prices: Prices,
}

/// The sections that a file has. Those that it lacks stay as they are.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RuleSections {
    pub actions: Option<ActionRules>,
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
    pub privacy: Option<PrivacyRules>,
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
    pub prices: Option<Prices>,
}

impl From<Rules> for RuleSections {
    fn from(
        Rules {
            actions,
            privacy,
            prices,
        }: Rules,
    ) -> Self {
        Self {
            actions: Some(actions),
            privacy: Some(privacy),
            prices: Some(prices),
        }
    }
}

impl RuleSections {
    pub fn is_empty(&self) -> bool {
        matches!(
            self,
            Self {
                actions: None,
                privacy: None,
                prices: None
            }
        )
    }

    pub fn over(
        self,
        Rules {
            actions,
            privacy,
            prices,
        }: Rules,
    ) -> Rules {
        Rules {
            actions: self.actions.unwrap_or(actions),
            privacy: self.privacy.unwrap_or(privacy),
            prices: self.prices.unwrap_or(prices),
        }
    }

    /// One for each section that is there, equal for equal sections.
    pub fn fingerprints(&self) -> Vec<String> {
        fn of(name: &str, section: Option<impl Serialize>) -> Option<String> {
            Some(blake3::hash(&serde_json::to_vec(&(name, section?)).ok()?).to_string())
        }
        let Self {
            actions,
            privacy,
            prices,
        } = self;
        let all = [
            of("actions", actions.as_ref()),
            of("privacy", privacy.as_ref()),
            of("prices", prices.as_ref()),
        ];
        all.into_iter().flatten().collect()
    }
}

/// Declared effects, as globs over tool names.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ActionRules {
    pub read: Patterns,
    pub reversible: Patterns,
    pub irreversible: Patterns,
}

impl ActionRules {
    /// Gives these effects to a run that was assembled before they were declared. One that an SDK recorded stays.
    pub fn declare(&self, run: &mut Run) {
        let mut changed = Vec::new();
        for action in &mut run.actions {
            let is_recorded = action.site.is_some()
                && !action.is_inferred("effect")
                && action.effect != Effect::Unknown;
            let Some(effect) = self.effect(&action.name).filter(|_| !is_recorded) else {
                continue;
            };
            if (effect == Effect::Irreversible) != (action.effect == Effect::Irreversible) {
                changed.push(action.span_id);
            }
            action.effect = effect;
            action.inferred.retain(|column| column != "effect");
        }
        if !changed.is_empty() {
            crate::revision::recommit(run, &changed);
        }
    }

    /// An exact name beats a wildcard. After that the graver effect wins.
    pub(crate) fn effect(&self, name: &str) -> Option<Effect> {
        let lists = [
            (&self.irreversible, Effect::Irreversible),
            (&self.reversible, Effect::Reversible),
            (&self.read, Effect::Read),
        ];
        let first =
            |fits: fn(&Patterns, &str) -> bool| lists.iter().find(|(list, _)| fits(list, name));
        first(Patterns::lists)
            .or(first(Patterns::matches))
            .map(|&(_, effect)| effect)
    }
}

/// By a model's name, or by the start of it and a `*`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Prices(BTreeMap<String, Price>);

/// For a million tokens.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Price {
    input: Amount,
    output: Amount,
    cached_input: Option<Amount>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "f64")]
struct Amount(f64);

impl TryFrom<f64> for Amount {
    type Error = &'static str;

    fn try_from(amount: f64) -> Result<Self, Self::Error> {
        (0.0..1e12)
            .contains(&amount)
            .then_some(Self(amount))
            .ok_or("a price is a number from 0")
    }
}

impl Prices {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The model's own name wins, and then the longest start of it.
    pub(crate) fn cost(&self, model: &str, usage: &Usage) -> Option<f64> {
        let starts = self.0.iter().filter(|(name, _)| {
            name.strip_suffix('*')
                .is_some_and(|start| model.starts_with(start))
        });
        let price = self.0.get(model).or(starts
            .max_by_key(|(name, _)| name.len())
            .map(|(_, price)| price))?;
        let (input, output) = (usage.input? as f64, usage.output? as f64);
        let cached = input.min(usage.cached.unwrap_or(0) as f64);
        Some(
            ((input - cached) * price.input.0
                + cached * price.cached_input.unwrap_or(price.input).0
                + output * price.output.0)
                / 1e6,
        )
    }
}
