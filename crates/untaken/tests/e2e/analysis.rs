//! The commands that read stored runs and answer questions about them.

mod cohorts;
mod diff;
mod doctor;
mod gate;
mod notes;
mod reading;
mod retrievals;
mod sql;
mod stories;
mod whatif;
