//! Writes a run as a story for a terminal: the summary first, then each step in order, then what
//! the record lacks.

mod conversation;
mod measured;
mod steps;

use std::collections::HashSet;
use std::io::{self, Write};

use anstyle::Style;
use untaken_model::{Evidence, Note, Overview, Run, Status};
use untaken_wording::{
    INFERRED_MARK, LabelledRun, ShortLabels, Story, describe_cost, describe_note, describe_scores,
    describe_status, format_duration, format_number, format_time, inferred_mark, pluralize,
};

pub(crate) use self::conversation::write_conversation;
use crate::terminal::{BAD, BOLD, DIM, GOOD, NOTABLE, PLAIN, escape_controls};

/// Where a label starts, and how many columns it takes before its text.
#[derive(Clone, Copy)]
struct LabelLayout {
    indent: usize,
    width: usize,
}

const SUMMARY_LAYOUT: LabelLayout = LabelLayout {
    indent: 0,
    width: 13,
};
const SECTION_LAYOUT: LabelLayout = LabelLayout {
    indent: 2,
    width: 0,
};

pub(crate) fn write_story(run: &Run, out: &mut dyn Write) -> io::Result<()> {
    let LabelledRun { run, labels } = &LabelledRun::new(run);
    let story = Story::new(run);
    let mut writer = StoryWriter {
        run,
        story: &story,
        out,
    };
    writer.write_heading()?;
    if let Some(removal) = story.describe_removal() {
        return writer.write_line(&[(PLAIN, &removal)]);
    }
    writer.write_summary()?;
    writer.write_steps()?;
    writer.write_measurements()?;
    writer.write_notes_and_gaps()?;
    writer.write_section(
        "Pseudonyms, for filters and SQL",
        pseudonym_lines(run, labels),
    )?;
    writer.write_legend()
}

struct StoryWriter<'a> {
    run: &'a Run,
    story: &'a Story<'a>,
    out: &'a mut dyn Write,
}

impl StoryWriter<'_> {
    /// All text from the run must be written through here, where control characters are escaped.
    fn write_line(&mut self, pieces: &[(Style, &str)]) -> io::Result<()> {
        for (style, text) in pieces {
            write!(self.out, "{style}{}{style:#}", escape_controls(text))?;
        }
        writeln!(self.out)
    }

    /// Writes the label beside the first line only. With no lines, it writes nothing.
    fn write_labelled(
        &mut self,
        layout: LabelLayout,
        mut label: &str,
        lines: impl IntoIterator<Item = String>,
    ) -> io::Result<()> {
        let LabelLayout { indent, width } = layout;
        for line in lines {
            let margin = format!("{:indent$}{label:width$}", "");
            self.write_line(&[(DIM, &margin), (PLAIN, &line)])?;
            label = "";
        }
        Ok(())
    }

    fn write_heading(&mut self) -> io::Result<()> {
        let overview = &self.run.overview;
        let mut judgements = String::new();
        for label in &overview.labels {
            judgements += &format!(" · {label}");
        }
        for score in describe_scores(self.run) {
            judgements += &format!(" · {score}");
        }
        let status = format!(
            "{}{}",
            describe_status(overview),
            mark_evidence(overview.status_evidence)
        );
        self.write_line(&[
            (BOLD, overview.workflow.as_deref().unwrap_or("trace")),
            (PLAIN, &format!("  {}  ", self.run.run_id)),
            (run_status_style(overview), &status),
            (NOTABLE, &judgements),
        ])?;
        let facts = heading_facts(self.run);
        if !facts.is_empty() {
            self.write_line(&[(DIM, &facts.join(" · "))])?;
        }
        writeln!(self.out)
    }

    fn write_summary(&mut self) -> io::Result<()> {
        let overview = &self.run.overview;
        let story = self.story;
        if !overview.is_agent {
            let spans = pluralize(overview.spans, "span");
            return self.write_answer("Did", format!("{spans}, none of them an agent's"));
        }
        if let Some(earlier) = overview.resumes_run_id {
            let text = format!(
                "run {earlier}, which was waiting (inferred from the thread){INFERRED_MARK}"
            );
            self.write_answer("Resumes", text)?;
        }
        if let Some(original) = overview.duplicate_of_run_id {
            self.write_answer(
                "Duplicate",
                format!("of run {original}, which has its steps"),
            )?;
        }
        if let Some(later) = overview.resumed_by_run_id {
            let text = format!(
                "run {later}, so its wait has ended (inferred from the thread){INFERRED_MARK}"
            );
            self.write_answer("Resumed in", text)?;
        }
        self.write_answer("Did", story.describe_actions())?;
        if !overview.plan.is_empty() {
            self.write_answer("Plan", overview.plan.join(" → "))?;
        }
        if let Some(rationales) = story.describe_rationales() {
            self.write_answer("Why", rationales)?;
        }
        self.write_answer("Passed over", story.describe_alternatives())?;
        if let Some(result_use) = story.describe_result_use() {
            self.write_answer("Results", result_use)?;
        }
        self.write_answer("Permitted", story.describe_permissions())?;
        self.write_answer("Committed", story.describe_commitment())?;
        if let Some(verdict) = overview.sampling {
            self.write_answer("Kept", format!("because {}", verdict.meaning()))?;
        }
        if self.run.spans.is_empty() && overview.spans > 0 {
            let source = "the cold tier, which has the consequential steps and what fed them";
            self.write_answer("Read from", source.into())?;
        }
        Ok(())
    }

    fn write_answer(&mut self, label: &str, answer: String) -> io::Result<()> {
        self.write_labelled(SUMMARY_LAYOUT, label, [answer])
    }

    fn write_section(&mut self, title: &str, lines: Vec<String>) -> io::Result<()> {
        if lines.is_empty() {
            return Ok(());
        }
        writeln!(self.out)?;
        self.write_line(&[(BOLD, title)])?;
        self.write_labelled(SECTION_LAYOUT, "", lines)
    }

    fn write_notes_and_gaps(&mut self) -> io::Result<()> {
        let notes = self
            .run
            .notes
            .iter()
            .map(|note| note_line(self.story, note));
        self.write_section("Notes", notes.collect())?;
        self.write_section("Gaps in the record", self.story.describe_gaps())
    }

    fn write_legend(&mut self) -> io::Result<()> {
        let or_measured = if self.run.experiments.is_empty() {
            ""
        } else {
            ", or is listed as measured"
        };
        writeln!(
            self.out,
            "\n{DIM}{INFERRED_MARK} marks what is inferred from the data by a rule. \
             The rest was recorded{or_measured}.{DIM:#}"
        )
    }
}

fn run_status_style(overview: &Overview) -> Style {
    if overview.has_only_finished() {
        return PLAIN;
    }
    status_style(overview.status)
}

fn status_style(status: Status) -> Style {
    match status {
        Status::Success => GOOD,
        Status::Failed => BAD,
        _ => NOTABLE,
    }
}

fn mark_evidence(evidence: Evidence) -> &'static str {
    inferred_mark(evidence == Evidence::Inferred)
}

fn heading_facts(run: &Run) -> Vec<String> {
    let overview = &run.overview;
    let mut facts = Vec::new();
    if let Some(started_at) = overview.started_at {
        facts.push(format!("{} UTC", format_time(started_at)));
    }
    if let Some(duration_ms) = overview.duration_ms {
        facts.push(format_duration(duration_ms));
    }
    if let Some(model) = &overview.model {
        facts.push(model.to_string());
    }
    if let Some(tokens) = overview.input_tokens {
        let at_least = if run.lacks_some_tokens() {
            "at least "
        } else {
            ""
        };
        facts.push(format!("{at_least}{} tokens in", format_number(tokens)));
    }
    if let Some(tokens) = overview.output_tokens {
        facts.push(format!("{} out", format_number(tokens)));
    }
    facts.extend(describe_cost(overview));
    if let Some(release) = &overview.release {
        facts.push(format!("release {release}"));
    }
    if let Some(session) = &overview.session {
        facts.push(format!("session {session}"));
    }
    facts
}

/// Only the session and the entities are listed, since those are what filters take.
fn pseudonym_lines(run: &Run, labels: &ShortLabels) -> Vec<String> {
    let overview = &run.overview;
    let of_actions = run.actions.iter().flat_map(|action| &action.entities);
    let of_observations = run.observations.iter().flat_map(|row| &row.entities);
    let mut seen = HashSet::new();
    let mut lines = Vec::new();
    for labelled in overview
        .session
        .iter()
        .chain(of_actions)
        .chain(of_observations)
    {
        let stored = labels.to_stored(labelled);
        if stored != *labelled && seen.insert(labelled) {
            lines.push(format!("{labelled} is {stored}"));
        }
    }
    lines
}

fn note_line(story: &Story<'_>, note: &Note) -> String {
    let mut line = describe_note(note);
    if let Some(span) = note.span_id {
        line += &format!(", on {}", story.name_of_span(span));
    }
    if let Some(text) = &note.text {
        line += &format!(": {text}");
    }
    if !note.is_current {
        line += " (replaced)";
    }
    line
}
