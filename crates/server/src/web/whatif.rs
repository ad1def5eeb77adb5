//! The page that tries another policy on the stored decisions, or other limits on the retrievals.

use std::str::FromStr;

use axum::response::{IntoResponse, Redirect};
use axum::{Extension, Form};
use untaken_pages::{QueryParams, whatif};
use untaken_service::{DraftPolicy, Failure, WhatIfRequest};

use super::PageResult;
use super::form::{FormResult, trimmed_field};
use super::visitor::Visitor;

/// Sends the browser on to an address that holds the policy. It cannot go back to the answer of a POST.
pub(super) async fn submit(visitor: Extension<Visitor>, form: FormResult) -> PageResult {
    if let Ok(Form(fields)) = &form
        && let Some(url) = whatif::result_url(fields)
    {
        return Ok(Redirect::to(&url).into_response());
    }
    page(visitor, form).await
}

pub(super) async fn page(Extension(visitor): Extension<Visitor>, form: FormResult) -> PageResult {
    let Form(fields) = form?;
    let policy = match fields.get("policy") {
        Some(policy) => String::from(policy),
        None => {
            let workflow = trimmed_field(&fields, "workflow");
            visitor.service.execute(DraftPolicy { workflow }).await?
        }
    };
    let has_question = ["policy", "threshold", "top_k", "retrieval"]
        .iter()
        .any(|name| fields.get(name).is_some());
    if !has_question {
        return visitor
            .render(move |_viewer| whatif::start_page(&fields, &policy))
            .await;
    }

    let result = match read_request(&fields) {
        Ok(request) => visitor.service.execute(request).await,
        Err(failure) => Err(failure),
    };
    visitor
        .render_result(result, move |result| {
            whatif::result_page(&fields, &policy, result)
        })
        .await
}

fn read_request(fields: &QueryParams) -> Result<WhatIfRequest, Failure> {
    Ok(WhatIfRequest {
        policy: fields.get("policy").map(String::from),
        threshold: read_number(fields, "threshold", "the least score must be a number")?,
        top_k: read_number(fields, "top_k", "top k must be a whole number, 0 or more")?,
        retrieval: trimmed_field(fields, "retrieval"),
        workflow: trimmed_field(fields, "workflow"),
    })
}

fn read_number<N: FromStr>(
    fields: &QueryParams,
    name: &str,
    problem: &str,
) -> Result<Option<N>, Failure> {
    let Some(text) = trimmed_field(fields, name) else {
        return Ok(None);
    };
    text.parse()
        .map(Some)
        .map_err(|_| Failure::invalid(problem))
}
