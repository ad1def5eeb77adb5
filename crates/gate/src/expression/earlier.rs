//! The variable `earlier`, which grows through all the runs of a session, and the limits on the
//! expressions that read it.
//!
//! A limit for each run would let the work grow with the square of a session's length. So each such
//! expression has an allowance for the whole session, which grows by a fixed amount with each step.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use cel::common::types::CelList;
use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;
use cel::{ExecutionError, Value};
use foldhash::HashMap;

use super::Expression;
use super::lookup::{ActionIndex, LOOKUP_PREFIX, Lookup};
use super::variables::{Variables, evaluate_with};

pub(super) const MAX_EARLIER_ACTIONS: usize = 200_000;
/// The expressions that read `earlier` start each session with equal shares of this much work.
const INITIAL_WORK: i64 = 1_000_000;
/// What an expression's allowance gains with each earlier action, and each time it is evaluated.
const WORK_PER_STEP: i64 = 100;

pub(crate) struct EarlierActions {
    pub(super) actions: CelList<'static>,
    /// True if the list was full when another action had to be added.
    pub(super) has_overflowed: bool,
    initial_work: i64,
    /// By the source of each expression.
    progress: Mutex<HashMap<String, Progress>>,
}

/// What one expression has done in the session.
#[derive(Default)]
struct Progress {
    evaluations: i64,
    work_done: i64,
    /// One for each of its lookups.
    indexes: Vec<ActionIndex>,
}

impl EarlierActions {
    /// `readers` is the number of expressions that read `earlier`.
    pub(crate) fn new(readers: usize) -> Self {
        Self {
            actions: CelList::default(),
            has_overflowed: false,
            initial_work: INITIAL_WORK / readers.max(1) as i64,
            progress: Mutex::default(),
        }
    }

    pub(super) fn push(&mut self, action: Box<dyn Val>) {
        if self.actions.len() == MAX_EARLIER_ACTIONS {
            self.has_overflowed = true;
            return;
        }
        let mut actions = std::mem::take(&mut self.actions).into_inner();
        actions.push(action);
        self.actions = actions.into();
    }

    /// The work that all the expressions have done in the session.
    pub(crate) fn work_done(&self) -> u64 {
        let progress = lock(&self.progress);
        progress.values().map(|own| own.work_done as u64).sum()
    }

    /// Evaluates an expression that reads `earlier`. `None` if its allowance runs out.
    pub(super) fn evaluate(
        &self,
        expression: &Expression,
        variables: Variables<'_>,
    ) -> Option<Result<Value, ExecutionError>> {
        let mut all_progress = lock(&self.progress);
        let progress = all_progress.entry(expression.source.clone()).or_default();
        let lookups = &expression.lookups;
        progress
            .indexes
            .resize_with(lookups.len(), Default::default);
        progress.evaluations += 1;

        let steps = progress.evaluations + self.actions.len() as i64;
        let work_before = self.initial_work + WORK_PER_STEP * steps - progress.work_done;
        let work_left = AtomicI64::new(work_before);
        let resolver = LookupResolver {
            variables: variables.with_work(&work_left),
            lookups,
            indexes: Mutex::new(&mut progress.indexes),
            errors: Mutex::default(),
        };
        let result = evaluate_with(&resolver, &expression.tree);
        let result = result.map_err(|error| resolver.into_cause(error));

        let work_after = work_left.load(Relaxed);
        progress.work_done += work_before - work_after;
        let was_cut_short = work_after < 0 && work_after < work_before;
        (!was_cut_short).then_some(result)
    }
}

/// Adds the variables that stand for an expression's lookups to the others.
struct LookupResolver<'a> {
    variables: Variables<'a>,
    lookups: &'a [Lookup],
    indexes: Mutex<&'a mut Vec<ActionIndex>>,
    /// A variable cannot fail in CEL. So a lookup that fails is left undefined, and its error is
    /// kept here under its name.
    errors: Mutex<HashMap<String, ExecutionError>>,
}

impl LookupResolver<'_> {
    fn into_cause(self, error: ExecutionError) -> ExecutionError {
        let ExecutionError::UndeclaredReference(name) = &error else {
            return error;
        };
        let cause = lock(&self.errors).remove(name.as_str());
        cause.unwrap_or(error)
    }
}

impl VariableResolver for LookupResolver<'_> {
    fn resolve<'b>(&'b self, variable: &str) -> Option<CowVal<'b, 'b>> {
        let Some(number) = variable.strip_prefix(LOOKUP_PREFIX) else {
            return self.variables.resolve(variable);
        };
        let number: usize = number.parse().ok()?;
        match lock(&self.indexes)[number].answer(&self.lookups[number], self.variables) {
            Ok(value) => Some(CowVal::Owned(value)),
            Err(error) => {
                lock(&self.errors).insert(variable.into(), error);
                None
            }
        }
    }
}

/// CEL's evaluator takes only shared references that threads could share, though it uses none.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
