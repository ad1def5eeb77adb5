//! The place in a message or a value at which a link continues it.

use std::fmt::Display;

use crate::urls::QueryParams;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Text,
    Image,
}

/// It holds only numbers, so no content ever reaches an address, a log or the browser's history.
pub(crate) struct Cursor {
    /// The index of a section, and then of each child on the way to a value within its JSON.
    pub(super) path: Vec<usize>,
    /// The first byte of a text, or the first child of a list, that is to be shown.
    pub(super) offset: usize,
    pub(super) form: Form,
}

impl Cursor {
    /// Returns `None` if a parameter is malformed. With no parameters, it is the very start.
    pub(crate) fn from_params(params: &QueryParams) -> Option<Self> {
        let mut path = Vec::new();
        if let Some(indexes) = params.get("path") {
            for index in indexes.split('.') {
                path.push(index.parse().ok()?);
            }
        }
        let offset = params.get("offset").unwrap_or("0").parse().ok()?;
        let form = match params.get("as") {
            None => Form::Text,
            Some("image") => Form::Image,
            Some(_) => return None,
        };
        Some(Self { path, offset, form })
    }

    pub(super) fn append_to(&self, url: &str) -> String {
        let indexes: Vec<String> = self.path.iter().map(usize::to_string).collect();
        let place = with_parameter(url, "path", indexes.join("."));
        match self.form {
            Form::Text => format!("{place}&offset={}", self.offset),
            Form::Image => format!("{place}&as=image"),
        }
    }
}

/// The value is not escaped.
pub(super) fn with_parameter(url: &str, name: &str, value: impl Display) -> String {
    let separator = if url.contains('?') { '&' } else { '?' };
    format!("{url}{separator}{name}={value}")
}
