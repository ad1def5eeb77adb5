//! The server is killed at random while it ingests, settles, samples, expires and erases.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::oracle::{Oracle, SAMPLING, pays, post};
use crate::harness::Folder;

#[test]
fn after_many_kills_each_acknowledged_span_is_there_once_and_the_counts_and_the_ledger_agree() {
    let (folder, oracle, next) = (Folder::new(), Oracle::default(), AtomicU64::new(1));
    let (kills, mut random) = (
        super::setting("UNTAKEN_KILLS", 12) / 2,
        StdRng::seed_from_u64(8),
    );
    for (retention, expires) in [("payloads = '1s'", false), ("hot = '1s'", true)] {
        folder.write(
            "data/untaken.toml",
            format!("{SAMPLING}[retention]\n{retention}"),
        );
        for _ in 0..kills {
            let server = folder.serve();
            let address = &server.address.clone();
            // A routine run is forgotten when it expires, so a repeat of it would rightly count again.
            let runs = || {
                std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                    .filter(|&run| pays(run) || !expires)
            };
            let paced = |is_done| {
                std::thread::sleep(Duration::from_millis(30));
                is_done
            };
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    oracle.retry(address) && runs().all(|run| paced(oracle.send(address, run)))
                });
                scope.spawn(|| runs().all(|run| paced(oracle.send(address, run))));
                scope.spawn(|| {
                    while paced(post(address, "/api/v1/maintain", "") && oracle.erase_one(address))
                    {
                    }
                });
                std::thread::sleep(Duration::from_millis(random.random_range(20..1500)));
                drop(server);
            });
        }
        folder.write("data/untaken.toml", SAMPLING);
        oracle.check(&folder, &folder.serve(), expires);
    }
    assert!(next.into_inner() > 2 * kills, "nothing was sent");
}
