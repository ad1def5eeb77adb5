//! What the webhook is told of a finding.

use serde::{Deserialize, Serialize};
use untaken_model::Text;

use crate::finding::{Finding, FindingId};
use crate::signal::{SignalKind, Subject};
use crate::wording::title;

pub enum FindingNews {
    Opened(Finding),
    Reopened(Finding),
    Withdrawn(WithdrawnFinding),
}

impl FindingNews {
    pub fn finding_id(&self) -> &FindingId {
        match self {
            Self::Opened(finding) | Self::Reopened(finding) => &finding.id,
            Self::Withdrawn(finding) => &finding.id,
        }
    }

    pub fn title(&self) -> &str {
        match self {
            Self::Opened(finding) | Self::Reopened(finding) => &finding.title,
            Self::Withdrawn(finding) => &finding.title,
        }
    }
}

/// A finding that was announced, and that its runs did not bear out when they were checked again.
/// The fields' names are a stored format.
#[derive(Serialize, Deserialize)]
pub struct WithdrawnFinding {
    pub id: FindingId,
    pub kind: SignalKind,
    pub subject: Text,
    pub workflow: Option<Text>,
    pub title: String,
}

impl WithdrawnFinding {
    pub fn new(id: FindingId, workflow: Option<Text>, mut subject: Subject) -> Self {
        // The finding may have gone because its error's wording had to be masked further.
        if subject.kind == SignalKind::FailingTool {
            subject.detail = None;
        }
        Self {
            id,
            title: title(workflow.as_deref(), &subject),
            kind: subject.kind,
            subject: subject.name,
            workflow,
        }
    }
}
