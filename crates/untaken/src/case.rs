//! A regression case: a folder with a fixture, which is also its baseline, and the rules that a replay of it must keep.

mod create;
mod trial;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use untaken_assembly::fixture::{Fixture, Prose};
use untaken_gate::{Rule, Written};
use untaken_replay::{Approvals, Interventions, Variable};
use untaken_sandbox::Host;

pub(crate) use self::create::create;
pub(crate) use self::trial::{Bench, Outcome, State};
use crate::error::{Error, Result};
use crate::input::{self, in_file};
use crate::subject;

const SETTINGS: &str = "case.toml";
const FIXTURE: &str = "fixture.json";
const PENDING: &str = "fixture.pending.json";
/// Beside the cases, the rules for all of them.
const SHARED_RULES: &str = "rules.toml";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    command: Vec<String>,
    pub(crate) rollouts: Option<std::num::NonZeroU16>,
    samples: Option<std::num::NonZeroU16>,
    allow_host: Vec<Host>,
    /// From the case's folder.
    allow_write: Vec<PathBuf>,
    no_sandbox: bool,
    variable: Vec<Variable>,
    prose: Prose,
    /// The choosers that get their recorded pick and are not run.
    hold: Vec<String>,
    /// The tools whose changed calls get the result that was recorded.
    reuse: Vec<String>,
    stub: BTreeMap<String, Value>,
    approvals: Option<Approvals>,
    pub(crate) interventions: Interventions,
    rule: Written,
}

pub(crate) struct Case {
    pub(crate) name: String,
    /// `None` for a bare fixture, which is no baseline.
    folder: Option<PathBuf>,
    fixture: Fixture,
    settings: Settings,
    rules: Vec<Rule>,
}

fn has_rules(path: &Path) -> bool {
    let name = path
        .file_name()
        .unwrap_or_default()
        .display()
        .to_string()
        .to_lowercase();
    let is_toml = name.ends_with(".toml") || name.ends_with(".toml.txt");
    is_toml
        && !name.starts_with('.')
        && input::text(path)
            .is_ok_and(|text| text.lines().any(|line| line.trim().starts_with("[[rule]]")))
}

/// The folders of the cases at or under a path, in order.
pub(crate) fn find(path: &Path) -> Result<Vec<PathBuf>> {
    let mut folders = Vec::new();
    for entry in walkdir::WalkDir::new(path)
        .follow_links(true)
        .sort_by_file_name()
    {
        let entry = entry.map_err(|error| in_file(path, error))?;
        // A folder that has lost one of its two files is an error when it is read, and is never passed over.
        if entry.file_type().is_dir()
            && [SETTINGS, FIXTURE]
                .iter()
                .any(|name| entry.path().join(name).exists())
        {
            folders.push(entry.into_path());
        } else if entry.file_name() != SETTINGS
            && (entry.depth() > 1 || entry.file_name() != SHARED_RULES)
            && has_rules(entry.path())
        {
            return Err(in_file(
                entry.path(),
                "its rules would not be applied: a folder of cases has one file of shared rules, rules.toml, at its top",
            ));
        }
    }
    Ok(folders)
}

/// The rules for all the cases that this folder has, or is among. The search ends at a folder that holds other files.
pub(crate) fn shared_rules(folder: &Path) -> Result<Option<PathBuf>> {
    let is_other = |entry: std::fs::DirEntry| {
        let name = entry.file_name().display().to_string();
        entry.path().is_file()
            && name != SHARED_RULES
            && !name.starts_with('.')
            && !name.ends_with(".md")
    };
    let holds_only_cases = |folder: &Path| {
        folder
            .read_dir()
            .is_ok_and(|entries| !entries.flatten().any(is_other))
    };
    let folder = folder
        .canonicalize()
        .map_err(|error| in_file(folder, error))?;
    let own = 1 + usize::from(folder.join(SETTINGS).exists());
    let above = folder
        .ancestors()
        .enumerate()
        .take_while(|&(depth, it)| depth < own || holds_only_cases(it));
    Ok(above
        .map(|(_, it)| it.join(SHARED_RULES))
        .find(|it| it.exists()))
}

/// The folder, if this names one of cases or a case's own file.
pub(crate) fn folder_of(path: &Path) -> Option<&Path> {
    let parent = path.parent().map(|it| {
        if it.as_os_str().is_empty() {
            Path::new(".")
        } else {
            it
        }
    });
    if path.is_dir() {
        Some(path)
    } else {
        parent.filter(|_| path.ends_with(SETTINGS))
    }
}

/// Makes the pending baseline the case's own, or else deletes it. Returns whether there was one.
pub(crate) fn settle(folder: &Path, accept: bool) -> Result<bool> {
    let pending = folder.join(PENDING);
    if !pending.exists() {
        return Ok(false);
    }
    let done = if accept {
        std::fs::rename(&pending, folder.join(FIXTURE))
    } else {
        std::fs::remove_file(&pending)
    };
    done.map(|()| true)
        .map_err(|error| in_file(&pending, error))
}

impl Case {
    pub(crate) fn load(folder: &Path) -> Result<Self> {
        let path = folder.join(SETTINGS);
        let text = input::text(&path)?;
        let invalid = |invalid| Error::in_text(path.display(), &text, invalid);
        let mut settings: Settings =
            toml::from_str(&text).map_err(|error| invalid(error.into()))?;
        let rules = std::mem::take(&mut settings.rule)
            .read(&text)
            .map_err(invalid)?;
        settings
            .allow_write
            .iter_mut()
            .for_each(|path| *path = folder.join(&path));
        let policy = &mut settings.interventions.policy;
        *policy = policy
            .take()
            .map(|file| input::policy(&folder.join(file)))
            .transpose()?;
        let (name, fixture) = (
            folder.display().to_string().trim_end_matches('/').into(),
            subject::read(&folder.join(FIXTURE))?,
        );
        Ok(Self {
            name,
            folder: Some(folder.into()),
            fixture,
            settings,
            rules,
        })
    }

    /// A fixture that is only to be replayed for the shared rules.
    pub(crate) fn bare(name: String, fixture: Fixture, settings: Settings) -> Self {
        let settings = Settings {
            hold: create::opaque_choosers(&fixture),
            ..settings
        };
        Self {
            name,
            folder: None,
            fixture,
            settings,
            rules: Vec::new(),
        }
    }

    /// How many live rollouts a new recording needs.
    pub(crate) fn samples(&self, by_default: std::num::NonZeroU16) -> u32 {
        self.settings.samples.unwrap_or(by_default).get().into()
    }

    pub(crate) fn command(&self, common: &[OsString]) -> Result<Vec<OsString>> {
        match (&self.settings.command[..], common) {
            ([], []) => Err(Error::usage(format!(
                "{} needs the program that plays your agent, after `--`, such as: -- python -m untaken app:handle",
                self.name
            ))),
            ([], _) => Ok(common.into()),
            (own, _) => Ok(own.iter().map(OsString::from).collect()),
        }
    }
}
