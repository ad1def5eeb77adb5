//! The operations, grouped by subject.

pub(crate) mod admin;
pub(crate) mod cohorts;
pub(crate) mod conversation;
pub(crate) mod doctor;
pub(crate) mod erase;
pub(crate) mod evidence;
pub(crate) mod exchanges;
pub(crate) mod experiments;
pub(crate) mod explain;
pub(crate) mod export_otlp;
pub(crate) mod findings;
pub(crate) mod gate;
pub(crate) mod lists;
pub(crate) mod maintain;
pub(crate) mod model_sends;
pub(crate) mod notes;
pub(crate) mod payloads;
pub(crate) mod retention;
pub(crate) mod runs;
pub(crate) mod sample;
pub(crate) mod search;
pub(crate) mod selection;
pub(crate) mod sql;
pub(crate) mod tokens;
pub(crate) mod whatif;
