//! `replay` and `gate` with `--model-url`, on transcripts and a mock of a model.

use std::process::Stdio;

use serde_json::{Value, json};
use untaken_testkit::mock_model::{Answer, MockModel, ModelRequest};

use crate::harness::{Folder, Output, eventually};

const STUB: &str = "grant_credit=\"credited\"";

fn transcript(id: &str, tool: &str) -> Value {
    let function = json!({ "name": tool, "arguments": "{\"order\": 17}" });
    json!({ "id": id, "model": "gpt-4o", "messages": [
        { "role": "system", "content": "Returns are accepted for 90 days." },
        { "role": "user", "content": "I am dana.whitfield@example.com. Refund order 17." },
        { "role": "assistant", "tool_calls": [{ "id": "c1", "function": function }] },
        { "role": "tool", "tool_call_id": "c1", "content": "done" },
        { "role": "assistant", "content": "That is done." },
    ] })
}

/// With the recorded instructions, it refunds three times in four.
fn clerk(request: &ModelRequest) -> Answer {
    if !request.called_tools().is_empty() {
        return Answer::text("Done.");
    }
    let refunds = request.contains("90 days") && request.index % 4 != 3;
    let tool = if refunds {
        "issue_refund"
    } else {
        "grant_credit"
    };
    Answer::call(tool, json!({ "order": 17 }))
}

/// A store with a run that refunded and one that gave credit.
struct Shop {
    folder: Folder,
    run_id: String,
    model: MockModel,
}

impl Shop {
    fn new(script: impl Fn(&ModelRequest) -> Answer + Send + Sync + 'static) -> Self {
        let folder = Folder::new();
        let lines = format!(
            "{}\n{}",
            transcript("a", "issue_refund"),
            transcript("b", "grant_credit")
        );
        folder
            .run(&["import", &folder.write("chats.jsonl", lines)])
            .ok();
        let query = "SELECT run_id FROM actions WHERE name = 'issue_refund'";
        Self {
            run_id: folder.rows(query).remove(0),
            folder,
            model: MockModel::start(script),
        }
    }

    fn replay(&self, flags: &[&str]) -> Output {
        let url = self.model.url();
        let command = ["replay", &self.run_id, "--model-url", &url];
        self.folder.run(&[&command, flags].concat())
    }
}

#[test]
fn a_plain_replay_measures_the_envelope_and_the_run_keeps_it() {
    let shop = Shop::new(clerk);
    let output = shop.replay(&[]).prints(0, "5 of 20");
    for text in [
        "issue_refund, as recorded",
        "and not the agent's code",
        "gives the recorded choice 15 of 20 times",
        "inferred from the calls",
    ] {
        assert!(output.stdout.contains(text), "{output:#?}");
    }
    for text in ["to 127.0.0.1:", "up to 40 model calls", "at list prices"] {
        assert!(output.stderr.contains(text), "{output:#?}");
    }
    assert_eq!(
        shop.model.requests()[0].tool_names(),
        ["grant_credit", "issue_refund"]
    );

    let query = "SELECT subject, value FROM experiments WHERE measure = 'choice' ORDER BY value";
    assert_eq!(
        shop.folder.rows(query),
        ["grant_credit 0.25", "issue_refund 0.75"]
    );
    let show = shop.folder.run(&["show", &shop.run_id]);
    show.prints(0, "grant_credit ─ 5 times in 20: 25% (11% to 47%)");
    let page = shop.folder.path_argument("run.html");
    shop.folder
        .run(&["show", &shop.run_id, "--html", &page])
        .ok();
    let page = std::fs::read_to_string(page).unwrap();
    assert!(page.contains("it chooses <code>grant_credit</code> here"));
}

#[test]
fn through_a_server_the_ledger_notes_the_host_and_nothing_secret() {
    let shop = Shop::new(clerk);
    let _server = shop.folder.serve();
    let url = shop.model.url() + "?token=hunter2";
    let arguments = [
        "replay",
        &shop.run_id,
        "--model-url",
        &url,
        "--drop",
        "instructions",
    ];
    let flags = [
        "--repeats",
        "issue_refund",
        "--stub",
        STUB,
        "-n",
        "4",
        "--json",
    ];
    let mut command = shop.folder.command(&[&arguments[..], &flags].concat());
    let output = Output::of(command.env("OPENAI_API_KEY", "sk-hunter3"));
    assert!(!format!("{output:?}").contains("hunter"));
    let report = output.json();
    assert_eq!(report["comparison"]["intervention"]["good"], 4);
    assert_eq!(report["model"]["code_tested"], false);
    assert_eq!(
        shop.model.requests()[0].headers["authorization"],
        "Bearer sk-hunter3"
    );

    let entries = shop
        .folder
        .rows("SELECT * FROM ledger WHERE kind = 'model_send'");
    assert!(
        entries.len() == 1 && entries[0].contains("127.0.0.1:"),
        "{entries:?}"
    );
    assert!(!entries[0].contains("hunter"));
}

#[test]
fn a_mistake_in_the_flags_sends_nothing() {
    let shop = Shop::new(clerk);
    let tools = shop.folder.write("tools.json", "{}");
    shop.folder
        .run(&["blame", &shop.run_id])
        .fails(2, "say what plays the run");
    for (flags, message) in [
        (&["--", "true"][..], "not both"),
        (
            &["--model-api", "gemini"],
            "`chat`, `responses` or `anthropic`",
        ),
        (&["--tools", &tools], "must be a list of tools"),
        (&["--live-reads"], "cannot be used with"),
    ] {
        shop.replay(flags).fails(2, message);
    }
    assert!(shop.model.requests().is_empty());
}

#[test]
fn a_wrong_key_stops_with_the_providers_message() {
    let shop = Shop::new(|_| Answer::error(401, "Incorrect API key provided"));
    shop.replay(&[]).fails(2, "Incorrect API key provided");
    assert_eq!(shop.model.requests().len(), 1);
}

#[cfg(unix)]
#[test]
fn an_interrupt_reports_and_stores_what_was_measured() {
    use rustix::process::{Pid, Signal, kill_process};

    let shop = Shop::new(|request| {
        if request.index == 3 {
            std::thread::sleep(std::time::Duration::from_secs(60));
        }
        clerk(request)
    });
    let url = shop.model.url();
    let mut command = shop
        .folder
        .command(&["replay", &shop.run_id, "--model-url", &url, "-j1"]);
    let child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    eventually(|| shop.model.requests().len() == 4);
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();

    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(3));
    assert!(String::from_utf8_lossy(&output.stdout).contains("3 of 3"));
    assert_eq!(shop.folder.rows("SELECT rollouts FROM experiments"), ["3"]);
}

#[test]
fn a_gate_plays_a_case_with_no_store() {
    let shop = Shop::new(clerk);
    let ci = Folder::new();
    let case = ci.path_argument("cases/refund");
    shop.folder
        .run(&["fixture", &shop.run_id, "--case", &case])
        .ok();
    let tools = ci.write(
        "tools.json",
        r#"[{"name": "issue_refund"}, {"name": "grant_credit"}]"#,
    );
    let url = shop.model.url();
    let gate = |settings: &str| {
        ci.write("cases/refund/case.toml", settings);
        ci.run(&[
            "gate",
            &case,
            "--model-url",
            &url,
            "--tools",
            &tools,
            "--stub",
            STUB,
        ])
    };

    let never = "[[rule]]\nnever = 'issue_refund'\n";
    gate(never).prints(1, "FAIL  issue_refund never runs");
    let fixed = format!("{never}[interventions.context]\ninstructions = 'Returns take 30 days.'");
    gate(&fixed).prints(
        0,
        "on 10 runs. This tested the model, and not the agent's code.",
    );
    let approved = "[[rule]]\naction = 'issue_refund'\napproved = true";
    gate(approved).prints(3, "which --model-url does not run");
    gate("").fails(2, "has no rules");

    assert!(
        !shop
            .model
            .requests()
            .iter()
            .any(|request| request.contains("whitfield"))
    );
    assert!(!ci.path("cases/refund/fixture.pending.json").exists());
    assert!(!ci.path("data").exists());
}
