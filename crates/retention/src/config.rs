//! The part of the configuration that says what is kept, and for how long.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use untaken_gate::Selector;
use untaken_model::{Period, Time};

use crate::sampling::Sampling;

#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Keeping {
    pub sampling: Sampling,
    pub retention: Retention,
    pub pin: Vec<PinRule>,
    pub ledger: Checkpoints,
}

/// The sections that a file has. Those that it lacks stay as they are.
#[derive(Clone, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sections {
    pub sampling: Option<Sampling>,
    pub retention: Option<Retention>,
    pub pin: Option<Vec<PinRule>>,
    pub ledger: Option<Checkpoints>,
}

impl From<Keeping> for Sections {
    fn from(
        Keeping {
            sampling,
            retention,
            pin,
            ledger,
        }: Keeping,
    ) -> Self {
        Self {
            sampling: Some(sampling),
            retention: Some(retention),
            pin: Some(pin),
            ledger: Some(ledger),
        }
    }
}

impl Sections {
    pub fn is_empty(&self) -> bool {
        matches!(
            self,
            Self {
                sampling: None,
                retention: None,
                pin: None,
                ledger: None
            }
        )
    }

    pub fn over(
        self,
        Keeping {
            sampling,
            retention,
            pin,
            ledger,
        }: Keeping,
    ) -> Keeping {
        Keeping {
            sampling: self.sampling.unwrap_or(sampling),
            retention: self.retention.unwrap_or(retention),
            pin: self.pin.unwrap_or(pin),
            ledger: self.ledger.unwrap_or(ledger),
        }
    }
}

/// Each counts from the arrival of a run's last span.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    pub payloads: Period,
    pub hot: Period,
    pub cold: Period,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            payloads: Period::days(14),
            hot: Period::days(90),
            cold: Period::years(7),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PinRule {
    #[serde(rename = "where")]
    pub selector: CheckedSelector,
    /// From the run's arrival.
    #[serde(rename = "for")]
    pub period: Period,
    #[serde(default)]
    pub payloads: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct CheckedSelector(pub String);

impl TryFrom<String> for CheckedSelector {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match Selector::parse(&text, Time(0)) {
            Ok(_) => Ok(Self(text)),
            Err(invalid) => Err([invalid.message]
                .into_iter()
                .chain(invalid.help)
                .collect::<Vec<_>>()
                .join("; ")),
        }
    }
}

/// Where checkpoints are copied, and how often.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Checkpoints {
    pub checkpoints: Option<PathBuf>,
    #[serde(deserialize_with = "Period::in_minutes")]
    pub every: Period,
}

impl Default for Checkpoints {
    fn default() -> Self {
        Self {
            checkpoints: None,
            every: Period::hours(1),
        }
    }
}

impl PinRule {
    /// Whether it keeps all that the other keeps.
    fn covers(&self, other: &Self) -> bool {
        self.selector.0 == other.selector.0
            && !self.period.is_shorter_than(other.period)
            && self.payloads >= other.payloads
    }
}

impl Keeping {
    /// Each way in which it would delete a stored run sooner than `earlier` would, in words.
    pub fn sooner_than(&self, earlier: &Self) -> Vec<String> {
        let (new, old) = (self.retention, earlier.retention);
        let mut ways = Vec::new();
        for (tier, new, old) in [
            ("payloads", new.payloads, old.payloads),
            ("hot", new.hot, old.hot),
            ("cold", new.cold, old.cold),
        ] {
            if new.is_shorter_than(old) {
                ways.push(format!("`{tier}` would go from {old} to {new}"));
            }
        }
        if self.sampling.drops_more_than(&earlier.sampling) {
            ways.push("[sampling] would drop more".into());
        }
        ways.extend(
            self.lacking_rules(earlier)
                .map(|rule| format!("the pin on `{}` would keep less", rule.selector.0)),
        );
        ways
    }

    /// The same, with `earlier`'s setting in place of each that would delete sooner.
    #[must_use]
    pub fn no_sooner_than(&self, earlier: &Self) -> Self {
        let longer = |new: Period, old: Period| if new.is_shorter_than(old) { old } else { new };
        let (new, old) = (self.retention, earlier.retention);
        let drops_more = self.sampling.drops_more_than(&earlier.sampling);
        Self {
            sampling: if drops_more {
                &earlier.sampling
            } else {
                &self.sampling
            }
            .clone(),
            retention: Retention {
                payloads: longer(new.payloads, old.payloads),
                hot: longer(new.hot, old.hot),
                cold: longer(new.cold, old.cold),
            },
            pin: self
                .pin
                .iter()
                .chain(self.lacking_rules(earlier))
                .cloned()
                .collect(),
            ledger: self.ledger.clone(),
        }
    }

    fn lacking_rules<'k>(&'k self, earlier: &'k Self) -> impl Iterator<Item = &'k PinRule> {
        earlier
            .pin
            .iter()
            .filter(|old| !self.pin.iter().any(|new| new.covers(old)))
    }

    /// How long a server waits between passes: a tenth of the shortest period, from a second to ten minutes.
    pub fn pause(&self) -> std::time::Duration {
        let Retention {
            payloads,
            hot,
            cold,
        } = self.retention;
        let others = [
            self.sampling.is_on().then_some(self.sampling.grace),
            self.ledger.checkpoints.as_ref().map(|_| self.ledger.every),
        ];
        let shortest = [payloads, hot, cold]
            .into_iter()
            .chain(others.into_iter().flatten())
            .map(|it| it.after(Time(0)).0)
            .min();
        std::time::Duration::from_secs((shortest.unwrap_or(0) / 10_000_000_000).clamp(1, 600) as u64)
    }
}
