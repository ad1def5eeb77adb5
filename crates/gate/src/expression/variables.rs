//! Runs CEL's evaluator on a tree, with the variables of one step and a count of the work done.

use std::sync::LazyLock;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use cel::common::types::{CelBool, CelList};
use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;
use cel::{Context, ExecutionError, IdedExpr, Value};

use super::guards::add_guard_functions;
use super::rewrite::{EARLIER, UNCOUNTED_EARLIER, WORK_VARIABLE};
use crate::numbers;

/// CEL's standard functions, the guards, and exact arithmetic.
static FUNCTIONS: LazyLock<Context<'static, 'static>> = LazyLock::new(|| {
    let mut context = Context::default();
    add_guard_functions(&mut context);
    numbers::add_functions(&mut context);
    context
});

#[derive(Clone, Copy)]
pub(super) struct Variables<'a> {
    /// The variables of the current step and its run.
    pub(super) of_step: &'a dyn VariableResolver,
    pub(super) earlier: &'a CelList<'static>,
    /// Falls below zero once a loop has been cut short.
    pub(super) work_left: &'a AtomicI64,
    /// A loop's variable, with its value.
    pub(super) item: Option<(&'a str, &'a dyn Val)>,
}

impl<'a> Variables<'a> {
    pub(super) fn with_work(self, work_left: &'a AtomicI64) -> Self {
        Self { work_left, ..self }
    }

    pub(super) fn with_item(self, name: &'a str, value: &'a dyn Val) -> Self {
        let item = Some((name, value));
        Self { item, ..self }
    }

    pub(super) fn earlier_actions(self) -> &'a [Box<dyn Val>] {
        self.earlier.inner()
    }

    /// Uses up some work. False if that much was not left.
    pub(super) fn spend(self, work: usize) -> bool {
        let work = work as i64;
        self.work_left.fetch_sub(work, Relaxed) >= work
    }

    pub(super) fn evaluate(self, tree: &IdedExpr) -> Result<Value, ExecutionError> {
        evaluate_with(&self, tree)
    }
}

impl VariableResolver for Variables<'_> {
    fn resolve<'b>(&'b self, variable: &str) -> Option<CowVal<'b, 'b>> {
        if let Some((name, value)) = self.item
            && name == variable
        {
            return Some(CowVal::Borrowed(value));
        }
        match variable {
            WORK_VARIABLE => Some(CowVal::Borrowed(if self.spend(1) {
                &CelBool::TRUE
            } else {
                &CelBool::FALSE
            })),
            UNCOUNTED_EARLIER => Some(CowVal::Borrowed(self.earlier)),
            EARLIER => {
                let is_allowed = self.spend(1) && self.spend(self.earlier.len());
                is_allowed.then_some(CowVal::Borrowed(self.earlier))
            }
            _ => self.of_step.resolve(variable),
        }
    }
}

pub(super) fn evaluate_with(
    resolver: &dyn VariableResolver,
    tree: &IdedExpr,
) -> Result<Value, ExecutionError> {
    let mut context = FUNCTIONS.new_inner_scope();
    context.set_variable_resolver(resolver);
    context.resolve(tree)
}
