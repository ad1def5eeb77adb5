//! One connection. Statements that give no rows are sent without waiting, so a transaction of thousands costs a few
//! round trips.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use foldhash::HashMap;
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use rusqlite::types::{Value, ValueRef};
use tokio::task::AbortHandle;
use tokio_postgres::types::{self as wire, IsNull, Type};
use tokio_postgres::{Client, Statement};

use crate::catalog::sql::{Driver, Row, unconvertible};
use crate::error::{Error, Result};
use crate::fleet::{causes, within};

/// For each answer.
const PATIENCE: Duration = Duration::from_secs(60);
const MOST_UNANSWERED: usize = 1024;

type Answer<T> = Result<T, tokio_postgres::Error>;
type Unconvertible = Box<dyn std::error::Error + Send + Sync>;

pub(super) struct Session {
    client: Arc<Client>,
    connection: AbortHandle,
    place: Arc<str>,
    statements: RefCell<HashMap<String, Statement>>,
    unanswered: RefCell<Vec<BoxFuture<'static, Answer<()>>>>,
    /// Set while it is not known what state the server is in.
    is_lost: Cell<bool>,
}

impl Session {
    pub(super) fn new(client: Client, connection: AbortHandle, place: Arc<str>) -> Self {
        let (statements, unanswered) = Default::default();
        Self {
            client: client.into(),
            connection,
            place,
            statements,
            unanswered,
            is_lost: false.into(),
        }
    }

    pub(super) fn is_usable(&self) -> bool {
        !self.is_lost.get() && !self.client.is_closed()
    }

    /// Statements with no values.
    pub(super) fn script(&self, sql: &str) -> Result<()> {
        self.wait(self.client.batch_execute(sql))
    }

    pub(super) fn begin_reading(&self) -> Result<()> {
        self.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", &[])
    }

    /// Commits the transaction that gave this answer, or rolls it back.
    pub(super) fn end<T>(&self, answer: Result<T>) -> Result<T> {
        let answer = answer.and_then(|answer| self.script("COMMIT").map(|()| answer));
        if answer.is_err() {
            self.unanswered.take();
            self.is_lost
                .set(!self.is_usable() || self.script("ROLLBACK").is_err());
        }
        answer
    }

    /// Also takes the answers to what was sent before it, whose errors come first.
    fn wait<T>(&self, next: impl Future<Output = Answer<T>>) -> Result<T> {
        let earlier = async {
            for answer in self.unanswered.take() {
                answer.await?;
            }
            Ok(())
        };
        let both = within(PATIENCE, &self.place, futures::future::join(earlier, next));
        let (earlier, next) = both.inspect_err(|_| self.is_lost.set(true))?;
        earlier
            .and(next)
            .map_err(|error| explain(&self.place, &error))
    }

    fn prepared(&self, sql: &str, values: &[ValueRef<'_>]) -> Result<(Statement, Vec<Parameter>)> {
        let values = values
            .iter()
            .map(|&value| Ok(Parameter(value.try_into()?)))
            .collect::<Result<_>>()?;
        if let Some(statement) = self.statements.borrow().get(sql) {
            return Ok((statement.clone(), values));
        }
        let statement = self.wait(self.client.prepare(&translated(sql)))?;
        self.statements
            .borrow_mut()
            .insert(sql.into(), statement.clone());
        Ok((statement, values))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.connection.abort();
    }
}

impl Driver for Session {
    fn each(
        &self,
        sql: &str,
        values: &[ValueRef<'_>],
        visit: &mut dyn FnMut(&Row<'_>) -> Result<bool>,
    ) -> Result<()> {
        let (statement, values) = self.prepared(sql, values)?;
        let mut rows = std::pin::pin!(self.wait(self.client.query_raw(&statement, values))?);
        while let Some(row) = self.wait(rows.try_next())?
            && visit(&Row::Postgres(&row))?
        {}
        Ok(())
    }

    fn execute(&self, sql: &str, values: &[ValueRef<'_>]) -> Result<()> {
        let ((statement, values), client) = (self.prepared(sql, values)?, self.client.clone());
        let mut answer =
            async move { client.execute_raw(&statement, values).await.map(drop) }.boxed();
        // The first poll sends it, which fixes its place among the others.
        match (&mut answer).now_or_never() {
            Some(answer) => self.wait(async { answer }),
            None if self.unanswered.borrow().len() >= MOST_UNANSWERED => self.wait(answer),
            None => {
                self.unanswered.borrow_mut().push(answer);
                Ok(())
            }
        }
    }
}

/// With `$N` for each placeholder, and without the hints for SQLite's planner.
fn translated(sql: &str) -> String {
    let mut words = sql.split_whitespace();
    let unhinted = std::iter::from_fn(|| {
        words.next().and_then(|it| {
            if it == "INDEXED" {
                words.nth(2)
            } else {
                Some(it)
            }
        })
    });
    let numbered = |(before, rest): (usize, &str)| match before {
        0 => rest.into(),
        _ if rest.starts_with(|it: char| it.is_ascii_digit()) => format!("${rest}"),
        _ => format!("${before}{rest}"),
    };
    Vec::from_iter(unhinted)
        .join(" ")
        .split('?')
        .enumerate()
        .map(numbered)
        .collect()
}

pub(super) fn explain(place: &str, error: &tokio_postgres::Error) -> Error {
    let why = error
        .as_db_error()
        .map_or_else(|| causes(error), |it| it.message().into());
    // A wrong user, password or database, or too few rights.
    let is_refusal = error.code().is_some_and(|it| {
        ["28", "3D", "42501"]
            .iter()
            .any(|class| it.code().starts_with(class))
    });
    let remedy = match why.contains("invalid peer certificate") {
        true => {
            ". Name its authority's certificate with ?sslrootcert=FILE or SSL_CERT_FILE, or add ?sslmode=disable to the URL"
        }
        false => "",
    };
    let is_refusal = is_refusal || !remedy.is_empty() || why.contains("password missing");
    Error::Service {
        place: place.into(),
        why: why + remedy,
        is_refusal,
    }
}

#[derive(Debug)]
struct Parameter(Value);

impl wire::ToSql for Parameter {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Unconvertible> {
        match &self.0 {
            Value::Null => Ok(IsNull::Yes),
            Value::Integer(it) if *kind == Type::BOOL => (*it != 0).to_sql_checked(kind, out),
            Value::Integer(it) => it.to_sql_checked(kind, out),
            Value::Real(it) => it.to_sql_checked(kind, out),
            Value::Text(it) => it.to_sql_checked(kind, out),
            Value::Blob(it) => it.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    wire::to_sql_checked!();
}

pub(crate) fn cell(row: &tokio_postgres::Row, column: usize) -> Result<ValueRef<'_>> {
    let value = match *row.columns()[column].type_() {
        Type::BOOL => row
            .try_get(column)
            .map(|it: Option<bool>| it.map(|it| ValueRef::Integer(it.into()))),
        Type::INT8 => row
            .try_get(column)
            .map(|it: Option<i64>| it.map(ValueRef::Integer)),
        Type::BYTEA => row
            .try_get(column)
            .map(|it: Option<&[u8]>| it.map(ValueRef::Blob)),
        _ => row
            .try_get(column)
            .map(|it: Option<&str>| it.map(ValueRef::from)),
    };
    Ok(value.map_err(unconvertible)?.unwrap_or(ValueRef::Null))
}
