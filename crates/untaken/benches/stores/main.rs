//! Measures the real binary on large stores, which an agent on the Rust SDK fills through a server.
//!
//! The argument `findings` measures those, on a million runs or on as many as the next argument says.
#![expect(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod findings;
mod sampling;
mod store;
mod whole_store_commands;

use std::net::TcpListener;

use untaken_sdk::{Payloads, Settings};

use self::store::Store;

fn main() {
    // The SDK is set up once for the process, so every store's server listens on the same port.
    let free_address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let _sdk = Settings::default()
        .endpoint(format!("http://{free_address}"))
        .payloads(Payloads::Always)
        .init();

    if std::env::args().any(|argument| argument == "findings") {
        let runs = std::env::args().find_map(|argument| argument.parse().ok());
        findings::report(&Store::new(free_address), runs.unwrap_or(1_000_000));
    } else {
        whole_store_commands::report(&Store::new(free_address));
        println!();
        sampling::report(&Store::new(free_address));
    }
}
