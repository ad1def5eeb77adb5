//! The errors that end a whole experiment. What ends only one rollout is in [`crate::reasons`].

use std::fmt;

use untaken_vocabulary::{ClosedSet, ErrorClass};

use crate::outcome::Departure;
use crate::reasons::{CrashReason, JudgeError, MissingPrompt, ProcessFault, UnsupportedReason};
use crate::sandbox_denial::SandboxDenial;
use crate::site::{Site, SiteKind};

const MAX_LISTED_SITES: usize = 80;

#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    /// The user's input is at fault.
    #[error(transparent)]
    Invalid(#[from] InputError),
    /// Nothing could be measured.
    #[error(transparent)]
    Undetermined(#[from] MeasurementError),
}

/// A mistake in the fixture, the interventions, the definition of "bad" or the command.
#[derive(Debug, thiserror::Error)]
pub enum InputError {
    // In the fixture.
    #[error("the value of {site} must be a list of names")]
    MalformedDecision { site: String },
    #[error("a `shares` in `turns[{turn}]` refers to more than the earlier turns have")]
    BrokenRepeat { turn: usize },

    // In the name of a site.
    #[error("`{typed}` is not a site of this run. Its sites are:{sites}")]
    UnknownSite { typed: String, sites: SiteList },
    #[error("`{typed}` names several sites. Give one of:{sites}")]
    AmbiguousSite { typed: String, sites: SiteList },

    // In an intervention.
    #[error("{site} is a {kind}, which cannot be {change}")]
    WrongSiteKind {
        site: String,
        kind: SiteKind,
        /// What the user tried to do, such as "resampled".
        change: &'static str,
    },
    #[error("{site} has two interventions")]
    ConflictingInterventions { site: String },
    #[error("this run calls no model")]
    NoModelCall,
    #[error("no decision selected {site}; name the decision itself")]
    NoDecisionForCall { site: String },
    #[error("the app's own router made {site}, and only reports it")]
    DecidedByRouter { site: String },
    #[error("`{name}` was not open at {site}. These were: {}", .open.join(", "))]
    CandidateNotOpen {
        name: String,
        site: String,
        open: Vec<String>,
    },
    #[error("`{typed}` is not one of the error classes: {}", error_class_names())]
    UnknownErrorClass { typed: String },
    #[error("{0}")]
    InvalidPolicy(String),
    #[error(
        "{site} cannot be resampled: only a chooser, a model, a random number or a simulator \
         can be resampled"
    )]
    CannotResample { site: String },
    #[error("{site} is inside {outer}, which is replayed as one step; name that step instead")]
    SiteIsNested { site: String, outer: String },
    #[error("{site} ran in another process, which this replay does not start")]
    SiteIsRemote { site: String },

    #[error("--from {site} comes after {changed}, which an intervention changes")]
    ChangeBeforeStart { site: String, changed: String },
    #[error("no prompt of this run holds the text of `{name}` in a form that can be changed")]
    DocumentNotInPrompt { name: String },
    #[error("this run has other retrievals besides `{name}`; name the documents themselves")]
    AmbiguousRetrieval { name: String },
    #[error(
        "placeholders in new instructions are filled in only by `replay --where`; for one run, \
         give the whole text"
    )]
    PlaceholderForOneRun,
    #[error("the prompt of {site} holds nothing that the edits change")]
    EditsNotInPrompt { site: String },

    // In what is asked of a replay without the agent's code.
    #[error(
        "a policy is applied by the SDK in your code, {NEEDS_COMMAND}, or use `untaken whatif`"
    )]
    PolicyNeedsCode,
    #[error("{site} is up to your code, {NEEDS_COMMAND}")]
    SiteNeedsCode { site: String },
    #[error(
        "every model call of this run is inside a chooser or a tool of your code, {NEEDS_COMMAND}"
    )]
    ModelCallsNeedCode,
    #[error(
        "no later prompt holds the value of {site} in a form that can be changed. What becomes of \
         it is up to your code, {NEEDS_COMMAND}"
    )]
    ChangeNotInPrompt { site: String },
    #[error("the first call to {host} failed: {message}{hint}")]
    EndpointRefused {
        host: String,
        /// It quotes the provider's own.
        message: String,
        hint: String,
    },

    #[error(transparent)]
    Change(#[from] ChangeError),

    // In the definition of a bad outcome.
    #[error("{site} is a {kind}, and only a tool call can be repeated")]
    RepeatsNeedsTool { site: String, kind: SiteKind },
    #[error("the expression is over {max_bytes} bytes")]
    ExpressionTooLong { max_bytes: usize },
    /// The message is the CEL parser's.
    #[error("{0}")]
    InvalidExpression(String),
    #[error("--bad cannot be evaluated on the recorded run: {0}")]
    CannotJudgeRecordedRun(JudgeError),
    #[error(
        "the recorded run is not bad, where bad means: {definition}. Say what went wrong with \
         --repeats TOOL or --bad EXPRESSION"
    )]
    RecordedRunIsNotBad { definition: String },

    // In the command.
    #[error(
        "`{program}` served no rollout: {fault}\nThe command must be an SDK's runner, such as \
         `python -m untaken app:handle`"
    )]
    NotARunner {
        program: String,
        fault: ProcessFault,
    },
}

/// Why a change cannot be tried on the selected runs.
#[derive(Debug, thiserror::Error)]
pub enum ChangeError {
    #[error("say what to try: --context instructions=@FILE, --drop DOCUMENT or --model NAME")]
    NoChange,
    #[error("only `instructions`, documents and the model can be changed in many runs at once")]
    NotForHistory,
    #[error("the new instructions must be text")]
    InstructionsNotText,
    #[error(
        "the new instructions have the variable `{0}`, which cannot be filled in. Take its \
         sentence out: what differs from run to run is kept, and `{{{{per_run}}}}` says where"
    )]
    UnfilledVariable(String),
    #[error(
        "the selected runs had different instructions, so it cannot be told what the new ones \
         replace. Select one agent and release, or add to each run's own with `{{{{instructions}}}}`"
    )]
    DifferentInstructions,
    #[error("no prompt at a consequential decision has `{name}`{}", list_known(.known))]
    UnknownDocument { name: String, known: Vec<String> },
    #[error("give `{{{{instructions}}}}` or `{{{{per_run}}}}`, not both")]
    BothPlaceholders,
    #[error(
        "`{{{{without {0}}}}}` must name a part of a sentence that all the runs share, and that the \
         new instructions lack"
    )]
    NothingToLeaveOut(String),
    #[error("the change leaves every prompt as it was")]
    NothingChanges,
    #[error("the first run needs {needed} model calls; raise --model-calls, or lower -n")]
    TooFewCalls { needed: u32 },
}

fn list_known(names: &[String]) -> String {
    if names.is_empty() {
        return ", or any other retrieved document".into();
    }
    format!(". They have: {}", names.join(", "))
}

impl From<ChangeError> for ReplayError {
    fn from(error: ChangeError) -> Self {
        Self::Invalid(error.into())
    }
}

/// Why an experiment whose input is valid could measure nothing.
#[derive(Debug, thiserror::Error)]
pub enum MeasurementError {
    #[error("the run's input was not recorded, so it cannot be started again")]
    InputNotRecorded,
    #[error(transparent)]
    PromptNotRecorded(MissingPrompt),
    #[error("the first call to {host} failed: {message}")]
    EndpointFailed { host: String, message: String },
    #[error("no stored run of an agent matches")]
    NoRunSelected,
    #[error("none of the selected runs can be asked again: {}", .reasons.join("; "))]
    NoRunToAsk { reasons: Vec<String> },
    #[error("nothing was replayed")]
    NothingReplayed,
    #[error("the code no longer follows the record: {0}")]
    CodeDeparts(Departure),
    #[error("{CANNOT_REPLAY}: {0}")]
    ReplayUnsupported(UnsupportedReason),
    #[error("{CANNOT_REPLAY}: {0}")]
    ReplayCrashed(CrashReason),
    #[error("the SDK's record of a rollout is broken: {0}")]
    UndecodableExport(String),
    #[error("`{program}` served no rollout: {fault}\nBefore that, {denial}")]
    SandboxStoppedStartup {
        program: String,
        fault: ProcessFault,
        denial: SandboxDenial,
    },
}

const NEEDS_COMMAND: &str = "which --model-url does not run. Give your agent's command after `--`";
const CANNOT_REPLAY: &str = "the record could not be replayed";

fn error_class_names() -> String {
    let names: Vec<&str> = ErrorClass::ALL
        .iter()
        .map(|class| class.as_str())
        .filter(|name| *name != "other")
        .collect();
    names.join(", ")
}

/// Some sites, which an error lists one to a line.
#[derive(Debug)]
pub struct SiteList(Vec<String>);

impl SiteList {
    pub(crate) fn add_document(&mut self, name: &str) {
        self.0.push(format!("document {name}"));
    }
}

/// The model calls of a run differ only in their numbers, so each is listed with what it chose.
fn describe_site(site: &Site) -> String {
    let line = format!("{:9}{}", site.kind.as_str(), site.key);
    let result = site.recorded_result();
    let chosen = result.chosen_names();
    if site.kind != SiteKind::Model || chosen.is_empty() {
        return line;
    }
    format!("{line}, which chose {}", chosen.join(", "))
}

impl<'a> FromIterator<&'a Site> for SiteList {
    fn from_iter<I: IntoIterator<Item = &'a Site>>(sites: I) -> Self {
        Self(sites.into_iter().map(describe_site).collect())
    }
}

impl fmt::Display for SiteList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for line in self.0.iter().take(MAX_LISTED_SITES) {
            write!(f, "\n  {line}")?;
        }
        if self.0.len() > MAX_LISTED_SITES {
            write!(f, "\n  and {} more", self.0.len() - MAX_LISTED_SITES)?;
        }
        Ok(())
    }
}
