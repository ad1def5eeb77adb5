//! A candidate, an agent, a workflow or a tool that is named after a person.

use serde_json::{Value, json};
use untaken_assembly::fixture::Disclosure;
use untaken_testkit::import::{Import, assemble, test_keys};
use untaken_testkit::rows::select;
use untaken_testkit::spans::{agent, own, span, tool};

fn agent_named(name: &str) -> Value {
    let plain = json!({ "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name });
    span(1, 0, &format!("invoke_agent {name}"), plain)
}

fn decision(candidates: Value, rationale: &str) -> Value {
    let plain = json!({
        "decision.name": "assign",
        "decision.candidates": candidates,
        "decision.rationale": rationale,
    });
    own(2, 1, "decision", plain)
}

#[track_caller]
fn check_hidden(spans: &[Value], words: &str) {
    let rows = format!("{:?}", assemble(spans)).to_lowercase();
    for word in words.split(' ') {
        assert!(!rows.contains(word), "{word} in {rows}");
    }
}

#[test]
fn a_candidate_who_is_a_person_is_in_no_row() {
    let constraint = json!({
        "name": "on_leave",
        "field": "name",
        "none_of": ["Temitope Adeyemi", "Piotr Nowak"],
        "actual": "Temitope Adeyemi",
    });
    let candidates = json!([
        { "name": "Maria Lopez", "selected": true },
        { "name": "Temitope Adeyemi", "reason": "unavailable", "constraint": constraint },
        "john.smith",
        "Priya",
    ]);
    check_hidden(
        &[agent(), decision(candidates, "Lopez is nearer than Priya")],
        "maria lopez temitope adeyemi piotr nowak john smith priya",
    );
}

#[test]
fn an_agent_or_a_tool_that_is_named_after_a_person_is_in_no_row() {
    let handoff = tool(2, "transfer_to_piotr_nowak", json!({}), json!("ok"));
    let sited = own(
        3,
        1,
        "decision",
        json!({ "site": "Temitope Adeyemi/pick#1" }),
    );
    check_hidden(
        &[agent_named("Temitope Adeyemi"), handoff, sited],
        "temitope adeyemi piotr nowak",
    );
}

#[test]
fn a_person_has_one_pseudonym_whatever_else_the_run_holds() {
    let names = ["Maria Garcia", "Maria Lopez", "Maria", "pay maria_lopez"];
    let lookup = tool(
        3,
        "look",
        json!({ "customer": "MARIA  LOPEZ" }),
        json!("ok"),
    );
    let run = assemble(&[agent(), decision(json!(names), "Nearest"), lookup]);

    let mut expected = names.map(|name| test_keys().masked_name(name).unwrap().to_string());
    let mut stored = select(&run.candidates, "name");
    expected.sort();
    stored.sort();
    assert_eq!(stored, expected);
}

#[test]
fn ordinary_names_stay_readable_beside_a_person() {
    let names = [
        "Billing Support",
        "Claude Code",
        "Triage Agent",
        "search_billing",
    ];
    let candidates: Value = names.iter().chain(&["Maria Lopez"]).copied().collect();
    let run = assemble(&[agent_named("Sophie"), decision(candidates, "Nearest")]);

    let stored = select(&run.candidates, "name");
    assert!(names.iter().all(|name| stored.contains(&name.to_string())));
    assert_eq!(run.overview.workflow.as_deref(), Some("Sophie"));
}

#[test]
fn a_name_that_is_declared_safe_is_kept() {
    let run = Import::with_config("[privacy]\nsafe = ['Zendra Kwikpay']")
        .add_spans(&[agent_named("Zendra Kwikpay")])
        .run();
    assert_eq!(run.overview.workflow.as_deref(), Some("Zendra Kwikpay"));
    assert_eq!(run.spans[0].name, "invoke_agent Zendra Kwikpay");
}

#[test]
fn a_fixture_keeps_the_names_that_a_replay_and_its_rules_must_match() {
    let spans = [
        agent_named("Piotr Nowak"),
        decision(json!(["Maria Lopez"]), "Nearest"),
    ];
    let fixture = Import::new()
        .add_spans(&spans)
        .fixture(Disclosure::Disguised);

    let turn = &fixture.turns[0];
    assert_eq!(turn.workflow, "Piotr Nowak");
    assert_eq!(
        turn.rows.as_ref().unwrap().candidates[0].name,
        "Maria Lopez"
    );
}
