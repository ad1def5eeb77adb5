//! Files that hold a part of an export: some of its pages, or the start of its lines.

use serde_json::{Value, json};
use untaken_testkit::import::Import;

use crate::helpers::{import, import_damaged, is_marked_incomplete, lines};

fn observation(trace: &str, id: &str) -> Value {
    json!({
        "id": id, "traceId": trace, "type": "TOOL", "name": "look_up", "level": "DEFAULT",
        "parentObservationId": if id == "root" { None } else { Some("root") },
        "startTime": "2026-10-01T10:00:00Z", "endTime": "2026-10-01T10:00:01Z",
    })
}

fn page(number: u64, items: &[Value]) -> Value {
    json!({ "data": items, "meta": { "page": number, "totalPages": 2, "totalItems": 3 } })
}

fn gap_count(import: &Import) -> usize {
    let gaps = import.runs().into_iter().flat_map(|run| run.gaps);
    gaps.filter(|gap| gap.kind == untaken_model::GapKind::Refused)
        .map(|gap| gap.count as usize)
        .sum()
}

#[test]
fn one_page_of_several_leaves_a_gap_and_an_error() {
    let item = observation("t-1", "root");
    for paging in [
        r#""meta": {"page": 1, "totalPages": 2}"#,
        r#""meta": {"page": 2, "totalPages": 2}"#,
        r#""meta": {"cursor": "abc"}"#,
        r#""cursors": {"next": "abc", "prev": null}"#,
        r#""cursors": {"next": null, "prev": "abc"}"#,
        r#""next_cursor": "abc""#,
        r#""next_page_token": "abc""#,
    ] {
        for content in [
            format!(r#"{{"data": [{item}], {paging}}}"#),
            format!("{{\n{paging},\n\"runs\": [{item}]}}"),
            format!(r#"[{{"data": [{item}], {paging}}}]"#),
        ] {
            let (runs, errors) = import_damaged(&content);
            assert!(is_marked_incomplete(&runs[0]), "{content}");
            assert!(errors[0].contains("some of its pages"), "{errors:?}");
        }
    }
}

#[test]
fn a_page_of_whole_traces_leaves_no_gap() {
    let trace = json!({
        "id": "t-1", "timestamp": "2026-10-01T10:00:00Z", "observations": [observation("t-1", "root")],
    });
    assert!(!is_marked_incomplete(&import(page(1, &[trace]))));
}

#[test]
fn the_gap_goes_once_a_run_has_every_page() {
    let mut import = Import::new();
    import.try_add_content(page(1, &[observation("t-1", "root")]).to_string());
    import.settle();
    assert_eq!(gap_count(&import), 1);
    import.try_add_content(page(2, &[observation("t-1", "a")]).to_string());
    assert_eq!(gap_count(&import), 0);
}

#[test]
fn the_gap_goes_once_all_pages_are_imported_together() {
    let first = [observation("t-1", "root")];
    let second = [observation("t-2", "root")];
    for pages in [
        [page(1, &first), page(2, &second)],
        [
            json!({ "data": first, "next_cursor": "abc" }),
            json!({ "data": second, "next_cursor": null }),
        ],
    ] {
        let mut import = Import::new();
        import.try_add_content(pages[0].to_string());
        assert_eq!(gap_count(&import), 1);
        assert_eq!(gap_count(import.add_content(lines(&pages))), 0);
        assert_eq!(import.runs().len(), 2);
    }
}

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";

fn with_cut_line(start: &str) -> Import {
    let mut import = Import::new();
    import.try_add_content(lines(&[observation(TRACE, "root")]) + start);
    import
}

#[test]
fn a_cut_line_is_one_loss_until_its_span_arrives() {
    for start in [
        format!(r#"{{"id": "a", "traceId": "{TRACE}", "input": {{"id": "root", "te"#),
        format!(r#"{{"id": "x", "context": {{"trace_id": "{TRACE}", "span_id": "a"}},"#),
    ] {
        let mut import = with_cut_line(&start);
        assert_eq!(gap_count(&import), 1, "{start}");
        import.add_content(observation(TRACE, "a").to_string());
        assert_eq!(gap_count(&import), 0, "{start}");
    }
}

#[test]
fn a_cut_line_that_names_no_missing_span_stays_one_loss() {
    for start in [
        format!(r#"{{"traceId": "{TRACE}", "input": {{"id": "a", "te"#),
        format!(r#"{{"id": "root", "traceId": "{TRACE}", "le"#),
    ] {
        let mut import = with_cut_line(&start);
        import.add_content(observation(TRACE, "a").to_string());
        assert_eq!(gap_count(&import), 1, "{start}");
    }
}
