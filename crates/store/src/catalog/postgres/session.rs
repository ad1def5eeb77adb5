//! One connection to PostgreSQL.
//!
//! Statements that return no rows are pipelined: they are sent without waiting for their answers. So
//! a transaction of thousands of statements costs only a few round trips.

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use foldhash::HashMap;
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use rusqlite::types::{Value, ValueRef};
use tokio::task::AbortHandle;
use tokio_postgres::types::{IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Statement};

use super::arrays;
use crate::catalog::bulk_insert::for_one_row;
use crate::catalog::sql::{
    ArrayStatements, Cells, Params, Row, RowVisitor, Transaction, conversion_error,
};
use crate::error::{Error, Result};
use crate::fleet::client::{describe_with_causes, runtime, with_timeout};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_PIPELINED: usize = 1024;

type ClientResult<T> = Result<T, tokio_postgres::Error>;

pub(super) struct Session {
    pub(super) client: Arc<Client>,
    /// The task that drives the socket.
    connection: AbortHandle,
    location: Arc<str>,
    prepared: RefCell<HashMap<String, Statement>>,
    /// Statements that have been sent and whose answers have not been read.
    pipelined: RefCell<Vec<BoxFuture<'static, ClientResult<()>>>>,
    is_abandoned: Cell<bool>,
}

impl Session {
    pub(super) fn new(client: Client, connection: AbortHandle, location: Arc<str>) -> Self {
        Self {
            client: client.into(),
            connection,
            location,
            prepared: RefCell::default(),
            pipelined: RefCell::default(),
            is_abandoned: Cell::new(false),
        }
    }

    pub(super) fn is_usable(&self) -> bool {
        !self.is_abandoned.get() && !self.client.is_closed()
    }

    /// Closes a connection whose state is unknown. The server then rolls back its transaction.
    fn abandon(&self) {
        self.is_abandoned.set(true);
        self.connection.abort();
    }

    fn run_script(&self, sql: &str) -> Result<()> {
        self.wait(self.client.batch_execute(sql))
    }

    /// Waits for `request`, and for every statement that was pipelined before it. An error in one of
    /// those is reported first.
    fn wait<T>(&self, request: impl Future<Output = ClientResult<T>>) -> Result<T> {
        let earlier = async {
            for answer in self.pipelined.take() {
                answer.await?;
            }
            Ok(())
        };
        let both = futures::future::join(earlier, request);
        match runtime().block_on(with_timeout(ANSWER_TIMEOUT, &self.location, both)) {
            Ok((Ok(()), Ok(answer))) => Ok(answer),
            Ok((Err(error), _) | (Ok(()), Err(error))) => {
                Err(convert_error(&self.location, &error))
            }
            Err(timeout) => {
                self.abandon();
                Err(timeout)
            }
        }
    }

    fn prepare(&self, sql: &str) -> Result<Statement> {
        if let Some(statement) = self.prepared.borrow().get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.wait(self.client.prepare(&to_postgres_dialect(sql)))?;
        self.prepared
            .borrow_mut()
            .insert(sql.into(), statement.clone());
        Ok(statement)
    }

    fn visit_rows(&self, sql: &str, params: Vec<OwnedParam>, visit: RowVisitor<'_>) -> Result<()> {
        let statement = self.prepare(sql)?;
        let column_names: Vec<String> = statement
            .columns()
            .iter()
            .map(|column| column.name().into())
            .collect();
        let rows = self.wait(self.client.query_raw(&statement, params))?;
        let mut rows = std::pin::pin!(rows);
        loop {
            // Most rows have arrived already, and need no timer.
            let next = match rows.try_next().now_or_never() {
                Some(next) => next.map_err(|error| convert_error(&self.location, &error))?,
                None => self.wait(rows.try_next())?,
            };
            let Some(cells) = next else {
                return Ok(());
            };
            let row = Row {
                column_names: &column_names,
                cells: &cells,
            };
            if visit(&row)?.is_break() {
                return Ok(());
            }
        }
    }

    fn execute(&self, sql: &str, params: Vec<OwnedParam>) -> Result<()> {
        let statement = self.prepare(sql)?;
        let client = self.client.clone();
        let mut answer = async move {
            client.execute_raw(&statement, params).await?;
            Ok(())
        }
        .boxed();
        // Polling once sends the statement, which fixes its place in the order.
        if let Some(finished) = (&mut answer).now_or_never() {
            return self.wait(async { finished });
        }
        if self.pipelined.borrow().len() >= MAX_PIPELINED {
            return self.wait(answer);
        }
        self.pipelined.borrow_mut().push(answer);
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.connection.abort();
    }
}

/// A session that has been taken from its pool. The caller sends the `BEGIN`.
pub(super) struct PostgresTransaction {
    session: Box<dyn Deref<Target = Session>>,
    needs_rollback: bool,
    known_settings: RefCell<HashMap<&'static str, Option<String>>>,
}

impl PostgresTransaction {
    pub(super) fn new(session: impl Deref<Target = Session> + 'static) -> Self {
        Self {
            session: Box::new(session),
            needs_rollback: true,
            known_settings: RefCell::default(),
        }
    }

    /// For statements that each commit by themselves, with no `BEGIN`.
    pub(super) fn autocommit(session: impl Deref<Target = Session> + 'static) -> Self {
        Self {
            session: Box::new(session),
            needs_rollback: false,
            known_settings: RefCell::default(),
        }
    }

    /// Runs statements that have no placeholders, and waits for them.
    pub(super) fn run_script(&self, sql: &str) -> Result<()> {
        self.session_for_statement().run_script(sql)
    }

    /// Keeps a setting that has just been read under the writers' lock, or `None` if it is absent.
    pub(super) fn keep_setting(&self, name: &'static str, json: Option<String>) {
        self.known_settings.borrow_mut().insert(name, json);
    }

    /// Any statement may change a setting, so each one goes through this.
    fn session_for_statement(&self) -> &Session {
        self.known_settings.borrow_mut().clear();
        &self.session
    }
}

impl ArrayStatements for PostgresTransaction {
    fn insert_columns(&self, sql: &str, columns: Vec<Vec<Value>>) -> Result<()> {
        let for_one = self.session.prepare(&for_one_row(sql, columns.len()))?;
        let sql = arrays::insert_from_arrays(sql, for_one.params());
        let params = columns.into_iter().map(OwnedParam::array).collect();
        self.session_for_statement().execute(&sql, params)
    }

    fn visit_rows_for_each(
        &self,
        sql: &str,
        params: Params<'_>,
        items: Vec<Value>,
        visit: RowVisitor<'_>,
    ) -> Result<()> {
        let Some(example) = items.first() else {
            return Ok(());
        };
        let sql = arrays::for_each_item(&to_postgres_dialect(sql), params.len() + 1, example);
        let mut params = owned_params(params)?;
        params.push(OwnedParam::array(items));
        self.session_for_statement().visit_rows(&sql, params, visit)
    }
}

impl Transaction for PostgresTransaction {
    fn visit_rows(&self, sql: &str, params: Params<'_>, visit: RowVisitor<'_>) -> Result<()> {
        self.session_for_statement()
            .visit_rows(sql, owned_params(params)?, visit)
    }

    fn execute(&self, sql: &str, params: Params<'_>) -> Result<()> {
        self.session_for_statement()
            .execute(sql, owned_params(params)?)
    }

    fn arrays(&self) -> Option<&dyn ArrayStatements> {
        Some(self)
    }

    fn known_setting(&self, name: &str) -> Option<Option<String>> {
        self.known_settings.borrow().get(name).cloned()
    }

    fn commit(mut self: Box<Self>) -> Result<()> {
        self.run_script("COMMIT")?;
        self.needs_rollback = false;
        Ok(())
    }
}

impl Drop for PostgresTransaction {
    fn drop(&mut self) {
        if !self.needs_rollback {
            return;
        }
        self.session.pipelined.take();
        if !self.session.is_usable() || self.run_script("ROLLBACK").is_err() {
            self.session.abandon();
        }
    }
}

/// Rewrites `?` and `?2` as `$1` and `$2`, and drops SQLite's `INDEXED BY name` hints.
fn to_postgres_dialect(sql: &str) -> String {
    let mut kept_words = Vec::new();
    let mut words = sql.split_whitespace();
    while let Some(word) = words.next() {
        if word == "INDEXED" {
            let _by = words.next();
            let _index_name = words.next();
        } else {
            kept_words.push(word);
        }
    }
    let mut translated = String::new();
    for (placeholder, piece) in kept_words.join(" ").split('?').enumerate() {
        if placeholder > 0 {
            translated.push('$');
            let is_numbered = piece.starts_with(|next: char| next.is_ascii_digit());
            if !is_numbered {
                translated.push_str(&placeholder.to_string());
            }
        }
        translated.push_str(piece);
    }
    translated
}

pub(super) fn convert_error(location: &str, error: &tokio_postgres::Error) -> Error {
    /// The starts of the SQLSTATE codes for a wrong user or password, a wrong database, and too few
    /// rights.
    const PERMANENT_CODES: [&str; 3] = ["28", "3D", "42501"];

    let mut reason = match error.as_db_error() {
        Some(server_error) => server_error.message().to_owned(),
        None => describe_with_causes(error),
    };
    let code = error.code().map_or("", |state| state.code());
    // The client has no codes for these two, so they can be told only from its text.
    let is_untrusted = reason.contains("invalid peer certificate");
    let lacks_password = reason.contains("password missing");
    if is_untrusted {
        reason += ". Name its authority's certificate with ?sslrootcert=FILE or SSL_CERT_FILE, \
                   or add ?sslmode=disable to the URL";
    }
    let is_permanent = is_untrusted
        || lacks_password
        || PERMANENT_CODES.iter().any(|start| code.starts_with(start));
    Error::Service {
        service: location.into(),
        reason,
        is_permanent,
    }
}

/// A pipelined statement outlives the call that sent it, so it must own its values.
#[derive(Debug)]
enum OwnedParam {
    One(Value),
    Array(Vec<Self>),
}

impl OwnedParam {
    fn array(values: Vec<Value>) -> Self {
        Self::Array(values.into_iter().map(Self::One).collect())
    }
}

fn owned_params(params: Params<'_>) -> Result<Vec<OwnedParam>> {
    params
        .iter()
        .map(|param| Ok(OwnedParam::One(param.to_cell().try_into()?)))
        .collect()
}

impl ToSql for OwnedParam {
    fn to_sql(
        &self,
        column_type: &Type,
        out: &mut BytesMut,
    ) -> Result<IsNull, Box<dyn std::error::Error + Send + Sync>> {
        let value = match self {
            Self::One(value) => value,
            Self::Array(values) => return values.to_sql_checked(column_type, out),
        };
        match value {
            Value::Null => Ok(IsNull::Yes),
            Value::Integer(flag) if *column_type == Type::BOOL => {
                (*flag != 0).to_sql_checked(column_type, out)
            }
            Value::Integer(integer) => integer.to_sql_checked(column_type, out),
            Value::Real(number) => number.to_sql_checked(column_type, out),
            Value::Text(text) => text.to_sql_checked(column_type, out),
            Value::Blob(bytes) => bytes.to_sql_checked(column_type, out),
        }
    }

    fn accepts(_column_type: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl Cells for tokio_postgres::Row {
    fn cell(&self, index: usize) -> Result<ValueRef<'_>> {
        let value = read_cell(self, index).map_err(conversion_error)?;
        Ok(value.unwrap_or(ValueRef::Null))
    }
}

fn read_cell(row: &tokio_postgres::Row, index: usize) -> ClientResult<Option<ValueRef<'_>>> {
    Ok(match *row.columns()[index].type_() {
        Type::BOOL => row
            .try_get::<_, Option<bool>>(index)?
            .map(|flag| ValueRef::Integer(flag.into())),
        Type::INT8 => row.try_get::<_, Option<i64>>(index)?.map(ValueRef::Integer),
        Type::BYTEA => row.try_get::<_, Option<&[u8]>>(index)?.map(ValueRef::Blob),
        _ => row.try_get::<_, Option<&str>>(index)?.map(ValueRef::from),
    })
}
