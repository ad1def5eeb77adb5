//! What `fixture` writes, and `replay` of a fixture with no intervention.

use regex::Regex;

use crate::harness::{Folder, Output, RecordedAgent, items, repository, text};

/// Imports a capture of the refund scenario, and runs `fixture` on its run.
fn fixture_of_capture(capture: &str) -> Output {
    let folder = Folder::new();
    folder
        .run(&["import", &format!("tests/captures/refund/{capture}")])
        .ok();
    let run_ids = folder.rows("SELECT run_id FROM runs WHERE actions > 0");
    folder.run(&["fixture", &run_ids[0]])
}

#[test]
fn a_fixture_disguises_sensitive_values_unless_told_to_keep_them() {
    let shop = RecordedAgent::shop();
    let fixture = shop.read("fixture.json");
    // The digits need word boundaries, because an id or a time may contain them.
    let sensitive = Regex::new(r"(?i)whitfield|dana|role:lead|\b4242\b|42424242").unwrap();
    let disguised_email = Regex::new(r#""[a-z]{4}\.[a-z]{9}@[a-z]{7}\.com""#).unwrap();
    assert_eq!(sensitive.find(&fixture), None, "{fixture}");
    assert!(disguised_email.is_match(&fixture));
    assert!(fixture.contains("You will be kind."));

    let undisguised = shop
        .folder
        .run(&["fixture", &shop.run_id, "--keep-sensitive"]);
    assert!(undisguised.stdout.contains("Dana Whitfield"));
}

#[test]
fn a_printed_fixture_equals_the_written_one() {
    let shop = RecordedAgent::shop();
    let printed = shop.folder.run(&["fixture", &shop.run_id]).stdout;
    assert_eq!(printed, shop.read("fixture.json"));
}

#[test]
fn a_fixture_replays_with_no_store_and_no_real_call() {
    let shop = RecordedAgent::shop();
    std::fs::remove_dir_all(shop.folder.path("data")).unwrap();
    let printed = shop.replay(&[], &[]).ok();
    assert!(printed.starts_with("The code follows the record."));
    shop.assert_no_real_call();
}

#[test]
fn the_first_format_of_fixture_still_replays() {
    let mut shop = RecordedAgent::shop();
    shop.fixture_path = repository("tests/golden/v1/fixture.json")
        .display()
        .to_string();
    shop.replay(&[], &[]).prints(0, "lookup → refund");
}

#[test]
fn an_edited_prompt_is_a_departure_and_never_gets_the_old_reply() {
    let shop = RecordedAgent::shop();
    shop.replay(&[], &["edited"])
        .prints(1, "at shop/model#1: the instructions changed")
        .prints(1, "--model-calls");
    shop.assert_no_real_call();
}

#[test]
fn an_edited_prompt_goes_to_the_live_model_when_that_is_allowed() {
    let shop = RecordedAgent::shop();
    shop.replay(&["--model-calls", "1"], &["edited"])
        .fails(1, "up to 1 live model call");
    assert_eq!(shop.take_real_calls(), ["model small"]);
}

#[test]
fn a_conversation_replays_turn_by_turn() {
    let shop = RecordedAgent::shop();
    shop.record_second_run(&[]);
    shop.folder
        .run(&[
            "fixture",
            &shop.run_id,
            "--session",
            "-o",
            &shop.fixture_path,
        ])
        .ok();
    shop.replay(&[], &[])
        .prints(0, "lookup → refund → lookup → refund");

    // Both turns have this decision, so its name needs the number of a turn.
    shop.replay(&["--resample", "resolve"], &[])
        .fails(2, "decision 2:shop/resolve#1");
    shop.replay(&["--resample", "1:resolve", "-n", "2"], &[])
        .prints(0, "recorded turns were reused");
}

#[test]
fn a_program_that_is_no_agent_has_its_output_shown() {
    let shop = RecordedAgent::shop();
    let script = "echo no module; exit 4";
    shop.folder
        .run(&["replay", &shop.fixture_path, "--", "/bin/sh", "-c", script])
        .fails(2, "| no module");
}

#[test]
fn a_broken_fixture_is_refused_with_its_fault_named() {
    let shop = RecordedAgent::shop();
    let fixture = shop.read("fixture.json");
    let truncated = fixture[..fixture.len() / 2].to_owned();
    let misspelt = fixture.replace("\"eligible\"", "\"eligable\"");
    let newer = fixture.replace(
        "\"untaken_fixture\": 1",
        "\"untaken_fixture\": 3, \"new\": 1",
    );
    for (broken, message) in [
        (truncated, "cut short at line"),
        (misspelt, "unknown field `eligable`"),
        (newer, "format version 3"),
    ] {
        shop.folder.write("fixture.json", broken);
        shop.replay(&[], &[]).fails(2, message);
    }
}

#[test]
fn a_stock_capture_gives_a_complete_fixture() {
    let output = fixture_of_capture("pydantic-ai");
    assert!(!output.stderr.contains("lacks"), "{output:?}");
    assert!(!output.stdout.contains("Whitfield"), "{output:?}");
    let turn = &output.json()["turns"][0];
    assert_eq!(items(&turn["steps"]).len(), 10);
    assert_eq!(text(&turn["commitment"]), "support_agent/issue_refund#1");
}

#[test]
fn the_fixture_of_a_capture_without_content_says_what_it_lacks() {
    fixture_of_capture("google-adk-default").fails(0, "/issue_refund#1");
}
