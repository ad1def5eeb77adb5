//! Reading runs as the turns of their sessions.

use serde_json::json;
use untaken_model::RunId;
use untaken_store::{OverviewFilter, ScanOptions};
use untaken_testkit::spans::{Span, agent};

use crate::test_store::{TestStore, run_id};

/// Runs 1 to 60 are in six sessions and in none, by their numbers modulo seven. They are stored in
/// the opposite order to that in which they began, and the last few have not settled.
fn store_with_scattered_sessions() -> TestStore {
    let store = TestStore::new();
    for number in (1..=60).rev() {
        let mut root = agent().in_run(number).during(number, number + 1);
        if number % 7 != 0 {
            root = root.with(json!({ "gen_ai.conversation.id": format!("chat-{}", number % 7) }));
        }
        store.append(&[root]);
        if number % 20 == 10 {
            store.settle();
        }
    }
    store
}

/// In the order of their first runs.
fn read_sessions(store: &TestStore, options: &ScanOptions<'_>, max_bytes: u64) -> Vec<Vec<RunId>> {
    let mut sessions: Vec<Vec<RunId>> = Vec::new();
    let snapshot = store.store.engine.snapshot(&store.tenant).unwrap();
    let result = snapshot.visit_sessions(options, max_bytes, |turn| {
        if turn.is_first {
            sessions.push(Vec::new());
        }
        sessions.last_mut().unwrap().push(turn.run.run_id);
        std::ops::ControlFlow::Continue(())
    });
    result.unwrap();
    sessions.sort();
    sessions
}

fn session_of(first: u64) -> Vec<RunId> {
    (first..=60).step_by(7).map(run_id).collect()
}

#[test]
fn each_session_comes_whole_and_in_order_however_little_memory_there_is() {
    let store = store_with_scattered_sessions();
    let mut expected: Vec<_> = (1..7).map(session_of).collect();
    expected.extend(session_of(7).into_iter().map(|alone| vec![alone]));
    // Room for everything, for two sessions, for part of one, and for nothing.
    for max_bytes in [u64::MAX, 30_000, 5000, 1] {
        let sessions = read_sessions(&store, &ScanOptions::default(), max_bytes);
        assert_eq!(sessions, expected, "in {max_bytes} bytes");
    }
}

#[test]
fn a_filter_keeps_every_turn_of_a_session_in_which_it_keeps_one() {
    let store = store_with_scattered_sessions();
    let options = ScanOptions {
        filter: Some(OverviewFilter {
            columns: Vec::new(),
            keeps: Box::new(|run, _arrived_at| [run_id(9), run_id(14)].contains(&run.run_id)),
        }),
        ..ScanOptions::default()
    };
    let sessions = read_sessions(&store, &options, u64::MAX);
    assert_eq!(sessions, [session_of(2), vec![run_id(14)]]);
}
