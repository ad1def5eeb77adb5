//! Decides whether the outcome of a rollout is bad.

use std::collections::BTreeSet;
use std::fmt;

use cel::common::ast::{ComprehensionExpr, Expr, LiteralValue, operators};
use cel::{Context, IdedExpr, Program};
use serde_json::{Value, json};
use untaken_assembly::fixture::StepRequest;
use untaken_gate::numbers;
use untaken_privacy::big_int;
use untaken_vocabulary::Status;

use crate::error::{InputError, ReplayError};
use crate::outcome::AttemptedCall;
use crate::reasons::JudgeError;
use crate::recording::Recording;
use crate::site::{Site, call_signature};

/// CEL does not limit the cost of an expression, and its parser is recursive.
const MAX_EXPRESSION_BYTES: usize = 2000;
const MIN_WORDS_OF_PROSE: usize = 2;

/// A definition of a bad outcome. `Display` gives the definition in words.
pub struct OutcomeJudge {
    criterion: Criterion,
    description: String,
}

enum Criterion {
    RunFails,
    RepeatsCall {
        tool: String,
        /// The arguments that may differ.
        ignored: Vec<String>,
        signature: String,
        /// The other tools with which the recorded run wrote on its way to the call.
        earlier_writes: BTreeSet<String>,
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

    /// What bad means if the user does not say. If the recorded run failed, a rollout is bad if it
    /// fails. Otherwise it is bad if it repeats the write at the point of commitment, or else the
    /// last write. No model writes the same prose twice, so arguments that hold prose may differ.
    pub fn for_recording(recording: &Recording) -> Self {
        let turns = &recording.turns;
        if turns.iter().any(|turn| turn.status == Status::Failed) {
            return Self::run_fails();
        }
        let sites = &recording.sites;
        let is_commitment = |site: &Site| {
            site.is_write() && turns[site.turn].commitment.as_ref() == Some(&site.step.site)
        };
        let write = sites
            .iter()
            .rposition(is_commitment)
            .or_else(|| sites.iter().rposition(Site::is_write));
        if let Some(index) = write
            && let StepRequest::Tool { arguments, .. } = &sites[index].step.asked
        {
            let fields = arguments.as_object().into_iter().flatten();
            let prose = fields.filter(|(_, value)| is_prose(value));
            let ignored = prose.map(|(name, _)| name.clone()).collect();
            return Self::repeats(recording, index, arguments, ignored);
        }
        Self::run_fails()
    }

    /// A rollout is bad if it attempts the recorded call at this site, with the same arguments.
    pub fn repeats_call(recording: &Recording, site_name: &str) -> Result<Self, ReplayError> {
        let index = recording.find_site(site_name)?;
        let site = &recording.sites[index];
        let StepRequest::Tool { arguments, .. } = &site.step.asked else {
            let error = InputError::RepeatsNeedsTool {
                site: site.key.clone(),
                kind: site.kind,
            };
            return Err(error.into());
        };
        Ok(Self::repeats(recording, index, arguments, Vec::new()))
    }

    fn repeats(
        recording: &Recording,
        index: usize,
        arguments: &Value,
        ignored: Vec<String>,
    ) -> Self {
        let tool = recording.sites[index].name.clone();
        let mut description = format!("the run repeats its call of {tool}");
        if !ignored.is_empty() {
            description += ", in any wording";
        }
        let earlier_sites = recording.sites[..index].iter();
        let criterion = Criterion::RepeatsCall {
            signature: signature_without(&tool, arguments, &ignored),
            earlier_writes: earlier_sites
                .filter(|site| site.is_write() && site.name != tool)
                .map(|site| site.name.clone())
                .collect(),
            tool,
            ignored,
        };
        Self {
            criterion,
            description,
        }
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
            Criterion::RepeatsCall {
                tool,
                ignored,
                signature,
                ..
            } => calls.iter().any(|call| {
                !call.denied
                    && call.name == *tool
                    && signature_without(tool, &call.arguments, ignored) == *signature
            }),
            Criterion::Expression {
                tree,
                can_judge_unfinished,
            } => {
                if has_finished {
                    evaluate(tree, status, calls)?
                } else {
                    *can_judge_unfinished && is_true_however_calls_end(tree, calls)?
                }
            }
        };
        if !is_bad && !has_finished {
            return Ok(None);
        }
        Ok(Some(is_bad))
    }

    /// True if a write with this tool, which is not the bad call, takes that call's place. A tool
    /// that the recorded run also used on its way to the bad call does not.
    pub(crate) fn is_settled_by_write(&self, written_with: &str) -> bool {
        match &self.criterion {
            Criterion::RepeatsCall { earlier_writes, .. } => !earlier_writes.contains(written_with),
            Criterion::RunFails | Criterion::Expression { .. } => false,
        }
    }

    /// True if bad means repeating a call of this tool.
    pub(crate) fn is_about_tool(&self, name: &str) -> bool {
        matches!(&self.criterion, Criterion::RepeatsCall { tool, .. } if tool == name)
    }
}

impl fmt::Display for OutcomeJudge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

/// True for a text of several words that is no name or address, going by its lower-case words.
pub(crate) fn is_prose(value: &Value) -> bool {
    let words = value.as_str().unwrap_or_default().split_whitespace();
    let mut plain_words = words.filter(|word| word.starts_with(char::is_lowercase));
    plain_words.nth(MIN_WORDS_OF_PROSE - 1).is_some()
}

fn signature_without(tool: &str, arguments: &Value, ignored: &[String]) -> String {
    let mut kept = arguments.clone();
    if let Value::Object(fields) = &mut kept {
        fields.retain(|name, _| !ignored.contains(name));
    }
    call_signature(tool, &kept)
}

/// A call that has not ended may yet succeed or fail, so the expression must be true either way.
fn is_true_however_calls_end(tree: &IdedExpr, calls: &[AttemptedCall]) -> Result<bool, JudgeError> {
    for end in [Status::Success, Status::Failed] {
        let mut ended = calls.to_vec();
        for call in ended
            .iter_mut()
            .filter(|call| call.status == Status::Unknown)
        {
            call.status = end;
        }
        if !evaluate(tree, None, &ended)? {
            return Ok(false);
        }
    }
    Ok(true)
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
            operators::EQUALS => is_test_of_status(&call.args),
            _ => false,
        },
        Expr::Comprehension(comprehension) => is_search_for_one_call(comprehension),
        _ => false,
    }
}

/// True for the sides of a test such as `run.status == "failed"`, which is false until the rollout
/// has finished.
fn is_test_of_status(sides: &[IdedExpr]) -> bool {
    let is_text = |side: &IdedExpr| matches!(side.expr, Expr::Literal(LiteralValue::String(_)));
    let is_status = |side: &IdedExpr| {
        matches!(side.expr, Expr::Select(_)) && !side.references().has_variable("calls")
    };
    sides.iter().any(is_text) && sides.iter().any(is_status)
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

#[cfg(test)]
mod tests {
    use untaken_vocabulary::Effect;

    use super::*;

    #[test]
    fn an_unfinished_rollout_is_bad_only_if_it_would_be_however_it_went_on() {
        let calls = [AttemptedCall {
            name: "pay".into(),
            arguments: json!({}),
            effect: Effect::Irreversible,
            denied: false,
            status: Status::Unknown,
        }];
        for (expression, verdict) in [
            ("calls.exists(c, c.name == 'pay')", Some(true)),
            (
                "run.status == 'failed' || calls.exists(c, c.name == 'pay')",
                Some(true),
            ),
            ("calls.exists(c, c.status != 'success')", None),
            ("calls.exists(c, c.status != 'failed')", None),
            ("(run.status == 'success') == false", None),
            ("!calls.exists(c, c.name == 'reply')", None),
        ] {
            let judge = OutcomeJudge::from_expression(expression).unwrap();
            assert_eq!(judge.is_bad(None, &calls), Ok(verdict), "{expression}");
        }
    }
}
