//! Files of notes, as spreadsheets and scripts write them.

use untaken_ingest::note_file::{self, NoteRow, PlacedNote};

const PLAIN: &str = "run,label,score,text\nab-1,wrong,0.5,Trop tôt\nab-2,,2,\n";
const NOTES: [&str; 2] = ["ab-1 wrong 0.5 Trop tôt", "ab-2 - 2 -"];

fn read(content: impl AsRef<[u8]>) -> Vec<PlacedNote> {
    note_file::read(content.as_ref()).unwrap().notes
}

fn describe(row: &NoteRow) -> String {
    let score = row.score.map(|score| score.to_string());
    let cells = [&row.run, &row.label, &score, &row.text];
    cells.map(|cell| cell.as_deref().unwrap_or("-")).join(" ")
}

#[track_caller]
fn check_notes(content: impl AsRef<[u8]>, expected: &[&str]) {
    let notes = read(&content);
    let described: Vec<String> = notes.iter().map(|note| describe(&note.row)).collect();
    let content = String::from_utf8_lossy(content.as_ref());
    assert_eq!(described, expected, "{content}");
}

#[test]
fn every_way_of_saving_a_sheet_gives_the_same_notes() {
    let semicolons = "run;label;score;text\nab-1;wrong;0,5;Trop tôt\nab-2;;2;\n";
    let texts = [
        PLAIN.to_owned(),
        format!("\u{feff}{}", PLAIN.replace('\n', "\r\n")),
        PLAIN.replace('\n', "\r"),
        PLAIN.replace(',', "\t"),
        PLAIN.trim_end().to_owned(),
        PLAIN.replace("0.5", "\"0,5\""),
        PLAIN.replace("0.5", "50%"),
        PLAIN.replace("ab-1", "=\"ab-1\""),
        PLAIN.replace("run,label,score", " Run ID ,LABEL, Score"),
        PLAIN.replace('\n', ",extra\n"),
        format!("Review, week 12\n\n{PLAIN}\n,,,\n,,,\n"),
        format!("{PLAIN}ab-3,,,\n"),
        semicolons.to_owned(),
        format!("sep=;\r\n{semicolons}"),
    ];
    for text in texts {
        check_notes(text, &NOTES);
    }

    let utf16 = format!("\u{feff}{}", PLAIN.replace(',', "\t"));
    let little_endian: Vec<u8> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    check_notes(little_endian, &NOTES);
}

#[test]
fn json_lines_and_a_json_array_give_the_same_notes() {
    let first = r#"{"run": "ab-1", "Label": "wrong", "score": 0.5, "text": "Trop tôt", "by": {}}"#;
    let second = r#"{"run_id": "ab-2", "label": null, "score": "2"}"#;
    check_notes(format!("{first}\r\n\r\n{second}"), &NOTES);
    check_notes(format!("[{first},\n{second}]"), &NOTES);
}

#[test]
fn an_id_that_is_a_long_number_in_json_keeps_its_digits() {
    let line = r#"{"run": 12345678901234567890123456789012, "score": true}"#;
    check_notes(line, &["12345678901234567890123456789012 - 1 -"]);
}

#[test]
fn rows_are_numbered_as_the_spreadsheet_shows_them() {
    for line_end in ["\n", "\r\n"] {
        let content = "sep=,\nrun,text\na,\"two\nlines\"\n\nb,x\n".replace('\n', line_end);
        let notes = read(content);
        let places: Vec<String> = notes.iter().map(|note| note.place.to_string()).collect();
        assert_eq!(places, ["row 2", "row 4"]);
    }
}

#[test]
fn three_digits_after_a_separator_are_decimals_only_if_the_file_shows_that() {
    check_notes("run;score\na;1,250\n", &["a - 1.25 -"]);
    check_notes("run,score\na,1.250\n", &["a - 1.25 -"]);
    check_notes(
        "run\tscore\na\t1,250\nb\t0,5\n",
        &["a - 1.25 -", "b - 0.5 -"],
    );
}

#[test]
fn a_malformed_file_is_refused_with_the_place_and_the_cause() {
    let cases: [(&[u8], &str); 13] = [
        (b" \n", "it is empty"),
        (
            b"id,verdict\na,wrong\n",
            "it needs the column `run` or `session`",
        ),
        (
            b"{\"run\": \"a\"}",
            "it needs the column `run` or `session`",
        ),
        (b"run,label,Label\na,b,c\n", "two columns named `label`"),
        (b"run,text\na,t\xf4t\n", "save it as \"CSV UTF-8\""),
        (
            b"run,text\na,\"open\nb,x\n",
            "row 2: a quotation mark is never closed",
        ),
        (
            b"run,score\na,0,5\n",
            "row 2: it has more cells than the header",
        ),
        (
            b"run,score\na,1\nb,good\n",
            "row 3: the score is not a number",
        ),
        (b"run,score\na,NaN\n", "row 2: the score is not a number"),
        (
            b"run,score\na,\"1,250\"\n",
            "row 2: the score 1,250 may have decimals or thousands",
        ),
        (
            b"run;score\na;1.250\nb;0,5\n",
            "row 2: the score 1.250 may have decimals",
        ),
        (b"{\"run\": \"a\", \"score\": 1}\n{\"run\":", "at line 2"),
        (
            b"\n{\"run\": \"a\", \"label\": []}",
            "line 2: `label` is a list or an object",
        ),
    ];
    for (content, expected) in cases {
        let message = note_file::read(content).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
