//! What the server has acknowledged survives kills, failing storage, damage and a loss of power.
//!
//! By default these tests are short. For the full ones set `UNTAKEN_KILLS=200` and
//! `UNTAKEN_FAULT_STEP=1`.

pub(crate) mod api;
mod backup;
#[cfg(unix)]
mod catalog;
mod damage;
#[cfg(target_os = "linux")]
mod faults;
mod idle_clients;
mod kills;
mod oracle;

fn number_from_environment(name: &str, default: u64) -> u64 {
    match std::env::var(name) {
        Ok(value) => value.parse().unwrap(),
        Err(_) => default,
    }
}
