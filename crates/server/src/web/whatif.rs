//! The page that tries another policy on the stored decisions.

use axum::{Extension, Form};
use untaken_pages::whatif;
use untaken_service::{DraftPolicy, WhatIfRequest};

use super::PageResult;
use super::form::{FormResult, trimmed_field};
use super::visitor::Visitor;

pub(super) async fn page(Extension(visitor): Extension<Visitor>, form: FormResult) -> PageResult {
    let Form(fields) = form?;
    let workflow = trimmed_field(&fields, "workflow");
    let Some(policy) = fields.get("policy").map(String::from) else {
        let draft = visitor.service.execute(DraftPolicy { workflow }).await?;
        return visitor
            .render(move |_viewer| whatif::start_page(&fields, &draft))
            .await;
    };

    let request = WhatIfRequest {
        policy: policy.clone(),
        workflow,
    };
    let result = visitor.service.execute(request).await;
    visitor
        .render_result(result, move |result| {
            whatif::result_page(&fields, &policy, result)
        })
        .await
}
