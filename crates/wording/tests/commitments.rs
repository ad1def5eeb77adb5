//! What the story of a run claims about its writes.

use serde_json::json;
use untaken_testkit::import::assemble;
use untaken_testkit::spans::{Span, agent, tool};
use untaken_wording::Story;

#[test]
fn a_failed_command_of_unknown_effect_may_have_written() {
    let command = tool(2, "shell", json!({ "command": "make" }), json!("")).failing("exit 2");
    let run = assemble(&[agent(), command]);
    let answer = Story::new(&run).describe_commitment();
    assert!(
        answer.ends_with("the effect of shell is unknown"),
        "{answer}"
    );
}
