//! `POST /api/v1/sql`: a query's rows as one JSON array, or as a stream of Arrow batches.

use arrow::error::ArrowError;
use arrow::ipc::writer::StreamWriter;
use arrow::json::WriterBuilder;
use arrow::json::writer::JsonArray;
use axum::Extension;
use axum::body::Body;
use axum::extract::rejection::BytesRejection;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use serde_json::json;
use untaken_query::TimeLimitScope;
use untaken_service::{Failure, RowStream, Service, SqlStream, Statement};

use super::handlers::parse_json_body;
use crate::failure::HttpFailure;

/// The media type that `untaken sql` asks for. A failure after the first rows follows the end of
/// the stream, as JSON.
pub const ARROW_STREAM: &str = "application/vnd.apache.arrow.stream";

const MAX_JSON_MIB: usize = 64;

pub(super) async fn execute_sql(
    Extension(service): Extension<Service>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response, HttpFailure> {
    let Statement { sql } = parse_json_body(body)?;
    let wants_arrow = headers
        .get(header::ACCEPT)
        .is_some_and(|accepted| accepted == ARROW_STREAM);

    if wants_arrow {
        let time_limit = TimeLimitScope::EachBatch;
        let rows = service.execute(SqlStream { sql, time_limit }).await?;
        let body = to_arrow_stream(rows).map_err(Failure::invalid)?;
        Ok(([(header::CONTENT_TYPE, ARROW_STREAM)], body).into_response())
    } else {
        let time_limit = TimeLimitScope::WholeQuery;
        let rows = service.execute(SqlStream { sql, time_limit }).await?;
        let body = to_json_array(rows).await?;
        Ok(([(header::CONTENT_TYPE, "application/json")], body).into_response())
    }
}

/// The array is held whole in memory, so that a late failure can still be the answer.
async fn to_json_array(mut rows: RowStream) -> Result<Vec<u8>, Failure> {
    let mut writer = WriterBuilder::new()
        .with_explicit_nulls(true)
        .build::<_, JsonArray>(Vec::new());
    while let Some(batch) = rows.batches.try_next().await? {
        writer.write(&batch).map_err(Failure::invalid)?;
        if writer.get_ref().len() > MAX_JSON_MIB << 20 {
            return Err(Failure::invalid(format!(
                "the answer is over {MAX_JSON_MIB} MiB; add a LIMIT, or use `untaken sql`"
            )));
        }
    }
    writer.finish().map_err(Failure::invalid)?;
    Ok(writer.into_inner())
}

/// The query advances only as fast as the client reads, and stops if the client goes away.
fn to_arrow_stream(rows: RowStream) -> Result<Body, ArrowError> {
    let writer = StreamWriter::try_new(Vec::new(), &rows.schema)?;
    let encoder = ArrowEncoder { rows, writer };
    let chunks = futures::stream::try_unfold(Some(encoder), async |encoder| match encoder {
        Some(encoder) => encoder.next_chunk().await.map(Some),
        None => Ok(None),
    });
    Ok(Body::from_stream(chunks))
}

struct ArrowEncoder {
    rows: RowStream,
    writer: StreamWriter<Vec<u8>>,
}

impl ArrowEncoder {
    /// Returns the next bytes of the body, and the encoder if more will follow.
    async fn next_chunk(mut self) -> Result<(Vec<u8>, Option<Self>), ArrowError> {
        match self.rows.batches.next().await {
            Some(Ok(batch)) => {
                self.writer.write(&batch)?;
                let chunk = std::mem::take(self.writer.get_mut());
                Ok((chunk, Some(self)))
            }
            Some(Err(failure)) => {
                let mut chunk = self.writer.into_inner()?;
                chunk.extend(json!(failure).to_string().bytes());
                Ok((chunk, None))
            }
            None => Ok((self.writer.into_inner()?, None)),
        }
    }
}
