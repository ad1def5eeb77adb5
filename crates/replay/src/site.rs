//! A site is one boundary that a recorded run crossed: a decision, a model call, a tool call and so
//! on.
//!
//! An SDK names a site by a path such as `support/research#1/search#2`. That is the second `search`
//! inside the first `research` of the workflow `support`.

use std::fmt;

use serde_json::Value;
use untaken_assembly::fixture::{RecordedStep, StepRequest};
use untaken_vocabulary::{Effect, Picker};

use crate::protocol::StepResult;

pub struct Site {
    /// The index of the turn that the site belongs to.
    pub turn: usize,
    /// The name of the decision or the tool. See [`bare_name`].
    pub name: String,
    /// The site's path. In a conversation of several turns, the turn's number comes first: `2:`.
    pub key: String,
    pub kind: SiteKind,
    pub step: RecordedStep,
    /// The index of the site that this one is nested in. If the outer site is answered from the
    /// recording, its code does not run, and this site is never reached.
    pub(crate) outer: Option<usize>,
    /// True if the step ran in another process, which a replay may never start.
    pub(crate) is_remote: bool,
    /// True if the fixture lacks the step's result.
    pub(crate) lacks_result: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SiteKind {
    Decision,
    Model,
    Tool,
    /// An observation: a document or another value that the agent read.
    Context,
    Approval,
    Clock,
    Random,
}

impl SiteKind {
    pub(crate) fn of(step: &RecordedStep) -> Self {
        match step.asked {
            StepRequest::Decision { .. } => Self::Decision,
            StepRequest::Model(_) => Self::Model,
            StepRequest::Tool { .. } => Self::Tool,
            StepRequest::Context => Self::Context,
            StepRequest::Approval { .. } => Self::Approval,
            StepRequest::Clock => Self::Clock,
            StepRequest::Random => Self::Random,
        }
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Decision => "decision",
            Self::Model => "model",
            Self::Tool => "tool",
            Self::Context => "context",
            Self::Approval => "approval",
            Self::Clock => "clock",
            Self::Random => "random",
        }
    }
}

impl fmt::Display for SiteKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl Site {
    pub(crate) fn recorded_result(&self) -> StepResult {
        StepResult {
            value: self.step.value.clone(),
            messages: self.step.messages.clone(),
            error: self.step.error.clone(),
            ..StepResult::default()
        }
    }

    pub(crate) fn parent_path(&self) -> &str {
        parent_path(&self.step.site)
    }

    /// For a model call, the path under which the tool calls that it asks for are made.
    pub(crate) fn loop_path(&self) -> &str {
        let (parent, own_name) = split_path(&self.step.site);
        if own_name == self.name {
            parent
        } else {
            parent_path(parent)
        }
    }

    /// True for a call that was let through and may have changed something.
    pub(crate) fn is_write(&self) -> bool {
        match self.step.asked {
            StepRequest::Tool { effect, denied, .. } => !denied && effect != Effect::Read,
            _ => false,
        }
    }

    /// True for a decision that a model made. The recording has that choice twice: in the model
    /// call, and in this decision around the call. Only the model call can be replayed or changed.
    pub(crate) fn is_model_decision(&self) -> bool {
        matches!(
            self.step.asked,
            StepRequest::Decision {
                picker: Picker::Model,
                ..
            }
        )
    }
}

/// The last part of a site's path, without its number. An adapter's model call that chooses a tool
/// goes by the name of the decision around it.
pub fn bare_name(path: &str) -> &str {
    let (parent, name) = split_path(path);
    let (_, parent_name) = split_path(parent);
    if name == "model" && parent_name == "choose_tool" {
        "choose_tool"
    } else {
        name
    }
}

/// Splits a path into its parent's path and its own name. `support/research#1/search#2` gives
/// `support/research#1` and `search`.
pub(crate) fn split_path(path: &str) -> (&str, &str) {
    let unnumbered = match path.rsplit_once('#') {
        Some((before_number, _)) => before_number,
        None => path,
    };
    match end_of_parent(unnumbered) {
        Some(slash) => (&unnumbered[..slash], &unnumbered[slash + 1..]),
        None => ("", unnumbered),
    }
}

/// The offset of the slash that ends the parent's path. A name can contain slashes itself, so this
/// is the first slash after the parent's number, or the first of all if the parent is the workflow.
fn end_of_parent(unnumbered_path: &str) -> Option<usize> {
    if let Some(number_start) = unnumbered_path.rfind('#')
        && let Some(offset) = unnumbered_path[number_start..].find('/')
    {
        return Some(number_start + offset);
    }
    unnumbered_path.find('/')
}

/// The paths of the steps around this one, from the nearest outwards, without the workflow.
pub(crate) fn ancestor_paths(path: &str) -> impl Iterator<Item = &str> {
    let parents =
        std::iter::successors(Some(parent_path(path)), |parent| Some(parent_path(parent)));
    // The workflow is the only part of a path without a number.
    parents.take_while(|parent| parent.contains('#'))
}

fn parent_path(path: &str) -> &str {
    let (parent, _) = split_path(path);
    parent
}

/// A text that is equal for equal calls, whatever the order of the arguments' keys and however
/// their numbers are written.
pub(crate) fn call_signature(name: &str, arguments: &Value) -> String {
    format!("{name} {}", untaken_model::canonical(arguments))
}
