//! Decides whether the outcome of a rollout is bad.

use std::fmt;

use cel::common::ast::{ComprehensionExpr, Expr, LiteralValue, operators};
use cel::{Context, IdedExpr, Program};
use serde_json::json;
use untaken_assembly::fixture::StepRequest;
use untaken_gate::numbers;
use untaken_privacy::big_int;
use untaken_vocabulary::Status;

use crate::error::{InputError, ReplayError};
use crate::outcome::AttemptedCall;
use crate::reasons::JudgeError;
use crate::recording::Recording;
use crate::site::call_signature;

/// CEL does not limit the cost of an expression, and its parser is recursive.
const MAX_EXPRESSION_BYTES: usize = 2000;

/// A definition of a bad outcome. `Display` gives the definition in words.
pub struct OutcomeJudge {
    criterion: Criterion,
    description: String,
}

enum Criterion {
    RunFails,
    RepeatsCall {
        signature: String,
    },
    Expression {
        tree: IdedExpr,
        /// See [`stays_true`].
        can_judge_unfinished: bool,
    },
}

impl OutcomeJudge {
    /// A rollout is bad if its run fails.
    pub fn run_fails() -> Self {
        Self {
            criterion: Criterion::RunFails,
            description: "the run fails".into(),
        }
    }

    /// A rollout is bad if it attempts the recorded call at this site, with the same arguments.
    pub fn repeats_call(recording: &Recording, site_name: &str) -> Result<Self, ReplayError> {
        let site = &recording.sites[recording.find_site(site_name)?];
        let StepRequest::Tool { arguments, .. } = &site.step.asked else {
            let error = InputError::RepeatsNeedsTool {
                site: site.key.clone(),
                kind: site.kind,
            };
            return Err(error.into());
        };
        let signature = call_signature(&site.name, arguments);
        Ok(Self {
            criterion: Criterion::RepeatsCall { signature },
            description: format!("the run repeats its call of {}", site.name),
        })
    }

    /// A rollout is bad if this CEL expression is true of its `run.status` and `calls`.
    pub fn from_expression(source: &str) -> Result<Self, ReplayError> {
        if source.len() > MAX_EXPRESSION_BYTES {
            let max_bytes = MAX_EXPRESSION_BYTES;
            return Err(InputError::ExpressionTooLong { max_bytes }.into());
        }
        let program = Program::compile(&numbers::quote_long_literals(source))
            .map_err(|errors| InputError::InvalidExpression(errors.to_string()))?;
        let mut tree = program.expression().clone();
        let can_judge_unfinished = stays_true(&tree);
        numbers::make_exact(&mut tree);
        Ok(Self {
            criterion: Criterion::Expression {
                tree,
                can_judge_unfinished,
            },
            description: source.into(),
        })
    }

    /// Whether a rollout is bad. `status` is `None` if the rollout has not finished. Such a rollout
    /// may already be bad, but it is never known to be good: the result is then `None`.
    pub(crate) fn is_bad(
        &self,
        status: Option<Status>,
        calls: &[AttemptedCall],
    ) -> Result<Option<bool>, JudgeError> {
        let has_finished = status.is_some();
        let is_bad = match &self.criterion {
            Criterion::RunFails => status == Some(Status::Failed),
            Criterion::RepeatsCall { signature } => calls.iter().any(|call| {
                !call.denied && call_signature(&call.name, &call.arguments) == *signature
            }),
            Criterion::Expression {
                tree,
                can_judge_unfinished,
            } => {
                if !has_finished && !can_judge_unfinished {
                    return Ok(None);
                }
                evaluate(tree, status, calls)?
            }
        };
        if !is_bad && !has_finished {
            return Ok(None);
        }
        Ok(Some(is_bad))
    }
}

impl fmt::Display for OutcomeJudge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

fn evaluate(
    tree: &IdedExpr,
    status: Option<Status>,
    calls: &[AttemptedCall],
) -> Result<bool, JudgeError> {
    let mut context = Context::default();
    context
        .add_variable("run", json!({ "status": status }))
        .map_err(|error| JudgeError::Evaluation(error.to_string()))?;
    // Parsing the calls again with `big_int::parse` marks their long integers as exact numbers.
    let calls_json = big_int::parse(&json!(calls).to_string()).unwrap_or_default();
    context.add_variable_from_value("calls", numbers::from_json(calls_json));
    numbers::add_functions(&mut context);
    match context.resolve(tree) {
        Ok(cel::Value::Bool(is_bad)) => Ok(is_bad),
        Ok(_) => Err(JudgeError::NotBoolean),
        Err(error) => Err(JudgeError::Evaluation(error.to_string())),
    }
}

/// True if further calls could never turn the expression from true to false. An unfinished rollout
/// of which such an expression is true is bad, however it would have gone on.
fn stays_true(expression: &IdedExpr) -> bool {
    match &expression.expr {
        Expr::Call(call) => match call.func_name.as_str() {
            operators::LOGICAL_AND | operators::LOGICAL_OR => call.args.iter().all(stays_true),
            // A test such as `run.status == "failed"` is false until the rollout has finished.
            operators::EQUALS => !expression.references().has_variable("calls"),
            _ => false,
        },
        Expr::Comprehension(comprehension) => is_search_for_one_call(comprehension),
        _ => false,
    }
}

/// True for the loop that `calls.exists(call, CONDITION)` expands to, if the condition looks only
/// at that call.
fn is_search_for_one_call(comprehension: &ComprehensionExpr) -> bool {
    let loops_over_calls =
        matches!(&comprehension.iter_range.expr, Expr::Ident(name) if name == "calls");
    let starts_false =
        comprehension.accu_init.expr == Expr::Literal(LiteralValue::Boolean(false.into()));
    let used_by_condition = comprehension.loop_step.references();
    loops_over_calls
        && starts_false
        && !used_by_condition.has_variable("calls")
        && !used_by_condition.has_variable("run")
}
