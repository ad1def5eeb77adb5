//! Takes the facts out of inferred state summaries, which repeat what a run's other rows show.

use untaken_model::{Run, Text};

/// Returns the results, the records' ids and the documents' names, to compare before and after.
pub(super) fn texts_that_states_repeat(run: &Run) -> Vec<Text> {
    let mut texts = Vec::new();
    for action in &run.actions {
        texts.extend(
            action
                .result_summary
                .iter()
                .chain(&action.entities)
                .cloned(),
        );
    }
    for observation in &run.observations {
        texts.extend(
            observation
                .result_summary
                .iter()
                .chain(&observation.entities)
                .cloned(),
        );
    }
    let documents = run
        .candidates
        .iter()
        .filter(|candidate| candidate.is_document());
    texts.extend(documents.map(|document| document.name.clone()));
    texts
}

/// Leaves only the names of the tools whose results the agent had. Call this when a revision has
/// masked something in a result, a record's id or a document's name.
pub(super) fn remove_inferred_facts(run: &mut Run) {
    for action in &mut run.actions {
        if action.is_inferred("state_summary") {
            action.state_summary = action.state_summary.as_deref().map(without_facts);
        }
    }
    for approval in &mut run.approvals {
        approval.state_summary = approval.state_summary.as_deref().map(without_facts);
    }
}

/// "get_order (status paid); pay failed" becomes "get_order; pay failed".
fn without_facts(summary: &str) -> Text {
    let mut out = Text::default();
    let mut rest = summary;
    while let Some((before, facts)) = rest.split_once(" (") {
        out.push_str(before);
        rest = facts.find("); ").map_or("", |end| &facts[end + 1..]);
    }
    out.push_str(rest);
    out
}
