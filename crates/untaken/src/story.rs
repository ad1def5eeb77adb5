//! A run told for a terminal: the answers first, then each step in order, then what the record lacks.

mod answers;
mod measured;
mod steps;
mod wording;

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use anstyle::Style;
use untaken_model::*;

pub(crate) use self::wording::summary;
use self::wording::{INFERRED, mark, status_style};
use crate::terminal::{self, BOLD, DIM, PLAIN, count, inert, number};

pub(crate) fn tell(run: &Run, out: &mut dyn Write) -> io::Result<()> {
    let mut story = Story { run, index: Index::new(run), out };
    story.heading()?;
    if let Some(fate) = fate(run) {
        return story.line(&[(PLAIN, &fate)]);
    }
    story.answers()?;
    story.steps()?;
    story.measured()?;
    story.gaps()?;
    writeln!(
        story.out,
        "\n{DIM}{INFERRED} marks what is inferred from the data by a rule. The rest was recorded{}.{DIM:#}",
        if run.experiments.is_empty() { "" } else { ", or is listed as measured" }
    )
}

/// What became of a run of which no step is left.
fn fate(run: &Run) -> Option<String> {
    let is_bare =
        run.spans.is_empty() && run.actions.is_empty() && run.approvals.is_empty() && run.decisions.is_empty();
    let counted = format!(
        "Its {} still counted in `aggregates`.",
        count(run.overview.actions, "action") + if run.overview.actions == 1 { " is" } else { " are" }
    );
    match (run.gaps.last().filter(|_| is_bare)?.kind, run.overview.sampling) {
        (_, Some(verdict)) => Some(format!("This run was sampled out: {}. {counted}", verdict.meaning())),
        (GapKind::Erased, _) => Some("This run was erased on request, and had nothing in the cold tier.".into()),
        (GapKind::Expired, _) => Some(format!("This run has expired. {counted}")),
        _ => None,
    }
}

struct Story<'s> {
    run: &'s Run,
    index: Index<'s>,
    out: &'s mut dyn Write,
}

/// The run's rows by the spans that they concern, so that telling it takes time in step with its size.
struct Index<'r> {
    actions: HashMap<SpanId, &'r Action>,
    decisions: HashMap<SpanId, &'r Decision>,
    observations: HashMap<SpanId, &'r Observation>,
    approvals: HashMap<SpanId, &'r Approval>,
    candidates: HashMap<SpanId, Vec<&'r Candidate>>,
    sources: HashMap<SpanId, Vec<&'r Influence>>,
    uses: HashMap<SpanId, Vec<&'r Influence>>,
    commitments: HashMap<SpanId, Vec<&'r Commitment>>,
    /// The actions that each decision led to.
    chosen: HashMap<SpanId, Vec<&'r Action>>,
}

fn grouped<T>(rows: &[T], key: impl Fn(&T) -> Option<SpanId>) -> HashMap<SpanId, Vec<&T>> {
    let mut groups: HashMap<_, Vec<_>> = HashMap::new();
    rows.iter()
        .filter_map(|row| Some((key(row)?, row)))
        .for_each(|(key, row)| groups.entry(key).or_default().push(row));
    groups
}

fn of<'i, 'r, T>(groups: &'i HashMap<SpanId, Vec<&'r T>>, span: SpanId) -> &'i [&'r T] {
    groups.get(&span).map_or(&[], Vec::as_slice)
}

impl<'r> Index<'r> {
    fn new(run: &'r Run) -> Self {
        Self {
            actions: run.actions.iter().map(|it| (it.span_id, it)).collect(),
            decisions: run.decisions.iter().map(|it| (it.decision_id, it)).collect(),
            observations: run.observations.iter().map(|it| (it.span_id, it)).collect(),
            approvals: run.approvals.iter().map(|it| (it.span_id, it)).collect(),
            candidates: grouped(&run.candidates, |it| Some(it.decision_id)),
            sources: grouped(&run.influences, |it| Some(it.to_span_id)),
            uses: grouped(&run.influences, |it| it.from_span_id),
            commitments: grouped(&run.commitments, |it| {
                Some(it.span_id).filter(|_| it.kind != CommitmentKind::Consumed)
            }),
            chosen: grouped(&run.actions, |it| it.decision_id),
        }
    }

    /// How the story refers to a span.
    fn name(&self, span: SpanId) -> String {
        let action = self.actions.get(&span).map(|it| format!("{} (step {})", it.name, it.position));
        let decision = || {
            self.decisions.get(&span).map(|it| match it.evidence {
                Evidence::Inferred => "a call that did not run".into(),
                _ => format!("decision {}", it.name),
            })
        };
        let observation = || self.observations.get(&span).map(|it| format!("observation {}", it.source));
        let approval = || {
            self.approvals
                .get(&span)
                .map(|it| wording::approval(it.approval_ref.as_deref(), it.status, it.approver.as_ref()))
        };
        action.or_else(decision).or_else(observation).or_else(approval).unwrap_or_else(|| format!("span {span}"))
    }
}

impl Story<'_> {
    /// Every piece of text from the run goes out through here.
    fn line(&mut self, pieces: &[(Style, &str)]) -> io::Result<()> {
        pieces.iter().try_for_each(|(style, text)| write!(self.out, "{style}{}{style:#}", inert(text)))?;
        writeln!(self.out)
    }

    /// Lines under a label, which only the first of them shows.
    fn labelled(
        &mut self,
        (indent, width): (usize, usize),
        label: &str,
        lines: impl IntoIterator<Item = String>,
    ) -> io::Result<()> {
        let labels = [label].into_iter().chain(std::iter::repeat(""));
        labels
            .zip(lines)
            .try_for_each(|(label, line)| self.line(&[(DIM, &format!("{:indent$}{label:width$}", "")), (PLAIN, &line)]))
    }

    fn heading(&mut self) -> io::Result<()> {
        let run = &self.run.overview;
        let status =
            format!("{}{}", run.status.as_str().replace('_', " "), mark(run.status_evidence == Evidence::Inferred));
        let name = run.workflow.as_deref().unwrap_or("trace");
        self.line(&[(BOLD, name), (PLAIN, &format!("  {}  ", self.run.run_id)), (status_style(run.status), &status)])?;
        let tokens = |label, tokens: Option<i64>| tokens.map(|tokens| format!("{} tokens {label}", number(tokens)));
        let is_short = self.run.gaps.iter().any(|gap| gap.kind == GapKind::TokensMissing);
        let facts = [
            run.started_at.map(|at| terminal::time(at) + " UTC"),
            run.duration_ms.map(terminal::duration),
            run.model.as_deref().map(String::from),
            tokens("in", run.input_tokens).map(|tokens| if is_short { format!("at least {tokens}") } else { tokens }),
            run.output_tokens.map(|tokens| format!("{} out", number(tokens))),
            run.release.as_ref().map(|release| format!("release {release}")),
            run.session.as_ref().map(|session| format!("session {session}")),
        ];
        let facts: Vec<_> = facts.into_iter().flatten().collect();
        if !facts.is_empty() {
            self.line(&[(DIM, &facts.join(" · "))])?;
        }
        writeln!(self.out)
    }

    fn gaps(&mut self) -> io::Result<()> {
        let mut kinds: BTreeMap<GapKind, (i64, usize, Option<&str>)> = BTreeMap::new();
        for gap in &self.run.gaps {
            let (total, rows, example) = kinds.entry(gap.kind).or_default();
            (*total, *rows, *example) = (*total + gap.count, *rows + 1, example.or(gap.detail.as_deref()));
        }
        if !kinds.is_empty() {
            self.line(&[])?;
            self.line(&[(BOLD, "Gaps in the record")])?;
        }
        kinds.into_iter().try_for_each(|(kind, (total, rows, example))| {
            let spans =
                if kind == GapKind::CutBySender { format!(" (on {})", count(rows, "span")) } else { String::new() };
            let example =
                example.map(|example| format!(": {example}{}", if rows > 1 { ", …" } else { "" })).unwrap_or_default();
            self.line(&[(PLAIN, &format!("  {} {}{spans}{example}", number(total), kind.meaning(total)))])
        })
    }
}
