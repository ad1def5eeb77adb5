//! One entry of the table of routes: what the router and the OpenAPI document need to know.

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{self, MethodRouter};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use untaken_service::Operation;
use untaken_store::Scope;

use super::handlers;
use crate::App;

pub(super) const JSON: &str = "application/json";

/// Gives the schema of one type, and adds what it refers to to the generator's definitions.
pub(crate) type SchemaFn = fn(&mut SchemaGenerator) -> Schema;

/// Every handler under `/api/v1` but `/info` is reached through one of these, so each has a scope
/// and is documented.
pub(crate) struct Route {
    /// `None` for `import`, which is ingest and not an operation.
    pub(super) operation_name: Option<&'static str>,
    pub(crate) path: &'static str,
    pub(crate) scope: Scope,
    pub(crate) summary: &'static str,
    pub(crate) input: Input,
    pub(crate) response: SchemaFn,
    /// The media type of a successful answer.
    pub(crate) response_type: &'static str,
    pub(super) handler: MethodRouter<Arc<App>>,
}

pub(crate) enum Input {
    /// Each field is a parameter in the URL.
    Query(SchemaFn),
    Json(SchemaFn),
    /// The body is a file, and each field is a parameter in the URL.
    File(SchemaFn),
}

impl Input {
    pub(crate) fn method(&self) -> Method {
        match self {
            Self::Query(_) => Method::GET,
            Self::Json(_) | Self::File(_) => Method::POST,
        }
    }
}

impl Route {
    /// A route that takes the operation as its JSON body, and answers with its response.
    pub(super) fn post<O>(path: &'static str, summary: &'static str) -> Self
    where
        O: Operation<Response: Serialize + JsonSchema> + DeserializeOwned + JsonSchema,
    {
        Self {
            operation_name: Some(O::NAME),
            path,
            scope: O::SCOPE,
            summary,
            input: Input::Json(SchemaGenerator::subschema_for::<O>),
            response: SchemaGenerator::subschema_for::<O::Response>,
            response_type: JSON,
            handler: routing::post(handlers::execute_body::<O>),
        }
    }

    /// Replaces the usual limit of 2 MB on the body.
    pub(super) fn with_body_limit(mut self, max_bytes: usize) -> Self {
        self.handler = self.handler.layer(DefaultBodyLimit::max(max_bytes));
        self
    }

    /// A route whose `handler` builds the operation from the URL. `Query` and `Response` are the
    /// types by which the document describes the parameters and the answer.
    pub(super) fn get<
        O: Operation,
        Query: JsonSchema,
        Response: JsonSchema,
        Extractors: 'static,
    >(
        path: &'static str,
        summary: &'static str,
        handler: impl Handler<Extractors, Arc<App>>,
    ) -> Self {
        Self {
            operation_name: Some(O::NAME),
            path,
            scope: O::SCOPE,
            summary,
            input: Input::Query(SchemaGenerator::subschema_for::<Query>),
            response: SchemaGenerator::subschema_for::<Response>,
            response_type: JSON,
            handler: routing::get(handler),
        }
    }
}
