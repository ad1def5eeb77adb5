//! Recording agents, replaying them, and gating on the replays.

mod agents;
mod blame;
mod blame_context;
mod cases;
mod demo;
mod fixtures;
mod interventions;
mod on_server;
mod policies;
#[cfg(target_os = "linux")]
mod sandbox;
mod sdk;
mod without_code;
