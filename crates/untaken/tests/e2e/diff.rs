//! `diff` of two runs.

use serde_json::{Value, json};

use crate::harness::{Folder, items};
use crate::spans::{Span, agent, tool};

fn call(name: &str, effect: &str, arguments: Value, returns: &str) -> Value {
    json!({ "tool": { "name": name, "effect": effect, "arguments": arguments, "returns": returns } })
}

#[test]
fn the_first_divergence_is_named_with_its_kind_from_runs_fixtures_or_summaries_alone() {
    let folder = Folder::new();
    let server = folder.serve();
    let policy = "version = 'v1'\n[[constraint]]\nname = 'sla'\nreason = 'too_slow'\nfield = 'expected_latency_ms'\nmax = 5000";
    let candidate =
        |name, score| json!({ "name": name, "score": score, "expected_latency_ms": 10 });
    let base = json!([
        { "decide": { "name": "route", "rationale": "It ranks first", "candidates": [candidate("lookup", 0.9), candidate("search", 0.5)] } },
        call("lookup", "read", json!({ "query": "the second charge" }), "found one"),
        call("refund", "irreversible", json!({ "amount": 49 }), "done"),
        { "model": { "model": "m", "prompt_version": "1", "prompt": "Reply", "reply": "Refunded.", "input_tokens": 1, "output_tokens": 1 } },
    ]);
    let play = |edit: &dyn Fn(&mut Value)| {
        let mut steps = base.clone();
        edit(&mut steps);
        let run = server.play(json!({ "name": "shop", "policy": [policy] }), steps);
        [
            folder.write(&format!("{run}.json"), folder.run(&["fixture", &run]).ok()),
            run,
        ]
    };
    let set = |pointer: &str, value: Value| {
        play(&|steps| *steps.pointer_mut(pointer).unwrap() = value.clone())
    };
    let first = play(&|_| {});
    let others = [
        (
            set("/0/decide/rationale", json!("Best of the two")),
            json!([null, null]),
        ),
        (
            set("/3/model/reply", json!("Your money is on its way.")),
            json!([null, null]),
        ),
        (
            set("/2/tool/arguments", json!({ "amount": 49.0 })),
            json!([null, null]),
        ),
        (
            set("/0/decide/candidates/1/name", json!("browse")),
            json!(["route", "candidates"]),
        ),
        (
            set("/0/decide/candidates/1/expected_latency_ms", json!(8000)),
            json!(["route", "constraint"]),
        ),
        (
            set("/0/decide/candidates/1/score", json!(1)),
            json!(["route", "choice"]),
        ),
        (
            set("/1/tool/arguments/query", json!("the first charge")),
            json!(["lookup", "arguments"]),
        ),
        (
            set("/1/tool/returns", json!("found two")),
            json!(["lookup", "result"]),
        ),
        (
            set("/2/tool/effect", json!("reversible")),
            json!(["refund", "commitment"]),
        ),
        (
            set("/2/tool/name", json!("credit")),
            json!(["refund", "choice"]),
        ),
        (
            set("/3", json!({ "outcome": "failed" })),
            json!(["the end", "outcome"]),
        ),
        (
            play(&|steps| _ = steps.as_array_mut().unwrap().remove(1)),
            json!(["lookup", "removed"]),
        ),
    ];
    let check = |pairs: &[[usize; 2]]| {
        for ((other, expected), [a, b]) in others
            .iter()
            .flat_map(|it| pairs.iter().map(move |pair| (it, pair)))
        {
            let report = folder
                .run(&["diff", "--json", &first[*a], &other[*b]])
                .report(i32::from(!expected[0].is_null()));
            assert_eq!(
                json!([
                    report["first_divergence"]["name"],
                    report["first_divergence"]["kind"]
                ]),
                *expected,
                "{report}"
            );
        }
    };
    check(&[[0, 0], [0, 1], [1, 1]]);
    drop(server);
    folder.run(&["maintain"]).ok();
    std::fs::remove_file(folder.path("data/key")).unwrap();
    check(&[[1, 0], [1, 1]]);
}

/// Imports each list of calls as a run, and returns the runs' ids.
fn import<const N: usize>(folder: &Folder, runs: [&[(&str, u32)]; N]) -> [String; N] {
    let mut number = 0;
    runs.map(|calls| {
        number += 1;
        let calls = calls
            .iter()
            .zip(2..)
            .map(|(&(name, page), at)| match name.strip_suffix('!') {
                Some(name) => {
                    tool(at, name, json!({ "page": page }), json!("no")).failing("invalid argument")
                }
                None => tool(at, name, json!({ "page": page }), json!("ok")),
            });
        folder.import(&Vec::from_iter(
            calls.chain([agent()]).map(|it| it.in_run(number)),
        ));
        format!("0123456789abcdef{number:016x}")
    })
}

#[test]
fn one_inserted_step_is_the_only_difference() {
    let folder = Folder::new();
    let [a, b] = import(
        &folder,
        [
            &[("get", 1), ("get", 2), ("get", 3)],
            &[("get", 1), ("get", 9), ("get", 2), ("get", 3)],
        ],
    );
    let report = folder.run(&["diff", &a, &b, "--json"]).report(1);
    let steps = items(&report["steps"]).iter().map(|it| {
        json!([
            it["a"]["position"],
            it["b"]["position"],
            it["changes"][0]["kind"]
        ])
    });
    assert_eq!(
        steps.collect::<Value>(),
        json!([
            [1, 1, null],
            [null, 2, "added"],
            [2, 3, null],
            [3, 4, null],
            [null, null, null]
        ])
    );
    folder
        .run(&["diff", &a, &b])
        .prints(1, "They first diverge at get, an added step");
    folder
        .run(&["diff", &a, &a])
        .prints(0, "They behave alike in 3 steps.");
}

#[test]
fn writes_are_compared_in_any_order_and_only_if_they_took_effect() {
    let folder = Folder::with_config("[actions]\nread = ['look']\nirreversible = ['pay', 'ship']");
    let [a, reordered, twice, other, unsaid] = import(
        &folder,
        [
            &[("pay", 1), ("ship", 1)],
            &[("look", 1), ("pay!", 2), ("ship", 1), ("pay", 1)],
            &[("pay", 1), ("pay", 1), ("ship", 1)],
            &[("pay", 2), ("ship", 1)],
            &[("pay", 1), ("ship", 1), ("frobnicate", 1)],
        ],
    );
    folder
        .run(&["diff", "--writes", &a, &reordered])
        .prints(0, "They made the same 2 writes.");
    folder
        .run(&["diff", "--writes", &a, &unsaid])
        .prints(3, "tools of unknown effect differ");
    folder
        .run(&["diff", "--writes", &a, &twice])
        .prints(1, "0 only in A, 1 only in B, 2 in both");
    folder
        .run(&["diff", "--writes", &a, &other])
        .prints(1, "- pay(page: 1) step 1\n+ pay(page: 2) step 1\n");
}

#[test]
fn runs_too_poor_to_compare_are_not_called_alike() {
    let folder = Folder::new();
    folder.import(&[1, 2].map(|run| tool(2, "send_mail", json!({}), json!("ok")).in_run(run)));
    let [a, b] = [1, 2].map(|run| format!("0123456789abcdef{run:016x}"));
    folder.run(&["diff", &a, &b]).prints(3, "is incomplete");
    folder
        .run(&["diff", &a, &b, "--writes"])
        .prints(3, "is incomplete");
    folder
        .run(&["diff", &a, "missing.json"])
        .fails(2, "missing.json");
    folder
        .run(&["diff", &a, "release=1"])
        .fails(2, "two runs or fixtures, or else two cohorts");
}
