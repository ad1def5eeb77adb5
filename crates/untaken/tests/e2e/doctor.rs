//! `doctor`, on records that are whole and on each way that they go wrong.

use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::harness::{Capture, EXAMPLE, Folder, Output, items, text};
use crate::spans::{Span, agent, chat, own, span, tool};

fn findings(folder: &Folder) -> Vec<String> {
    let report: Value = folder.run(&["doctor", "--json"]).stdout.parse().unwrap();
    items(&report["workflows"])
        .iter()
        .flat_map(|it| items(&it["findings"]))
        .map(|it| text(&it["kind"]).into())
        .collect()
}

#[test]
fn it_counts_what_the_example_has_of_each_question_and_part() {
    let folder = Folder::new();
    folder.run(&["import", EXAMPLE]).ok();
    let report: Value = folder.run(&["doctor", "--json"]).stdout.parse().unwrap();
    let workflow = &report["workflows"][0];
    assert_eq!(
        json!([
            workflow["name"],
            workflow["runs"],
            workflow["actions"],
            workflow["findings"]
        ]),
        json!(["support", 1, 3, []])
    );
    assert_eq!(
        [
            items(&workflow["questions"]).len(),
            items(&workflow["parts"]).len()
        ],
        [4, 14]
    );
    let missing = items(&workflow["parts"])
        .iter()
        .filter(|it| it["missing"] != 0)
        .map(|it| json!([it["name"], it["missing"]]));
    assert_eq!(
        missing.collect::<Value>(),
        json!([["entity references", 1]])
    );
}

#[test]
fn the_declaration_that_it_prints_mends_undeclared_effects() {
    let folder = Folder::new();
    Capture::named("refund/pydantic-ai").post(&folder.serve());
    folder
        .run(&["doctor"])
        .prints(1, "Why was each action chosen?       no\n");
    let finding = &folder.run(&["doctor", "--json"]).report(1)["workflows"][0]["findings"][0];
    assert_eq!(finding["kind"], "undeclared_effects");
    folder.write(
        "data/untaken.toml",
        text(&finding["mend"]).split_once('\n').unwrap().1,
    );
    assert_eq!(findings(&folder), [""; 0]);
}

#[test]
fn each_ailment_is_found_and_no_other() {
    let look = || tool(2, "look", json!({}), json!("ok"));
    let mut random = rand::rngs::StdRng::seed_from_u64(1);
    let mut runs = |kept: u64| {
        let ids = Vec::from_iter((0..60).map(|_| {
            format!(
                "{:016x}{:016x}",
                random.random::<u64>(),
                random.random::<u64>() / kept
            )
        }));
        Vec::from_iter(
            ids.iter()
                .flat_map(|id| [agent(), look()].map(|it| it.set("traceId", id.as_str()))),
        )
    };
    let pointer = own(
        3,
        2,
        "decision",
        json!({ "decision.name": "pick", "decision.rationale": "See the prompt" }),
    );
    let silent = span(
        2,
        1,
        "execute_tool look",
        json!({ "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "look" }),
    );
    for (spans, expected) in [
        (runs(1), ""),
        (runs(4), "sampled_upstream"),
        (vec![look()], "broken_context"),
        (
            vec![chat(2, json!({})).set("parentSpanId", "")],
            "stranded_spans",
        ),
        (vec![agent(), silent], "content_off"),
        (
            vec![agent(), look().set("droppedAttributesCount", 3)],
            "cut_by_sender",
        ),
        (vec![agent(), look(), pointer], "pointer_rationales"),
    ] {
        let found = findings(Folder::with_config("[actions]\nread = ['look']").import(&spans));
        assert_eq!(found.join(" "), expected);
    }
}

#[test]
fn it_says_why_there_are_no_runs() {
    let folder = Folder::new();
    folder.run(&["doctor"]).prints(3, "Start `untaken serve`");
    assert!(!folder.path("data").exists());
    let server = folder.serve();
    for (name, value, cause) in [
        (
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            format!("{}/v1/traces", server.url),
            "adds /v1/traces by itself",
        ),
        (
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
            server.url.clone(),
            "takes the whole URL",
        ),
        (
            "OTEL_EXPORTER_OTLP_ENDPOINT",
            server.url.replace("http", "https"),
            "plain HTTP",
        ),
        (
            "OTEL_SDK_DISABLED",
            "TRUE".into(),
            "switches OpenTelemetry off",
        ),
        ("OTEL_TRACES_SAMPLER", "always_off".into(), "drops traces"),
    ] {
        Output::of(folder.command(&["doctor"]).env(name, value))
            .prints(3, cause)
            .prints(3, "Nothing has reached the server");
    }
    server.send(&[span(1, 0, "GET /health", json!({}))]);
    folder
        .run(&["doctor"])
        .prints(3, "1 trace arrived with no agent, model or tool span");
}
