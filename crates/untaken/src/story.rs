//! A run told for a terminal: the answers first, then each step in order, then what the record lacks.

mod measured;
mod steps;

use std::io::{self, Write};

use anstyle::Style;
use untaken_model::*;
use untaken_wording::{INFERRED, Story, mark};

use crate::terminal::{self, BAD, BOLD, DIM, GOOD, NOTABLE, PLAIN, count, inert, number};

pub(crate) fn tell(run: &Run, out: &mut dyn Write) -> io::Result<()> {
    let story = Story::new(run);
    let mut teller = Teller {
        run,
        story: &story,
        out,
    };
    teller.heading()?;
    if let Some(fate) = story.fate() {
        return teller.line(&[(PLAIN, &fate)]);
    }
    teller.answers()?;
    teller.steps()?;
    teller.measured()?;
    teller.section(
        "Notes",
        run.notes.iter().map(|it| note(&story, it)).collect(),
    )?;
    teller.section("Gaps in the record", story.gaps())?;
    writeln!(
        teller.out,
        "\n{DIM}{INFERRED} marks what is inferred from the data by a rule. The rest was recorded{}.{DIM:#}",
        if run.experiments.is_empty() {
            ""
        } else {
            ", or is listed as measured"
        }
    )
}

struct Teller<'s> {
    run: &'s Run,
    story: &'s Story<'s>,
    out: &'s mut dyn Write,
}

fn status_style(status: Status) -> Style {
    match status {
        Status::Success => GOOD,
        Status::Failed => BAD,
        _ => NOTABLE,
    }
}

impl Teller<'_> {
    /// Every piece of text from the run goes out through here.
    fn line(&mut self, pieces: &[(Style, &str)]) -> io::Result<()> {
        pieces
            .iter()
            .try_for_each(|(style, text)| write!(self.out, "{style}{}{style:#}", inert(text)))?;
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
        labels.zip(lines).try_for_each(|(label, line)| {
            self.line(&[
                (DIM, &format!("{:indent$}{label:width$}", "")),
                (PLAIN, &line),
            ])
        })
    }

    fn heading(&mut self) -> io::Result<()> {
        let run = &self.run.overview;
        let status = format!(
            "{}{}",
            run.status.as_str().replace('_', " "),
            mark(run.status_evidence == Evidence::Inferred)
        );
        let name = run.workflow.as_deref().unwrap_or("trace");
        self.line(&[
            (BOLD, name),
            (PLAIN, &format!("  {}  ", self.run.run_id)),
            (status_style(run.status), &status),
        ])?;
        let tokens = |label, tokens: Option<i64>| {
            tokens.map(|tokens| format!("{} tokens {label}", number(tokens)))
        };
        let is_short = self
            .run
            .gaps
            .iter()
            .any(|gap| gap.kind == GapKind::TokensMissing);
        let facts = [
            run.started_at.map(|at| terminal::time(at) + " UTC"),
            run.duration_ms.map(terminal::duration),
            run.model.as_deref().map(String::from),
            tokens("in", run.input_tokens).map(|tokens| {
                if is_short {
                    format!("at least {tokens}")
                } else {
                    tokens
                }
            }),
            run.output_tokens
                .map(|tokens| format!("{} out", number(tokens))),
            run.release
                .as_ref()
                .map(|release| format!("release {release}")),
            run.session
                .as_ref()
                .map(|session| format!("session {session}")),
        ];
        let facts: Vec<_> = facts.into_iter().flatten().collect();
        if !facts.is_empty() {
            self.line(&[(DIM, &facts.join(" · "))])?;
        }
        writeln!(self.out)
    }

    fn answers(&mut self) -> io::Result<()> {
        const LAYOUT: (usize, usize) = (0, 13);
        let (run, story) = (self.run, self.story);
        if !run.overview.is_agent {
            return self.labelled(
                LAYOUT,
                "Did",
                [format!(
                    "{}, none of them an agent's",
                    count(run.overview.spans, "span")
                )],
            );
        }
        let links = [
            ("Resumes", run.overview.resumes_run_id, "which was waiting"),
            (
                "Resumed in",
                run.overview.resumed_by_run_id,
                "so its wait has ended",
            ),
        ];
        for (label, other, meaning) in links {
            self.labelled(
                LAYOUT,
                label,
                other.map(|other| {
                    format!("run {other}, {meaning} (inferred from the thread){INFERRED}")
                }),
            )?;
        }
        let answers = [
            ("Did", Some(story.did())),
            (
                "Plan",
                (!run.overview.plan.is_empty()).then(|| run.overview.plan.join(" → ")),
            ),
            ("Why", story.why()),
            ("Passed over", Some(story.passed_over())),
            ("Results", story.results()),
            ("Permitted", Some(story.permitted())),
            ("Committed", Some(story.committed())),
            (
                "Kept",
                run.overview
                    .sampling
                    .map(|verdict| format!("because {}", verdict.meaning())),
            ),
            (
                "Read from",
                run.spans.is_empty().then(|| {
                    "the cold tier, which has the consequential steps and what fed them".into()
                }),
            ),
        ];
        answers
            .into_iter()
            .try_for_each(|(label, answer)| self.labelled(LAYOUT, label, answer))
    }

    fn section(&mut self, title: &str, lines: Vec<String>) -> io::Result<()> {
        if !lines.is_empty() {
            self.line(&[])?;
            self.line(&[(BOLD, title)])?;
        }
        self.labelled((2, 0), "", lines)
    }
}

fn note(story: &Story<'_>, note: &Note) -> String {
    let parts = [
        note.span_id
            .map(|span| format!(", on {}", story.name(span))),
        note.text.as_ref().map(|text| format!(": {text}")),
        (!note.is_current).then(|| " (replaced)".into()),
    ];
    untaken_wording::note(note) + &String::from_iter(parts.into_iter().flatten())
}
