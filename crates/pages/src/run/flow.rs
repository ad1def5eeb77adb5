//! The arrows from results to the steps that used them. Each source has a lane in the margin, and each row draws its own
//! piece of every lane, so a row can be of any height and need not be laid out until it is seen.

use std::collections::{BTreeMap, HashMap};

use maud::{Markup, html};
use untaken_model::Evidence;
use untaken_wording::Step;

use super::View;

/// A source that finds them all taken has no arrow. Its users still name it.
const LANES: usize = 8;
const GAP: usize = 9;
const MARGIN: usize = 18;

/// By source, the rows that used it, and whether that is inferred.
type Uses = BTreeMap<usize, BTreeMap<usize, bool>>;

struct Line {
    source: usize,
    users: BTreeMap<usize, bool>,
    last: usize,
    /// Below this row, all of its uses are inferred.
    last_recorded: usize,
}

/// Row 0 is the start of the run, and the steps follow.
pub(super) struct Flow {
    /// In each, the lines follow one another.
    lanes: Vec<Vec<Line>>,
    pub(super) hidden: usize,
}

impl View<'_> {
    pub(super) fn flow(&self) -> Flow {
        let mut rows = HashMap::new();
        for (&step, row) in self.steps.iter().zip(1..) {
            rows.insert(step.span_id(), row);
            if let Step::Action(action) = step {
                action
                    .decision_id
                    .into_iter()
                    .for_each(|decision| _ = rows.entry(decision).or_insert(row));
            }
        }
        let mut uses = Uses::new();
        // A value that many results repeat has an arrow from the first. Each of the others has one to its first user.
        let (firsts, others): (Vec<_>, Vec<_>) = self
            .run
            .influences
            .iter()
            .partition(|it| it.is_first || it.evidence == Evidence::Recorded);
        for (is_first, influence) in firsts
            .into_iter()
            .map(|it| (true, it))
            .chain(others.into_iter().map(|it| (false, it)))
        {
            let from = influence
                .from_span_id
                .map_or(Some(&0), |span| rows.get(&span));
            if let Some((&from, &to)) = from.zip(rows.get(&influence.to_span_id))
                && from < to
                && (is_first || !uses.contains_key(&from))
            {
                *uses.entry(from).or_default().entry(to).or_insert(true) &=
                    influence.evidence == Evidence::Inferred;
            }
        }
        Flow::new(uses)
    }
}

impl Flow {
    fn new(uses: Uses) -> Self {
        let mut flow = Self {
            lanes: Vec::new(),
            hidden: 0,
        };
        for (source, users) in uses {
            let last_recorded = users
                .iter()
                .rfind(|(_, is_inferred)| !**is_inferred)
                .map_or(source, |(&row, _)| row);
            let line = Line {
                source,
                last: users.keys().copied().next_back().unwrap_or(source),
                last_recorded,
                users,
            };
            match flow
                .lanes
                .iter()
                .position(|lane| lane.last().is_some_and(|it| it.last <= source))
            {
                Some(free) => flow.lanes[free].push(line),
                None if flow.lanes.len() < LANES => flow.lanes.push(vec![line]),
                None => flow.hidden += 1,
            }
        }
        flow
    }

    pub(super) fn lanes(&self) -> usize {
        self.lanes.len()
    }

    /// Each line that touches the row, and its place across the margin. The earliest lanes are the outermost.
    fn at(&self, row: usize) -> impl Iterator<Item = (usize, &Line)> {
        self.lanes
            .iter()
            .enumerate()
            .flat_map(move |(lane, lines)| {
                let reaching = lines[lines.partition_point(|it| it.last < row)..].iter();
                reaching
                    .take_while(move |it| it.source <= row)
                    .map(move |line| (2 + GAP * lane, line))
            })
    }

    /// The sources whose arrows end at the row.
    pub(super) fn sources(&self, row: usize) -> String {
        let used = self
            .at(row)
            .filter(|(_, line)| line.users.contains_key(&row));
        Vec::from_iter(used.map(|(_, line)| line.source.to_string())).join(" ")
    }

    /// Beside what comes just before the row's own mark.
    pub(super) fn passing(&self, row: usize) -> Markup {
        let mut lines = self
            .at(row)
            .filter(|(_, line)| line.source < row)
            .peekable();
        html! { @if lines.peek().is_some() { svg.flow aria-hidden="true" { @for (x, line) in lines {
            line.dashed[line.last_recorded < row] data-from=(line.source) x1=(x) x2=(x) y2="100%" {}
        } } } }
    }

    pub(super) fn meeting(&self, row: usize) -> Markup {
        let (mut lines, edge) = (self.at(row).peekable(), GAP * self.lanes() + MARGIN);
        html! { @if lines.peek().is_some() { svg.flow aria-hidden="true" { @for (x, line) in lines { g data-from=(line.source) {
            @if line.source == row {
                path.dashed[line.last_recorded == row] d={ "M" (edge + 6) " 26H" (x + 7) "q-7 0-7 7" } {}
                line.dashed[line.last_recorded == row] x1=(x) x2=(x) y1="33" y2="100%" {}
            } @else if row < line.last {
                line.dashed[line.last_recorded <= row] x1=(x) x2=(x) y2="100%" {}
            }
            @if let Some(&is_inferred) = line.users.get(&row) {
                path.dashed[is_inferred] d={ "M" (edge - 5) " 16H" (x + 7) "q-7 0-7-7V0" } {}
                path.tip d={ "M" (edge) " 16l-7-4v8z" } {}
            }
        } } } } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chain_takes_one_lane_and_a_crowd_is_counted() {
        let chain = Flow::new(
            (0..100)
                .map(|row| (row, [(row + 1, false)].into()))
                .collect(),
        );
        assert_eq!(
            (
                chain.lanes(),
                chain.hidden,
                chain.sources(50),
                chain.at(50).count()
            ),
            (1, 0, "49".into(), 2)
        );
        let crowd = Flow::new((0..20).map(|row| (row, [(20, true)].into())).collect());
        assert_eq!(
            (crowd.lanes(), crowd.hidden, crowd.sources(20)),
            (LANES, 12, "0 1 2 3 4 5 6 7".into())
        );
    }
}
