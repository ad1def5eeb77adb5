//! Applies the current settings to a run that was stored under earlier settings.
//!
//! A revision can declare effects, fill in a missing cost, and mask more values. It never unmasks a
//! value, and never changes a cost that the run already has.

mod cost;
mod earlier_masks;
mod effects;
mod masking;

pub use self::cost::price;
pub use self::earlier_masks::keep_masks;
pub use self::masking::mask;
