//! Whatever the store refuses, loses or drops leaves a gap, so that no gate passes on what is left.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use untaken_testkit::spans::{RUN, Span, agent, calls, request, run_id, tool};

use crate::harness::{Folder, JSON, eventually, files_under, gate};

const NEVER_DELETE: &str = "never = 'delete_account'";
const REFUSALS: &str = "SELECT kind FROM gaps WHERE kind = 'refused'";

#[test]
fn a_span_past_a_limit_leaves_a_gap_until_it_is_stored() {
    let folder = Folder::with_config("[limits]\nspans_per_run = 2");
    let third_span = tool(3, "delete_account", json!({}), json!("ok"));
    let late_file = folder.write("late.json", request(&[third_span]));
    folder.import(&calls(1, &["get_order"]));

    folder.run(&["import", &late_file]).fails(2, "");
    gate(&folder, NEVER_DELETE, &[]).prints(3, "refused by this server");
    let story = folder.run(&["show", RUN]).ok();
    assert!(story.contains("cannot be told"), "{story}");
    assert!(!story.contains("no irreversible write"), "{story}");

    folder.write("data/untaken.toml", "");
    folder.run(&["import", &late_file]).ok();
    assert!(folder.rows(REFUSALS).is_empty());
    gate(&folder, NEVER_DELETE, &[]).prints(1, "delete_account");
}

#[test]
fn a_span_with_an_invalid_id_leaves_a_gap() {
    let folder = Folder::new();
    let invalid = tool(2, "delete_account", json!({}), json!("ok")).set("spanId", "no id");
    let file = folder.write("spans.json", request(&[invalid, agent()]));

    folder.run(&["import", &file]).fails(2, "");
    gate(&folder, NEVER_DELETE, &[]).prints(3, "refused");
}

#[test]
fn a_body_past_the_limit_leaves_a_gap_though_it_was_the_only_record() {
    let folder = Folder::with_config("[limits]\nbody_mib = 1");
    let server = folder.serve();
    server.send(&calls(2, &["get_order"]));

    let large = tool(2, "delete_account", json!({}), json!("x".repeat(2 << 20)));
    let reply = server.post("/v1/traces", &[JSON], request(&[large, agent()]));
    assert_eq!(reply.status, 413);
    eventually(|| !folder.rows(REFUSALS).is_empty());
    gate(&folder, NEVER_DELETE, &[]).prints(3, "refused by this server");
}

#[test]
fn a_small_span_is_not_refused_with_a_large_one() {
    let mut random = StdRng::seed_from_u64(0);
    let image: Vec<u8> = (0..1 << 20).map(|_| random.random()).collect();
    let spans = [
        tool(2, "screenshot", json!({}), json!(hex::encode(image))),
        tool(3, "delete_account", json!({}), json!("ok")),
        agent(),
    ];
    let folder = Folder::with_config("[limits]\nrun_mib = 1");
    let file = folder.write("spans.json", request(&spans));

    folder.run(&["import", &file]).fails(2, "");
    gate(&folder, NEVER_DELETE, &[]).prints(1, "delete_account");
    gate(&folder, "never = 'screenshot'", &[]).prints(3, "refused");
}

#[test]
fn a_batch_that_repair_gave_up_leaves_a_gap() {
    let folder = Folder::new();
    let spans = calls(1, &["delete_account", "get_order"]);
    // The server is killed at once, so its batch does not settle.
    folder.serve().send(&spans[..1]);

    let batch = &files_under(&folder.path("data/batches"))[0];
    let mut bytes = std::fs::read(batch).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    std::fs::write(batch, bytes).unwrap();
    folder.run(&["repair"]).ok();

    folder.import(&spans[1..]);
    gate(&folder, NEVER_DELETE, &[]).prints(3, "lost with a damaged batch");
}

#[test]
fn a_transcript_that_was_refused_is_no_pass_until_it_is_erased() {
    let good = r#"{"messages": [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]}"#;
    let nameless_call = r#"{"messages": [{"role": "assistant", "tool_calls": [{"function": {"arguments": "{}"}}]}]}"#;
    let cut_short = &good[..60];

    for bad in [nameless_call, cut_short] {
        let folder = Folder::new();
        let file = folder.write("chats.jsonl", format!("{good}\n{bad}\n"));
        folder.run(&["import", &file]).fails(2, "");
        gate(&folder, NEVER_DELETE, &[]).prints(3, "refused");

        let refused_runs = folder.rows("SELECT run_id FROM runs WHERE spans = 0");
        folder.run(&["erase", "--yes", &refused_runs[0]]).ok();
        gate(&folder, NEVER_DELETE, &[]).ok();
    }
}

/// A run of the session that calls one tool.
fn turn(session: u64, run: u64, tool_name: &str) -> [Value; 2] {
    let call = tool(2, tool_name, json!({ "limit": 5 }), json!("ok"));
    let root = agent().with(json!({ "gen_ai.conversation.id": format!("chat-{session}") }));
    [call, root].map(|span| span.during(100 * run, 100 * run + 9).in_run(run))
}

#[test]
fn a_rule_cannot_be_told_where_sampling_dropped_what_it_reads() {
    let config = "[actions]\nread = ['get_*']\n[sampling]\nkeep_rate = 0.01\ngrace = '0s'";
    let folder = Folder::with_config(config);
    for session in 1..=4 {
        let read = turn(session, 2 * session, "get_identity");
        let write = turn(session, 2 * session + 1, "pay");
        folder.import(&[read, write].concat());
    }
    let needs_earlier_read = "action = 'pay'; only_after = 'get_identity'";
    let rules = [
        needs_earlier_read,
        r#"action = 'pay'; require = '!earlier.exists(e, e.name == "get_order")'"#,
        "action = 'get_identity'; require = 'action.args.limit < 10'",
        "action = 'pay'; at_most = 1",
    ];
    let exit_codes = || rules.map(|rule| gate(&folder, rule, &[]).code);
    assert_eq!(exit_codes(), [0; 4]);

    // Sampling drops runs that only read, and keeps those that write.
    folder.run(&["maintain"]).ok();
    assert_eq!(exit_codes(), [3, 3, 3, 0]);
    assert_eq!(gate(&folder, needs_earlier_read, &[&run_id(9)]).code, 3);
}
