//! Finds the parts of a context that a bad choice depends on, by asking an [`Oracle`] again with
//! some of them removed. It knows nothing of prompts or models, and draws no random numbers.
//!
//! 1. Check that the whole context gives the bad choice often enough to study.
//! 2. Find a suspect with [`Belief`], and confirm it on fresh calls against a control. If it does
//!    nothing alone, keep it out, and search for the part that stands in for it.
//! 3. Keep the confirmed part in, and search the rest for another that is needed too.
//! 4. Test what the call is presumed to need, which has stayed in so far.
//! 5. Narrow a part down to one of its pieces.
//!
//! The search favours lucky streaks, so only the fresh calls go into an interval.

use std::collections::BTreeSet;

use untaken_stats::{Pairs, Tally};

use super::belief::{Belief, Explanation, Trial};

/// The whole context must give the bad choice this often, in at most so many calls.
const MIN_BAD_IN_BASELINE: u32 = 4;
const MAX_BASELINE_CALLS: u32 = 24;

/// A suspect is tested once it has this probability.
const SUSPECT_CERTAINTY: f64 = 0.93;
/// A search ends with no suspect once that has this probability.
const NO_PART_CERTAINTY: f64 = 0.95;
/// With so few calls left, the best suspect is tested if it has the lower probability.
const CALLS_KEPT_FOR_TEST: u32 = 26;
const MIN_SUSPECT_PROBABILITY: f64 = 0.4;
/// Calls that are made at once cannot learn from each other, so a batch takes at most this
/// fraction of what is left.
const MIN_BATCHES_LEFT: u32 = 30;

/// No test can succeed with fewer rounds. A round is one call for each arm.
const MIN_ROUNDS: u32 = 7;
/// A cause is measured on this many rounds in the end, if the budget allows.
const USUAL_ROUNDS: u32 = 20;
const MAX_ROUNDS: u32 = 80;
/// A test is given up from this round on if its effect so far is below `MIN_EFFECT`.
const MIN_ROUNDS_TO_GIVE_UP: u32 = 4;
const MIN_EFFECT: f64 = 0.15;
/// Each test has a chance of at most 2.5% of confirming a part that does nothing.
const MAX_FAILED_TESTS: usize = 4;
const MAX_CAUSES: usize = 3;
/// The most parts of which any one suffices.
const MAX_GROUP_SIZE: usize = 3;

/// In the sweep, a part is suspected once it has this many more good calls than bad ones.
const SWEEP_LEAD: i32 = 3;
/// For a habit, removing every part must leave this share of the bad choices, and must be shown to
/// have a smaller effect than this.
const MIN_SHARE_LEFT_BY_HABIT: f64 = 0.75;
const MAX_EFFECT_OF_HABIT: f64 = 0.35;

/// Makes the choice again. A part is a number whose meaning only the oracle knows.
pub trait Oracle {
    /// What happened in one call.
    type Reply;
    type Error;

    fn calls_left(&self) -> u32;

    /// How many calls can be made at once.
    fn concurrency(&self) -> usize;

    /// False if finding no part is the end of the matter, because no model makes the choice.
    fn can_have_habit(&self) -> bool;

    /// Makes one call without each set of parts. It returns a reply for each, in order, or else
    /// none at all and has no calls left.
    fn ask(&mut self, removals: &[BTreeSet<usize>]) -> Result<Vec<Self::Reply>, Self::Error>;

    /// `None` if the call is undecided.
    fn is_bad(reply: &Self::Reply) -> Option<bool>;

    /// Whether these replies, which lacked the part, show that the call merely needs it.
    fn is_merely_needed(&self, part: usize, replies: &[Self::Reply]) -> bool;

    /// The smaller parts within a part, if it has any.
    fn split(&mut self, part: usize) -> Split;

    /// Whether two parts share some text, as a tool's result does with a document in it.
    fn overlap(&self, _first: usize, _second: usize) -> bool {
        false
    }
}

/// Some parts, divided by how they are tested.
#[derive(Default)]
pub struct Split {
    /// The parts that may have tipped the choice, with the likeliest kinds first.
    pub open: Vec<usize>,
    /// The parts without which the call could hardly be made. Removing one would hide the effect of
    /// every other part, so they are only ever removed alone.
    pub presumed_needed: Vec<usize>,
}

/// Fresh calls without a group of parts, and with each one of them put back.
pub struct Test<Reply> {
    /// One part, or several of which any one suffices.
    pub parts: Vec<usize>,
    /// For each part, the first arm has it, and the second has none of the group.
    pub pairs: Vec<Pairs>,
    /// The replies that had none of the group.
    pub replies_without: Vec<Reply>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// At least one part tipped the choice.
    Parts,
    /// The choice is made with nothing but what the call needs.
    Habit,
    /// The whole context seldom gives the bad choice.
    Rare,
    Unsettled,
}

pub struct SearchResult<Reply> {
    pub verdict: Verdict,
    /// The first calls with the whole context.
    pub baseline: Tally,
    /// Removing any one of these groups makes the bad choice less likely.
    pub causes: Vec<Test<Reply>>,
    pub needed: Vec<Test<Reply>>,
    /// The tests that ran out of calls, or whose calls were undecided.
    pub unconfirmed: Vec<Test<Reply>>,
    /// The first arm has the whole context, and the second only what the call needs.
    pub habit: Option<Pairs>,
    /// True if the search went on until no further part seemed to matter.
    pub is_exhaustive: bool,
}

/// How the search of one list ended.
enum Found<Reply> {
    Group(Test<Reply>),
    /// Calls without this part are undecided.
    Untestable(usize),
    Nothing,
    Unsettled,
}

enum Suspect {
    Group(Vec<usize>),
    Nothing,
    Unsettled,
}

struct Search<'o, O: Oracle> {
    oracle: &'o mut O,
    /// Every call so far. An undecided one counts as not bad, which leads to the part whose absence
    /// breaks the call. Its test then sets that part aside.
    trials: Vec<Trial>,
    failed_tests: usize,
    result: SearchResult<O::Reply>,
}

/// Searches until the question is settled or the oracle has no calls left.
pub fn run<O: Oracle>(oracle: &mut O, parts: Split) -> Result<SearchResult<O::Reply>, O::Error> {
    let mut search = Search {
        oracle,
        trials: Vec::new(),
        failed_tests: 0,
        result: SearchResult {
            verdict: Verdict::Unsettled,
            baseline: Tally::default(),
            causes: Vec::new(),
            needed: Vec::new(),
            unconfirmed: Vec::new(),
            habit: None,
            is_exhaustive: false,
        },
    };
    search.result.verdict = search.investigate(parts)?;
    Ok(search.result)
}

impl<Reply> Test<Reply> {
    fn new(parts: Vec<usize>) -> Self {
        Self {
            pairs: vec![Pairs::default(); parts.len()],
            parts,
            replies_without: Vec::new(),
        }
    }

    pub fn is_confirmed(&self) -> bool {
        self.pairs.iter().all(|pairs| pairs.difference().low > 0.0)
    }

    fn rounds(&self) -> u32 {
        self.replies_without.len() as u32
    }

    fn is_mostly_undecided(&self) -> bool {
        2 * self.pairs[0].second.undecided > self.rounds()
    }

    fn looks_inert(&self) -> bool {
        let has_no_effect = |pairs: &Pairs| pairs.difference().value < MIN_EFFECT;
        self.rounds() >= MIN_ROUNDS_TO_GIVE_UP && self.pairs.iter().any(has_no_effect)
    }

    /// What each call of a round removes. The last removes the whole group.
    fn arms(&self) -> Vec<BTreeSet<usize>> {
        let group: BTreeSet<usize> = self.parts.iter().copied().collect();
        let mut arms = vec![group; self.parts.len() + 1];
        for (arm, part) in arms.iter_mut().zip(&self.parts) {
            arm.remove(part);
        }
        arms
    }
}

impl<O: Oracle> Search<'_, O> {
    fn investigate(&mut self, parts: Split) -> Result<Verdict, O::Error> {
        if let Some(verdict) = self.measure_baseline()? {
            return Ok(verdict);
        }

        let mut open = parts.open;
        self.result.is_exhaustive = self.find_causes(&mut open)?;
        self.narrow_causes()?;
        for part in parts.presumed_needed {
            self.test_presumed_need(part)?;
        }
        if self.result.causes.is_empty() && self.result.is_exhaustive {
            self.result.is_exhaustive = self.search_inside_needed_parts()?;
        }
        if self.result.causes.is_empty()
            && self.result.is_exhaustive
            && self.oracle.can_have_habit()
        {
            return self.check_habit(&open);
        }
        self.sharpen_causes()
    }

    fn ask(&mut self, removals: &[BTreeSet<usize>]) -> Result<Vec<O::Reply>, O::Error> {
        let replies = self.oracle.ask(removals)?;
        for (removed, reply) in removals.iter().zip(&replies) {
            self.trials.push(Trial {
                removed: removed.clone(),
                is_bad: O::is_bad(reply) == Some(true),
            });
        }
        Ok(replies)
    }

    fn batch_size(&self) -> usize {
        let affordable = (self.oracle.calls_left() / MIN_BATCHES_LEFT) as usize;
        self.oracle.concurrency().min(affordable).max(1)
    }

    /// Returns a verdict if there is no point in going on.
    fn measure_baseline(&mut self) -> Result<Option<Verdict>, O::Error> {
        while self.result.baseline.bad < MIN_BAD_IN_BASELINE {
            let baseline = self.result.baseline;
            let is_undecided = baseline.undecided >= MIN_BAD_IN_BASELINE + baseline.good;
            if self.oracle.calls_left() == 0 || is_undecided {
                return Ok(Some(Verdict::Unsettled));
            }
            if baseline.bad + baseline.good >= MAX_BASELINE_CALLS {
                return Ok(Some(Verdict::Rare));
            }
            for reply in self.ask(&vec![BTreeSet::new(); self.batch_size()])? {
                self.result.baseline.add(O::is_bad(&reply));
            }
        }
        Ok(None)
    }

    /// Takes each part that matters out of `open`. Returns true if none of the rest seems to.
    fn find_causes(&mut self, open: &mut Vec<usize>) -> Result<bool, O::Error> {
        let mut has_tested_all = true;
        while self.result.causes.len() < MAX_CAUSES {
            match self.find_group(open)? {
                Found::Group(test) => {
                    for &found in &test.parts {
                        *open = self.apart_from(open, found);
                    }
                    self.file_confirmed(test);
                }
                Found::Untestable(untestable) => {
                    open.retain(|part| *part != untestable);
                    has_tested_all = false;
                }
                Found::Nothing => return Ok(has_tested_all),
                Found::Unsettled => break,
            }
        }
        Ok(false)
    }

    /// The list without a part that has been found. Removing a part that holds it would show its
    /// effect a second time, so such a part gives way to its other pieces.
    fn apart_from(&mut self, list: &[usize], found: usize) -> Vec<usize> {
        let mut others = Vec::new();
        for &part in list.iter().filter(|&&part| part != found) {
            if self.oracle.overlap(part, found) {
                let pieces = self.oracle.split(part).open;
                others.extend(self.apart_from(&pieces, found));
            } else {
                others.push(part);
            }
        }
        others
    }

    fn file_confirmed(&mut self, test: Test<O::Reply>) {
        if self.is_merely_needed(&test) {
            self.result.needed.push(test);
        } else {
            self.result.causes.push(test);
        }
    }

    fn is_merely_needed(&self, test: &Test<O::Reply>) -> bool {
        let is_needed = |part: &usize| self.oracle.is_merely_needed(*part, &test.replies_without);
        test.parts.iter().all(is_needed)
    }

    /// Finds and confirms the first part of the list that matters.
    fn find_group(&mut self, list: &[usize]) -> Result<Found<O::Reply>, O::Error> {
        while self.failed_tests < MAX_FAILED_TESTS {
            let group = match self.find_suspect(list, &[])? {
                Suspect::Group(group) => group,
                Suspect::Nothing => return Ok(Found::Nothing),
                Suspect::Unsettled => break,
            };
            let test = self.run_test(group)?;
            if test.is_confirmed() {
                return Ok(Found::Group(test));
            }
            self.failed_tests += 1;
            if test.is_mostly_undecided() {
                let part = test.parts[0];
                self.result.unconfirmed.push(test);
                return Ok(Found::Untestable(part));
            }
            if !test.looks_inert() {
                self.keep_unconfirmed(test);
                break;
            }
        }
        Ok(Found::Unsettled)
    }

    fn keep_unconfirmed(&mut self, test: Test<O::Reply>) {
        if test.rounds() > 0 {
            self.result.unconfirmed.push(test);
        }
    }

    /// Searches the list while the parts in `gone` stay removed. They belong to the suspect too.
    fn find_suspect(&mut self, list: &[usize], gone: &[usize]) -> Result<Suspect, O::Error> {
        if list.is_empty() {
            return Ok(Suspect::Nothing);
        }
        let Some(explanation) = self.locate_drop(list, gone)? else {
            return Ok(Suspect::Unsettled);
        };
        let place = match explanation {
            Explanation::NoPart if gone.is_empty() => return Ok(Suspect::Nothing),
            Explanation::NoPart => return Ok(Suspect::Group(gone.to_vec())),
            Explanation::Alone(place) | Explanation::WithEarlier(place) => place,
        };
        let group = [&[list[place]], gone].concat();
        if explanation == Explanation::Alone(place) {
            return Ok(Suspect::Group(group));
        }
        if group.len() == MAX_GROUP_SIZE {
            return Ok(Suspect::Unsettled);
        }
        self.find_suspect(&list[..place], &group)
    }

    /// Makes calls until one explanation is likely enough. `None` if the calls run out first.
    fn locate_drop(
        &mut self,
        list: &[usize],
        gone: &[usize],
    ) -> Result<Option<Explanation>, O::Error> {
        let mut belief = Belief::new(list.len());
        let mut trials_learnt = 0;
        loop {
            for trial in &self.trials[trials_learnt..] {
                learn_if_comparable(&mut belief, trial, list, gone);
            }
            trials_learnt = self.trials.len();

            let guess = belief.best_guess();
            let calls_left = self.oracle.calls_left();
            let certainty = match guess.explanation {
                Explanation::NoPart => NO_PART_CERTAINTY,
                _ if calls_left <= CALLS_KEPT_FOR_TEST => MIN_SUSPECT_PROBABILITY,
                _ => SUSPECT_CERTAINTY,
            };
            if guess.probability >= certainty {
                return Ok(Some(guess.explanation));
            }
            if calls_left == 0 {
                return Ok(None);
            }

            let mut removals = Vec::new();
            for length in belief.next_lengths(self.batch_size()) {
                removals.push(list[..length].iter().chain(gone).copied().collect());
            }
            self.ask(&removals)?;
        }
    }

    /// Plays rounds until the group is confirmed, or is plainly not going to be.
    fn run_test(&mut self, group: Vec<usize>) -> Result<Test<O::Reply>, O::Error> {
        let mut test = Test::new(group);
        if self.oracle.calls_left() < MIN_ROUNDS * test.arms().len() as u32 {
            return Ok(test);
        }
        while test.rounds() < MAX_ROUNDS && !test.is_confirmed() && !test.looks_inert() {
            let is_broken = test.rounds() > 1 && test.is_mostly_undecided();
            if is_broken || !self.add_rounds(&mut test, MAX_ROUNDS)? {
                break;
            }
        }
        Ok(test)
    }

    /// Plays one batch of rounds, up to `max_rounds` in all. Returns false if the calls ran out.
    fn add_rounds(&mut self, test: &mut Test<O::Reply>, max_rounds: u32) -> Result<bool, O::Error> {
        let arms = test.arms();
        let affordable = self.oracle.calls_left() as usize / arms.len();
        let rounds = (self.batch_size() / arms.len())
            .max(1)
            .min(affordable)
            .min((max_rounds - test.rounds()) as usize);
        let removals = vec![arms; rounds].concat();

        let mut replies = self.ask(&removals)?.into_iter();
        let has_replies = replies.len() > 0;
        loop {
            let with_each: Vec<O::Reply> = replies.by_ref().take(test.parts.len()).collect();
            let Some(without) = replies.next() else {
                return Ok(has_replies);
            };
            for (pairs, with) in test.pairs.iter_mut().zip(&with_each) {
                pairs.add(O::is_bad(with), O::is_bad(&without));
            }
            test.replies_without.push(without);
        }
    }

    /// Replaces each cause with the piece of it that matters, if there is one.
    fn narrow_causes(&mut self) -> Result<(), O::Error> {
        for index in 0..self.result.causes.len() {
            while let [part] = self.result.causes[index].parts[..] {
                let pieces = self.oracle.split(part);
                let list = [pieces.open, pieces.presumed_needed].concat();
                match self.find_group(&list)? {
                    Found::Group(test) if !self.is_merely_needed(&test) => {
                        self.result.causes[index] = test;
                    }
                    _ => break,
                }
            }
        }
        Ok(())
    }

    fn test_presumed_need(&mut self, part: usize) -> Result<(), O::Error> {
        let test = self.run_test(vec![part])?;
        if test.is_confirmed() {
            self.result.needed.push(test);
        } else if test.is_mostly_undecided() || !test.looks_inert() {
            self.keep_unconfirmed(test);
        }
        Ok(())
    }

    /// A part that supplies a value may also hold what tipped the choice, in another field or
    /// sentence. Returns true if nothing further seems to matter.
    fn search_inside_needed_parts(&mut self) -> Result<bool, O::Error> {
        let tests = self.result.needed.iter();
        let mut outer: Vec<usize> = tests.flat_map(|test| test.parts.clone()).collect();
        // A request can be so vital that calls without it fail.
        for test in &self.result.unconfirmed {
            outer.extend(&test.parts);
        }
        let mut open = Vec::new();
        while let Some(part) = outer.pop() {
            let pieces = self.oracle.split(part);
            open.extend(pieces.open);
            outer.extend(pieces.presumed_needed);
        }
        let is_exhaustive = self.find_causes(&mut open)?;
        // If nothing else explains the choice, a source without which the model simply chooses
        // otherwise does: the value itself tipped it.
        if self.result.causes.is_empty() {
            for test in std::mem::take(&mut self.result.needed) {
                self.file_confirmed(test);
            }
        }
        self.narrow_causes()?;
        Ok(is_exhaustive)
    }

    fn check_habit(&mut self, open: &[usize]) -> Result<Verdict, O::Error> {
        let mut pairs = Pairs::default();
        let arms = [BTreeSet::new(), open.iter().copied().collect()];
        while !shows_habit(pairs) {
            let has_effect = pairs.difference().low > 0.0;
            if self.oracle.calls_left() < 2 || pairs.total() == MAX_ROUNDS || has_effect {
                return self.search_again(open);
            }
            if let [whole, bare] = &self.ask(&arms)?[..] {
                pairs.add(O::is_bad(whole), O::is_bad(bare));
            }
        }

        let open_questions = self.result.unconfirmed.len();
        self.result.is_exhaustive = self.sweep(open)?;
        // A cause slips through one sweep as often as the bad choice is made without it.
        if self.result.is_exhaustive {
            self.sweep(open)?;
        }
        if !self.result.causes.is_empty() || self.result.unconfirmed.len() > open_questions {
            self.result.is_exhaustive = false;
            return self.sharpen_causes();
        }
        self.result.habit = Some(pairs);
        Ok(Verdict::Habit)
    }

    /// The test of a habit has failed, and its calls may point to a weak cause that was missed.
    fn search_again(&mut self, open: &[usize]) -> Result<Verdict, O::Error> {
        self.result.is_exhaustive = self.find_causes(&mut open.to_vec())?;
        self.sharpen_causes()
    }

    /// Removes each part alone. That finds a cause which only overrides another part, such as an
    /// old rule beside the new one: with both gone, the bad choice comes back. Parts that are too
    /// many for the budget go in small groups. Returns true if it cleared every part.
    fn sweep(&mut self, open: &[usize]) -> Result<bool, O::Error> {
        let group_count = (self.oracle.calls_left() as usize * 2 / 5).clamp(1, open.len().max(1));
        for first in 0..group_count.min(open.len()) {
            // Neighbours are the likeliest to contradict each other, so they are kept apart.
            let group: Vec<usize> = open[first..].iter().step_by(group_count).copied().collect();
            let removal = [group.iter().copied().collect()];
            let mut lead = 0;
            while (0..SWEEP_LEAD).contains(&lead) {
                if self.oracle.calls_left() == 0 {
                    return Ok(false);
                }
                for reply in self.ask(&removal)? {
                    lead += if O::is_bad(&reply) == Some(false) {
                        1
                    } else {
                        -1
                    };
                }
            }
            if lead < 0 {
                continue;
            }
            for part in group {
                let test = self.run_test(vec![part])?;
                if test.is_confirmed() {
                    self.file_confirmed(test);
                } else if !test.looks_inert() {
                    self.keep_unconfirmed(test);
                    return Ok(false);
                }
            }
            if !self.result.causes.is_empty() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Spends spare calls on narrower intervals, which also exposes a cause that was luck.
    fn sharpen_causes(&mut self) -> Result<Verdict, O::Error> {
        for mut test in std::mem::take(&mut self.result.causes) {
            while test.rounds() < USUAL_ROUNDS
                || (test.rounds() < MAX_ROUNDS && !test.is_confirmed())
            {
                let max_rounds = USUAL_ROUNDS.max(test.rounds() + 1);
                if !self.add_rounds(&mut test, max_rounds)? {
                    break;
                }
            }
            if test.is_confirmed() {
                self.result.causes.push(test);
            } else {
                self.result.unconfirmed.push(test);
            }
        }
        if self.result.causes.is_empty() {
            return Ok(Verdict::Unsettled);
        }
        Ok(Verdict::Parts)
    }
}

/// A call says something about a list if it removed all of `gone`, and else only parts of the list.
/// A call with the whole context shows the rate before the drop in any case.
fn learn_if_comparable(belief: &mut Belief, trial: &Trial, list: &[usize], gone: &[usize]) {
    let removed = &trial.removed;
    let is_removed: Vec<bool> = list.iter().map(|part| removed.contains(part)).collect();
    let removed_from_list = is_removed.iter().filter(|removed| **removed).count();
    let lacks_gone = gone.iter().all(|part| removed.contains(part));
    if removed.is_empty() || (lacks_gone && removed.len() == removed_from_list + gone.len()) {
        belief.learn(&is_removed, trial.is_bad);
    }
}

fn shows_habit(pairs: Pairs) -> bool {
    let keeps_most = f64::from(pairs.second.bad)
        >= MIN_SHARE_LEFT_BY_HABIT * f64::from(pairs.first.bad.max(MIN_BAD_IN_BASELINE));
    keeps_most && pairs.difference().high < MAX_EFFECT_OF_HABIT
}
