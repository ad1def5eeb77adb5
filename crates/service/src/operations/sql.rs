//! Running one SQL statement that only reads.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_model::table::Row;
use untaken_model::{FindingRow, SignalRow};
use untaken_query::{QueryError, TenantQueries, TimeLimitScope};
use untaken_reports::{Sheet, SheetLimit};
use untaken_store::{OpenMode, Scope};

use crate::{Failure, Operation, Service};

// A statement as the API and MCP take it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Statement {
    pub sql: String,
}

/// Runs a statement, and gives its rows as they come.
pub struct SqlStream {
    pub sql: String,
    pub time_limit: TimeLimitScope,
}

/// The rows of a query that is under way. Dropping this stops the query.
pub struct RowStream {
    pub schema: SchemaRef,
    pub batches: BoxStream<'static, Result<RecordBatch, Failure>>,
}

impl Operation for SqlStream {
    const NAME: &str = "sql";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = RowStream;

    async fn run(self, service: &Service) -> Result<RowStream, Failure> {
        let queries = queries_for_sql(service, &self.sql).await?;
        let rows = queries.execute_sql(&self.sql, self.time_limit).await?;
        // The stream keeps the operation's span open, so the query is timed until its last row.
        let span = tracing::Span::current();
        let to_failure = move |error| span.in_scope(|| QueryError::from(error).into());
        Ok(RowStream {
            schema: rows.schema(),
            batches: rows.map_err(to_failure).boxed(),
        })
    }
}

/// Runs a statement, and gives its first rows as a sheet to display.
pub struct SqlSheet {
    pub sql: String,
    pub limit: SheetLimit,
}

impl Operation for SqlSheet {
    const NAME: &str = "sql_sheet";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = Sheet;

    async fn run(self, service: &Service) -> Result<Sheet, Failure> {
        let queries = queries_for_sql(service, &self.sql).await?;
        Ok(queries.sql_to_sheet(&self.sql, self.limit).await?)
    }
}

/// The ledger records both operations under one name.
async fn queries_for_sql(service: &Service, sql: &str) -> Result<TenantQueries, Failure> {
    let waits = may_read_findings(sql);
    service
        .blocking(move |service| {
            if waits {
                service.wait_for_findings()?;
            }
            service.queries_for_caller(SqlStream::NAME, None)
        })
        .await
}

/// Two tables lack the runs that have not settled. This is true if the statement has the name of one.
pub fn may_read_findings(sql: &str) -> bool {
    let names = [FindingRow::TABLE.name, SignalRow::TABLE.name];
    let mut words = sql.split(|character: char| !character.is_alphanumeric());
    words.any(|word| names.iter().any(|name| name.eq_ignore_ascii_case(word)))
}
