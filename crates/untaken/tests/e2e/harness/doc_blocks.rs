//! Reads the examples in the documentation, so that tests can run them.

use super::repository;

/// Returns the fenced code blocks of this language in a Markdown page of the repository.
pub(crate) fn blocks(page: &str, language: &str) -> Vec<String> {
    let markdown = std::fs::read_to_string(repository(page)).unwrap();
    markdown
        .split(&format!("```{language}\n"))
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap().into())
        .collect()
}
