//! Applies the current settings to a run that was stored under earlier settings.
//!
//! A revision can declare effects, fill in a missing cost, and mask more values. It never unmasks a
//! value, and never changes a cost that the run already has, unless that is an estimate.

mod cost;
mod earlier_masks;
mod effects;
mod masking;
mod state;

pub use self::cost::{fill_in_cost, keep_stored_cost, may_gain_cost};
pub use self::earlier_masks::keep_earlier_masks;
pub use self::masking::mask_stored_run;
