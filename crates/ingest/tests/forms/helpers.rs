//! What the tests of every form share.

use serde_json::Value;
use untaken_model::{GapKind, Run};
use untaken_testkit::import::{Import, repository};
use untaken_testkit::rows::{cells, select};

/// A file that the real package wrote for one scripted run.
pub(crate) fn sample(name: &str) -> String {
    std::fs::read_to_string(repository("tests/files").join(name)).unwrap()
}

pub(crate) fn lines(items: &[Value]) -> String {
    items.iter().map(|item| format!("{item}\n")).collect()
}

/// Imports a file twice, and checks that the second time changes nothing.
#[track_caller]
pub(crate) fn import(content: impl ToString) -> Run {
    let content = content.to_string();
    let mut import = Import::new();
    let run = import.add_content(&content).run();
    let again = import.add_content(&content).run();
    assert_eq!(
        serde_json::to_value(&run).unwrap(),
        serde_json::to_value(again).unwrap()
    );
    run
}

/// Imports a file that has errors, and returns its runs and the errors' messages.
pub(crate) fn import_damaged(content: impl AsRef<[u8]>) -> (Vec<Run>, Vec<String>) {
    let mut import = Import::new();
    let errors = import.try_add_content(content);
    (
        import.runs(),
        errors.iter().map(ToString::to_string).collect(),
    )
}

/// The model calls, their tokens in and out, and each action with its status.
pub(crate) fn summary(run: &Run) -> String {
    let totals = cells(&run.overview, "model_calls, input_tokens, output_tokens");
    format!(
        "{totals}: {}",
        select(&run.actions, "name, status").join(", ")
    )
}

/// Whether the run is marked as lacking something that its file had or should have had.
pub(crate) fn is_marked_incomplete(run: &Run) -> bool {
    run.gaps.iter().any(|gap| gap.kind == GapKind::Refused)
}
