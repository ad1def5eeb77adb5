//! Puts facts about runs into words, so that the terminal, the web pages and MCP all say the same.
//!
//! Nothing here escapes its text. The code that displays the text has to do that.

mod candidates;
mod choices;
pub mod cohorts;
pub mod diff;
pub mod explanation;
mod facts;
pub mod findings;
mod format;
pub mod layout;
pub mod lists;
mod outcomes;
mod permissions;
mod plain_text;
pub mod retention;
mod short_labels;
mod story;
mod summaries;
pub mod whatif;

pub use self::candidates::{describe_rejection, describe_rejection_briefly};
pub use self::choices::{describe_frequency, measured_choices};
pub use self::facts::{
    INFERRED_MARK, describe_measurement, describe_note, describe_rationale, describe_subject,
    inferred_mark,
};
pub use self::format::{
    format_bytes, format_difference, format_duration, format_number, format_score, format_share,
    format_share_of_all, format_time, in_words, join_first_few, pluralize, shorten,
};
pub use self::outcomes::{FINISHED, describe_cost, describe_scores, describe_status, format_cost};
pub use self::permissions::{
    describe_approval, describe_checks, describe_permission, describe_policy_outcome,
    describe_policy_verdict, identity_name, is_paused,
};
pub use self::plain_text::{cell_or_dash, join, shell_quote};
pub use self::short_labels::{LabelledRun, ShortLabel, ShortLabels};
pub use self::story::{
    DocumentLine, KnownState, ModelCallLine, RejectedCandidates, Story, StoryStep,
};
pub use self::summaries::{format_brief_summary, format_json_value, format_summary};
