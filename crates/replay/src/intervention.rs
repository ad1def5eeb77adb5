//! Turns the changes that a user asks for into a plan for rollouts.

mod documents;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use untaken_assembly::fixture::RecordedError;
use untaken_vocabulary::policy::Policy;
use untaken_vocabulary::{ClosedSet, ErrorClass};

pub(crate) use self::documents::is_named;
use crate::error::{InputError, ReplayError};
use crate::plan::{ChangeAction, NO_BRANCH, RolloutPlan, SiteChange};
use crate::protocol::StepResult;
use crate::recording::Recording;
use crate::replacement::{blank_like, substitute_choice};
use crate::site::SiteKind;

/// In `context` and `drop`, this names the model's system prompt, unless a site has that name.
pub(crate) const INSTRUCTIONS: &str = "instructions";
/// In new instructions for many runs, this stands for all of a run's recorded ones.
pub(crate) const WHOLE_PLACEHOLDER: &str = "{{instructions}}";
/// This stands for the parts of them that are the run's own.
pub(crate) const OWN_PLACEHOLDER: &str = "{{per_run}}";
/// This begins `{{without TEXT}}`, which drops the shared sentences that have the text.
pub(crate) const WITHOUT_OPENING: &str = "{{without ";
const DOCUMENT: &str = "a retrieved document";

/// The changes that a user asks for. Sites are named as [`Recording::find_site`] expects.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Interventions {
    /// The sites at which to draw a new result.
    pub resample: Vec<String>,
    /// For each site, the choice to make there: a name, or `{name, arguments}`.
    pub substitute: BTreeMap<String, Value>,
    /// For each tool call, its result, or `error:CLASS`.
    pub observe: BTreeMap<String, Value>,
    /// For each observation, its value.
    pub context: BTreeMap<String, Value>,
    /// The observations to leave blank.
    pub drop: Vec<String>,
    /// The text of a policy file.
    pub policy: Option<String>,
    pub model: Option<String>,
    /// The steps before this site stay as recorded, even if the model or the prompt is changed.
    pub from: Option<String>,
}

/// Interventions whose sites have been found in a recording.
#[derive(Clone)]
pub struct ResolvedInterventions {
    /// The plan for rollouts with the interventions.
    pub(crate) plan: RolloutPlan,
    /// The branch point for the control, which is the rollouts without the interventions.
    pub(crate) control_branch_point: usize,
    pub(crate) summaries: Vec<InterventionSummary>,
    start: Option<usize>,
}

/// One intervention in words.
#[derive(Clone, Debug, Serialize)]
pub struct InterventionSummary {
    /// What is changed. This quotes no value, so it is safe to store.
    pub change: String,
    /// What the user can learn from the change.
    pub asks_about: &'static str,
    /// What is changed, for a person to read. Unlike `change`, it is not stored or in the JSON.
    #[serde(skip)]
    pub description: String,
}

impl ResolvedInterventions {
    pub(crate) fn none() -> Self {
        Self {
            plan: RolloutPlan::unchanged(),
            control_branch_point: NO_BRANCH,
            summaries: Vec::new(),
            start: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.summaries.is_empty()
    }

    /// The model that takes the place of the recorded one.
    pub fn model(&self) -> Option<&str> {
        self.plan.model.as_deref()
    }

    /// The site that `from` names.
    pub fn start(&self) -> Option<usize> {
        self.start
    }

    /// The index of the first site from which a rollout may go another way. With no intervention,
    /// it is the site that `from` names, or else 0.
    pub(crate) fn first_live_site(&self) -> usize {
        match self.plan.branch_point {
            NO_BRANCH => self.plan.held_before,
            site => site,
        }
    }

    /// At most how much longer the interventions make a prompt.
    pub fn added_bytes(&self) -> usize {
        let plan = &self.plan;
        let results = plan.changes.iter().filter_map(SiteChange::replacement);
        let values = serde_json::json!([plan.instructions, plan.edits, Vec::from_iter(results)]);
        values.to_string().len()
    }

    /// Makes both the changed rollouts and the control branch at this site or earlier.
    pub(crate) fn branch_both_no_later_than(&mut self, site: usize) {
        self.plan.branch_no_later_than(site);
        self.control_branch_point = self.control_branch_point.min(site);
    }
}

impl Interventions {
    pub fn resolve(self, recording: &Recording) -> Result<ResolvedInterventions, ReplayError> {
        let mut resolver = Resolver {
            recording,
            resolved: ResolvedInterventions::none(),
        };
        if let Some(site_name) = &self.from {
            let start = resolver.find_decision(site_name)?;
            resolver.resolved.start = Some(start);
            resolver.resolved.plan.held_before = start;
        }
        for site_name in self.resample {
            resolver.resample(&site_name)?;
        }
        for (site_name, choice) in self.substitute {
            resolver.substitute(&site_name, &choice)?;
        }
        for (site_name, result) in self.observe {
            resolver.observe(&site_name, result)?;
        }
        for (site_name, value) in self.context {
            resolver.change_context(&site_name, Some(value))?;
        }
        for site_name in self.drop {
            resolver.change_context(&site_name, None)?;
        }
        if let Some(policy_text) = self.policy {
            resolver.swap_policy(policy_text)?;
        }
        if let Some(model) = self.model {
            resolver.swap_model(model)?;
        }
        resolver.check_for_conflicts()?;
        resolver.check_changes_follow_start()?;
        Ok(resolver.resolved)
    }
}

/// Adds one intervention after another to `resolved`.
struct Resolver<'a> {
    recording: &'a Recording,
    resolved: ResolvedInterventions,
}

impl<'a> Resolver<'a> {
    fn resample(&mut self, site_name: &str) -> Result<(), ReplayError> {
        let kinds = [
            SiteKind::Decision,
            SiteKind::Model,
            SiteKind::Tool,
            SiteKind::Context,
            SiteKind::Random,
        ];
        let mut site = self.find_site(site_name, &kinds, "resampled")?;
        // Without the agent's code a tool has no simulator, so the choice of the call is meant.
        if !self.recording.has_code && self.recording.sites[site].kind == SiteKind::Tool {
            site = self.site_that_chose(site)?;
        }
        self.add_change(site, ChangeAction::Resample);
        self.add_summary(
            format!("resample {}", self.key_of(site)),
            "the model's variance",
        );
        Ok(())
    }

    fn substitute(&mut self, site_name: &str, choice: &Value) -> Result<(), ReplayError> {
        let kinds = [SiteKind::Decision, SiteKind::Model, SiteKind::Tool];
        let mut site = self.find_site(site_name, &kinds, "substituted")?;
        // To substitute for a tool call is to change the choice that led to the call.
        if self.recording.sites[site].kind == SiteKind::Tool {
            site = self.site_that_chose(site)?;
        }
        let name = choice
            .as_str()
            .or(choice["name"].as_str())
            .unwrap_or_default();
        let result = substitute_choice(&self.recording.sites[site], name, &choice["arguments"])?;
        self.add_change(site, ChangeAction::Replace(result));
        let summary = format!("substitute {name} at {}", self.key_of(site));
        self.add_summary(summary, "the router's quality");
        Ok(())
    }

    fn observe(&mut self, site_name: &str, result: Value) -> Result<(), ReplayError> {
        let site = self.find_site(site_name, &[SiteKind::Tool], "given another result")?;
        self.add_change(site, ChangeAction::Replace(parse_tool_result(result)?));
        let summary = format!("alter the result of {}", self.key_of(site));
        self.add_summary(summary, "dependence on that tool");
        Ok(())
    }

    /// Gives a piece of context a new value, or drops the piece if `value` is `None`.
    fn change_context(&mut self, site_name: &str, value: Option<Value>) -> Result<(), ReplayError> {
        let verb = if value.is_some() { "change" } else { "drop" };
        let sites = &self.recording.sites;
        let means_system_prompt =
            site_name == INSTRUCTIONS && sites.iter().all(|site| site.name != INSTRUCTIONS);
        let subject = if means_system_prompt {
            self.swap_instructions(value)?;
            "the instructions"
        } else if self.recording.find_site(site_name).is_err()
            && self.change_documents(site_name, value.as_ref())?
        {
            DOCUMENT
        } else {
            let kinds = [SiteKind::Context, SiteKind::Tool];
            let site = self.find_site(site_name, &kinds, "changed as context")?;
            let value = value.unwrap_or_else(|| blank_like(&sites[site].step.value));
            self.add_change(site, ChangeAction::Replace(value.into()));
            self.key_of(site)
        };
        self.add_summary(format!("{verb} {subject}"), "sensitivity to context");
        // A document's name may be personal, so only the description has it.
        if subject == DOCUMENT
            && let Some(summary) = self.resolved.summaries.last_mut()
        {
            summary.description = format!("{verb} {site_name}");
        }
        Ok(())
    }

    /// Changes a document, or all those of a retrieval, wherever a prompt holds them. Returns false
    /// if the run has no document or retrieval of that name.
    fn change_documents(&mut self, name: &str, value: Option<&Value>) -> Result<bool, InputError> {
        let start = self.resolved.plan.held_before;
        let Some(change) = documents::change(self.recording, name, value, start)? else {
            return Ok(false);
        };
        self.resolved.branch_both_no_later_than(change.first_site);
        self.resolved.plan.edits.extend(change.edits);
        Ok(true)
    }

    fn swap_instructions(&mut self, value: Option<Value>) -> Result<(), InputError> {
        self.branch_at_first_model_call()?;
        let instructions = match value {
            Some(Value::String(text)) => text,
            Some(other) => other.to_string(),
            None => String::new(),
        };
        let placeholders = [WHOLE_PLACEHOLDER, OWN_PLACEHOLDER, WITHOUT_OPENING];
        if placeholders.iter().any(|text| instructions.contains(text)) {
            return Err(InputError::PlaceholderForOneRun);
        }
        self.resolved.plan.instructions = Some(instructions);
        Ok(())
    }

    /// This sets no branch point, because only a rollout can show where a policy first matters.
    fn swap_policy(&mut self, text: String) -> Result<(), InputError> {
        let policy =
            Policy::parse(&text).map_err(|error| InputError::InvalidPolicy(error.to_string()))?;
        self.add_swap_summary("policy", policy.version());
        self.resolved.plan.policy = Some(text);
        Ok(())
    }

    fn swap_model(&mut self, model: String) -> Result<(), InputError> {
        self.branch_at_first_model_call()?;
        self.add_swap_summary("model", &model);
        self.resolved.plan.model = Some(model);
        Ok(())
    }

    /// Makes every model call live, in the control too. If all the model calls are nested in other
    /// sites, such as choosers, the rollouts branch at the site around the first call.
    fn branch_at_first_model_call(&mut self) -> Result<(), InputError> {
        if let Some(start) = self.resolved.start {
            self.resolved.branch_both_no_later_than(start);
            return Ok(());
        }
        let sites = &self.recording.sites;
        let first_top_level_call = sites
            .iter()
            .position(|site| site.kind == SiteKind::Model && site.outer.is_none());
        let first_call = sites.iter().find(|site| site.kind == SiteKind::Model);
        let around_first_call = first_call.and_then(|call| call.outer);
        let site = first_top_level_call
            .or(around_first_call)
            .ok_or(InputError::NoModelCall)?;
        self.resolved.branch_both_no_later_than(site);
        Ok(())
    }

    fn add_change(&mut self, site: usize, action: ChangeAction) {
        self.resolved.plan.add_change(SiteChange { site, action });
        // The control keeps the recorded result at the site, and runs live from the next site.
        self.resolved.control_branch_point = self.resolved.control_branch_point.min(site + 1);
    }

    fn add_summary(&mut self, change: String, asks_about: &'static str) {
        self.resolved.summaries.push(InterventionSummary {
            description: change.clone(),
            change,
            asks_about,
        });
    }

    /// `part` is what is swapped, and `name` is what takes its place.
    fn add_swap_summary(&mut self, part: &str, name: &str) {
        self.resolved.summaries.push(InterventionSummary {
            change: format!("use the {part} {name}"),
            asks_about: "the architecture",
            description: format!("use the {part} {name}"),
        });
    }

    fn check_for_conflicts(&self) -> Result<(), InputError> {
        let changes = &self.resolved.plan.changes;
        let mut changed_sites: Vec<usize> = changes.iter().map(|change| change.site).collect();
        changed_sites.sort_unstable();
        for pair in changed_sites.windows(2) {
            if pair[0] == pair[1] {
                let site = self.key_of(pair[0]).into();
                return Err(InputError::ConflictingInterventions { site });
            }
        }
        Ok(())
    }

    /// Finds a site that must be of one of these kinds. `change` words the intervention for an
    /// error.
    fn find_site(
        &self,
        site_name: &str,
        kinds: &[SiteKind],
        change: &'static str,
    ) -> Result<usize, ReplayError> {
        let index = self.recording.find_site(site_name)?;
        let site = &self.recording.sites[index];
        if !kinds.contains(&site.kind) {
            let error = InputError::WrongSiteKind {
                site: site.key.clone(),
                kind: site.kind,
                change,
            };
            return Err(error.into());
        }
        Ok(index)
    }

    fn site_that_chose(&self, call_index: usize) -> Result<usize, InputError> {
        let site = self.recording.site_that_chose(call_index);
        site.ok_or_else(|| InputError::NoDecisionForCall {
            site: self.key_of(call_index).into(),
        })
    }

    /// Finds a decision or a model call. A tool call stands for the one that chose it.
    fn find_decision(&self, site_name: &str) -> Result<usize, ReplayError> {
        let kinds = [SiteKind::Decision, SiteKind::Model, SiteKind::Tool];
        let site = self.find_site(site_name, &kinds, "started from")?;
        if self.recording.sites[site].kind == SiteKind::Tool {
            return Ok(self.site_that_chose(site)?);
        }
        Ok(site)
    }

    fn check_changes_follow_start(&self) -> Result<(), InputError> {
        let plan = &self.resolved.plan;
        match plan.first_changed_site() {
            Some(changed) if changed < plan.held_before => Err(InputError::ChangeBeforeStart {
                site: self.key_of(plan.held_before).into(),
                changed: self.key_of(changed).into(),
            }),
            _ => Ok(()),
        }
    }

    fn key_of(&self, site: usize) -> &'a str {
        &self.recording.sites[site].key
    }
}

/// The text `error:CLASS` makes the call fail. Any other value is the call's result.
fn parse_tool_result(value: Value) -> Result<StepResult, InputError> {
    let Some(class_name) = value.as_str().and_then(|text| text.strip_prefix("error:")) else {
        return Ok(value.into());
    };
    let Some(class) = ErrorClass::parse(class_name.trim()) else {
        let typed = class_name.into();
        return Err(InputError::UnknownErrorClass { typed });
    };
    let error = RecordedError {
        kind: None,
        class,
        message: format!("a {class} error"),
    };
    Ok(error.into())
}
