//! The server is killed at random while it ingests, settles, samples, expires and erases.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::api::try_post;
use super::number_from_environment;
use super::oracle::{Oracle, SAMPLING, makes_payment};
use crate::harness::{Address, Folder};

const PAUSE_BETWEEN_REQUESTS: Duration = Duration::from_millis(30);

#[test]
fn after_many_kills_each_acknowledged_span_is_there_once_and_the_counts_and_the_ledger_agree() {
    let folder = Folder::new();
    let kills_per_phase = number_from_environment("UNTAKEN_KILLS", 12) / 2;
    let mut random = StdRng::seed_from_u64(8);
    let mut load = Load {
        oracle: Oracle::default(),
        next_run: AtomicU64::new(1),
        sends_only_payments: false,
    };
    let mut kill_repeatedly = |load: &Load, retention: &str| {
        folder.write(
            "data/untaken.toml",
            format!("{SAMPLING}[retention]\n{retention}"),
        );
        for _ in 0..kills_per_phase {
            load.serve_and_kill(
                &folder,
                Duration::from_millis(random.random_range(20..1500)),
            );
        }
        folder.write("data/untaken.toml", SAMPLING);
    };

    kill_repeatedly(&load, "payloads = '1s'");
    load.oracle.check(&folder, &folder.serve());

    // A routine run is forgotten when it expires, so a repeat of it would rightly count again.
    load.sends_only_payments = true;
    kill_repeatedly(&load, "hot = '1s'");
    load.oracle.check_after_expiry(&folder, &folder.serve());

    assert!(
        load.next_run.into_inner() > 2 * kills_per_phase,
        "nothing was sent"
    );
}

/// Clients that go on until a request of theirs is not acknowledged.
struct Load {
    oracle: Oracle,
    next_run: AtomicU64,
    sends_only_payments: bool,
}

impl Load {
    fn serve_and_kill(&self, folder: &Folder, lifetime: Duration) {
        let server = folder.serve();
        let address = server.address.clone();
        thread::scope(|scope| {
            scope.spawn(|| {
                if self.oracle.resend_unacknowledged(&address) {
                    self.send_new_runs(&address);
                }
            });
            scope.spawn(|| self.send_new_runs(&address));
            scope.spawn(|| self.maintain_and_erase(&address));
            thread::sleep(lifetime);
            drop(server);
        });
    }

    fn send_new_runs(&self, address: &Address) {
        loop {
            let run = self.next_run.fetch_add(1, Ordering::Relaxed);
            if self.sends_only_payments && !makes_payment(run) {
                continue;
            }
            if !self.oracle.send(address, run) {
                return;
            }
            thread::sleep(PAUSE_BETWEEN_REQUESTS);
        }
    }

    fn maintain_and_erase(&self, address: &Address) {
        while try_post(address, "/api/v1/maintain", "") && self.oracle.erase_one(address) {
            thread::sleep(PAUSE_BETWEEN_REQUESTS);
        }
    }
}
