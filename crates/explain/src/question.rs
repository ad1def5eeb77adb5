//! What is to be explained.

use untaken_gate::Selector;
use untaken_model::{Note, Run, Status, Text};
use untaken_reports::explanation::FactorKind;
use untaken_stats::Unit;

use crate::factor::Factor;

pub struct Question<'a> {
    pub selector: &'a Selector,
    /// The selector as the user wrote it.
    pub text: &'a str,
    /// The selectors that limit both sides of the comparison.
    pub limited_to: &'a [String],
    /// Runs in one unit are not independent.
    pub unit: Unit,
    /// If the selector names a finding, the names of the tools, candidates and versions that define
    /// it, its subject first. In a name, `*` stands for any text.
    pub finding_subjects: Vec<Text>,
}

/// Where a run stands to the selectors.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// It is on neither side. It still counts as an earlier turn of its session.
    Outside,
    Other,
    Selected,
}

impl Question<'_> {
    /// True if the selector may pick runs by a label or a score.
    pub fn is_about_notes(&self) -> bool {
        let mut inputs = untaken_gate::SelectorInputs::default();
        inputs.add(self.selector);
        inputs.notes || self.selector.reads_column("labels")
    }

    /// True if the note selects its run, and a run without such a note is not known to differ.
    /// People label the wrong runs and leave the rest, whereas an evaluator may never see a run.
    pub(crate) fn is_judged_by(&self, note: &Note) -> bool {
        let is_asked_as_wrong =
            note.label.as_deref() == Some(Note::WRONG) && self.selector.reads_column("labels");
        self.selector.asks_for(note) && !is_asked_as_wrong
    }

    /// True if the factor only repeats the reason for which the runs were selected.
    pub(crate) fn is_own_condition(&self, factor: &Factor) -> bool {
        let subject = factor.subject();
        let mut finding_subjects = self.finding_subjects.iter();
        match factor {
            Factor::Version { of, value } => {
                self.selector.reads_column(of.column())
                    || finding_subjects.any(|text| text.split(' ').any(|word| word == value))
            }
            // What a tool returned can explain a finding about it, such as a loop.
            _ if factor.kind() == FactorKind::Result => self.selector.names(subject),
            _ => self.selector.names(subject) || finding_subjects.any(|name| fits(name, subject)),
        }
    }

    /// True for a result of a tool that defines the finding. Unless the finding's runs are compared
    /// with other callers of that tool, the result only says again that it was called.
    pub(crate) fn restates_call(&self, factor: &Factor, compares_callers: bool) -> bool {
        let mut tools = self
            .finding_subjects
            .iter()
            .skip(usize::from(compares_callers));
        factor.kind() == FactorKind::Result && tools.any(|name| fits(name, factor.subject()))
    }

    /// A number that is the same for the runs of one unit, and is otherwise as good as random.
    pub(crate) fn unit_of(&self, run: &Run) -> u64 {
        match self.unit.of(run) {
            Some(unit) => unit,
            None => self.session_of(run),
        }
    }

    pub(crate) fn session_of(&self, run: &Run) -> u64 {
        if self.unit != Unit::RUN
            && let Some(session) = Unit::SESSION.of(run)
        {
            return session;
        }
        let id = u128::from_le_bytes(run.run_id.0);
        mix(mix(id as u64) ^ (id >> 64) as u64)
    }
}

/// In `pattern`, `*` stands for any text.
fn fits(pattern: &str, name: &str) -> bool {
    let mut parts = pattern.split('*');
    let Some(mut rest) = name.strip_prefix(parts.next().unwrap_or_default()) else {
        return false;
    };
    let Some(last) = parts.next_back() else {
        return rest.is_empty();
    };
    for part in parts {
        match rest.split_once(part) {
            Some((_, after)) => rest = after,
            None => return false,
        }
    }
    rest.ends_with(last)
}

/// False for ordinary software, for a second copy of a run, and for a run that has not ended.
pub(crate) fn is_usable(run: &Run) -> bool {
    let overview = &run.overview;
    overview.is_agent && overview.duplicate_of_run_id.is_none() && overview.status != Status::Open
}

/// Spreads each bit of the input over the whole output. These are the last steps of SplitMix64.
pub(crate) fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}
