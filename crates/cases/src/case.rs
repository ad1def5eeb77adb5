//! A regression case, and how it is read from its folder.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use untaken_assembly::fixture::{Fixture, ProseArguments};
use untaken_gate::{Rule, RuleTables};
use untaken_replay::{ApprovalMode, Interventions, VariablePattern};
use untaken_sandbox::AllowedHost;

use crate::choosers::opaque_choosers;
use crate::confinement::Confinement;
use crate::error::{CaseError, Result};
use crate::files::{read_fixture, read_policy_text, read_text};
use crate::folder::{FIXTURE_FILE, SETTINGS_FILE};

pub struct Case {
    pub(crate) name: String,
    /// `None` for a fixture that is replayed on its own. Such a fixture is not a baseline.
    pub(crate) folder: Option<PathBuf>,
    pub(crate) fixture: Fixture,
    pub(crate) settings: CaseSettings,
    pub(crate) rules: Vec<Rule>,
}

/// The keys of `case.toml`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CaseSettings {
    /// The program that plays the agent, if the case does not use the common one.
    command: Vec<String>,
    pub(crate) rollouts: Option<NonZeroU16>,
    samples: Option<NonZeroU16>,
    allow_host: Vec<AllowedHost>,
    /// The file gives these as paths from the case's folder.
    allow_write: Vec<PathBuf>,
    no_sandbox: bool,
    pub(crate) variable: Vec<VariablePattern>,
    pub(crate) prose: ProseArguments,
    /// The choosers that get their recorded pick and are not run.
    pub(crate) hold: Vec<String>,
    /// The tools whose changed calls get the result that was recorded.
    pub(crate) reuse: Vec<String>,
    pub(crate) stub: BTreeMap<String, Value>,
    pub(crate) approvals: Option<ApprovalMode>,
    pub(crate) interventions: Interventions,
    /// Loading moves these to [`Case::rules`].
    rule: RuleTables,
}

impl Case {
    pub fn load(folder: &Path) -> Result<Self> {
        let path = folder.join(SETTINGS_FILE);
        let text = read_text(&path)?;
        let mut settings: CaseSettings =
            toml::from_str(&text).map_err(|error| CaseError::in_text(&path, &text, error))?;
        let rules = std::mem::take(&mut settings.rule)
            .into_rules(&text)
            .map_err(|error| CaseError::in_text(&path, &text, error))?;

        for writable_path in &mut settings.allow_write {
            *writable_path = folder.join(&writable_path);
        }
        // The file gives the policy's path, and a replay needs its text.
        if let Some(policy) = &mut settings.interventions.policy {
            *policy = read_policy_text(&folder.join(&policy))?;
        }

        Ok(Self {
            name: folder.display().to_string().trim_end_matches('/').into(),
            folder: Some(folder.into()),
            fixture: read_fixture(&folder.join(FIXTURE_FILE))?,
            settings,
            rules,
        })
    }

    /// A case with no baseline and no rules of its own, so that only the shared rules judge it.
    pub fn from_fixture(
        name: String,
        fixture: Fixture,
        rollouts: Option<NonZeroU16>,
        interventions: Interventions,
    ) -> Self {
        let settings = CaseSettings {
            rollouts,
            hold: opaque_choosers(&fixture),
            interventions,
            ..CaseSettings::default()
        };
        Self {
            name,
            folder: None,
            fixture,
            settings,
            rules: Vec::new(),
        }
    }

    /// How many live rollouts must pass the rules before a new recording is saved.
    pub fn sample_count(&self, default: NonZeroU16) -> u32 {
        self.settings.samples.unwrap_or(default).get().into()
    }

    pub fn fixture(&self) -> &Fixture {
        &self.fixture
    }

    pub fn has_own_command(&self) -> bool {
        !self.settings.command.is_empty()
    }

    /// The program that plays the agent: the case's own, or else `default`.
    pub fn command(&self, default: &[OsString]) -> Result<Vec<OsString>> {
        if self.has_own_command() {
            return Ok(self.settings.command.iter().map(OsString::from).collect());
        }
        if default.is_empty() {
            return Err(CaseError::NoCommand {
                case: self.name.clone(),
            });
        }
        Ok(default.to_vec())
    }
}

impl CaseSettings {
    pub(crate) fn rollout_count(&self) -> u32 {
        self.rollouts.map_or(1, |count| count.get().into())
    }

    pub(crate) fn confinement(&self) -> Confinement {
        Confinement {
            allowed_hosts: self.allow_host.clone(),
            writable_paths: self.allow_write.clone(),
            no_sandbox: self.no_sandbox,
        }
    }
}
