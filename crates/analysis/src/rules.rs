use serde::{Deserialize, Serialize};
use untaken_model::{Effect, Run};
use untaken_privacy::{Patterns, PrivacyRules};

/// The part of the configuration that shapes a run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rules {
    pub actions: ActionRules,
    pub privacy: PrivacyRules,
}

impl Rules {
    /// Equal for equal rules.
    pub fn fingerprint(&self) -> String {
        blake3::hash(&serde_json::to_vec(self).unwrap_or_default()).to_string()
    }
}

/// Declared effects, as globs over tool names.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ActionRules {
    pub read: Patterns,
    pub reversible: Patterns,
    pub irreversible: Patterns,
}

impl ActionRules {
    /// Replaces the guesses in a run that was assembled before these effects were declared.
    pub fn declare(&self, run: &mut Run) {
        for action in run.actions.iter_mut().filter(|it| it.is_inferred("effect") || it.effect == Effect::Unknown) {
            if let Some(effect) = self.effect(&action.name) {
                action.effect = effect;
                action.inferred.retain(|column| column != "effect");
            }
        }
    }

    /// An exact name beats a wildcard. After that the graver effect wins.
    pub(crate) fn effect(&self, name: &str) -> Option<Effect> {
        let lists = [
            (&self.irreversible, Effect::Irreversible),
            (&self.reversible, Effect::Reversible),
            (&self.read, Effect::Read),
        ];
        let first = |fits: fn(&Patterns, &str) -> bool| lists.iter().find(|(list, _)| fits(list, name));
        first(Patterns::lists).or(first(Patterns::matches)).map(|&(_, effect)| effect)
    }
}
