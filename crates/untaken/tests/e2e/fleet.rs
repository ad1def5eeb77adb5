//! The store on real PostgreSQL and S3 servers, which each test starts on loopback.
//! CONTRIBUTING.md says how to run these tests.

mod agreement;
#[cfg(feature = "ballista")]
mod ballista;
mod deferral;
mod faults;
mod findings;
mod migration;
mod objects;
#[cfg(target_os = "linux")]
mod sandbox;
pub(crate) mod services;
mod shards;
mod starting;
pub(crate) mod suite;
mod watch;

use std::time::{Duration, Instant};

const MAX_WAIT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Polls until the condition holds. `description` completes "gave up waiting until".
#[track_caller]
fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let started_at = Instant::now();
    while !condition() {
        assert!(
            started_at.elapsed() < MAX_WAIT,
            "gave up waiting until {description}"
        );
        std::thread::sleep(POLL_INTERVAL);
    }
}
