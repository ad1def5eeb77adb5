//! `untaken note`: which runs get a note, what is reported, and where the notes then show.

use serde_json::json;
use untaken_testkit::spans::{RUN, Span, agent, calls, run_id};

use crate::harness::{Folder, assert_hidden, everything};

const EMAIL: &str = "dana@example.com";
const CURRENT_NOTES: &str = "SELECT right(run_id, 1) AS run, name, label, score, text FROM notes \
                             WHERE is_current ORDER BY 1, 2";

/// Run 1 has two actions. Runs 2 and 3 are a session whose id is stored as a pseudonym.
fn store() -> Folder {
    let folder = Folder::new();
    let mut spans = calls(1, &["get_bill", "pay"]);
    for run in [2, 3] {
        let session = json!({ "gen_ai.conversation.id": EMAIL });
        spans.push(agent().with(session).in_run(run));
    }
    folder.import(&spans);
    folder
}

fn import_transcript(folder: &Folder, id: &str) {
    let transcript = json!({ "id": id, "messages": [{ "role": "assistant", "content": "Done." }] });
    let file = folder.write("transcript.json", transcript.to_string());
    folder.run(&["import", &file]).ok();
}

#[test]
fn a_note_goes_on_a_run_a_step_or_a_session_with_or_without_a_server() {
    let folder = store();
    folder
        .run(&["note", RUN, "--label", "Wrong", "--text", "paid twice"])
        .prints(0, "1 added");
    let _server = folder.serve();
    let on_step = [
        "note",
        "0123…000001",
        "--step",
        "2",
        "--name",
        "risk",
        "--score",
        "-1",
    ];
    folder.run(&on_step).ok();
    folder
        .run(&["note", "--session", EMAIL, "--label", "right"])
        .prints(0, "2 notes on 2 runs");

    assert_eq!(
        folder.rows(CURRENT_NOTES),
        [
            "1 review wrong - paid twice",
            "1 risk - -1.0 -",
            "2 review right - -",
            "3 review right - -"
        ]
    );
    let steps = "SELECT actions.name FROM notes JOIN actions USING (run_id, span_id)";
    assert_eq!(folder.rows(steps), ["pay"]);
    folder.run(&["show", RUN]).prints(0, "finished~ · wrong");
    folder.run(&["runs"]).prints(0, "finished, wrong");
}

#[test]
fn a_note_with_no_place_or_no_content_is_refused() {
    let folder = store();
    let cases: [(&[&str], &str); 5] = [
        (&[RUN], "give --label, --score or --text"),
        (&[RUN, "--score", "inf"], "finite"),
        (&[RUN, "--step", "3", "--label", "x"], "no such step"),
        (&["0123", "--label", "x"], "several runs"),
        (&[EMAIL, "--label", "x"], "a session of 2 runs"),
    ];
    for (arguments, message) in cases {
        folder
            .run(&[&["note"], arguments].concat())
            .fails(2, message);
    }
}

#[test]
fn a_file_names_its_unmatched_rows_and_adds_nothing_the_second_time() {
    let folder = store();
    import_transcript(&folder, "17");
    let content = format!(
        "Run;Session;Label;Score;Text\n\
         {RUN};;wrong;;\"ask {EMAIL}\nagain\"\n\
         {RUN};;right;;\n\
         ;{EMAIL};;0,5;\n\
         17;;wrong;;\n\
         1,2E+31;;wrong;;\n\
         01;;wrong;;\n\
         ;nobody;wrong;;\n\
         {};;;;\n",
        run_id(2)
    );
    let file = folder.write("notes.csv", content);

    let first = folder.run(&["note", "--file", &file]);
    for expected in [
        "row 6: `1,2E+31`: a spreadsheet has turned the id into a number",
        "row 7: `01`: no transcript has this id",
        "row 8: `nobody`: no run in the hot tier has this session",
        "skipped 1 row",
    ] {
        assert!(first.stderr.contains(expected), "{first:?}");
    }
    first.prints(2, "5 added, 0 already there. 3 rows matched no run");
    let labelled = "SELECT session FROM runs WHERE array_has(labels, 'wrong')";
    assert_eq!(folder.rows(labelled), ["17"]);

    let before = folder.dump();
    folder
        .run(&["note", "--file", &file])
        .prints(2, "0 added, 5 already there");
    assert_eq!(folder.dump(), before);
    assert_hidden(&everything(&folder, true), &[EMAIL]);
}

#[test]
fn a_verdict_that_was_replaced_can_be_given_again() {
    let folder = store();
    for label in ["wrong", "right", "wrong"] {
        folder
            .run(&["note", RUN, "--label", label])
            .prints(0, "1 added");
    }
    assert_eq!(folder.rows(CURRENT_NOTES), ["1 review wrong - -"]);
}

#[test]
fn a_name_that_was_typed_as_a_label_is_masked() {
    let folder = store();
    folder.run(&["note", RUN, "--label", "Dana Whitfield"]).ok();
    assert_hidden(&everything(&folder, true), &["Whitfield"]);
}

#[test]
fn a_malformed_file_stores_nothing() {
    let folder = store();
    let long_label = "x".repeat(201);
    for last_row in [format!("{RUN},,good"), format!("{RUN},{long_label},")] {
        let file = folder.write(
            "notes.csv",
            format!("run,label,score\n{RUN},wrong,\n{last_row}"),
        );
        folder.run(&["note", "--file", &file]).fails(2, "row 3");
    }
    assert_eq!(folder.rows("SELECT count(*) FROM notes"), ["0"]);
}

#[test]
fn the_overview_says_finished_and_links_each_label_and_score_to_its_runs() {
    let folder = store();
    let rows = format!("run,session,name,label,score\n{RUN},,,wrong,\n,{EMAIL},tone,,0.25\n");
    folder
        .run(&["note", "--file", &folder.write("notes.csv", rows)])
        .ok();
    let server = folder.serve();

    let page = server.get("/overview").says(200, ">Finished<").text();
    assert!(!page.contains("Succeeded"));
    assert!(page.contains(r#"&amp;label=wrong">1 run<"#), "{page}");
    assert!(
        page.contains(r#"<b>0.25</b> over <a href="/runs?workflow=clerk&amp;score=tone">2 runs<"#),
        "{page}"
    );
    let listed = server.get("/api/v1/runs?score=tone").json();
    assert_eq!(listed.as_array().unwrap().len(), 2);
}
