//! Runs our own statements, with a `WHERE` clause whose values are parameters and never SQL.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::DataFusionError;
use serde::de::DeserializeOwned;
use untaken_model::Time;

use crate::QueryError;
use crate::session::Session;

/// Conditions that must all hold. They take the place of `$where` in a statement.
#[derive(Default)]
pub(crate) struct Conditions {
    clauses: Vec<String>,
    parameters: Vec<ScalarValue>,
}

impl Conditions {
    /// Each `?` in `clause` stands for the next of `values`.
    pub(crate) fn add<const N: usize>(&mut self, clause: &str, values: [ScalarValue; N]) {
        let mut clause = clause.to_owned();
        for value in values {
            self.parameters.push(value);
            clause = clause.replacen('?', &format!("${}", self.parameters.len()), 1);
        }
        self.clauses.push(clause);
    }

    /// Adds a clause with one `?`, if there is a text for it.
    pub(crate) fn add_text(&mut self, clause: &str, text: Option<&str>) {
        if let Some(text) = text {
            self.add(clause, [text.into()]);
        }
    }

    /// Adds a clause with one `?`, which stands for a list of the texts.
    pub(crate) fn add_texts<'t>(&mut self, clause: &str, texts: impl Iterator<Item = &'t str>) {
        let texts: Vec<ScalarValue> = texts.map(ScalarValue::from).collect();
        let list = ScalarValue::new_list_nullable(&texts, &DataType::Utf8);
        self.add(clause, [ScalarValue::List(list)]);
    }

    /// Adds a clause with one `?`, if there is a time for it.
    pub(crate) fn add_time(&mut self, clause: &str, time: Option<Time>) {
        if let Some(time) = time {
            let timestamp = ScalarValue::TimestampNanosecond(Some(time.0), Some("UTC".into()));
            self.add(clause, [timestamp]);
        }
    }

    pub(crate) async fn fetch_batches(
        &self,
        session: &Session,
        statement: &str,
    ) -> Result<Vec<RecordBatch>, QueryError> {
        let statement = statement.replace("$where", &self.to_sql());
        let frame = session.context.sql(&statement).await?;
        let frame = frame.with_param_values(self.parameters.clone())?;
        Ok(frame.collect().await?)
    }

    /// Each column goes to the field of the same name.
    pub(crate) async fn fetch_all<R: DeserializeOwned>(
        &self,
        session: &Session,
        statement: &str,
    ) -> Result<Vec<R>, QueryError> {
        let batches = self.fetch_batches(session, statement).await?;
        serde_json::from_slice(&to_json_array(&batches)?).map_err(QueryError::engine)
    }

    /// For a statement that gives at most one row.
    pub(crate) async fn fetch_one<R: DeserializeOwned + Default>(
        &self,
        session: &Session,
        statement: &str,
    ) -> Result<R, QueryError> {
        let mut rows = self.fetch_all(session, statement).await?;
        Ok(rows.pop().unwrap_or_default())
    }

    fn to_sql(&self) -> String {
        let mut sql = String::from("true");
        for clause in &self.clauses {
            sql.push_str(" AND ");
            sql.push_str(clause);
        }
        sql
    }
}

fn to_json_array(batches: &[RecordBatch]) -> Result<Vec<u8>, DataFusionError> {
    let mut writer = arrow::json::ArrayWriter::new(Vec::new());
    for batch in batches {
        writer.write(batch)?;
    }
    writer.finish()?;
    Ok(writer.into_inner())
}
