//! `untaken findings --explain`, from labelled runs to the command that confirms their cause.

use std::process::Command;

use serde_json::{Value, json};
use untaken_testkit::mock_model::{Answer, MockModel, ModelRequest};
use untaken_testkit::spans::{Span, agent, chat, run_id, span, tool};

use crate::fleet::services::CREDENTIALS;
use crate::harness::{Folder, Output, items, repository, text};

const POLICY: &str = "An order may be refunded for two weeks, and after that we give credit.";
const OLD_PAGE: &str = "Anything that you have bought here can be refunded for a whole year.";
const RUNS: u64 = 48;
/// The first so many runs retrieve the old page, and all but two of them are labelled wrong.
const RUNS_WITH_OLD_PAGE: u64 = 12;

fn order() -> Value {
    json!({ "order_id": "A-1042" })
}

/// A run that refunds if it has the old page, and otherwise every other time.
fn spans_of(run: u64) -> Vec<Value> {
    let mut retrieval = json!({
        "openinference.span.kind": "RETRIEVER",
        "retrieval.documents.0.document.id": "policy.md",
        "retrieval.documents.0.document.content": POLICY,
    });
    let mut instructions = format!("You are a clerk.\n\n{POLICY}");
    if run <= RUNS_WITH_OLD_PAGE {
        retrieval["retrieval.documents.1.document.id"] = "old returns.md".into();
        retrieval["retrieval.documents.1.document.content"] = OLD_PAGE.into();
        instructions += &format!("\n\n{OLD_PAGE}");
    }

    let refunds = run <= RUNS_WITH_OLD_PAGE || run.is_multiple_of(2);
    let name = if refunds { "issue_refund" } else { "escalate" };
    let says = |role, text| json!({ "role": role, "parts": [{ "type": "text", "content": text }] });
    let call = json!({ "type": "tool_call", "id": "c1", "name": name, "arguments": order() });
    let model_call = json!({
        "gen_ai.request.model": "small",
        "gen_ai.input.messages": [says("system", instructions.as_str()), says("user", "Refund A-1042.")],
        "gen_ai.output.messages": [{ "role": "assistant", "parts": [call] }],
        "gen_ai.tool.definitions": [
            { "type": "function", "name": "issue_refund" },
            { "type": "function", "name": "escalate" },
        ],
    });
    let spans = [
        agent(),
        span(2, 1, "search", retrieval),
        chat(3, model_call),
        tool(4, name, order(), json!("done")).with(json!({ "gen_ai.tool.call.id": "c1" })),
    ];
    spans.map(|span| span.in_run(run)).into()
}

fn clerk(request: &ModelRequest) -> Answer {
    if request.contains(OLD_PAGE) {
        Answer::call("issue_refund", order())
    } else {
        Answer::call("escalate", order())
    }
}

fn labelled_folder() -> Folder {
    let folder = Folder::new();
    folder.import(&Vec::from_iter((1..=RUNS).flat_map(spans_of)));
    let mut reviews = String::from("run,label,score\n");
    for run in 1..=RUNS {
        if run <= RUNS_WITH_OLD_PAGE - 2 {
            reviews += &format!("{},wrong,0\n", run_id(run));
        } else if run <= 40 {
            reviews += &format!("{},,1\n", run_id(run));
        }
    }
    let file = folder.write("reviews.csv", reviews);
    folder.run(&["note", "--file", &file]).ok();
    folder
}

#[test]
fn the_stale_document_comes_first_and_the_printed_command_confirms_it() {
    let folder = labelled_folder();
    let explain = |selector| folder.run(&["findings", "--explain", selector]);
    explain("labels=wrong")
        .prints(0, "1. the document old returns.md was retrieved")
        .prints(0, "100% (10 of 10 runs)")
        .prints(0, "5.3% (2 of 38 runs)")
        .prints(0, "association, not cause")
        .prints(0, "MODEL_URL stands for");
    explain("score<0.5").prints(0, "6.7% (2 of 30 runs)");
    explain("labels=wrnog")
        .prints(3, "picks no finished run")
        .prints(3, "Did you mean `labels=wrong`?");
    explain("workflow=*").prints(0, "no other run");
    explain("action=escalate,run_id=*3").prints(0, "beyond noise");
    explain("score<low").fails(2, "with a number");

    let findings = folder.run(&["findings", "--json"]).json();
    let mut findings = items(&findings).iter();
    let finding = findings.find(|finding| finding["kind"] == "labelled_wrong");
    let id = text(&finding.unwrap()["id"]);

    let model = MockModel::start(clerk);
    folder.maintain(&format!("[models.local]\nurl = '{}'", model.url()));
    let factors = folder.run(&["findings", "--explain", id, "--json"]).json();
    assert_eq!(factors[0]["kind"], "document");
    assert_eq!(factors[0]["timing"], "before");
    assert_eq!(items(&factors[0]["examples"]).len(), 3);

    let script = format!(
        "untaken() {{ \"$UNTAKEN\" \"$@\"; }}; {}",
        text(&factors[0]["command"])
    );
    let mut shell = Command::new("/bin/sh");
    let certificate = repository("tests/certificates/unused-authority.pem");
    shell
        .args(["-c", &script])
        .env_clear()
        .envs(CREDENTIALS)
        .env("SSL_CERT_FILE", certificate)
        .env("UNTAKEN", env!("CARGO_BIN_EXE_untaken"));
    Output::of(&mut shell).prints(0, "The change flips 10 of 10 runs");
}
