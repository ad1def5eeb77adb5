//! The store on real PostgreSQL and S3 servers, which each test starts on loopback. CONTRIBUTING.md says how to run
//! these.

#[cfg(feature = "ballista")]
mod ballista;
mod faults;
mod moving;
mod objects;
mod sandbox;
pub(crate) mod services;
mod starting;
pub(crate) mod suite;

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::harness::{JSON, Server};

#[track_caller]
pub(crate) fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(
            began.elapsed() < Duration::from_secs(120),
            "gave up waiting until {what}"
        );
        std::thread::sleep(Duration::from_millis(100));
    }
}

#[track_caller]
fn ask(node: &Server, route: &str, body: Value) -> Value {
    node.post(
        &format!("/api/v1/{route}"),
        &[JSON, node.owner()],
        body.to_string(),
    )
    .says(200, "")
    .json()
}
