//! Creates, finds and replays regression cases.
//!
//! A regression case is a folder with two files. `fixture.json` is a recorded run, and also the
//! baseline that a replay must repeat. `case.toml` has the rules that the replay must keep, and
//! says how to play it.
//!
//! - [`create_case`] writes a new case from a fixture.
//! - [`find_cases`] and [`Case::load`] read the cases in a folder.
//! - A [`CaseRunner`] replays them through the user's code, and reports on each.
//! - If a case has changed, its new behaviour is saved as a pending baseline, which waits for
//!   [`accept_pending`] or [`reject_pending`].
//!
//! This crate prints nothing, and knows nothing of the store.

mod case;
mod choosers;
mod confinement;
mod create;
mod error;
mod files;
mod folder;
mod model_case;
mod outcome;
mod rollout_check;
mod rollout_config;
mod runner;
mod side_effects;
mod stop;
mod trial;

pub use self::case::Case;
pub use self::confinement::Confinement;
pub use self::create::{CreatedCase, create_case, format_settings, has_case, save_case};
pub use self::error::{CaseError, CaseWarning, FileFault};
pub use self::files::{
    RulesFile, format_fixture, read_fixture, read_interventions, read_policy_text, read_rules,
    read_text, runs_of_fixture, write_fixture,
};
pub use self::folder::{
    FIXTURE_FILE, SETTINGS_FILE, accept_pending, as_cases_folder, find_cases, find_shared_rules,
    reject_pending,
};
pub use self::model_case::ModelCase;
pub use self::outcome::{CaseOutcome, CaseState};
pub use self::rollout_config::RolloutConfig;
pub use self::runner::{CaseModelReport, CaseRunner, CaseRunnerOptions, SuiteReport};
pub use self::side_effects::SideEffects;
pub use self::stop::describe_end;
