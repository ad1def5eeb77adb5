//! What counts as a bad outcome.

use std::fmt;

use cel::common::ast::{Expr, LiteralValue, operators};
use cel::{Context, IdedExpr, Program};
use serde_json::json;
use untaken_gate::numbers;
use untaken_privacy::long;
use untaken_vocabulary::Status;

use crate::fixture::Asked;
use crate::record::signature;
use crate::{Call, Error, Record};

/// CEL has no limit on cost, and its parser recurses.
const MAX_EXPRESSION: usize = 2000;

pub struct Judge {
    test: Test,
    description: String,
}

enum Test {
    Failed,
    /// The signature of a call.
    Repeats(String),
    Expression {
        tree: IdedExpr,
        is_monotone: bool,
    },
}

impl Judge {
    pub fn failed() -> Self {
        Self {
            test: Test::Failed,
            description: "the run fails".into(),
        }
    }

    pub fn repeats(record: &Record, site: &str) -> Result<Self, Error> {
        let site = &record.sites[record.find(site)?];
        let Asked::Tool { arguments, .. } = &site.step.asked else {
            return Err(Error::Invalid(format!(
                "{} is a {}, and only a tool call can be repeated",
                site.key,
                site.kind()
            )));
        };
        let description = format!("the run repeats its call of {}", site.name);
        Ok(Self {
            test: Test::Repeats(signature(&site.name, arguments)),
            description,
        })
    }

    pub fn expression(source: &str) -> Result<Self, Error> {
        if source.len() > MAX_EXPRESSION {
            return Err(Error::Invalid(format!(
                "the expression is over {MAX_EXPRESSION} bytes"
            )));
        }
        let program = Program::compile(&numbers::with_long_literals(source))
            .map_err(|errors| Error::Invalid(errors.to_string()))?;
        let is_monotone = is_monotone(program.expression());
        let mut tree = program.expression().clone();
        numbers::make_exact(&mut tree);
        Ok(Self {
            test: Test::Expression { tree, is_monotone },
            description: source.into(),
        })
    }

    /// `None` where a rollout that stopped early, and so has no status, could have gone either way.
    pub(crate) fn verdict(
        &self,
        status: Option<Status>,
        calls: &[Call],
    ) -> Result<Option<bool>, String> {
        let is_bad = match &self.test {
            Test::Failed => status == Some(Status::Failed),
            Test::Repeats(call) => calls
                .iter()
                .any(|it| !it.denied && signature(&it.name, &it.arguments) == *call),
            Test::Expression {
                is_monotone: false, ..
            } if status.is_none() => false,
            Test::Expression { tree, .. } => evaluate(tree, status, calls)?,
        };
        Ok((is_bad || status.is_some()).then_some(is_bad))
    }
}

impl fmt::Display for Judge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

fn evaluate(tree: &IdedExpr, status: Option<Status>, calls: &[Call]) -> Result<bool, String> {
    let mut context = Context::default();
    context
        .add_variable("run", json!({ "status": status }))
        .map_err(|error| error.to_string())?;
    context.add_variable_from_value(
        "calls",
        numbers::from_json(long::parse(&json!(calls).to_string()).unwrap_or_default()),
    );
    numbers::add_functions(&mut context);
    match context.resolve(tree).map_err(|error| error.to_string())? {
        cel::Value::Bool(is_bad) => Ok(is_bad),
        _ => Err("it does not give true or false".into()),
    }
}

/// Whether more calls could never turn it from true to false, so that an attempt can decide an unfinished rollout.
fn is_monotone(expression: &IdedExpr) -> bool {
    match &expression.expr {
        Expr::Call(call)
            if [operators::LOGICAL_AND, operators::LOGICAL_OR]
                .contains(&call.func_name.as_str()) =>
        {
            call.args.iter().all(is_monotone)
        }
        // This is what `calls.exists(…)` expands to.
        Expr::Comprehension(each) => {
            let inner = each.loop_step.references();
            matches!(&each.iter_range.expr, Expr::Ident(name) if name == "calls")
                && each.accu_init.expr == Expr::Literal(LiteralValue::Boolean(false.into()))
                && !inner.has_variable("calls")
                && !inner.has_variable("run")
        }
        // With no status yet, this is false.
        Expr::Call(call) => {
            call.func_name == operators::EQUALS && !expression.references().has_variable("calls")
        }
        _ => false,
    }
}
