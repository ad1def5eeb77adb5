//! The parts of the configuration that affect how a run is assembled.

use serde::{Deserialize, Serialize};
use untaken_dialects::Dialects;
use untaken_model::Effect;
use untaken_privacy::{Patterns, PrivacyRules};

use crate::prices::Prices;

/// The declared effects of tools, the privacy rules, the prices of models, and the user's dialects.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rules {
    pub actions: ActionRules,
    pub privacy: PrivacyRules,
    #[serde(default)]
    pub prices: Prices,
    /// Left out of the JSON if there are none, so that the fingerprint in stored runs still matches.
    #[serde(default, skip_serializing_if = "Dialects::has_only_built_in")]
    pub dialects: Dialects,
}

/// The sections of the rules that a configuration file sets. A section that is absent keeps its
/// current value.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RuleSections {
    pub actions: Option<ActionRules>,
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
    pub privacy: Option<PrivacyRules>,
    #[schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")]
    pub prices: Option<Prices>,
    #[schemars(with = "Option<Vec<serde_json::Map<String, serde_json::Value>>>")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dialect: Option<Dialects>,
}

impl From<Rules> for RuleSections {
    fn from(rules: Rules) -> Self {
        Self {
            actions: Some(rules.actions),
            privacy: Some(rules.privacy),
            prices: Some(rules.prices),
            dialect: Some(rules.dialects),
        }
    }
}

impl RuleSections {
    pub fn is_empty(&self) -> bool {
        self.actions.is_none()
            && self.privacy.is_none()
            && self.prices.is_none()
            && self.dialect.is_none()
    }

    /// Returns `base` with each section that is present here replaced.
    pub fn apply_to(self, base: Rules) -> Rules {
        Rules {
            actions: self.actions.unwrap_or(base.actions),
            privacy: self.privacy.unwrap_or(base.privacy),
            prices: self.prices.unwrap_or(base.prices),
            dialects: self.dialect.unwrap_or(base.dialects),
        }
    }

    /// A hash of each section that is present. Equal sections have equal hashes.
    pub fn fingerprints(&self) -> Vec<String> {
        let mut fingerprints = Vec::new();
        if let Some(actions) = &self.actions {
            fingerprints.extend(fingerprint("actions", actions));
        }
        if let Some(privacy) = &self.privacy {
            fingerprints.extend(fingerprint("privacy", privacy));
        }
        if let Some(prices) = &self.prices {
            fingerprints.extend(fingerprint("prices", prices));
        }
        if let Some(dialects) = &self.dialect {
            fingerprints.extend(fingerprint("dialect", dialects));
        }
        fingerprints
    }
}

fn fingerprint(section_name: &str, section: &impl Serialize) -> Option<String> {
    let json = serde_json::to_vec(&(section_name, section)).ok()?;
    Some(blake3::hash(&json).to_string())
}

/// Declares the effects of tools. Each list holds tool names, which may contain wildcards.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ActionRules {
    pub read: Patterns,
    pub reversible: Patterns,
    pub irreversible: Patterns,
}

impl ActionRules {
    /// The effect that is declared for a tool. If several lists match the name, an exact name beats
    /// a wildcard, and after that the more serious effect wins.
    pub fn declared_effect(&self, tool_name: &str) -> Option<Effect> {
        let most_serious_first = [
            (&self.irreversible, Effect::Irreversible),
            (&self.reversible, Effect::Reversible),
            (&self.read, Effect::Read),
        ];
        for (patterns, effect) in most_serious_first {
            if patterns.contains_literal(tool_name) {
                return Some(effect);
            }
        }
        for (patterns, effect) in most_serious_first {
            if patterns.matches(tool_name) {
                return Some(effect);
            }
        }
        None
    }
}
