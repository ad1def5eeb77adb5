//! The commands that read stored runs and answer questions about them.

mod cohorts;
mod conversations;
mod diff;
mod doctor;
mod explain;
mod findings;
mod gate;
mod lists;
mod note_command;
mod notes;
mod reading;
mod retrievals;
mod search;
mod sql;
mod stories;
mod whatif;
