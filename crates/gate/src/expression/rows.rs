//! Converts the rows of a run to CEL values. Only the fields that an expression uses are converted.

use std::collections::HashMap;

use cel::Value;
use untaken_model::table::{self, Cell, Column, Kind, Row, Sink};
use untaken_model::{Action, ActionKind, Aspect, Decision, Index, Influence, Run, SpanId, Time};
use untaken_privacy::big_int;

use super::ReferencedNames;
use super::guards::NOT_RECORDED;
use super::types::JSON_COLUMNS;
use crate::numbers;

/// These columns are always converted, because they tell one row from another.
const IDENTIFYING_COLUMNS: [&str; 3] = ["name", "span_id", "decision_id"];

type Fields = HashMap<&'static str, Value>;

pub(super) struct RowConverter<'a> {
    run: &'a Run,
    index: &'a Index<'a>,
    referenced_names: &'a ReferencedNames,
    /// True if a gap may hide arguments or results.
    lacks_content: bool,
}

impl<'a> RowConverter<'a> {
    pub(super) fn new(
        run: &'a Run,
        index: &'a Index<'a>,
        referenced_names: &'a ReferencedNames,
    ) -> Self {
        let lacks_content = run
            .gaps
            .iter()
            .any(|gap| gap.kind.hides().contains(&Aspect::Content));
        Self {
            run,
            index,
            referenced_names,
            lacks_content,
        }
    }

    /// The value of `run`, or of a variable that lists the run's rows of one table.
    pub(super) fn run_variable(&self, name: &str) -> Value {
        let run = self.run;
        match name {
            "actions" => list(run.actions.iter().map(|action| self.action(action))),
            "decisions" => list(run.decisions.iter().map(|decision| self.decision(decision))),
            "candidates" => self.rows(&run.candidates),
            "approvals" => self.rows(&run.approvals),
            "observations" => self.rows(&run.observations),
            "influences" => list(
                run.influences
                    .iter()
                    .map(|influence| self.influence(influence)),
            ),
            "commitments" => self.rows(&run.commitments),
            "notes" => self.rows(&run.notes),
            "gaps" => self.rows(&run.gaps),
            _ => self.fields(&run.overview).into(),
        }
    }

    pub(super) fn action(&self, action: &Action) -> Value {
        let mut fields = self.fields(action);
        // Null would claim that the call had no arguments.
        let may_lack_arguments =
            action.args.is_none() && action.kind == ActionKind::Tool && self.lacks_content;
        if may_lack_arguments && self.is_referenced("args") {
            fields.insert("args", NOT_RECORDED.into());
        }
        if self.is_referenced("decision") {
            let decision = match self.index.decision_of(action) {
                Some(decision) => self.decision(decision),
                None => Value::Null,
            };
            fields.insert("decision", decision);
        }
        if self.is_referenced("candidates") {
            fields.insert("candidates", self.candidates_of(action.decision_id));
        }
        if self.is_referenced("influences") {
            fields.insert("influences", self.influences_on(action.span_id));
        }
        if self.is_referenced("commitments") {
            let commitments = self.index.commitments(action.span_id);
            fields.insert("commitments", self.rows(commitments.iter().copied()));
        }
        fields.into()
    }

    pub(super) fn decision(&self, decision: &Decision) -> Value {
        let mut fields = self.fields(decision);
        if self.is_referenced("candidates") {
            fields.insert("candidates", self.candidates_of(Some(decision.decision_id)));
        }
        if self.is_referenced("influences") {
            fields.insert("influences", self.influences_on(decision.decision_id));
        }
        fields.into()
    }

    fn candidates_of(&self, decision_id: Option<SpanId>) -> Value {
        self.rows(self.index.candidates(decision_id).iter().copied())
    }

    fn influences_on(&self, step_id: SpanId) -> Value {
        let influences = self.index.influences(step_id);
        list(influences.iter().map(|influence| self.influence(influence)))
    }

    /// Converts an influence, with the name of its source filled in.
    fn influence(&self, influence: &'a Influence) -> Value {
        let with_source_name = Influence {
            from_name: self.index.source_of(influence).map(Into::into),
            ..influence.clone()
        };
        self.fields(&with_source_name).into()
    }

    fn rows<'r, R: Row + 'r>(&self, rows: impl IntoIterator<Item = &'r R>) -> Value {
        list(rows.into_iter().map(|row| self.fields(row).into()))
    }

    fn fields<R: Row>(&self, row: &R) -> Fields {
        let mut collector = FieldCollector {
            converter: self,
            remaining_columns: R::TABLE.columns.iter(),
            fields: Fields::new(),
        };
        row.write(&mut collector);
        let mut fields = collector.fields;
        if self.is_referenced("run_id") {
            fields.insert("run_id", self.run.run_id.to_string().into());
        }
        fields
    }

    fn is_referenced(&self, field: &str) -> bool {
        self.referenced_names
            .iter()
            .any(|name| name.strip_prefix('.') == Some(field))
    }
}

fn list(items: impl Iterator<Item = Value>) -> Value {
    items.collect::<Vec<_>>().into()
}

/// Receives the cells of a row in the order of its columns, and converts those that are needed.
struct FieldCollector<'a> {
    converter: &'a RowConverter<'a>,
    remaining_columns: std::slice::Iter<'static, Column>,
    fields: Fields,
}

impl Sink for FieldCollector<'_> {
    fn put(&mut self, cell: &impl Cell) {
        let Some(column) = self.remaining_columns.next() else {
            return;
        };
        if IDENTIFYING_COLUMNS.contains(&column.name) || self.converter.is_referenced(column.name) {
            cell.write(|value| {
                self.fields.insert(column.name, convert_cell(column, value));
            });
        }
    }
}

fn convert_cell(column: &Column, value: table::Value<'_>) -> Value {
    match value {
        table::Value::Null => Value::Null,
        table::Value::Text(text) if JSON_COLUMNS.contains(&column.name) => {
            match big_int::parse(text) {
                Some(json) => numbers::from_json(json),
                None => text.into(),
            }
        }
        table::Value::Text(text) => text.into(),
        table::Value::Texts(texts) => list(texts.map(Value::from)),
        // With a fixed number of digits, times sort correctly as text.
        table::Value::Integer(nanoseconds) if column.kind == Kind::Time => {
            let timestamp = jiff::Timestamp::from(Time(nanoseconds));
            format!("{timestamp:.9}").into()
        }
        table::Value::Integer(integer) => integer.into(),
        table::Value::Integers(integers) => integers.to_vec().into(),
        table::Value::Float(cost) if column.name == "cost" => {
            numbers::from_float(numbers::round_cost(cost))
        }
        table::Value::Float(float) => numbers::from_float(float),
        table::Value::Boolean(boolean) => boolean.into(),
    }
}
