//! Answers a [`Lookup`] without going through all the earlier actions.
//!
//! The index only leaves out actions for which the condition is certainly false. The condition
//! itself decides on the rest, so the answer, or the error, is the one that the loop would give.
//!
//! A test can also fail, for example on a missing field or a summary. Such an action cannot match,
//! but it may make the loop fail. So actions are grouped by which of their tests and keys failed,
//! and each group is searched by the keys that both it and the current step have.

use cel::common::types::{CelBool, CelInt, CelList};
use cel::common::value::Val;
use cel::{ExecutionError, IdedExpr, Value};
use foldhash::HashMap;

use super::key::Key;
use super::{Answer, Equality, Lookup, Test};
use crate::expression::variables::Variables;

/// What one lookup has learnt of the earlier actions of a session.
#[derive(Default)]
pub(in crate::expression) struct ActionIndex {
    /// How many of the earlier actions have been read.
    read: usize,
    groups: Vec<Group>,
    group_numbers: HashMap<Signature, usize>,
    /// True if an action has a value that cannot be a key.
    is_unusable: bool,
}

/// The keys of an action or a step, one for each equality. `None` if its value failed.
type Keys = Vec<Option<Key>>;

/// What the actions of a group have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Signature {
    has_failed_test: bool,
    /// For each key, its [`Key::summary_places`] if they matter, or `None` if it failed.
    summary_places: Vec<Option<Vec<usize>>>,
}

/// How much of a key must be equal for an equality not to be false.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Compared {
    Whole,
    Outline,
    Nothing,
}

struct Group {
    signature: Signature,
    members: Vec<Member>,
    /// A table for each way in which steps have been compared with the members.
    tables: HashMap<Vec<Compared>, Table>,
}

struct Member {
    /// The action's position in `earlier`.
    position: usize,
    keys: Keys,
}

#[derive(Default)]
struct Table {
    /// How many of the group's members it lists.
    listed: usize,
    positions: HashMap<Vec<Key>, Vec<usize>>,
}

/// Some earlier actions that the index could not rule out, in order.
struct Candidates<'a> {
    positions: &'a [usize],
    /// False if each of them is known to give either false or an error.
    can_match: bool,
    /// True if the condition gives the same for all of them.
    are_alike: bool,
}

enum TestsOutcome {
    AllHold,
    OneIsFalse,
    OneFailed,
}

impl ActionIndex {
    /// The value of the loop. It is void if the work runs out.
    pub(in crate::expression) fn answer(
        &mut self,
        lookup: &Lookup,
        variables: Variables<'_>,
    ) -> Result<Box<dyn Val>, ExecutionError> {
        self.read_new_actions(lookup, variables);
        let mut search = Search::new(lookup, variables);
        let step_keys = match keys_of(lookup, variables, |equality| &equality.of_step) {
            Some(keys) if !self.is_unusable => keys,
            _ => {
                search.visit_all();
                return search.finish();
            }
        };

        let step_signature = match run_tests(&lookup.step_tests, variables) {
            TestsOutcome::OneIsFalse => return search.finish(),
            TestsOutcome::AllHold => Signature::new(lookup, &step_keys, false),
            TestsOutcome::OneFailed => Signature::new(lookup, &step_keys, true),
        };
        for group in &mut self.groups {
            if search.is_decided() || !variables.spend(1) {
                break;
            }
            let compared = group.signature.compare(&step_signature);
            let can_match = !group.signature.has_failed_test
                && !step_signature.has_failed_test
                && compared.iter().all(|part| *part == Compared::Whole);
            search.visit(&Candidates {
                positions: group.find(&step_keys, &compared, variables),
                can_match,
                are_alike: can_match && !lookup.has_other_tests,
            });
        }
        search.finish()
    }

    fn read_new_actions(&mut self, lookup: &Lookup, variables: Variables<'_>) {
        for action in &variables.earlier_actions()[self.read..] {
            let variables = variables.with_item(&lookup.variable, action.as_ref());
            let outcome = run_tests(&lookup.action_tests, variables);
            let keys = match outcome {
                TestsOutcome::OneIsFalse => None,
                _ => keys_of(lookup, variables, |equality| &equality.of_action),
            };
            // A loop in a test may have been cut short, so the action must be read again.
            if !variables.spend(1) {
                return;
            }
            match (outcome, keys) {
                (TestsOutcome::OneIsFalse, _) => {}
                (_, None) => self.is_unusable = true,
                (TestsOutcome::AllHold, Some(keys)) => self.add_member(lookup, keys, false),
                (TestsOutcome::OneFailed, Some(keys)) => self.add_member(lookup, keys, true),
            }
            self.read += 1;
        }
    }

    fn add_member(&mut self, lookup: &Lookup, keys: Keys, has_failed_test: bool) {
        let signature = Signature::new(lookup, &keys, has_failed_test);
        let next_number = self.groups.len();
        let numbers = &mut self.group_numbers;
        let number = *numbers.entry(signature.clone()).or_insert(next_number);
        if number == next_number {
            self.groups.push(Group {
                signature,
                members: Vec::new(),
                tables: HashMap::default(),
            });
        }
        let position = self.read;
        self.groups[number].members.push(Member { position, keys });
    }
}

fn run_tests(tests: &[Test], variables: Variables<'_>) -> TestsOutcome {
    let mut outcome = TestsOutcome::AllHold;
    for test in tests {
        match variables.evaluate(&test.tree) {
            Ok(Value::Bool(given)) if given == test.wanted => {}
            Ok(Value::Bool(_)) => return TestsOutcome::OneIsFalse,
            _ => outcome = TestsOutcome::OneFailed,
        }
    }
    outcome
}

/// Evaluates one side of each equality. `None` if a value cannot be a key.
fn keys_of(
    lookup: &Lookup,
    variables: Variables<'_>,
    side: fn(&Equality) -> &IdedExpr,
) -> Option<Keys> {
    let mut keys = Vec::with_capacity(lookup.equalities.len());
    for equality in &lookup.equalities {
        keys.push(match variables.evaluate(side(equality)) {
            Ok(value) => Some(Key::of(&value)?),
            Err(_) => None,
        });
    }
    Some(keys)
}

impl Signature {
    fn new(lookup: &Lookup, keys: &Keys, has_failed_test: bool) -> Self {
        let mut summary_places = Vec::new();
        for (equality, key) in lookup.equalities.iter().zip(keys) {
            summary_places.push(match key {
                Some(key) if equality.doubts_summaries => Some(key.summary_places()),
                Some(_) => Some(Vec::new()),
                None => None,
            });
        }
        Self {
            has_failed_test,
            summary_places,
        }
    }

    fn compare(&self, other: &Self) -> Vec<Compared> {
        let pairs = self.summary_places.iter().zip(&other.summary_places);
        pairs
            .map(|pair| match pair {
                (Some(own), Some(others)) if own == others => Compared::Whole,
                (Some(_), Some(_)) => Compared::Outline,
                _ => Compared::Nothing,
            })
            .collect()
    }
}

impl Group {
    /// The positions of the members whose keys equal the step's, as far as they are compared.
    fn find(&mut self, keys: &Keys, compared: &[Compared], variables: Variables<'_>) -> &[usize] {
        let table = self.tables.entry(compared.to_vec()).or_default();
        let new_members = &self.members[table.listed..];
        variables.spend(new_members.len());
        for member in new_members {
            let parts = compared_parts(&member.keys, compared);
            let positions = table.positions.entry(parts).or_default();
            positions.push(member.position);
        }
        table.listed = self.members.len();

        match table.positions.get(&compared_parts(keys, compared)) {
            Some(positions) => positions,
            None => &[],
        }
    }
}

fn compared_parts(keys: &Keys, compared: &[Compared]) -> Vec<Key> {
    let mut parts = Vec::with_capacity(keys.len());
    for (key, compared) in keys.iter().zip(compared) {
        match (key, compared) {
            (Some(key), Compared::Whole) => parts.push(key.clone()),
            (Some(key), Compared::Outline) => parts.push(key.outline()),
            (None, _) | (_, Compared::Nothing) => {}
        }
    }
    parts
}

/// Tries the condition on candidates, and puts the outcomes together as the loop would.
struct Search<'a> {
    lookup: &'a Lookup,
    variables: Variables<'a>,
    count: usize,
    /// Kept only if the answer is the list of matches.
    matches: Vec<usize>,
    failure: Option<Failure>,
}

struct Failure {
    position: usize,
    error: ExecutionError,
}

impl<'a> Search<'a> {
    fn new(lookup: &'a Lookup, variables: Variables<'a>) -> Self {
        Self {
            lookup,
            variables,
            count: 0,
            matches: Vec::new(),
            failure: None,
        }
    }

    /// In `exists` and `all`, one match outweighs any error, and otherwise the last error stands.
    /// The other macros fail with their first error.
    fn needs_one_match(&self) -> bool {
        matches!(self.lookup.answer, Answer::AnyMatch | Answer::NoMatch)
    }

    fn is_decided(&self) -> bool {
        self.needs_one_match() && self.count > 0
    }

    fn visit_all(&mut self) {
        let count = self.variables.earlier_actions().len();
        self.visit_each(0..count, true);
    }

    fn visit(&mut self, candidates: &Candidates<'_>) {
        let positions = candidates.positions;
        match positions.first() {
            Some(&first) if candidates.are_alike && self.lookup.answer != Answer::Matches => {
                if self.variables.spend(1) && self.test(first) == Ok(true) {
                    self.count += positions.len();
                }
            }
            _ => self.visit_each(positions.iter().copied(), candidates.can_match),
        }
    }

    /// Goes in the direction in which the error that stands is met first.
    fn visit_each(
        &mut self,
        mut positions: impl DoubleEndedIterator<Item = usize>,
        can_match: bool,
    ) {
        while !self.is_decided() {
            let next = if self.needs_one_match() {
                positions.next_back()
            } else {
                positions.next()
            };
            let Some(position) = next else {
                return;
            };
            if !self.variables.spend(1) {
                return;
            }
            match self.test(position) {
                Ok(true) => self.add_match(position),
                Ok(false) => {}
                Err(error) => {
                    self.add_failure(Failure { position, error });
                    if !(can_match && self.needs_one_match()) {
                        return;
                    }
                }
            }
        }
    }

    fn test(&self, position: usize) -> Result<bool, ExecutionError> {
        let action = self.variables.earlier_actions()[position].as_ref();
        let variables = self.variables.with_item(&self.lookup.variable, action);
        Ok(variables.evaluate(&self.lookup.condition)? == Value::Bool(true))
    }

    fn add_match(&mut self, position: usize) {
        self.count += 1;
        if self.lookup.answer == Answer::Matches {
            self.matches.push(position);
        }
    }

    fn add_failure(&mut self, failure: Failure) {
        let stands = match &self.failure {
            Some(other) if self.needs_one_match() => failure.position > other.position,
            Some(other) => failure.position < other.position,
            None => true,
        };
        if stands {
            self.failure = Some(failure);
        }
    }

    /// Only one group can match, so the matches are in order.
    fn finish(mut self) -> Result<Box<dyn Val>, ExecutionError> {
        if !self.is_decided()
            && let Some(failure) = self.failure.take()
        {
            return Err(failure.error);
        }
        Ok(match self.lookup.answer {
            Answer::AnyMatch => Box::new(CelBool::from(self.count > 0)),
            Answer::NoMatch => Box::new(CelBool::from(self.count == 0)),
            Answer::OneMatch => Box::new(CelBool::from(self.count == 1)),
            Answer::Count => Box::new(CelInt::from(self.count as i64)),
            Answer::Matches => {
                let actions = self.variables.earlier_actions();
                let matches = self.matches.iter();
                let items = matches.map(|&position| actions[position].clone_as_boxed());
                Box::new(CelList::from(items.collect::<Vec<_>>()))
            }
        })
    }
}
