//! Evaluates expressions on one run: supplies their variables, and limits the work that they do.

use std::sync::OnceLock;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use cel::common::types::CelBool;
use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;
use cel::{ExecutionError, Value};
use serde_json::Value as Json;
use untaken_model::{Action, Decision, Index, Run};

use super::display::{display_long_list, to_display_json};
use super::earlier::{EarlierActions, MAX_EARLIER_ACTIONS};
use super::guards::{INTERNAL_PREFIX, NOT_RECORDED};
use super::rewrite::EARLIER;
use super::rows::RowConverter;
use super::run_variables::RUN_VARIABLES;
use super::variables::Variables;
use super::{Expression, FieldPath, ReferencedNames};

/// How many loop iterations all the rules together may take on one run. An expression that reads
/// `earlier` has an allowance of its own instead.
const MAX_WORK: i64 = 1_000_000;
/// Showing a list beside a violation costs one unit of work for this many items.
const SHOWN_ITEMS_PER_UNIT_OF_WORK: i64 = 8;
/// How the placeholder begins that marks a made-up value in a fixture.
const LOOK_ALIKE_PREFIX: &str = "<look-alike";

type CelResult = Result<Value, ExecutionError>;

/// Why an expression is neither true nor false.
#[derive(Debug, thiserror::Error)]
pub(crate) enum EvaluationError {
    #[error("its session has over {MAX_EARLIER_ACTIONS} earlier actions")]
    SessionTooLong,
    #[error("the rules take over {MAX_WORK} turns of a loop on this run")]
    TooMuchWork,
    #[error(
        "it takes too many turns of a loop over `earlier` in this session; compare fields with ==, \
         which needs none"
    )]
    TooMuchWorkInSession,
    #[error("it does not give true or false")]
    NotBoolean,
    #[error("it reads arguments that were not recorded")]
    ReadsUnrecordedArguments,
    #[error(
        "it reads a look-alike, which is not the value that was sent; gate a fixture made with \
         --keep-sensitive"
    )]
    ReadsLookAlike,
    #[error(
        "it reads a value that is stored only as the summary {summary}; declare the field safe, \
         or gate a fixture made with --keep-sensitive"
    )]
    ReadsSummary { summary: String },
    #[error("there is no `{key}`; test for it with has(), or for null")]
    MissingKey { key: String },
    /// Any other error from CEL, with the values that the expression read.
    #[error("{cel_message}, where {}", .values.join(", "))]
    Other {
        cel_message: String,
        values: Vec<String>,
    },
}

/// The variables that expressions see at one step of a run.
pub(crate) struct Scope<'a> {
    converter: RowConverter<'a>,
    referenced_names: &'a ReferencedNames,
    earlier: &'a mut EarlierActions,
    /// The variable `action` or `decision`, if an expression uses it.
    current_step: Option<StepVariable>,
    /// The value of each of [`RUN_VARIABLES`], converted when it is first read.
    run_values: [OnceLock<Box<dyn Val>>; RUN_VARIABLES.len()],
    /// Falls below zero once a loop has been cut short.
    work_left: AtomicI64,
}

struct StepVariable {
    name: &'static str,
    value: Box<dyn Val>,
}

impl<'a> Scope<'a> {
    pub(crate) fn new(
        run: &'a Run,
        index: &'a Index<'a>,
        referenced_names: &'a ReferencedNames,
        earlier: &'a mut EarlierActions,
    ) -> Self {
        Self {
            converter: RowConverter::new(run, index, referenced_names),
            referenced_names,
            earlier,
            current_step: None,
            run_values: Default::default(),
            work_left: AtomicI64::new(MAX_WORK),
        }
    }

    pub(crate) fn set_current_decision(&mut self, decision: &Decision) {
        self.current_step = None;
        if self.referenced_names.contains("decision") {
            self.current_step = Some(StepVariable {
                name: "decision",
                value: to_variable_value(self.converter.decision(decision)),
            });
        }
    }

    pub(crate) fn set_current_action(&mut self, action: &Action) {
        self.current_step = None;
        if self.referenced_names.contains("action") {
            self.current_step = Some(StepVariable {
                name: "action",
                value: to_variable_value(self.converter.action(action)),
            });
        }
    }

    /// Appends the action to the variable `earlier`.
    pub(crate) fn add_earlier_action(&mut self, action: &Action) {
        if self.referenced_names.contains(EARLIER) && !self.earlier.has_overflowed {
            let value = to_variable_value(self.converter.action(action));
            self.earlier.push(value);
        }
    }

    pub(crate) fn evaluate(&self, expression: &Expression) -> Result<bool, EvaluationError> {
        let result = if expression.references(EARLIER) {
            self.evaluate_in_session(expression)?
        } else {
            self.evaluate_in_run(expression)?
        };
        match result {
            Ok(Value::Bool(is_true)) => Ok(is_true),
            Ok(_) => Err(EvaluationError::NotBoolean),
            Err(error) => Err(self.classify_error(error, expression)),
        }
    }

    fn evaluate_in_session(&self, expression: &Expression) -> Result<CelResult, EvaluationError> {
        if self.earlier.has_overflowed {
            return Err(EvaluationError::SessionTooLong);
        }
        let result = self.earlier.evaluate(expression, self.variables());
        result.ok_or(EvaluationError::TooMuchWorkInSession)
    }

    fn evaluate_in_run(&self, expression: &Expression) -> Result<CelResult, EvaluationError> {
        let work_before = self.work_left.load(Relaxed);
        let result = self.variables().evaluate(&expression.tree);
        let work_after = self.work_left.load(Relaxed);
        // The result is void if a loop of this expression was cut short. An expression without a
        // loop still has a valid result after other expressions have used up the work.
        if work_after < 0 && work_after < work_before {
            return Err(EvaluationError::TooMuchWork);
        }
        Ok(result)
    }

    fn variables(&self) -> Variables<'_> {
        Variables {
            of_step: self,
            earlier: &self.earlier.actions,
            work_left: &self.work_left,
            item: None,
        }
    }

    fn classify_error(&self, error: ExecutionError, expression: &Expression) -> EvaluationError {
        // A CEL function can fail only with a text. A guard's text is the value that it rejected.
        if let ExecutionError::FunctionError { function, message } = &error {
            if message.contains(NOT_RECORDED) {
                return EvaluationError::ReadsUnrecordedArguments;
            }
            if message.contains(LOOK_ALIKE_PREFIX) {
                return EvaluationError::ReadsLookAlike;
            }
            if function.starts_with(INTERNAL_PREFIX) {
                let summary = message.clone();
                return EvaluationError::ReadsSummary { summary };
            }
        }
        for path in &expression.paths {
            if self
                .read_for_display(path)
                .is_some_and(|value| value == NOT_RECORDED)
            {
                return EvaluationError::ReadsUnrecordedArguments;
            }
        }
        if let ExecutionError::NoSuchKey(key) = &error {
            let key = key.to_string();
            return EvaluationError::MissingKey { key };
        }
        let values = self
            .values_read_by(expression)
            .into_iter()
            .map(|(path, value)| format!("{path} = {value}"))
            .collect();
        EvaluationError::Other {
            cel_message: error.to_string(),
            values,
        }
    }

    /// Each path that the expression reads, with its value, to show to the user.
    pub(crate) fn values_read_by(&self, expression: &Expression) -> Vec<(String, Json)> {
        let mut values = Vec::new();
        for path in &expression.paths {
            if let Some(value) = self.read_for_display(path) {
                values.push((path.text.clone(), value));
            }
        }
        values
    }

    /// The path's value, unless it has none or the work is used up. A list can be as long as the
    /// run and may be shown at every step, so reading a list counts as work.
    fn read_for_display(&self, path: &FieldPath) -> Option<Json> {
        if path.text == EARLIER {
            return Some(display_long_list(self.earlier.actions.inner()));
        }
        if self.work_left.load(Relaxed) <= 0 {
            return None;
        }
        let value = self.variables().evaluate(&path.tree).ok()?;
        if let Value::List(items) = &value {
            let work = items.len() as i64 / SHOWN_ITEMS_PER_UNIT_OF_WORK;
            self.work_left.fetch_sub(work, Relaxed);
        }
        Some(to_display_json(&value))
    }

    fn read_variable(&self, name: &str) -> Option<&dyn Val> {
        if let Some(step) = &self.current_step
            && step.name == name
        {
            return Some(step.value.as_ref());
        }
        let position = RUN_VARIABLES
            .iter()
            .position(|variable| variable.name == name)?;
        let value = self.run_values[position]
            .get_or_init(|| to_variable_value(self.converter.run_variable(name)));
        Some(value.as_ref())
    }
}

impl VariableResolver for Scope<'_> {
    fn resolve<'b>(&'b self, variable: &str) -> Option<CowVal<'b, 'b>> {
        self.read_variable(variable).map(CowVal::Borrowed)
    }
}

/// Converts a value to the representation that CEL's evaluator borrows. The conversion fails only
/// for a function, which no row contains.
fn to_variable_value(value: Value) -> Box<dyn Val> {
    <Box<dyn Val>>::try_from(value).unwrap_or_else(|_| Box::new(CelBool::FALSE))
}
