//! Puts plain text together, for a terminal or a report.

pub fn join(items: impl IntoIterator<Item: ToString>, separator: &str) -> String {
    let texts: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    texts.join(separator)
}

/// A cell of a table, in which a missing value is a dash.
pub fn cell_or_dash(value: Option<impl Into<String>>) -> String {
    value.map_or_else(|| "-".into(), Into::into)
}

/// Quotes text as one word of a shell command.
pub fn shell_quote(text: &str) -> String {
    shlex::try_quote(text).map(String::from).unwrap_or_default()
}
