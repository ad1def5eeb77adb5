//! Records what an agent did, what else it could have done, and who permitted it, for an Untaken server.
//!
//! ```no_run
//! use untaken_sdk::{Candidate, Decision, Effect, Failure, Policy, Tool, Workflow};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let _untaken = untaken_sdk::init();
//! let search = Tool::new("search_kb", Effect::Read);
//! let support = Workflow::new("support").policy(Policy::load("policy.toml")?);
//!
//! support.run("I was charged twice", || {
//!     let candidates = [Candidate::new("query_db").score(0.9), Candidate::new("search_kb").score(0.7)];
//!     let choice = Decision::new("find-charge", candidates).decide();
//!     search.call(serde_json::json!({ "topic": "refunds" }), |_| Ok::<_, Failure>(choice.name().map(String::from)))
//! })?;
//! # Ok(())
//! # }
//! ```
//!
//! Recording never fails, blocks on the network or grows without bound. The only errors are a policy's.

#![warn(missing_docs)]

mod approval;
mod carrier;
mod decision;
mod delivery;
mod draw;
mod error;
mod model;
mod observation;
mod progress;
mod replay;
mod scope;
mod settings;
mod span;
mod tool;
mod value;
mod workflow;

pub use untaken_vocabulary::policy::{Fired, Limit, Policy, PolicyError, Rejection};
pub use untaken_vocabulary::{
    Candidate, DecisionKind, Effect, ErrorClass, PolicyOutcome, RejectionReason, Status,
};

pub use self::approval::{Answer, BadToken, Request};
pub use self::carrier::{Carrier, Context, run_id};
pub use self::decision::{Choice, Decision, Envelope, Pick};
pub use self::delivery::{Guard, flush, init};
pub use self::draw::{now, random};
pub use self::error::{Error, Failure};
pub use self::model::{Model, Reply};
pub use self::observation::{Observation, consume};
pub use self::progress::{iteration, outcome, recover};
pub use self::replay::{is_replaying, serve_rollouts};
pub use self::settings::{Payloads, Settings};
pub use self::tool::{Note, Tool, Verdict, annotate};
pub use self::workflow::Workflow;
