//! The sentences of an explanation: its conclusion, what was compared, and what it could not see.

use untaken_reports::explanation::{ExplainedFactor, Explanation, ExplanationConclusion};
use untaken_wording::{format_number, join_first_few, pluralize};

use super::Reporter;
use crate::columns::{FactRows, MIN_COUNT, Scope};
use crate::factor::Fact;
use crate::search::{Lead, Ranking};

/// With fewer units than this on a side, the report says that little can be found.
const FEW_UNITS: u64 = 10;
/// A share that is this far from its counts is explained.
const VISIBLE_ADJUSTMENT: f64 = 0.01;

pub(super) fn headline(explanation: &Explanation) -> String {
    let selected = if explanation.counts_sessions {
        pluralize(explanation.selected.sessions, "selected session")
    } else {
        pluralize(explanation.selected.runs, "selected run")
    };
    match explanation.conclusion {
        ExplanationConclusion::NoneSelected => {
            "The selector picks no finished run, so there is nothing to explain.".into()
        }
        ExplanationConclusion::NothingToCompare => {
            format!("There is no other run of the same workflow to compare with the {selected}.")
        }
        ExplanationConclusion::NothingBeyondNoise => {
            format!("Nothing sets the {selected} apart beyond noise.")
        }
        ExplanationConclusion::Found => match explanation.factors.len() {
            1 => format!("1 factor sets the {selected} apart."),
            count => format!("{count} factors set the {selected} apart."),
        },
    }
}

impl Reporter<'_> {
    fn row_noun(&self) -> &'static str {
        if self.table.rows_are_sessions {
            "session"
        } else {
            "run"
        }
    }

    pub(super) fn describe_others(&self) -> String {
        let plan = self.sample.plan;
        let mut text = format!("the other {}s", self.row_noun());
        if let Some(names) = join_first_few(plan.workflows().into_iter().map(String::from)) {
            text += &format!(" of {names}");
        }
        if plan.needs_judgement {
            text += &format!(" that were judged for {}", self.judges());
        }
        if let Some(tool) = plan.question.finding_subjects.first()
            && self.design.matches_tool
        {
            text += &format!(" that called {tool}");
        }
        if self.design.matches_turns {
            text += ", at the same turn of their sessions";
        }
        text
    }

    fn judges(&self) -> String {
        let names = self.sample.plan.judges.iter().map(ToString::to_string);
        join_first_few(names).unwrap_or_default()
    }

    pub(super) fn limits(&self, explanation: &Explanation, ranking: &Ranking<'_>) -> Vec<String> {
        let mut limits = self.sample.plan.near_misses.clone();
        limits.extend(self.open_runs());
        if explanation.others.runs == 0 {
            return limits;
        }
        limits.extend(few_units(explanation));
        limits.extend(guessed_commitment(explanation));
        limits.extend(self.gaps());
        limits.extend(self.proxies_of_length(&ranking.proxies_of_length));
        limits.extend(self.unmatched_rows());
        limits.extend(self.unjudged_runs());
        limits.extend(self.sampling(explanation));
        limits.extend(self.adjustment(&explanation.factors));
        if self.sample.is_overflowing {
            limits.push("There were too many different factors, so some were not counted.".into());
        }
        limits
    }

    fn open_runs(&self) -> Option<String> {
        let open = self.sample.plan.open_selected;
        (open > 0).then(|| {
            format!(
                "Left out: {} not yet ended.",
                pluralize(open, "selected run")
            )
        })
    }

    fn gaps(&self) -> Option<String> {
        let [steps, content] =
            [Fact::StepsHidden, Fact::ContentHidden].map(|fact| self.sample.facts.find(&fact));
        let facts: Vec<u32> = steps.into_iter().chain(content).collect();
        let rows = FactRows::new(self.table, &facts, Scope::OwnTurn);
        let hidden = rows.of(steps).or(rows.of(content));
        let hidden = hidden.and(&self.design.compared);
        if hidden.count() == 0 {
            return None;
        }

        let selected = hidden.count_shared(&self.table.selected);
        let what = if rows.of(steps).count() > 0 {
            "steps, results or documents"
        } else {
            "results or documents"
        };
        let treatment = if self.columns.counts_incomplete_rows {
            "That is most of the selection, so the rates count only what was recorded, and a factor \
             may have been missed"
        } else {
            "They are left out of each rate that they cannot tell"
        };
        Some(format!(
            "Gaps or expired content may hide {what} in {} and {}. {treatment}.",
            pluralize(selected, &format!("selected {}", self.row_noun())),
            pluralize(hidden.count() - selected, "other"),
        ))
    }

    fn proxies_of_length(&self, proxies: &[Lead<'_>]) -> Option<String> {
        let factors = proxies.iter().filter(|lead| lead.claims.len() == 1);
        let titles = join_first_few(factors.map(Lead::title))?;
        Some(format!(
            "The selected {}s differ in length. Among those of equal length, these do not stand \
             out: {titles}.",
            self.row_noun()
        ))
    }

    fn unmatched_rows(&self) -> Option<String> {
        let unmatched = self.table.selected.without(&self.design.compared).count();
        let rows = pluralize(unmatched, &format!("selected {}", self.row_noun()));
        (unmatched > 0).then(|| format!("Left out: {rows} with nothing comparable."))
    }

    fn unjudged_runs(&self) -> Option<String> {
        let plan = self.sample.plan;
        if plan.judges.is_empty() || plan.needs_judgement {
            return None;
        }
        Some(format!(
            "Too few other runs were judged for {}, so unjudged runs are compared too. A factor \
             may only show which runs get judged.",
            self.judges()
        ))
    }

    fn sampling(&self, explanation: &Explanation) -> Option<String> {
        let plan = self.sample.plan;
        if plan.is_whole && self.sample.halvings == 0 {
            return None;
        }
        Some(format!(
            "The store is large, so this is a fixed sample of sessions: {} of {} selected runs, \
             and {} of {} others.",
            format_number(explanation.selected.runs),
            format_number(plan.selected),
            format_number(explanation.others.runs),
            format_number(plan.others),
        ))
    }

    fn adjustment(&self, factors: &[ExplainedFactor]) -> Option<String> {
        let mut rates = factors.iter().flat_map(|line| [line.selected, line.others]);
        let is_visible = rates.any(|rate| {
            (rate.share - rate.count as f64 / rate.of as f64).abs() >= VISIBLE_ADJUSTMENT
        });
        let reason = if self.table.has_weights {
            "allow for sampling, and give the others the selection's mix of workflows and turns"
        } else {
            "give the others the selection's mix of workflows and turns"
        };
        is_visible.then(|| format!("Shares {reason}, so they differ from the counts."))
    }
}

fn guessed_commitment(explanation: &Explanation) -> Option<String> {
    let tools = join_first_few(explanation.guessed_commitments.iter().cloned())?;
    (!explanation.factors.is_empty()).then(|| {
        format!(
            "The commitment is a guess: the first call that may have written and sets the runs \
             apart, here {tools}. If that only reads, declare its effect in `[actions]`."
        )
    })
}

fn few_units(explanation: &Explanation) -> Option<String> {
    let selected = explanation.selected.sessions;
    let others = explanation.others.sessions;
    if !explanation.factors.is_empty() {
        return None;
    }
    if selected < MIN_COUNT as u64 {
        return Some(format!(
            "A factor must be in {MIN_COUNT} selected sessions, and the selection has {selected}. \
             To explain one run, use `untaken blame`."
        ));
    }
    (selected.min(others) < FEW_UNITS).then(|| {
        format!(
            "With {} against {others}, only a very strong factor could show.",
            pluralize(selected, "session")
        )
    })
}
