//! The tools' arguments. The names and doc comments here are published in the tools' schemas.

use schemars::JsonSchema;
use serde::Deserialize;
use untaken_findings::FindingState;
use untaken_model::{RejectionReason, RunPrefix, Status};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Find {
    pub(super) workflow: Option<String>,
    /// A conversation's id.
    pub(super) session: Option<String>,
    pub(super) status: Option<Status>,
    /// A length of time such as 2h or 7d, or a UTC date or time.
    pub(super) since: Option<String>,
    pub(super) until: Option<String>,
    /// It attempted this action.
    pub(super) action: Option<String>,
    /// It rejected a candidate for this reason.
    pub(super) reason: Option<RejectionReason>,
    /// A note has this label, such as `wrong`.
    pub(super) label: Option<String>,
    /// The id of a finding that it is in.
    pub(super) finding: Option<String>,
    /// A record that it touched, as `kind:id`.
    pub(super) entity: Option<String>,
    /// A whole value that it held, such as an email or an order number.
    pub(super) find: Option<String>,
    /// At most 50. By default, 20.
    pub(super) limit: Option<u32>,
    /// How many to leave out from the start.
    pub(super) offset: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Show {
    /// A run's id, or its start.
    pub(super) run: RunPrefix,
    /// Where to go on, after an answer that was cut.
    pub(super) from_line: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadConversation {
    /// A run's id, or its start.
    pub(super) run: RunPrefix,
    /// Read the run's whole session, 50 runs at a time.
    #[serde(default)]
    pub(super) session: bool,
    /// How many of the session's runs to skip.
    #[serde(default)]
    pub(super) first_run: usize,
    /// Where to go on, after an answer that was cut.
    pub(super) from_line: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TwoRuns {
    pub(super) a: RunPrefix,
    pub(super) b: RunPrefix,
    /// Where to go on, after an answer that was cut.
    pub(super) from_line: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TwoCohorts {
    /// COLUMN=GLOB terms over the table `runs`, joined by commas, such as `workflow=support,release=1.4.*,since=7d`.
    pub(super) a: String,
    pub(super) b: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Describe {
    /// With none, the tables are listed.
    pub(super) table: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Search {
    /// Words and "quoted phrases", which must all occur. Case and accents do not matter.
    pub(super) text: String,
    /// Search the system prompt too.
    #[serde(default)]
    pub(super) instructions: bool,
    pub(super) workflow: Option<String>,
    /// A conversation's id.
    pub(super) session: Option<String>,
    pub(super) status: Option<Status>,
    /// A length of time such as 2h or 7d, or a UTC date or time.
    pub(super) since: Option<String>,
    pub(super) until: Option<String>,
    /// It attempted this action.
    pub(super) action: Option<String>,
    /// A note has this label, such as `wrong`.
    pub(super) label: Option<String>,
    /// The cursor of an earlier answer, to go on from there.
    pub(super) after: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct FindFindings {
    /// A finding's id, or its start, to show that one.
    pub(super) id: Option<String>,
    /// By default, `open`.
    pub(super) state: Option<FindingState>,
    pub(super) workflow: Option<String>,
    /// Where to go on, after an answer that was cut.
    pub(super) from_line: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Explain {
    /// A finding's id, or COLUMN=GLOB terms joined by commas, such as `labels=wrong` or `action=issue_refund`.
    pub(super) selector: String,
    /// Such terms that limit both those runs and the ones that they are compared with, such as `since=7d`.
    pub(super) among: Option<String>,
}
