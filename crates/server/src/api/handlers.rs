//! The handlers that build an operation from a request, and answer with its response as JSON.
//!
//! Each takes its extractors as a `Result`, so that a bad request is answered with our JSON and not
//! with axum's plain text.

use axum::extract::rejection::{BytesRejection, PathRejection, QueryRejection};
use axum::extract::{Path, Query};
use axum::http::{HeaderMap, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use bytes::Bytes;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use untaken_findings::FindingId;
use untaken_model::RunPrefix;
use untaken_reports::RunFilter;
use untaken_reports::overview::OverviewWindow;
use untaken_service::{
    ConversationOptions, CountRuns, DiffRuns, Failure, FixtureOptions, GetConversation, GetFinding,
    GetFixture, GetOverview, GetPayloads, GetRun, HasConversation, ListConversations, ListRuns,
    ListWorkflows, MayLackEarlierTurn, Operation, Service,
};

use super::progress;
use crate::failure::HttpFailure;

type ApiResult = Result<Response, HttpFailure>;
type FromPath<T> = Result<Path<T>, PathRejection>;
type FromQuery<T> = Result<Query<T>, QueryRejection>;

async fn respond<O>(service: &Service, operation: O) -> ApiResult
where
    O: Operation<Response: Serialize>,
{
    let response = service.execute(operation).await?;
    Ok(Json(response).into_response())
}

/// The handler of every route whose body is the operation.
pub(super) async fn execute_body<O>(
    Extension(service): Extension<Service>,
    uri: Uri,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> ApiResult
where
    O: Operation<Response: Serialize> + DeserializeOwned,
{
    refuse_url_parameters(&uri)?;
    let operation: O = parse_json_body(body)?;
    if progress::is_wanted(&headers) {
        return Ok(progress::respond(&service, operation));
    }
    respond(&service, operation).await
}

/// The handler of a route whose URL's parameters are the operation.
pub(super) async fn execute_query<O>(
    Extension(service): Extension<Service>,
    query: FromQuery<O>,
) -> ApiResult
where
    O: Operation<Response: Serialize>,
{
    let Query(operation) = query?;
    respond(&service, operation).await
}

/// To ignore `?dry_run=true` would be to do the real thing.
pub(super) fn refuse_url_parameters(uri: &Uri) -> Result<(), Failure> {
    if uri.query().is_some_and(|query| !query.is_empty()) {
        let message = "this route takes its parameters in the body, and none in the URL";
        return Err(Failure::invalid(message));
    }
    Ok(())
}

/// An empty body counts as `{}`.
pub(super) fn parse_json_body<T: DeserializeOwned>(
    body: Result<Bytes, BytesRejection>,
) -> Result<T, Failure> {
    let body = body.map_err(Failure::invalid)?;
    let json: &[u8] = if body.is_empty() { b"{}" } else { &body };
    serde_json::from_slice(json).map_err(|error| {
        Failure::invalid(format!(
            "the body is not what /openapi.json describes: {error}"
        ))
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PageOfFinding {
    /// How many of its latest runs to skip.
    offset: Option<u32>,
    /// How many runs to give: 50 by default, and at most 1,000.
    limit: Option<u32>,
}

pub(super) async fn get_finding(
    Extension(service): Extension<Service>,
    path: FromPath<FindingId>,
    query: FromQuery<PageOfFinding>,
) -> ApiResult {
    let Path(id) = path?;
    let Query(PageOfFinding { offset, limit }) = query?;
    respond(&service, GetFinding { id, offset, limit }).await
}

pub(super) async fn list_runs(
    Extension(service): Extension<Service>,
    query: FromQuery<RunFilter>,
) -> ApiResult {
    let Query(filter) = query?;
    respond(&service, ListRuns(filter)).await
}

pub(super) async fn get_run(
    Extension(service): Extension<Service>,
    path: FromPath<RunPrefix>,
) -> ApiResult {
    let Path(id) = path?;
    respond(&service, GetRun { id }).await
}

pub(super) async fn get_payloads(
    Extension(service): Extension<Service>,
    path: FromPath<RunPrefix>,
) -> ApiResult {
    let Path(id) = path?;
    respond(&service, GetPayloads { id }).await
}

pub(super) async fn get_conversation(
    Extension(service): Extension<Service>,
    path: FromPath<RunPrefix>,
    query: FromQuery<ConversationOptions>,
) -> ApiResult {
    let Path(id) = path?;
    let Query(options) = query?;
    respond(&service, GetConversation { id, options }).await
}

pub(super) async fn has_conversation(
    Extension(service): Extension<Service>,
    path: FromPath<RunPrefix>,
) -> ApiResult {
    let Path(id) = path?;
    respond(&service, HasConversation { id }).await
}

pub(super) async fn may_lack_earlier_turn(
    Extension(service): Extension<Service>,
    path: FromPath<RunPrefix>,
) -> ApiResult {
    let Path(id) = path?;
    respond(&service, MayLackEarlierTurn { id }).await
}

pub(super) async fn get_fixture(
    Extension(service): Extension<Service>,
    path: FromPath<RunPrefix>,
    query: FromQuery<FixtureOptions>,
) -> ApiResult {
    let Path(id) = path?;
    let Query(options) = query?;
    respond(&service, GetFixture { id, options }).await
}

pub(super) async fn diff_runs(
    Extension(service): Extension<Service>,
    path: FromPath<(RunPrefix, RunPrefix)>,
) -> ApiResult {
    let Path((a, b)) = path?;
    respond(&service, DiffRuns { a, b }).await
}

pub(super) async fn list_conversations(
    Extension(service): Extension<Service>,
    query: FromQuery<RunFilter>,
) -> ApiResult {
    let Query(filter) = query?;
    respond(&service, ListConversations(filter)).await
}

pub(super) async fn count_runs(
    Extension(service): Extension<Service>,
    query: FromQuery<RunFilter>,
) -> ApiResult {
    let Query(filter) = query?;
    respond(&service, CountRuns(filter)).await
}

pub(super) async fn list_workflows(
    Extension(service): Extension<Service>,
    query: FromQuery<OverviewWindow>,
) -> ApiResult {
    let Query(window) = query?;
    respond(&service, ListWorkflows(window)).await
}

pub(super) async fn get_overview(
    Extension(service): Extension<Service>,
    query: FromQuery<OverviewWindow>,
) -> ApiResult {
    let Query(window) = query?;
    respond(&service, GetOverview(window)).await
}
