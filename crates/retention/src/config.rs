//! The sections of the configuration that say what is kept, and for how long.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_gate::Selector;
use untaken_model::{Period, Time};

use crate::sampling::Sampling;

/// The `[sampling]`, `[retention]`, `[[pin]]` and `[ledger]` sections of the configuration.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Keeping")]
pub struct RetentionConfig {
    pub sampling: Sampling,
    pub retention: RetentionPeriods,
    pub pin: Vec<PinRule>,
    pub ledger: CheckpointConfig,
}

/// Some sections of the retention configuration. A section that is left out stays as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Sections")]
pub struct RetentionSections {
    pub sampling: Option<Sampling>,
    pub retention: Option<RetentionPeriods>,
    pub pin: Option<Vec<PinRule>>,
    pub ledger: Option<CheckpointConfig>,
}

impl From<RetentionConfig> for RetentionSections {
    fn from(config: RetentionConfig) -> Self {
        Self {
            sampling: Some(config.sampling),
            retention: Some(config.retention),
            pin: Some(config.pin),
            ledger: Some(config.ledger),
        }
    }
}

impl RetentionSections {
    pub fn is_empty(&self) -> bool {
        self.sampling.is_none()
            && self.retention.is_none()
            && self.pin.is_none()
            && self.ledger.is_none()
    }

    /// Returns `base` with these sections in place of its own.
    pub fn apply_to(self, base: RetentionConfig) -> RetentionConfig {
        RetentionConfig {
            sampling: self.sampling.unwrap_or(base.sampling),
            retention: self.retention.unwrap_or(base.retention),
            pin: self.pin.unwrap_or(base.pin),
            ledger: self.ledger.unwrap_or(base.ledger),
        }
    }
}

/// How long each tier keeps a run, counted from the arrival of the run's last span.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Retention")]
pub struct RetentionPeriods {
    pub payloads: Period,
    pub hot: Period,
    pub cold: Period,
}

impl Default for RetentionPeriods {
    fn default() -> Self {
        Self {
            payloads: Period::days(14),
            hot: Period::days(90),
            cold: Period::years(7),
        }
    }
}

/// Pins every run that a selector matches.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PinRule {
    #[serde(rename = "where")]
    pub selector: CheckedSelector,
    /// How long the pin lasts, counted from the run's arrival.
    #[serde(rename = "for")]
    pub period: Period,
    #[serde(default)]
    pub payloads: bool,
}

impl PinRule {
    /// True if this rule keeps everything that `other` keeps.
    fn covers(&self, other: &Self) -> bool {
        self.selector.0 == other.selector.0
            && !self.period.is_shorter_than(other.period)
            && (self.payloads || !other.payloads)
    }
}

/// The text of a selector that is known to parse.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct CheckedSelector(pub String);

impl TryFrom<String> for CheckedSelector {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let error = match Selector::parse(&text, Time(0)) {
            Ok(mut selector) => {
                if selector.findings_mut().is_empty() {
                    return Ok(Self(text));
                }
                return Err("a pin rule reads the run alone, so it cannot name a finding".into());
            }
            Err(error) => error,
        };
        match error.help {
            Some(help) => Err(format!("{}; {help}", error.message)),
            None => Err(error.message),
        }
    }
}

/// Where the ledger's checkpoints are copied to, and how often.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Checkpoints")]
pub struct CheckpointConfig {
    pub checkpoints: Option<PathBuf>,
    #[serde(deserialize_with = "Period::in_minutes")]
    pub every: Period,
}

impl Default for CheckpointConfig {
    fn default() -> Self {
        Self {
            checkpoints: None,
            every: Period::hours(1),
        }
    }
}

impl RetentionConfig {
    /// A configuration under which nothing expires and nothing is sampled out.
    pub fn keep_everything() -> Self {
        let retention = RetentionPeriods {
            payloads: Period::FOREVER,
            hot: Period::FOREVER,
            cold: Period::FOREVER,
        };
        Self {
            retention,
            ..Self::default()
        }
    }

    /// Describes each setting that would delete a stored run sooner than `previous` does. Such a
    /// change takes effect only after the store's owner has confirmed it.
    pub fn sooner_deletions(&self, previous: &Self) -> Vec<String> {
        let tiers = [
            (
                "payloads",
                self.retention.payloads,
                previous.retention.payloads,
            ),
            ("hot", self.retention.hot, previous.retention.hot),
            ("cold", self.retention.cold, previous.retention.cold),
        ];
        let mut descriptions = Vec::new();
        for (tier, new, old) in tiers {
            if new.is_shorter_than(old) {
                descriptions.push(format!("`{tier}` would go from {old} to {new}"));
            }
        }
        if self.sampling.drops_more_than(&previous.sampling) {
            descriptions.push("[sampling] would drop more".into());
        }
        for rule in self.weakened_pin_rules(previous) {
            descriptions.push(format!("the pin on `{}` would keep less", rule.selector.0));
        }
        descriptions
    }

    /// Returns this configuration, except that each setting which would delete sooner keeps the
    /// value that it has in `previous`.
    #[must_use]
    pub fn without_sooner_deletions(&self, previous: &Self) -> Self {
        let mut safe = self.clone();
        if self.sampling.drops_more_than(&previous.sampling) {
            safe.sampling = previous.sampling.clone();
        }
        safe.retention = RetentionPeriods {
            payloads: longer(self.retention.payloads, previous.retention.payloads),
            hot: longer(self.retention.hot, previous.retention.hot),
            cold: longer(self.retention.cold, previous.retention.cold),
        };
        safe.pin.extend(self.weakened_pin_rules(previous).cloned());
        safe
    }

    /// The pin rules of `previous` that this configuration removes or shortens.
    fn weakened_pin_rules<'a>(&'a self, previous: &'a Self) -> impl Iterator<Item = &'a PinRule> {
        previous
            .pin
            .iter()
            .filter(|old| !self.pin.iter().any(|new| new.covers(old)))
    }

    /// How long a server waits between retention passes: a tenth of the shortest period in use, but
    /// at least a second and at most ten minutes.
    pub fn pass_interval(&self) -> Duration {
        let mut periods = vec![
            self.retention.payloads,
            self.retention.hot,
            self.retention.cold,
        ];
        if self.sampling.is_enabled() {
            periods.push(self.sampling.grace);
        }
        if self.ledger.checkpoints.is_some() {
            periods.push(self.ledger.every);
        }
        let shortest_nanoseconds = periods
            .iter()
            .map(|period| period.after(Time(0)).0)
            .min()
            .unwrap_or(0);
        let shortest_seconds = shortest_nanoseconds / 1_000_000_000;
        Duration::from_secs((shortest_seconds / 10).clamp(1, 600) as u64)
    }
}

fn longer(new: Period, old: Period) -> Period {
    if new.is_shorter_than(old) { old } else { new }
}
