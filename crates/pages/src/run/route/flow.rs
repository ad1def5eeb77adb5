//! Draws the arrows from a result to the steps that used it.
//!
//! Each source has a vertical line in one of the lanes of the left margin. Each row draws its own
//! piece of every line, so a row can have any height, and the browser need not lay it out until it
//! is seen. A line or an arrow is dashed if it stands only for inferred uses.

use std::collections::{BTreeMap, HashMap};

use maud::{Markup, html};
use untaken_model::{Evidence, Influence, SpanId};
use untaken_wording::StoryStep;

use super::{FIRST_STEP_ROW, START_ROW};

/// A source that finds all lanes taken gets no arrows. The steps that used it still name it.
const MAX_LANES: usize = 8;

/// These distances are in pixels. The last two must match those in `route.css`.
const FIRST_LANE_X: usize = 2;
const LANE_WIDTH: usize = 9;
const LANES_TO_ARROW_TIP: usize = 18;

/// The rows that used one source, each with whether all of its uses of that source are inferred.
type Users = BTreeMap<usize, bool>;

/// The line from one source down to the last row that used it.
struct FlowLine {
    source_row: usize,
    users: Users,
    last_row: usize,
    /// Below this row, all uses of the source are inferred.
    last_recorded_row: usize,
}

impl FlowLine {
    fn new(source_row: usize, users: Users) -> Self {
        let mut last_row = source_row;
        let mut last_recorded_row = source_row;
        for (&row, &is_inferred) in &users {
            last_row = row;
            if !is_inferred {
                last_recorded_row = row;
            }
        }
        Self {
            source_row,
            users,
            last_row,
            last_recorded_row,
        }
    }
}

/// The lines of a run, assigned to lanes.
pub(super) struct DataFlow {
    /// The first lane is the leftmost. The lines in one lane follow each other from top to bottom.
    lanes: Vec<Vec<FlowLine>>,
    omitted_sources: usize,
}

impl DataFlow {
    pub(super) fn new(steps: &[StoryStep<'_>], influences: &[Influence]) -> Self {
        Self::lay_out(users_by_source(steps, influences))
    }

    /// Puts each line into the first lane that is free from the row of its source onwards.
    fn lay_out(users_by_source: BTreeMap<usize, Users>) -> Self {
        let mut lanes: Vec<Vec<FlowLine>> = Vec::new();
        let mut omitted_sources = 0;
        for (source_row, users) in users_by_source {
            let line = FlowLine::new(source_row, users);
            let free_lane = lanes.iter_mut().find(|lane| {
                lane.last()
                    .is_some_and(|previous| previous.last_row <= source_row)
            });
            if let Some(lane) = free_lane {
                lane.push(line);
            } else if lanes.len() < MAX_LANES {
                lanes.push(vec![line]);
            } else {
                omitted_sources += 1;
            }
        }
        Self {
            lanes,
            omitted_sources,
        }
    }

    pub(super) fn lane_count(&self) -> usize {
        self.lanes.len()
    }

    /// Returns the number of sources for which no lane was free.
    pub(super) fn omitted_sources(&self) -> usize {
        self.omitted_sources
    }

    /// Returns each line that touches the row, after its horizontal position.
    fn lines_at(&self, row: usize) -> Vec<(usize, &FlowLine)> {
        let mut touching = Vec::new();
        for (lane_index, lane) in self.lanes.iter().enumerate() {
            let x = FIRST_LANE_X + LANE_WIDTH * lane_index;
            let lines_above = lane.partition_point(|line| line.last_row < row);
            for line in &lane[lines_above..] {
                if line.source_row > row {
                    break;
                }
                touching.push((x, line));
            }
        }
        touching
    }

    /// Lists the rows from which an arrow leads to this row, with spaces between them. The script
    /// highlights their lines when the row is selected.
    pub(super) fn source_rows(&self, row: usize) -> String {
        let mut source_rows = Vec::new();
        for (_, line) in self.lines_at(row) {
            if line.users.contains_key(&row) {
                source_rows.push(line.source_row.to_string());
            }
        }
        source_rows.join(" ")
    }

    /// Draws the lines that pass the rejected candidates, which are shown just above the step.
    pub(super) fn draw_beside_fork(&self, row: usize) -> Markup {
        let mut lines = self.lines_at(row);
        lines.retain(|(_, line)| line.source_row < row);
        if lines.is_empty() {
            return Markup::default();
        }
        html! {
            svg.flow aria-hidden="true" {
                @for (x, line) in lines {
                    line.dashed[line.last_recorded_row < row] data-from=(line.source_row)
                        x1=(x) x2=(x) y2="100%" {}
                }
            }
        }
    }

    /// Draws the lines that start at the step, pass it, or point to it.
    pub(super) fn draw_beside_step(&self, row: usize) -> Markup {
        let lines = self.lines_at(row);
        if lines.is_empty() {
            return Markup::default();
        }
        let tip_x = LANE_WIDTH * self.lane_count() + LANES_TO_ARROW_TIP;
        html! {
            svg.flow aria-hidden="true" {
                @for (x, line) in lines {
                    @let is_inferred_below = line.last_recorded_row <= row;
                    g data-from=(line.source_row) {
                        @if line.source_row == row {
                            (line_start(x, tip_x, is_inferred_below))
                        } @else if row < line.last_row {
                            line.dashed[is_inferred_below] x1=(x) x2=(x) y2="100%" {}
                        }
                        @if let Some(&is_inferred) = line.users.get(&row) {
                            (arrow(x, tip_x, is_inferred))
                        }
                    }
                }
            }
        }
    }
}

/// Leaves the step's node to the left, and turns down into the lane at `x` with a radius of 7.
fn line_start(x: usize, tip_x: usize, is_dashed: bool) -> Markup {
    html! {
        path.dashed[is_dashed] d={ "M" (tip_x + 6) " 26H" (x + 7) "q-7 0-7 7" } {}
        line.dashed[is_dashed] x1=(x) x2=(x) y1="33" y2="100%" {}
    }
}

/// Comes down the lane at `x`, turns right with a radius of 7, and ends in a tip at the step's node.
fn arrow(x: usize, tip_x: usize, is_dashed: bool) -> Markup {
    html! {
        path.dashed[is_dashed] d={ "M" (tip_x - 5) " 16H" (x + 7) "q-7 0-7-7V0" } {}
        path.tip d={ "M" (tip_x) " 16l-7-4v8z" } {}
    }
}

/// Chooses the arrows to draw, and groups them by the row of their source.
///
/// If several results repeat a value, each use of it gets an arrow from the first of them. Each of
/// the other results gets a single arrow, and only if it would otherwise have none.
fn users_by_source(steps: &[StoryStep<'_>], influences: &[Influence]) -> BTreeMap<usize, Users> {
    let row_by_span = row_by_span(steps);
    let is_primary =
        |influence: &Influence| influence.is_first || influence.evidence == Evidence::Recorded;
    let (primary, repeated): (Vec<_>, Vec<_>) = influences
        .iter()
        .partition(|influence| is_primary(influence));

    let mut users_by_source: BTreeMap<usize, Users> = BTreeMap::new();
    for influence in primary.into_iter().chain(repeated) {
        let Some((source_row, user_row)) = rows_of(influence, &row_by_span) else {
            continue;
        };
        if is_primary(influence) || !users_by_source.contains_key(&source_row) {
            let users = users_by_source.entry(source_row).or_default();
            let all_inferred = users.entry(user_row).or_insert(true);
            *all_inferred &= influence.evidence == Evidence::Inferred;
        }
    }
    users_by_source
}

/// A decision that is not a step itself is in the row of the first action that it led to.
fn row_by_span(steps: &[StoryStep<'_>]) -> HashMap<SpanId, usize> {
    let mut rows = HashMap::new();
    for (row, &step) in (FIRST_STEP_ROW..).zip(steps) {
        rows.insert(step.span_id(), row);
        if let StoryStep::Action(action) = step
            && let Some(decision_id) = action.decision_id
        {
            rows.entry(decision_id).or_insert(row);
        }
    }
    rows
}

/// Returns the rows of the source and of the user, if both have a row and the source comes first.
fn rows_of(influence: &Influence, row_by_span: &HashMap<SpanId, usize>) -> Option<(usize, usize)> {
    let source_row = match influence.from_span_id {
        Some(span) => *row_by_span.get(&span)?,
        None => START_ROW,
    };
    let user_row = *row_by_span.get(&influence.to_span_id)?;
    if source_row < user_row {
        Some((source_row, user_row))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_of_steps_needs_only_one_lane() {
        let each_used_by_the_next = (0..100).map(|row| (row, Users::from([(row + 1, false)])));
        let flow = DataFlow::lay_out(each_used_by_the_next.collect());

        assert_eq!(flow.lane_count(), 1);
        assert_eq!(flow.omitted_sources(), 0);
        assert_eq!(flow.source_rows(50), "49");
        assert_eq!(flow.lines_at(50).len(), 2);
    }

    #[test]
    fn sources_that_find_no_free_lane_are_counted() {
        let all_used_by_the_last = (0..20).map(|row| (row, Users::from([(20, true)])));
        let flow = DataFlow::lay_out(all_used_by_the_last.collect());

        assert_eq!(flow.lane_count(), MAX_LANES);
        assert_eq!(flow.omitted_sources(), 12);
        assert_eq!(flow.source_rows(20), "0 1 2 3 4 5 6 7");
    }
}
