//! Helpers that the end-to-end tests share. Tests import them from here, not from the submodules.

mod capture;
mod cohort_report;
mod copies;
mod credentials;
mod doc_blocks;
mod files;
mod folder;
mod gate;
mod http;
mod in_process;
mod json;
mod leaks;
mod mcp;
mod output;
mod packages;
mod queries;
mod recorded_agent;
mod server;
mod talk;
mod test_agent;
mod three_runs;
mod waiting;
#[cfg(target_os = "linux")]
mod world;

pub(crate) use capture::Capture;
pub(crate) use cohort_report::measure;
pub(crate) use copies::{copy, copy_of_repository_store, golden};
pub(crate) use credentials::{TlsFiles, token};
pub(crate) use doc_blocks::blocks;
pub(crate) use files::{EXAMPLE, REFUND, files_under, gzip, json_file, repository};
pub(crate) use folder::{Folder, NO_HOT};
pub(crate) use gate::gate;
pub(crate) use http::{JSON, PROTOBUF, Reply, client};
pub(crate) use in_process::{append_spans, apply_retention, test_requester};
pub(crate) use json::{items, text};
pub(crate) use leaks::{assert_hidden, everything};
pub(crate) use output::Output;
pub(crate) use packages::{install_once, python};
pub(crate) use queries::OF_SETTLING;
pub(crate) use recorded_agent::RecordedAgent;
pub(crate) use server::{Address, Server};
pub(crate) use talk::{PRIVATE_WORDS, talk};
pub(crate) use test_agent::agent;
pub(crate) use waiting::eventually;
#[cfg(target_os = "linux")]
pub(crate) use world::World;
