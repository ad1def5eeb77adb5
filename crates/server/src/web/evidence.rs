//! The page about retention, pins and the ledger.

use axum::Extension;
use untaken_pages::evidence::{self, LATEST_ENTRIES_SQL};
use untaken_reports::{SheetLimit, VerifyReport};
use untaken_service::{ListPins, RetentionRequest, SqlSheet, Verify};

use super::PageResult;
use super::visitor::Visitor;

pub(super) async fn page(Extension(visitor): Extension<Visitor>) -> PageResult {
    render(&visitor, None).await
}

/// Verifying reads the whole store, so it is done only when the visitor asks for it.
pub(super) async fn verify(Extension(visitor): Extension<Visitor>) -> PageResult {
    let request = Verify {
        every_tenant: true,
        ..Verify::default()
    };
    let report = visitor.service.execute(request).await?;
    render(&visitor, Some(report)).await
}

async fn render(visitor: &Visitor, verification: Option<VerifyReport>) -> PageResult {
    let service = &visitor.service;
    let status = service.execute(RetentionRequest::default()).await?;
    let pins = service.execute(ListPins {}).await?;
    let latest_entries = SqlSheet {
        sql: LATEST_ENTRIES_SQL.into(),
        limit: SheetLimit::UNLIMITED,
    };
    // This page is where a damaged ledger gets looked into, so it must outlive one.
    let entries = service.without_names().execute(latest_entries).await;

    visitor
        .render(move |_viewer| {
            let entries = entries.as_ref().map_err(|failure| failure.message.as_str());
            evidence::page(&status, &pins, entries, verification.as_ref())
        })
        .await
}
