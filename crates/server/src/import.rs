//! `POST /api/v1/import`: a file in any form that `untaken import` reads, or that command's own batches.

use std::ops::ControlFlow;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::{Extension, Json};
use untaken_assembly::{RuleSections, Rules};
use untaken_ingest::Batch;
use untaken_ingest::file::{self, Cause, Place};

use crate::admission::Unread;
use crate::{App, Failure, Imported, Service};

/// What `untaken import` sends. It is private to the command, and may change with any release.
pub const IMPORT_BATCH: &str = "application/vnd.untaken.batch";

/// The header in which `untaken import` names the rules that its user asked for.
pub const IMPORT_RULES: &str = "untaken-rules";

const MAX_REASONS: usize = 20;

pub(crate) async fn import(
    State(app): State<Arc<App>>,
    Extension(service): Extension<Service>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Imported>, Failure> {
    let is_batch = headers
        .get(header::CONTENT_TYPE)
        .is_some_and(|media_type| media_type == IMPORT_BATCH);
    // A batch is gathered up to a size, and its last item may be as large as the limit by itself.
    let admitted = app
        .admission
        .read_body(
            body,
            if is_batch { file::BATCH_BYTES } else { 0 },
            Unread::discard,
        )
        .await?;
    let asked = headers
        .get(IMPORT_RULES)
        .and_then(|it| it.to_str().ok())
        .unwrap_or_default();
    let agrees = || {
        let own = RuleSections::from(Rules::clone(&service.store.rules())).fingerprints();
        asked
            .split_whitespace()
            .all(|section| own.iter().any(|it| it == section))
    };
    if !asked.is_empty() && !agrees() {
        return Err(Failure::invalid(
            "the server runs under other [actions], [privacy] or [prices] settings than this configuration; restart it with these, or run `untaken maintain`",
        ));
    }
    let imported = app
        .admission
        .write(&service, admitted, move |service, body| match is_batch {
            true => service.import(
                Batch::from_wire(body, service.limits())
                    .ok_or_else(|| Failure::invalid("the batch does not decode"))?,
            ),
            false => {
                let mut upload = Upload {
                    service,
                    all: Ok(Imported::default()),
                    reasons: Vec::new(),
                };
                file::read(&body[..], service.limits(), &mut upload);
                upload.finish()
            }
        });
    imported.await.map(Json)
}

struct Upload<'s> {
    service: &'s Service,
    all: Result<Imported, Failure>,
    reasons: Vec<String>,
}

impl Upload<'_> {
    fn add(
        &mut self,
        Imported {
            stored,
            repeated,
            rejected,
            reasons,
        }: Imported,
    ) {
        if let Ok(all) = &mut self.all {
            (all.stored, all.repeated, all.rejected) = (
                all.stored + stored,
                all.repeated + repeated,
                all.rejected + rejected,
            );
        }
        self.reasons
            .extend((rejected > 0 && self.reasons.len() < MAX_REASONS).then_some(reasons));
    }

    fn finish(self) -> Result<Imported, Failure> {
        match (self.all?, self.reasons.join("; ")) {
            (
                Imported {
                    stored: 0,
                    repeated: 0,
                    rejected: 1..,
                    ..
                },
                reasons,
            ) => Err(Failure::invalid(reasons)),
            (all, reasons) => Ok(Imported { reasons, ..all }),
        }
    }
}

impl file::Receiver for Upload<'_> {
    fn batch(&mut self, batch: Batch) -> ControlFlow<()> {
        match self.service.import(batch) {
            Ok(imported) => self.add(imported),
            Err(failure) => self.all = Err(failure),
        }
        if self.all.is_ok() {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    }

    fn problem(&mut self, place: Place, cause: Cause) {
        let rejected = if let Cause::Rejected { count, .. } = cause {
            count
        } else {
            1
        };
        self.add(Imported {
            rejected,
            reasons: format!("the file{place}: {cause}"),
            ..Imported::default()
        });
    }
}
