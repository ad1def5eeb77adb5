//! Watched rules and the webhook. The store's own tests cover which runs break a rule.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use untaken_testkit::mock_model::{Answer, MockModel, ModelRequest};
use untaken_testkit::rules::rules_file;
use untaken_testkit::spans::{Span, agent, calls, tool};
use untaken_webhook::SigningKey;

use crate::harness::{Folder, Server, assert_hidden, eventually, everything, items, text};

const SECRET: &str = "whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYX";
/// The secret part of the webhook's URL.
const HOOK_TOKEN: &str = "T000-B000-xyzzy";
const WATCH_RULES: &str = "[watch]\nrules = ['rules.toml']\n";

/// A request that the receiver took.
#[derive(Clone)]
pub(crate) struct Accepted {
    pub(crate) request: ModelRequest,
    pub(crate) at: Instant,
}

/// A webhook's receiver on loopback.
pub(crate) struct Receiver {
    pub(crate) mock: MockModel,
    accepted: Arc<Mutex<Vec<Accepted>>>,
}

impl Receiver {
    /// It accepts each request for which `object` has no other answer.
    pub(crate) fn start(
        object: impl Fn(&ModelRequest) -> Option<Answer> + Send + Sync + 'static,
    ) -> Self {
        let accepted = Arc::<Mutex<Vec<Accepted>>>::default();
        let log = accepted.clone();
        let mock = MockModel::start(move |request| {
            if let Some(objection) = object(request) {
                return objection;
            }
            log.lock().unwrap().push(Accepted {
                request: request.clone(),
                at: Instant::now(),
            });
            Answer::error(200, "ok")
        });
        Self { mock, accepted }
    }

    pub(crate) fn accepted(&self) -> Vec<Accepted> {
        self.accepted.lock().unwrap().clone()
    }

    /// The rule of each accepted message, sorted.
    pub(crate) fn accepted_rules(&self) -> Vec<String> {
        let accepted = self.accepted();
        let subjects = accepted
            .iter()
            .map(|accepted| &accepted.request.body["data"]["subject"]);
        let mut rules: Vec<String> = subjects.map(|subject| text(subject).into()).collect();
        rules.sort();
        rules
    }
}

/// For each tool, a rule of the same name that forbids it.
pub(crate) fn forbid(tools: &[&str]) -> String {
    let rule = |tool| rules_file(&[&format!("name = '{tool}'; never = '{tool}'")]);
    tools.iter().map(rule).collect()
}

fn folder_with_webhook(forbidden_tools: &[&str]) -> Folder {
    let folder = Folder::with_config(&format!(
        "{WATCH_RULES}webhook_env = 'HOOK'\nsecret_env = 'SECRET'"
    ));
    folder.write("data/rules.toml", forbid(forbidden_tools));
    folder
}

fn serve(folder: &Folder, receiver: &Receiver) -> Server {
    let mut command = folder.command(&[
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--grpc-listen",
        "127.0.0.1:0",
    ]);
    command
        .env("HOOK", format!("{}/{HOOK_TOKEN}", receiver.mock.url()))
        .env("SECRET", SECRET);
    folder.start(command).unwrap()
}

fn has_metric(server: &Server, line: &str) -> bool {
    server
        .get("/metrics")
        .text()
        .lines()
        .any(|other| other == line)
}

fn rule_findings(folder: &Folder) -> Vec<Value> {
    let mut findings = items(&folder.run(&["findings", "--json"]).json()).to_vec();
    findings.retain(|finding| finding["kind"] == "rule_violation");
    findings
}

#[test]
fn a_violation_is_sent_signed_when_it_opens_and_when_it_reopens() {
    let receiver = Receiver::start(|_request| None);
    let folder = folder_with_webhook(&["wipe"]);
    let server = serve(&folder, &receiver);
    server.send(&[
        tool(
            2,
            "wipe",
            json!({ "email": "ada@example.com" }),
            json!("ok"),
        ),
        agent(),
    ]);
    eventually(|| receiver.accepted().len() == 1);
    assert!(has_metric(
        &server,
        r#"untaken_findings_open{kind="rule_violation",rank="high"} 1"#
    ));
    assert!(has_metric(
        &server,
        r#"untaken_rule_checks_total{outcome="broken",rule="wipe"} 1"#
    ));

    let id = rule_findings(&folder)[0]["id"].clone();
    folder.run(&["findings", "--resolve", text(&id)]).ok();
    assert!(has_metric(
        &server,
        r#"untaken_findings_open{kind="rule_violation",rank="high"} 0"#
    ));
    let now = untaken_service::now().0.to_string();
    let at_now = |span: Value| {
        span.set("startTimeUnixNano", &*now)
            .set("endTimeUnixNano", &*now)
    };
    server.send(&Vec::from_iter(calls(2, &["wipe"]).into_iter().map(at_now)));
    folder.run(&["maintain"]).ok();
    eventually(|| receiver.accepted().len() == 2);

    let requests = receiver.mock.requests();
    assert_ne!(
        requests[0].headers["webhook-id"],
        requests[1].headers["webhook-id"]
    );
    for (request, event) in requests.iter().zip(["finding.opened", "finding.reopened"]) {
        let headers = &request.headers;
        let body = request.body.to_string();
        let sent_at = headers["webhook-timestamp"].parse().unwrap();
        let signature =
            SigningKey::parse(SECRET)
                .unwrap()
                .sign(&headers["webhook-id"], sent_at, &body);
        assert_eq!(headers["webhook-signature"], signature);
        assert_eq!(request.body["type"], event);
        assert_eq!(request.body["data"]["id"], id);
        assert_hidden(&body, &["ada@example.com"]);
    }
}

#[test]
fn every_finding_arrives_through_outages_and_kills() {
    let tools = ["a", "b", "c", "d"];
    let is_down = Arc::new(AtomicBool::new(true));
    let outage = is_down.clone();
    let receiver = Receiver::start(move |request| {
        let failure = if request.index == 0 {
            Answer::HangUp
        } else {
            Answer::error(503, HOOK_TOKEN)
        };
        outage.load(Ordering::SeqCst).then_some(failure)
    });
    let folder = folder_with_webhook(&tools);
    folder.import(&calls(1, &tools));

    let server = serve(&folder, &receiver);
    eventually(|| receiver.mock.requests().len() >= 2);
    assert!(has_metric(&server, "untaken_webhook_unsent 4"));
    assert!(!has_metric(
        &server,
        r#"untaken_background_failures_total{task="webhook"} 0"#
    ));
    drop(server);

    is_down.store(false, Ordering::SeqCst);
    let server = serve(&folder, &receiver);
    eventually(|| has_metric(&server, "untaken_webhook_unsent 2"));
    drop(server);
    let server = serve(&folder, &receiver);
    eventually(|| has_metric(&server, "untaken_webhook_unsent 0"));

    // Only if the machine stalled can the second kill have come between a reply and its record.
    let mut rules = receiver.accepted_rules();
    assert!(rules.len() <= tools.len() + 1);
    rules.dedup();
    assert_eq!(rules, tools);
    let requests = receiver.mock.requests();
    let ids: BTreeSet<&String> = requests
        .iter()
        .map(|request| &request.headers["webhook-id"])
        .collect();
    assert_eq!(ids.len(), tools.len());
    assert_hidden(&everything(&folder, false), &[HOOK_TOKEN, &SECRET[6..]]);
}

#[test]
fn a_message_is_repeated_only_if_the_server_died_before_the_reply() {
    let receiver = Receiver::start(|request| {
        if request.index == 1 {
            std::thread::sleep(Duration::from_secs(25));
            return Some(Answer::HangUp);
        }
        None
    });
    let folder = folder_with_webhook(&["a", "b"]);
    folder.import(&calls(1, &["a", "b"]));

    let server = serve(&folder, &receiver);
    eventually(|| receiver.mock.requests().len() == 2);
    drop(server);
    let server = serve(&folder, &receiver);
    eventually(|| has_metric(&server, "untaken_webhook_unsent 0"));

    let requests = receiver.mock.requests();
    assert_eq!(requests.len(), 3);
    assert_eq!(
        requests[1].headers["webhook-id"],
        requests[2].headers["webhook-id"]
    );
    assert_eq!(receiver.accepted_rules(), ["a", "b"]);
}

#[test]
fn a_refused_message_is_reported_and_the_rest_go_at_one_a_second() {
    let receiver =
        Receiver::start(|request| (request.index == 0).then(|| Answer::error(400, "no")));
    let folder = folder_with_webhook(&["a", "b", "c"]);
    folder.import(&calls(1, &["a", "b", "c"]));
    let server = serve(&folder, &receiver);
    eventually(|| has_metric(&server, "untaken_webhook_unsent 1"));

    let accepted = receiver.accepted();
    assert_eq!(accepted.len(), 2);
    assert!(accepted[1].at - accepted[0].at >= Duration::from_secs(1));
    assert!(has_metric(&server, "untaken_webhook_refused 1"));
    assert!(folder.log().contains("was refused by the webhook"));
}

#[test]
fn import_and_maintain_check_the_rules_with_or_without_a_server() {
    let folder = Folder::with_config(WATCH_RULES);
    let only_after = |other| rules_file(&[&format!("action = 'refund'; only_after = '{other}'")]);
    let mut spans = calls(1, &["verify", "refund"]);
    spans[2] = agent().with(json!({ "gen_ai.conversation.id": "chat" }));
    folder.write("data/rules.toml", only_after("approve"));
    folder.import(&spans);
    assert_eq!(rule_findings(&folder).len(), 1);

    folder.write("data/rules.toml", only_after("verify"));
    folder.run(&["maintain"]).ok();
    assert_eq!(rule_findings(&folder).len(), 0);

    let _server = folder.serve();
    folder.write("data/rules.toml", only_after("approve"));
    folder.run(&["maintain"]).ok();
    assert_eq!(rule_findings(&folder).len(), 1);
}

#[test]
fn a_violation_that_a_late_turn_clears_is_withdrawn() {
    let turn = |run: u64, tool| {
        let mut spans = calls(run, &[tool]);
        let session = json!({ "gen_ai.conversation.id": "chat" });
        spans[1] = agent().in_run(run).with(session);
        spans
    };
    let receiver = Receiver::start(|_request| None);
    let folder = folder_with_webhook(&[]);
    let rule = "name = 'verified'; action = 'refund'; only_after = 'verify'";
    folder.write("data/rules.toml", rules_file(&[rule]));
    let server = serve(&folder, &receiver);
    for (count, spans) in [(1, turn(2, "refund")), (2, turn(1, "verify"))] {
        server.send(&spans);
        folder.run(&["maintain"]).ok();
        eventually(|| receiver.accepted().len() == count);
    }

    let [opening, withdrawal] = receiver.mock.requests().try_into().unwrap();
    assert_eq!(withdrawal.body["type"], "finding.withdrawn");
    for field in ["id", "title"] {
        assert_eq!(withdrawal.body["data"][field], opening.body["data"][field]);
    }
}

#[test]
fn a_misspelt_tool_is_reported() {
    const QUESTION: &str = "Did you mean `delete_user`?";
    let folder = Folder::with_config(WATCH_RULES);
    folder.write("data/rules.toml", forbid(&["delete_usr"]));
    folder.import(&calls(1, &["delete_user"]));
    folder.run(&["findings"]).prints(0, QUESTION);
    for arguments in [&["maintain"][..], &["findings", "--json"]] {
        assert!(folder.run(arguments).stderr.contains(QUESTION));
    }

    let server = folder.serve();
    folder.run(&["findings"]).prints(0, QUESTION);
    server.get("/findings").says(200, "which no run has called");
    let metric = r#"untaken_rule_misspelt_tools{rule="delete_usr"} 1"#;
    assert!(has_metric(&server, metric));
    eventually(|| folder.log().contains(QUESTION));
}

#[test]
fn a_server_does_not_start_with_a_wrong_setting_and_quotes_no_secret() {
    let url = format!("https://hooks.invalid/{HOOK_TOKEN}");
    let cases = [
        (
            "rules = ['missing.toml']".into(),
            "[watch] names this file of rules",
        ),
        ("rules = ['misspelt.toml']".into(), "did you mean `never`?"),
        ("rules = ['flips.toml']".into(), "cannot be watched"),
        (
            "webhook_env = 'UNSET'".into(),
            "`webhook_env` names is not set",
        ),
        (format!("webhook = '{url}'\nwebhook_env = 'A'"), "not both"),
        (
            format!("secret = '{HOOK_TOKEN}'"),
            "no `webhook` or `webhook_env`",
        ),
        (format!("url = '{url}'"), "unknown field `url`"),
        (
            format!("webhook = '{url}'\nrules = 1\nsecret = '{HOOK_TOKEN}'"),
            "invalid type",
        ),
        (format!("rules = '{url}'"), "invalid type"),
        (format!("webhook = '{url}"), "untaken.toml"),
    ];
    let folder = Folder::new();
    folder.write("data/misspelt.toml", rules_file(&["nevr = 'a'"]));
    folder.write("data/flips.toml", rules_file(&["flips = false"]));
    for (keys, message) in cases {
        folder.write("data/untaken.toml", format!("[watch]\n{keys}"));
        let serve = [
            "serve",
            "--listen",
            "127.0.0.1:0",
            "--grpc-listen",
            "127.0.0.1:0",
        ];
        let output = folder.run(&serve).fails(2, message);
        assert_hidden(&output.stderr, &[HOOK_TOKEN]);
    }
}
