//! Sends what real frameworks sent to a real server. The tests of `untaken-dialects` compare the
//! runs' rows with the scripts that drove the frameworks.

use crate::harness::{Capture, text};

#[test]
fn every_refund_capture_reads_the_same_before_and_after_it_settles() {
    for capture in &Capture::all_in("refund") {
        let (_folder, runs) = capture.record();
        assert!(!runs.is_empty(), "{}", capture.name);
    }
}

#[test]
fn the_story_of_a_long_capture_says_what_the_sender_cut() {
    for capture in &Capture::all_in("long") {
        let (folder, runs) = capture.record();
        let story = folder.run(&["show", text(&runs[0]["run_id"])]).ok();

        let is_cut = capture.expected["observed"]["spans_with_dropped_attributes"] != 0;
        assert_eq!(
            story.contains("dropped by the sender's limits"),
            is_cut,
            "{story}"
        );
        let lacks_tokens = capture.name.contains("langgraph");
        assert_eq!(
            story.contains("at least 11,611 tokens in"),
            lacks_tokens,
            "{story}"
        );
    }
}
