//! Other people's files, which are in the folder `files` of the reference data.

use std::path::Path;

use untaken_testkit::rows::cells;

use crate::helpers::{import, is_marked_incomplete};

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn each_file_gives_its_model_calls_tokens_and_actions() {
    let folder = std::env::var("UNTAKEN_REFERENCE_DATA").unwrap();
    let mut found = Vec::new();
    let mut expected = Vec::new();
    for (name, totals) in [
        ("langfuse-1.json", "2 140 44 1"),
        // Three generations are nested, and stand for one request.
        ("langfuse-2.json", "1 1115 101 0"),
        ("langsmith.jsonl", "3 3145 409 3"),
        ("atif.json", "2 220 80 2"),
        ("sdk-spans.json", "2 1251 78 1"),
        ("agentcore.json", "3 692 102 2"),
        ("any-agent.json", "3 1020 76 2"),
        ("swe-agent.traj", "11 - - 11"),
        ("mini-swe-agent.json", "10 - - 10"),
        ("langchain-two-libraries.json", "3 - - 2"),
    ] {
        let run =
            import(std::fs::read_to_string(Path::new(&folder).join("files").join(name)).unwrap());
        assert!(!is_marked_incomplete(&run), "{name}");
        let columns = "model_calls, input_tokens, output_tokens, actions";
        found.push(format!("{name} {}", cells(&run.overview, columns)));
        expected.push(format!("{name} {totals}"));
    }
    assert_eq!(found, expected);
}
