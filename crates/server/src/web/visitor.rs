//! Whoever asked for a page, and how a page becomes a response for them.

use axum::http::{HeaderName, StatusCode, Uri, header};
use axum::response::{Html, IntoResponse};
use untaken_model::RunId;
use untaken_pages::{Browsing, Continuation, Page, Viewer};
use untaken_service::{CountRecords, Failure, ListFindingsOfRun, Service};
use untaken_store::Scope;

use super::PageResult;
use crate::failure::http_status;

/// Pages are built and rendered on a blocking thread, since a long run takes a while to draw.
#[derive(Clone)]
pub(super) struct Visitor {
    pub(super) service: Service,
    viewer: Viewer,
}

impl Visitor {
    pub(super) fn new(service: Service, uri: &Uri) -> Self {
        let caller = service.caller();
        let account = caller.token().map(|token| {
            let name = token.name.as_ref().unwrap_or(&token.id);
            format!("{name} · {}", service.tenant())
        });
        let viewer = Viewer {
            account,
            may_add_notes: caller.allows(Scope::Note),
            may_open_payloads: caller.allows(Scope::Raw),
            browsing: Browsing::from_address(uri.path(), uri.query().unwrap_or_default()),
            findings_of_run: Vec::new(),
        };
        Self {
            service: service.for_page(),
            viewer,
        }
    }

    pub(super) fn viewer(&self) -> &Viewer {
        &self.viewer
    }

    /// Has the pages of this run list its findings.
    pub(super) async fn look_up_findings(&mut self, run_id: RunId) -> Result<(), Failure> {
        self.viewer.findings_of_run = self.service.execute(ListFindingsOfRun { run_id }).await?;
        Ok(())
    }

    /// True until the visitor's tenant has had a span or a log record accepted.
    pub(super) async fn has_no_records(&self) -> Result<bool, Failure> {
        let counts = self.service.execute(CountRecords).await?;
        Ok(counts.received == counts.rejected)
    }

    pub(super) async fn render(
        &self,
        build_page: impl FnOnce(&Viewer) -> Page + Send + 'static,
    ) -> PageResult {
        self.try_render(|viewer| Ok(build_page(viewer))).await
    }

    pub(super) async fn try_render(
        &self,
        build_page: impl FnOnce(&Viewer) -> Result<Page, Failure> + Send + 'static,
    ) -> PageResult {
        let viewer = self.viewer.clone();
        let html = self
            .service
            .blocking(move |_service| Ok(build_page(&viewer)?.render_for_server(&viewer)))
            .await?;
        Ok(Html(html).into_response())
    }

    /// For an address that gives more of some content, which may be a page or an image.
    pub(super) async fn render_content(
        &self,
        build: impl FnOnce(&Viewer) -> Result<Continuation, Failure> + Send + 'static,
    ) -> PageResult {
        let viewer = self.viewer.clone();
        let respond = move |_service: &Service| {
            Ok(match build(&viewer)? {
                Continuation::Page(page) => Html(page.render_for_server(&viewer)).into_response(),
                Continuation::Image(image) => {
                    ([(header::CONTENT_TYPE, image.media_type)], image.bytes).into_response()
                }
            })
        };
        Ok(self.service.blocking(respond).await?)
    }

    /// For a page that shows a failure itself, beside the form that caused it. The response has the
    /// failure's status.
    pub(super) async fn render_result<T: Send + 'static>(
        &self,
        result: Result<T, Failure>,
        build_page: impl FnOnce(Result<T, Failure>) -> Page + Send + 'static,
    ) -> PageResult {
        let status = match &result {
            Ok(_) => StatusCode::OK,
            Err(failure) => http_status(failure),
        };
        let response = self.render(|_viewer| build_page(result)).await?;
        Ok((status, response).into_response())
    }

    /// Answers with the page as a file that needs no server.
    pub(super) async fn download(
        &self,
        file_name: &str,
        build_page: impl FnOnce() -> Page + Send + 'static,
    ) -> PageResult {
        let html = self
            .service
            .blocking(|_service| Ok(build_page().render_standalone()))
            .await?;
        Ok(([attachment_header(file_name)], Html(html)).into_response())
    }
}

/// The name is not escaped, so it must never be a user's text.
pub(super) fn attachment_header(file_name: &str) -> (HeaderName, String) {
    let value = format!("attachment; filename=\"{file_name}\"");
    (header::CONTENT_DISPOSITION, value)
}
