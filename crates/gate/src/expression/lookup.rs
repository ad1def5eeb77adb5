//! Finds the loops over `earlier` that an index can answer, and takes them out of an expression.
//!
//! A loop's condition is split into the tests that must all hold. A test that reads only the
//! earlier action is made once for each action. A test that compares something of the earlier
//! action with something of the current step is a key of the index. Any other test is made on the
//! actions that the index leaves.

mod index;
mod key;

use std::mem::take;

use cel::IdedExpr;
use cel::common::ast::{ComprehensionExpr, Expr, LiteralValue, operators};

pub(super) use self::index::ActionIndex;
use super::guards::{EQUALS_RECORDED, INTERNAL_PREFIX};
use super::rewrite::{UNCOUNTED_EARLIER, call_node, children_mut, node, without_charge};

/// A lookup is replaced with a variable that has this name, followed by its number.
pub(super) const LOOKUP_PREFIX: &str = "@lookup";

/// A loop over `earlier`, as a search for the actions that match a condition.
pub(super) struct Lookup {
    answer: Answer,
    /// The name by which the loop knows the earlier action.
    variable: String,
    /// True for an action that matches. It fails as the loop's own step would.
    condition: IdedExpr,
    /// The parts of the condition that read only the earlier action.
    action_tests: Vec<Test>,
    /// The parts that do not read the earlier action.
    step_tests: Vec<Test>,
    equalities: Vec<Equality>,
    /// True if a part reads both, and is not an equality.
    has_other_tests: bool,
}

/// What the loop gives.
#[derive(Clone, Copy, PartialEq)]
enum Answer {
    /// `exists`
    AnyMatch,
    /// `all`, for which a match is an action that fails the test.
    NoMatch,
    /// `exists_one`
    OneMatch,
    /// The size of a `filter`.
    Count,
    /// `filter`
    Matches,
}

struct Test {
    tree: IdedExpr,
    /// What the tree must give for an action to match.
    wanted: bool,
}

struct Equality {
    of_action: IdedExpr,
    of_step: IdedExpr,
    /// True if a kept text and a summary that may describe it are neither equal nor unequal.
    doubts_summaries: bool,
}

/// What a part of a loop's condition reads.
#[derive(Clone, Copy, PartialEq)]
enum Reads {
    Action,
    /// The current step or run, or only constants.
    Step,
    Both,
}

/// Replaces each loop over `earlier` that is not inside another loop with a variable, and returns
/// the loops in the order of their numbers. The tree must have been checked.
pub(super) fn extract_lookups(tree: &mut IdedExpr) -> Vec<Lookup> {
    let mut lookups = Vec::new();
    extract_into(tree, &mut lookups);
    lookups
}

fn extract_into(tree: &mut IdedExpr, lookups: &mut Vec<Lookup>) {
    if let Some(lookup) = Lookup::of_tree(tree) {
        *tree = node(Expr::Ident(format!("{LOOKUP_PREFIX}{}", lookups.len())));
        lookups.push(lookup);
        return;
    }
    if let Expr::Comprehension(comprehension) = &mut tree.expr {
        return extract_into(&mut comprehension.iter_range, lookups);
    }
    for child in children_mut(tree) {
        extract_into(child, lookups);
    }
}

impl Lookup {
    fn of_tree(tree: &IdedExpr) -> Option<Self> {
        match &tree.expr {
            Expr::Comprehension(comprehension) => Self::of_loop(comprehension),
            Expr::Call(call) if call.func_name == "size" => {
                let list = call.target.as_deref().or(call.args.first())?;
                let mut lookup = Self::of_tree(list)?;
                let answer = std::mem::replace(&mut lookup.answer, Answer::Count);
                (answer == Answer::Matches).then_some(lookup)
            }
            _ => None,
        }
    }

    fn of_loop(comprehension: &ComprehensionExpr) -> Option<Self> {
        let range = without_charge(&comprehension.iter_range);
        if !is_variable(range, UNCOUNTED_EARLIER) {
            return None;
        }
        let Expr::Call(step) = &comprehension.loop_step.expr else {
            return None;
        };
        let variable = &comprehension.iter_var;
        match (step.func_name.as_str(), step.args.as_slice()) {
            (operators::LOGICAL_OR, [_, body]) => Some(Self::new(Answer::AnyMatch, variable, body)),
            (operators::LOGICAL_AND, [_, body]) => Some(Self::new(Answer::NoMatch, variable, body)),
            (operators::CONDITIONAL, [body, if_true, _]) => {
                let answer = answer_by_addend(if_true, variable)?;
                Some(Self::new(answer, variable, without_charge(body)))
            }
            _ => None,
        }
    }

    fn new(answer: Answer, variable: &str, body: &IdedExpr) -> Self {
        let mut lookup = Self {
            answer,
            variable: variable.into(),
            condition: match_condition(answer, body.clone()),
            action_tests: Vec::new(),
            step_tests: Vec::new(),
            equalities: Vec::new(),
            has_other_tests: false,
        };
        lookup.add_tests(body.clone(), answer != Answer::NoMatch);
        lookup
    }

    /// Adds the tests that must all hold for the tree to give `wanted`.
    fn add_tests(&mut self, mut tree: IdedExpr, wanted: bool) {
        if let Expr::Call(call) = &mut tree.expr {
            let wanted_of_operands = match (call.func_name.as_str(), wanted) {
                (operators::LOGICAL_AND, true) | (operators::LOGICAL_OR, false) => Some(wanted),
                (operators::LOGICAL_NOT, _) => Some(!wanted),
                _ => None,
            };
            if let Some(wanted) = wanted_of_operands {
                for operand in take(&mut call.args) {
                    self.add_tests(operand, wanted);
                }
                return;
            }
        }
        match self.reads(&mut tree) {
            Reads::Action => self.action_tests.push(Test { tree, wanted }),
            Reads::Step => self.step_tests.push(Test { tree, wanted }),
            Reads::Both => match self.to_equality(tree, wanted) {
                Some(equality) => self.equalities.push(equality),
                None => self.has_other_tests = true,
            },
        }
    }

    fn to_equality(&self, tree: IdedExpr, wanted: bool) -> Option<Equality> {
        let Expr::Call(call) = tree.expr else {
            return None;
        };
        let doubts_summaries = match (call.func_name.as_str(), wanted) {
            (operators::EQUALS, true) | (operators::NOT_EQUALS, false) => false,
            (EQUALS_RECORDED, true) => true,
            _ => return None,
        };
        let [mut of_action, mut of_step] = call.args.try_into().ok()?;
        match (self.reads(&mut of_action), self.reads(&mut of_step)) {
            (Reads::Action, Reads::Step) => {}
            (Reads::Step, Reads::Action) => std::mem::swap(&mut of_action, &mut of_step),
            _ => return None,
        }
        Some(Equality {
            of_action,
            of_step,
            doubts_summaries,
        })
    }

    fn reads(&self, tree: &mut IdedExpr) -> Reads {
        let variables = free_variables(tree);
        if !variables.contains(&self.variable) {
            Reads::Step
        } else if variables.iter().all(|name| *name == self.variable) {
            Reads::Action
        } else {
            Reads::Both
        }
    }
}

/// Tells the macros whose step is `condition ? result + addend : result` apart.
fn answer_by_addend(sum: &IdedExpr, variable: &str) -> Option<Answer> {
    let Expr::Call(sum) = &sum.expr else {
        return None;
    };
    match &sum.args.get(1)?.expr {
        Expr::Literal(LiteralValue::Int(_)) => Some(Answer::OneMatch),
        Expr::List(list) if is_variable(list.elements.first()?, variable) => Some(Answer::Matches),
        _ => None,
    }
}

/// Puts the body into the operator that the macro puts it in, so that a body that is neither true
/// nor false fails with the same error.
fn match_condition(answer: Answer, body: IdedExpr) -> IdedExpr {
    let boolean = |value: bool| node(Expr::Literal(LiteralValue::Boolean(value.into())));
    match answer {
        Answer::AnyMatch => call_node(operators::LOGICAL_OR, vec![boolean(false), body]),
        Answer::NoMatch => {
            let holds = call_node(operators::LOGICAL_AND, vec![boolean(true), body]);
            call_node(operators::LOGICAL_NOT, vec![holds])
        }
        Answer::OneMatch | Answer::Count | Answer::Matches => call_node(
            operators::CONDITIONAL,
            vec![body, boolean(true), boolean(false)],
        ),
    }
}

fn is_variable(tree: &IdedExpr, name: &str) -> bool {
    matches!(&tree.expr, Expr::Ident(variable) if variable == name)
}

/// The variables that the tree reads and that none of its own loops defines.
fn free_variables(tree: &mut IdedExpr) -> Vec<String> {
    match &mut tree.expr {
        Expr::Ident(name) if name == UNCOUNTED_EARLIER || !name.starts_with(INTERNAL_PREFIX) => {
            vec![name.clone()]
        }
        Expr::Comprehension(comprehension) => {
            let mut variables = free_variables(&mut comprehension.loop_step);
            variables.retain(|name| *name != comprehension.iter_var);
            variables.extend(free_variables(&mut comprehension.iter_range));
            variables
        }
        _ => children_mut(tree)
            .into_iter()
            .flat_map(free_variables)
            .collect(),
    }
}
