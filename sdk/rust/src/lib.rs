//! Records what an agent did, what else it could have done, and who permitted it, and sends that
//! record to an Untaken server.
//!
//! ```no_run
//! use serde_json::json;
//! use untaken_sdk::{Candidate, Decision, Effect, Failure, Policy, Tool, Workflow};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let _untaken = untaken_sdk::init();
//! let search = Tool::new("search_kb", Effect::Read);
//! let support = Workflow::new("support").policy(Policy::load("policy.toml")?);
//!
//! support.run("I was charged twice", || {
//!     let candidates = [
//!         Candidate::new("query_db").score(0.9),
//!         Candidate::new("search_kb").score(0.7),
//!     ];
//!     let choice = Decision::new("find-charge", candidates).decide();
//!     search.call(json!({ "topic": "refunds" }), |_| {
//!         Ok::<_, Failure>(choice.name().map(String::from))
//!     })
//! })?;
//! # Ok(())
//! # }
//! ```
//!
//! Recording never fails, never blocks on the network, and uses a bounded amount of memory. The
//! only errors that the SDK adds come from policies and their approvals.

#![warn(missing_docs)]

mod annotations;
mod approval;
mod carrier;
mod context;
mod decision;
mod delivery;
mod draw;
mod environment;
mod error;
mod failure;
mod lifecycle;
mod model;
mod note;
mod observation;
mod pending_approval;
mod progress;
mod propagation;
mod redact;
mod replay;
mod resume_token;
mod retrieval;
mod run_context;
mod serialize;
mod settings;
mod span;
mod step_parent;
mod tool;
mod warning;
mod workflow;

pub use untaken_vocabulary::policy::{Fired, Limit, Policy, PolicyError, Rejection};
pub use untaken_vocabulary::{
    Candidate, DecisionKind, Effect, ErrorClass, PolicyOutcome, RejectionReason, Status,
};

pub use self::annotations::{annotate, consume, iteration, outcome, recover};
pub use self::approval::{Answer, Request};
pub use self::carrier::Carrier;
pub use self::context::{Context, run_id};
pub use self::decision::{Choice, Decision, Envelope, Pick};
pub use self::draw::{now, random};
pub use self::environment::is_replaying;
pub use self::error::Error;
pub use self::failure::Failure;
pub use self::lifecycle::{Guard, flush, init};
pub use self::model::{Model, Reply};
pub use self::note::Note;
pub use self::observation::Observation;
pub use self::replay::serve_rollouts;
pub use self::resume_token::BadToken;
pub use self::retrieval::Retrieval;
pub use self::settings::{Payloads, Settings};
pub use self::tool::{Tool, Verdict};
pub use self::workflow::Workflow;
