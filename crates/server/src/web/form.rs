//! Reads a form's fields, which come in the address of a GET or in the body of a POST.

use axum::Form;
use axum::extract::rejection::FormRejection;
use serde::de::DeserializeOwned;
use untaken_model::Time;
use untaken_pages::QueryParams;
use untaken_service::{Failure, now};

/// A handler takes the rejection too, so that it can answer with a page and not with plain text.
pub(super) type FormResult = Result<Form<QueryParams>, FormRejection>;

pub(super) fn trimmed_field(fields: &QueryParams, name: &str) -> Option<String> {
    Some(fields.get(name)?.trim().to_owned())
}

/// Reads the fields as one of the API's types. Unlike the API, a form also takes a time such as `2h`.
pub(super) fn parse_fields<T: DeserializeOwned>(fields: &QueryParams) -> Result<T, Failure> {
    let mut normalised = Vec::new();
    for (name, value) in fields.fields() {
        let value = match name {
            "since" | "until" => absolute_time(name, value.trim())?,
            _ => value.trim().to_owned(),
        };
        normalised.push((name, value));
    }

    // Going through a query string lets serde parse the numbers and the flags.
    let query_string = serde_urlencoded::to_string(normalised).map_err(Failure::invalid)?;
    serde_urlencoded::from_str(&query_string).map_err(Failure::invalid)
}

fn absolute_time(field_name: &str, text: &str) -> Result<String, Failure> {
    match Time::parse(text, now()) {
        Ok(time) => Ok(jiff::Timestamp::from(time).to_string()),
        Err(error) => Err(Failure::invalid(format!("for `{field_name}`, {error}"))),
    }
}
