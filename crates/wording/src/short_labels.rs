//! Replaces the pseudonyms and hashes in a run by labels that a person can keep in mind.
//!
//! `<person:5c08be5863a9>` is shown as `<person 1>`, and `<text 14B #3f61e5c0>` as `<text 1>`. The
//! values of each kind are numbered in the order of the run's rows, so every view of one run gives
//! the same labels. A label means nothing in another run, so tables and JSON never have one.

use std::collections::HashMap;

use untaken_model::{Run, Text};
use untaken_privacy::{find_placeholders, refers_to_person};
use untaken_reports::diff::{RunDiff, WriteDiff};

/// A copy of a run for people to read, with a label in place of each pseudonym and hash.
pub struct LabelledRun {
    pub run: Run,
    pub labels: ShortLabels,
}

impl LabelledRun {
    pub fn new(run: &Run) -> Self {
        let mut labels = ShortLabels::default();
        let run = labels.label_run(run);
        Self { run, labels }
    }
}

pub struct ShortLabel {
    /// For example, `<person 1>`.
    pub label: String,
    /// What the tables hold, and what filters take.
    pub stored: String,
}

impl ShortLabel {
    pub fn is_pseudonym(&self) -> bool {
        self.stored.contains(':')
    }
}

#[derive(Default)]
pub struct ShortLabels {
    labels: Vec<ShortLabel>,
    index_by_stored: HashMap<String, usize>,
    index_by_label: HashMap<String, usize>,
    count_by_kind: HashMap<String, usize>,
}

impl ShortLabels {
    /// Labels the two sides of a comparison together, so that equal labels mean equal values. The
    /// first run has the same labels as it has alone.
    pub fn of_sides(sides: [&[Run]; 2]) -> Self {
        let mut labels = Self::default();
        for run in sides.into_iter().flatten() {
            labels.label_run(run);
        }
        labels
    }

    pub fn all(&self) -> &[ShortLabel] {
        &self.labels
    }

    /// Returns a labelled text, such as an entity or a session, as the tables hold it.
    pub fn to_stored(&self, text: &str) -> String {
        let mut out = String::new();
        for piece in text.split_inclusive('>') {
            let (before, label) = piece.split_at(piece.rfind('<').unwrap_or(0));
            out.push_str(before);
            match self.index_by_label.get(label) {
                Some(&index) => out.push_str(&self.labels[index].stored),
                None => out.push_str(label),
            }
        }
        out
    }

    pub fn label_steps(&mut self, diff: &mut RunDiff) {
        let changes = diff.steps.iter_mut().flat_map(|pair| &mut pair.changes);
        for change in changes.chain(
            diff.first_divergence
                .as_mut()
                .map(|first| &mut first.change),
        ) {
            change.a = self.label_text(&change.a).into();
            change.b = self.label_text(&change.b).into();
        }
    }

    pub fn label_writes(&mut self, diff: &mut WriteDiff) {
        for call in diff
            .only_a
            .iter_mut()
            .chain(&mut diff.only_b)
            .chain(&mut diff.both)
        {
            call.args = call
                .args
                .as_deref()
                .map(|arguments| self.label_text(arguments));
        }
    }

    pub fn label_run(&mut self, run: &Run) -> Run {
        let mut run = run.clone();
        run.edit_texts(|_column, text| {
            if text.contains('<') {
                *text = self.label_text(text);
            }
        });
        run
    }

    fn label_text(&mut self, text: &str) -> Text {
        let mut out = String::with_capacity(text.len());
        let mut position = 0;
        for span in find_placeholders(text) {
            out.push_str(&text[position..span.start]);
            position = span.end;
            let kind = kind_of(&text[span.clone()], &text[..span.start]);
            out.push_str(self.label_of(&text[span], kind));
        }
        out.push_str(&text[position..]);
        out.into()
    }

    fn label_of(&mut self, stored: &str, kind: &str) -> &str {
        if let Some(&index) = self.index_by_stored.get(stored) {
            return &self.labels[index].label;
        }
        let count = self.count_by_kind.entry(kind.into()).or_default();
        *count += 1;
        let label = format!("<{kind} {count}>");

        let index = self.labels.len();
        self.index_by_stored.insert(stored.into(), index);
        self.index_by_label.insert(label.clone(), index);
        self.labels.push(ShortLabel {
            label,
            stored: stored.into(),
        });
        &self.labels[index].label
    }
}

/// The word in the label of `stored`, which follows `before` in its text.
///
/// A customer's city and card are stored as `<person:…>` too. They are labelled `personal`, or one
/// customer would read as several.
fn kind_of<'s>(stored: &'s str, before: &str) -> &'s str {
    let kind = stored[1..].split([':', ' ']).next().unwrap_or_default();
    let Some(up_to_key) = before.strip_suffix("\":\"") else {
        return kind;
    };
    let key = up_to_key.rsplit('"').next().unwrap_or_default();
    let names_person = key.eq_ignore_ascii_case("id") || refers_to_person(key);
    if kind == "person" && !names_person {
        return "personal";
    }
    kind
}

/// True for a label such as `<text 2>`, which stands for a value that is not a person's.
pub(crate) fn is_label_of_description(text: &str) -> bool {
    let inner = text
        .strip_prefix('<')
        .and_then(|rest| rest.strip_suffix('>'));
    inner
        .and_then(|inner| inner.split_once(' '))
        .is_some_and(|(kind, number)| {
            matches!(kind, "text" | "date" | "url" | "secret") && number.parse::<usize>().is_ok()
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_persons_details_are_not_labelled_as_further_people() {
        let stored = r#"{"user_id":"<person:5c08be5863a9>","city":"<person:476ee0f98ce3>"}"#;
        assert_eq!(
            ShortLabels::default().label_text(stored),
            r#"{"user_id":"<person 1>","city":"<personal 1>"}"#
        );
    }
}
