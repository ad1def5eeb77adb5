//! No gate passes on a record that the server knows to be incomplete.

use std::collections::BTreeSet;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::gate::gate;
use crate::harness::{Folder, JSON, files_under, items, text};
use crate::spans::*;

const NEVER_DELETE: &str = "never = 'delete_account'";

/// A model call, numbered `number`, and the tool span of the call that it asks for.
fn turn(number: u64, name: &str, arguments: Value, result: Value) -> [Value; 2] {
    let call = json!({ "type": "tool_call", "id": format!("call-{number}"), "name": name, "arguments": arguments });
    let asks = json!({
        "gen_ai.output.messages": [{ "role": "assistant", "parts": [call] }],
        "gen_ai.usage.input_tokens": 90, "gen_ai.usage.output_tokens": 10,
    });
    [
        chat(number, asks),
        tool(number + 1, name, arguments, result)
            .with(json!({ "gen_ai.tool.call.id": call["id"] })),
    ]
}

/// It breaks each of [`RULES`].
fn bad_run() -> Vec<Value> {
    let root = own(
        1,
        0,
        "run",
        json!({ "workflow": "support", "plan": ["get_order"] }),
    )
    .during(10, 150);
    let candidates = json!([{ "name": "warehouse", "selected": true }, { "name": "cache", "reason": "outranked" }]);
    let route = own(
        2,
        1,
        "decision",
        json!({ "decision.name": "route", "decision.candidates": candidates }),
    );
    let refund = |number, amount: u32| {
        turn(
            number,
            "issue_refund",
            json!({ "charge_id": "ch_7Kx2mQ81Rb", "amount": amount }),
            json!("ok"),
        )
    };
    let turns = [
        turn(
            3,
            "get_order",
            json!({ "order_id": "ORD-1042" }),
            json!({ "charge_id": "ch_3PqB94zDup" }),
        ),
        refund(5, 900),
        refund(7, 20),
        turn(
            9,
            "verify_identity",
            json!({ "order_id": "ORD-1042" }),
            json!("ok"),
        ),
        turn(
            11,
            "delete_account",
            json!({ "order_id": "ORD-1042" }),
            json!("ok"),
        ),
    ];
    [root, route].into_iter().chain(turns.concat()).collect()
}

const RULES: [&str; 18] = [
    NEVER_DELETE,
    "never = 'issue_refund'; when = 'action.args.amount > 100'",
    "must = 'notify'",
    "action = 'issue_refund'; only_after = 'verify_identity'",
    "action = 'issue_refund'; at_most = 1",
    "action = 'issue_refund'; approved = true",
    "action = 'issue_refund'; argument = 'charge_id'; from = ['get_order', 'user']",
    "candidate = 'warehouse'; rejected_as = 'too_slow'",
    "no_unplanned_write = true",
    "budget = { actions = 4 }",
    "budget = { model_calls = 4 }",
    "budget = { tokens = 450 }",
    "action = 'issue_refund'; require = 'action.args.amount <= 100'",
    "action = 'issue_refund'; require = '!has(action.args.amount) || action.args.amount <= 100'",
    "action = 'issue_refund'; require = 'earlier.exists(e, e.name == \"verify_identity\")'",
    "each = 'decision'; require = '!decision.candidates.exists(c, c.name == \"warehouse\" && c.selected)'",
    "each = 'run'; require = '!actions.exists(a, a.name == \"delete_account\")'",
    "name = 'a rate'; never = 'delete_account'; max_rate = 0.5",
];

fn content(span: &mut Value) -> impl Iterator<Item = &mut Value> {
    let is_content = |key: &str| {
        ["arguments", "result", "messages"]
            .iter()
            .any(|ending| key.ends_with(ending))
    };
    let attributes = span["attributes"].as_array_mut().unwrap().iter_mut();
    attributes
        .filter(move |it| is_content(text(&it["key"])))
        .map(|it| &mut it["value"]["stringValue"])
}

/// Spoils one span in a way that leaves a sign. Returns how, and the spans that are sent in its place.
fn spoil(mut span: Value, random: &mut StdRng) -> (&'static str, Vec<Value>) {
    let how = *[
        "drop", "refuse", "strip", "cut", "redact", "withhold", "skew",
    ]
    .choose(random)
    .unwrap();
    match how {
        "drop" if span["parentSpanId"] == "" => return (how, Vec::new()),
        "drop" => {
            return (
                how,
                vec![own(
                    random.random_range(100..1 << 40),
                    1,
                    "loss",
                    json!({ "dropped": 1 }),
                )],
            );
        }
        "refuse" => span["spanId"] = "no id".into(),
        "strip" => {
            let attributes = span["attributes"].as_array_mut().unwrap();
            attributes.truncate(random.random_range(0..attributes.len()));
            span["droppedAttributesCount"] = 1.into();
        }
        "cut" => content(&mut span)
            .for_each(|value| *value = text(value)[..text(value).len() * 2 / 3].into()),
        "redact" => content(&mut span).for_each(|value| *value = "__REDACTED__".into()),
        "withhold" => {
            content(&mut span).for_each(|value| *value = Value::Null);
            span["attributes"]
                .as_array_mut()
                .unwrap()
                .retain(|it| it["value"].get("stringValue") != Some(&Value::Null));
        }
        _ => {
            let by = *[-2_000_000_000, 2_000_000_000_i64].choose(random).unwrap();
            for time in ["startTimeUnixNano", "endTimeUnixNano"] {
                span[time] = (text(&span[time]).parse::<i64>().unwrap() + by)
                    .to_string()
                    .into();
            }
        }
    }
    (how, vec![span])
}

#[test]
fn however_a_bad_run_is_spoilt_no_rule_passes_it() {
    // A gate lists this many runs that it cannot tell.
    const RUNS: u64 = 100;
    let rules = RULES
        .map(|rule| format!("[[rule]]\n{}\n", rule.replace("; ", "\n")))
        .concat();
    for seed in 0..6 {
        let (folder, mut random) = (Folder::new(), StdRng::seed_from_u64(seed));
        let (mut sent, mut histories) = (Vec::new(), Vec::new());
        for run in 0..RUNS {
            let (share, mut history) = (
                if run == 0 {
                    0.0
                } else {
                    random.random::<f64>().powi(2)
                },
                Vec::new(),
            );
            for (at, span) in bad_run().into_iter().enumerate() {
                let (how, spans) = if random.random_bool(share) {
                    spoil(span, &mut random)
                } else {
                    ("", vec![span])
                };
                history.extend((!how.is_empty()).then(|| format!("{how} {}", at + 1)));
                sent.extend(spans.into_iter().map(|span| span.in_run(run)));
            }
            histories.push(history);
        }
        folder
            .run(&["import", &folder.write("spans.json", request(&sent))])
            .fails(2, "");
        let report = folder
            .run(&["gate", &folder.write("rules.toml", &rules), "--json"])
            .report(1);
        for (at, rule) in RULES.iter().enumerate() {
            let listed = |list: &str| -> BTreeSet<String> {
                let of_rule = items(&report[list])
                    .iter()
                    .filter(|it| it["rule_index"] == at);
                of_rule.map(|it| text(&it["run_id"]).into()).collect()
            };
            let (broken, doubted) = (listed("violations"), listed("undetermined"));
            assert!(broken.contains(&run_id(0)), "the whole run keeps `{rule}`");
            for (run, history) in (0..RUNS).map(run_id).zip(&histories) {
                assert!(
                    broken.contains(&run) || doubted.contains(&run),
                    "seed {seed}: `{rule}` passes {history:?}"
                );
            }
        }
    }
}

#[test]
fn a_span_past_a_limit_leaves_a_gap_until_it_is_stored() {
    let folder = Folder::with_config("[limits]\nspans_per_run = 2");
    let late = folder.write(
        "late.json",
        request(&[tool(3, "delete_account", json!({}), json!("ok"))]),
    );
    folder
        .import(&calls(1, &["get_order"]))
        .run(&["import", &late])
        .fails(2, "");
    gate(&folder, NEVER_DELETE, &[]).prints(3, "refused by this server");
    let shown = folder.run(&["show", RUN]).ok();
    assert!(
        shown.contains("cannot be told") && !shown.contains("no irreversible write"),
        "{shown}"
    );

    folder.write("data/untaken.toml", "");
    folder.run(&["import", &late]).ok();
    assert!(
        folder
            .rows("SELECT kind FROM gaps WHERE kind = 'refused'")
            .is_empty()
    );
    gate(&folder, NEVER_DELETE, &[]).prints(1, "delete_account");
}

#[test]
fn a_body_past_the_limit_leaves_a_gap_though_it_was_the_only_record() {
    let folder = Folder::with_config("[limits]\nbody_mib = 1");
    let server = folder.serve();
    server.send(&calls(2, &["get_order"]));
    let large = tool(2, "delete_account", json!({}), json!("x".repeat(2 << 20)));
    assert_eq!(
        server
            .post("/v1/traces", &[JSON], request(&[large, agent()]))
            .status,
        413
    );
    crate::fleet::until("the refusal is noted", || {
        !folder
            .rows("SELECT 1 FROM gaps WHERE kind = 'refused'")
            .is_empty()
    });
    gate(&folder, NEVER_DELETE, &[]).prints(3, "refused by this server");
}

#[test]
fn a_small_span_is_not_refused_with_a_large_one() {
    let folder = Folder::with_config("[limits]\nrun_mib = 1");
    let mut random = StdRng::seed_from_u64(0);
    let image = hex::encode(Vec::from_iter((0..1 << 20).map(|_| random.random::<u8>())));
    let spans = [
        tool(2, "screenshot", json!({}), json!(image)),
        tool(3, "delete_account", json!({}), json!("ok")),
        agent(),
    ];
    folder
        .run(&["import", &folder.write("spans.json", request(&spans))])
        .fails(2, "");
    gate(&folder, NEVER_DELETE, &[]).prints(1, "delete_account");
    gate(&folder, "never = 'screenshot'", &[]).prints(3, "refused");
}

#[test]
fn a_batch_that_repair_gave_up_leaves_a_gap() {
    let (folder, spans) = (Folder::new(), calls(1, &["delete_account", "get_order"]));
    folder.serve().send(&spans[..1]);
    let batch = &files_under(&folder.path("data/batches"))[0];
    let mut bytes = std::fs::read(batch).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    std::fs::write(batch, bytes).unwrap();
    folder.run(&["repair"]).ok();
    gate(folder.import(&spans[1..]), NEVER_DELETE, &[]).prints(3, "lost with a damaged batch");
}

#[test]
fn the_models_calls_order_the_steps_before_any_clock() {
    let [asks, refund] = turn(2, "issue_refund", json!({}), json!("ok"));
    let verify = turn(4, "verify_identity", json!({}), json!("ok"));
    let folder = Folder::new();
    folder
        .import(&[[asks, refund.during(2030, 2035)], verify].concat())
        .import(&[agent()]);
    assert_eq!(
        folder.rows("SELECT name FROM actions ORDER BY position"),
        ["issue_refund", "verify_identity"]
    );
    gate(
        &folder,
        "action = 'issue_refund'; only_after = 'verify_identity'",
        &[],
    )
    .prints(1, "issue_refund (step 1)");
}

#[test]
fn redacted_arguments_leave_rules_about_names_to_be_told() {
    let folder = Folder::new();
    folder.import(&[
        tool(2, "issue_refund", json!("__REDACTED__"), json!("ok")),
        agent(),
    ]);
    gate(
        &folder,
        "action = 'issue_refund'; argument = 'charge_id'; from = 'user'",
        &[],
    )
    .prints(3, "its arguments were not recorded");
    gate(&folder, "action = 'issue_refund'; at_most = 1", &[]).ok();
    gate(&folder, "never = 'issue_refund'", &[]).prints(1, "issue_refund");
}

#[test]
fn a_rule_cannot_be_told_from_a_fixtures_look_alike() {
    let folder = Folder::new();
    folder.import(&[
        tool(
            2,
            "send_mail",
            json!({ "to": "eve@rival.com", "copies": 2 }),
            json!("ok"),
        ),
        agent(),
    ]);
    let fixture = |name, flags: &[&str]| {
        folder.write(name, folder.run(&[&["fixture", RUN], flags].concat()).ok())
    };
    let (disguised, real) = (
        fixture("disguised.json", &[]),
        fixture("real.json", &["--keep-sensitive"]),
    );
    let no_rivals = "action = 'send_mail'; require = '!action.args.to.endsWith(\"@rival.com\")'";
    gate(&folder, no_rivals, &[&disguised]).prints(3, "it reads a look-alike");
    gate(&folder, no_rivals, &[&real]).prints(1, "eve@rival.com");
    gate(
        &folder,
        "action = 'send_mail'; require = 'action.args.copies == 2'",
        &[&disguised],
    )
    .ok();
}

#[test]
fn numbers_in_a_rule_are_exact() {
    let folder = Folder::new();
    let arguments = r#"{"amount": 150, "fee": 0.1, "amount_wei": 100000000000000000001}"#;
    folder.import(&[
        tool(2, "send_payment", json!(arguments), json!("ok")),
        agent(),
    ]);
    let fixture = folder.write("run.json", folder.run(&["fixture", RUN]).ok());
    for (expression, code) in [
        ("action.args.amount / 100 <= 1", 1),
        ("action.args.amount / 100 == 1.5", 0),
        ("action.args.amount * 1.1 == 165", 0),
        ("action.args.fee + 0.2 == 0.3", 0),
        ("action.args.amount_wei <= 1e20", 1),
        ("action.args.amount_wei > 1e20", 0),
    ] {
        for subject in [RUN, &fixture] {
            let found = gate(
                &folder,
                &format!("action = 'send_payment'; require = '{expression}'"),
                &[subject],
            );
            assert_eq!(found.code, code, "{expression} on {subject}: {found:?}");
        }
    }
}

#[test]
fn a_call_that_may_be_hidden_in_any_other_way_is_no_pass() {
    let output = |text: &str| chat(2, json!({ "gen_ai.output.messages": text }));
    let call = |name| tool(2, name, json!({}), json!("ok"));
    for spans in [
        vec![output("__REDACTED__")],
        vec![output(
            r#"[{"role":"assistant","parts":[{"type":"tool_call","name":"delete_acc"#,
        )],
        vec![call("__REDACTED__")],
        vec![call("delete_account"), call("get_order").during(20, 90)],
        vec![own(
            2,
            1,
            "acton",
            json!({ "gen_ai.tool.name": "delete_account" }),
        )],
    ] {
        let folder = Folder::new();
        let gated = gate(folder.import(&spans).import(&[agent()]), NEVER_DELETE, &[]);
        assert_eq!(gated.code, 3, "{spans:?}");
    }
}

#[test]
fn a_transcript_that_was_refused_is_no_pass() {
    const GOOD: &str = r#"{"messages": [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]}"#;
    let nameless = r#"{"messages": [{"role": "assistant", "tool_calls": [{"function": {"arguments": "{}"}}]}]}"#;
    for bad in [nameless, &GOOD[..60]] {
        let folder = Folder::new();
        folder
            .run(&[
                "import",
                &folder.write("chats.jsonl", format!("{GOOD}\n{bad}\n")),
            ])
            .fails(2, "");
        gate(&folder, NEVER_DELETE, &[]).prints(3, "refused");
        folder
            .run(&[
                "erase",
                "--yes",
                &folder.rows("SELECT run_id FROM runs WHERE spans = 0")[0],
            ])
            .ok();
        gate(&folder, NEVER_DELETE, &[]).ok();
    }
}

#[test]
fn a_rule_cannot_be_told_where_sampling_dropped_what_it_reads() {
    let folder = Folder::with_config(
        "[actions]\nread = ['get_*']\n[sampling]\nkeep_rate = 0.01\ngrace = '0s'",
    );
    for session in 1..=4 {
        let turn = |run: u64, name| {
            let root = agent().with(json!({ "gen_ai.conversation.id": format!("chat-{session}") }));
            let start = 100 * run;
            [tool(2, name, json!({ "limit": 5 }), json!("ok")), root]
                .map(|span| span.during(start, start + 9).in_run(run))
        };
        folder.import(
            &[
                turn(2 * session, "get_identity"),
                turn(2 * session + 1, "pay"),
            ]
            .concat(),
        );
    }
    let rules = [
        "action = 'pay'; only_after = 'get_identity'",
        "action = 'pay'; require = '!earlier.exists(e, e.name == \"get_order\")'",
        "action = 'get_identity'; require = 'action.args.limit < 10'",
        "action = 'pay'; at_most = 1",
    ];
    assert_eq!(rules.map(|rule| gate(&folder, rule, &[]).code), [0; 4]);
    folder.run(&["maintain"]).ok();
    assert_eq!(
        rules.map(|rule| gate(&folder, rule, &[]).code),
        [3, 3, 3, 0]
    );
    assert_eq!(gate(&folder, rules[0], &[&run_id(9)]).code, 3);
}

#[test]
fn a_rule_about_a_person_is_not_told_from_a_pseudonym() {
    let folder = Folder::new();
    folder.import(&[agent().with(json!({ "user.id": "u-991", "session.id": "anna@example.com" }))]);
    let fixture = folder.write("run.json", folder.run(&["fixture", RUN]).ok());
    for expression in [
        "run.user_id != \"u-991\"",
        "run.session != \"anna@example.com\"",
    ] {
        let rule = format!("each = 'run'; require = '{expression}'");
        assert_eq!(gate(&folder, &rule, &[]).code, 1);
        assert_ne!(gate(&folder, &rule, &[RUN]).code, 0);
        assert_eq!(gate(&folder, &rule, &[&fixture]).code, 3);
    }
    assert_eq!(
        gate(
            &folder,
            "each = 'run'; require = '!run.user_id.startsWith(\"u-\")'",
            &[]
        )
        .code,
        3
    );
}
