//! Lays the sampled runs out as the rows that are compared.
//!
//! A row is one turn: a run, or a paused run with the run that continues it. If the selector picks
//! whole sessions, a row is a session.

use std::ops::Range;

use foldhash::HashMap;
use untaken_reports::explanation::FactorTiming;

use crate::bits::Bits;
use crate::question::Standing;
use crate::sample::Record;

/// The selector picks whole sessions if it picks this share of the turns of those that it touches.
const WHOLE_SESSION_SHARE: f64 = 0.9;

pub(crate) struct Table {
    /// In the order of their units, their sessions and their times.
    pub(crate) records: Vec<Record>,
    /// In the same order.
    pub(crate) rows: Vec<Row>,
    pub(crate) selected: Bits,
    pub(crate) rows_are_sessions: bool,
    /// True if some run stands for others that the store did not keep.
    pub(crate) has_weights: bool,
    /// For each record, the rows that it is or comes before.
    reaches: Vec<Reach>,
}

pub(crate) struct Row {
    pub(crate) unit: u64,
    pub(crate) is_selected: bool,
    pub(crate) workflow: u32,
    /// The number of rows that it stands for after sampling.
    pub(crate) weight: f64,
    /// Its weight in a test. A unit of n turns has the say of √n, which wastes little whether its
    /// turns all agree or are independent.
    pub(crate) say: f64,
    /// The highest weight on its side of its workflow.
    pub(crate) top_weight: f64,
    pub(crate) records: Range<usize>,
    /// The first record of its session.
    pub(crate) session_start: usize,
    /// How many turns came before it.
    pub(crate) turn: u32,
    pub(crate) session_turns: u32,
    pub(crate) steps: u32,
    /// With those of the earlier turns.
    pub(crate) steps_so_far: u32,
    /// The one of its records that has its commitment.
    pub(crate) committing_record: Option<usize>,
    /// The tool of its commitment, or else of the latest one in its session so far.
    pub(crate) point: Option<u32>,
}

#[derive(Clone, Default)]
pub(crate) struct Reach {
    pub(crate) own_row: Option<usize>,
    /// Its own row and the later rows of its session. Empty for a run that sampling leaves to
    /// chance, since the record of a session that nobody labelled would often lack it.
    pub(crate) rows_onward: Range<usize>,
}

/// Where a row has a fact.
pub(crate) struct Sighting {
    pub(crate) record: usize,
    pub(crate) timing: FactorTiming,
    /// Its place in that record.
    pub(crate) tick: u16,
}

impl Table {
    /// `has_all_workflows` is false if a session's turns in other workflows may be missing.
    pub(crate) fn new(mut records: Vec<Record>, has_all_workflows: bool) -> Self {
        if !has_all_workflows {
            for record in &mut records {
                record.session ^= u64::from(record.workflow);
            }
        }
        records.sort_unstable_by_key(|run| (run.unit, run.session, run.started_at, run.run_id));
        let has_weights = records.iter().any(|record| record.weight > 1.0);
        if !has_weights {
            for record in &mut records {
                record.is_always_kept = true;
            }
        }

        let mut table = Self {
            rows_are_sessions: !has_weights && picks_whole_sessions(&records),
            has_weights,
            reaches: vec![Reach::default(); records.len()],
            rows: Vec::new(),
            selected: Bits::none(0),
            records: Vec::new(),
        };
        let mut start = 0;
        for unit in records.chunk_by(|left, right| left.unit == right.unit) {
            let first_row = table.rows.len();
            let mut turns = 0;
            for session in unit.chunk_by(is_same_session) {
                turns += table.add_session(session, start);
                start += session.len();
            }
            for row in &mut table.rows[first_row..] {
                row.say = row.weight / f64::from(turns.max(1)).sqrt();
            }
        }
        table.records = records;
        table.selected = Bits::from_fn(table.rows.len(), |row| table.rows[row].is_selected);
        table.set_top_weights();
        table
    }

    /// `start` is the index of the session's first record. Returns how many of its possible rows
    /// sampling always keeps.
    fn add_session(&mut self, session: &[Record], start: usize) -> u32 {
        let turns: Vec<_> = session.chunk_by(is_continued).collect();
        let kept_turns = turns.iter().filter(|turn| turn[0].is_always_kept).count();
        let groups = if self.rows_are_sessions {
            vec![session]
        } else {
            turns
        };
        let is_compared = |group: &&&[Record]| standing(group) != Standing::Outside;
        let end_row = self.rows.len() + groups.iter().filter(is_compared).count();

        let mut next_record = start;
        let mut earlier_turns = 0;
        let mut earlier_steps = 0;
        let mut point = None;
        for group in groups {
            let records = next_record..next_record + group.len();
            next_record = records.end;
            let steps: u32 = group.iter().map(|record| record.steps).sum();
            let committing = committing_record(group);
            point = committing.map_or(point, |index| group[index].commitment);

            let mut reach = Reach::default();
            if group[0].is_always_kept {
                reach.rows_onward = self.rows.len()..end_row;
            }
            let side = standing(group);
            if let Some(run) = group.iter().find(|record| record.standing == side)
                && side != Standing::Outside
            {
                reach.own_row = Some(self.rows.len());
                self.rows.push(Row {
                    unit: run.unit,
                    is_selected: side == Standing::Selected,
                    workflow: run.workflow,
                    weight: run.weight,
                    say: run.weight,
                    top_weight: run.weight,
                    records: records.clone(),
                    session_start: start,
                    turn: earlier_turns,
                    session_turns: kept_turns as u32,
                    steps,
                    steps_so_far: earlier_steps + steps,
                    committing_record: committing.map(|index| records.start + index),
                    point,
                });
            }
            self.reaches[records].fill(reach);
            if group[0].is_always_kept {
                earlier_turns += 1;
                earlier_steps += steps;
            }
        }
        earlier_turns
    }

    /// Brings the rows up to date, after the records' commitments have been moved.
    pub(crate) fn refresh_commitments(&mut self) {
        // The latest commitment up to each record, in its session.
        let mut latest = Vec::with_capacity(self.records.len());
        for session in self
            .records
            .chunk_by(|left, right| left.unit == right.unit && is_same_session(left, right))
        {
            let mut point = None;
            for record in session {
                point = record.commitment.or(point);
                latest.push(point);
            }
        }
        for row in &mut self.rows {
            let committing = committing_record(&self.records[row.records.clone()]);
            row.committing_record = committing.map(|index| row.records.start + index);
            row.point = latest[row.committing_record.unwrap_or(row.records.start)];
        }
    }

    fn set_top_weights(&mut self) {
        let mut top_weights: HashMap<_, f64> = HashMap::default();
        for row in &self.rows {
            let top = top_weights.entry((row.workflow, row.is_selected));
            let top = top.or_default();
            *top = top.max(row.weight);
        }
        for row in &mut self.rows {
            row.top_weight = top_weights[&(row.workflow, row.is_selected)];
        }
    }

    /// Each record, with the rows that it reaches.
    pub(crate) fn reaches(&self) -> impl Iterator<Item = (&Record, &Reach)> {
        self.records.iter().zip(&self.reaches)
    }

    /// The first of the row's own records that has the fact, or else the nearest earlier one.
    pub(crate) fn find(&self, row: &Row, fact: u32) -> Option<Sighting> {
        let earlier = (row.session_start..row.records.start).rev();
        for record in row.records.clone().chain(earlier) {
            let Some(moment) = self.records[record].moment_of(fact) else {
                continue;
            };
            let in_own_run = moment.timing;
            let timing = match row.committing_record {
                Some(committing) if record == committing => in_own_run,
                Some(committing) if record > committing => FactorTiming::After,
                Some(committing) => match self.records[committing].timing_of(fact) {
                    // A paused call and its continuation are one commitment.
                    Some(FactorTiming::At) => FactorTiming::At,
                    _ => FactorTiming::Before,
                },
                None if in_own_run == FactorTiming::At => FactorTiming::At,
                None => FactorTiming::Unplaced,
            };
            return Some(Sighting {
                record,
                timing,
                tick: moment.tick,
            });
        }
        None
    }
}

fn is_same_session(left: &Record, right: &Record) -> bool {
    left.session == right.session
}

fn is_continued(earlier: &Record, _later: &Record) -> bool {
    earlier.is_interrupted
}

/// Some runs that form one row are selected if any of them is.
fn standing(records: &[Record]) -> Standing {
    let standings = records.iter().map(|record| record.standing);
    standings.max().unwrap_or(Standing::Outside)
}

fn committing_record(records: &[Record]) -> Option<usize> {
    let mut with_points = records.iter();
    with_points
        .position(|record| {
            record.has_guessed_commitment
                || record.has_point_of_commitment && record.commitment.is_some()
        })
        .or_else(|| records.iter().rposition(|run| run.commitment.is_some()))
}

fn picks_whole_sessions(records: &[Record]) -> bool {
    let mut turns = 0;
    let mut selected_turns = 0;
    let mut sessions = 0;
    for session in records.chunk_by(is_same_session) {
        if standing(session) != Standing::Selected {
            continue;
        }
        sessions += 1;
        for turn in session.chunk_by(is_continued) {
            turns += 1;
            selected_turns += u32::from(standing(turn) == Standing::Selected);
        }
    }
    // Sessions of one turn are picked whole by any selector, so only the further turns can tell.
    let further_turns = f64::from(turns - sessions);
    turns > sessions && f64::from(selected_turns - sessions) >= WHOLE_SESSION_SHARE * further_turns
}
