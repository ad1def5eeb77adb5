//! A retrieval in the commands, the pages, the API and the stored tiers.

use serde_json::json;

use crate::harness::{Capture, Folder, JSON, assert_hidden, everything, text};

const WITHDRAWN_PAGE_RULES: &str = r#"
[[rule]]
each = "decision"
when = "decision.source != null"
require = '!decision.candidates.exists(c, c.selected && c.name == "kb-330")'
"#;

#[test]
fn a_retrieval_is_shown_tried_gated_and_counted() {
    let folder = Folder::new();
    let server = folder.serve();
    Capture::named("decisions/llamaindex-cutoff-openinference").post(&server);
    let runs = folder.sql("SELECT run_id FROM runs");
    let run_id = text(&runs[0]["run_id"]);

    let silent = "was in the prompt and lent no value";
    folder
        .run(&["show", run_id])
        .prints(0, silent)
        .prints(0, "part_number ← kb-214 from retrieval");
    let page = server.get(&format!("/runs/{run_id}")).says(200, silent);
    assert!(!page.text().contains("no use seen"));

    let loss = "drops kb-214, which lent a value";
    folder
        .run(&["whatif", "--threshold", "0.6"])
        .prints(0, loss);
    folder
        .run(&["whatif", "--top-k", "1", "--retrieval", "other"])
        .fails(3, "no stored retrieval matches");
    server.get("/whatif?threshold=0.6&top_k=").says(200, loss);
    server.get("/whatif?top_k=many").says(400, "whole number");
    let ask =
        |request: serde_json::Value| server.post("/api/v1/whatif", &[JSON], request.to_string());
    assert_eq!(
        ask(json!({ "top_k": 1 })).json()["retrievals"]["lose_used_document"],
        1
    );
    ask(json!({})).says(400, "give a policy");

    let rules = folder.write("rules.toml", WITHDRAWN_PAGE_RULES);
    folder.run(&["gate", &rules]).prints(1, "aretrieve");

    drop(server);
    folder.maintain("");
    assert_eq!(
        folder.rows("SELECT action, rejections FROM aggregates WHERE reason = 'below_threshold'"),
        ["(documents) 3"]
    );
    folder.run(&["verify"]).ok();
    let people = [
        "Okafor",
        "maren.okafor@example.com",
        "tobias.lind@example.org",
    ];
    assert_hidden(&everything(&folder, true), &people);
}
