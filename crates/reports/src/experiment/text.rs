//! An experiment's report in words, which a terminal and a page each lay out in their own way.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// It may quote a run or a provider, so it must be escaped, and must not be stored.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ReportText {
    pub lines: Vec<ReportLine>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum ReportLine {
    Sentence {
        emphasis: Emphasis,
        text: String,
    },
    /// The text may have several lines.
    Labelled {
        label: String,
        emphasis: Emphasis,
        text: String,
    },
    Table {
        header: Vec<String>,
        rows: Vec<Vec<String>>,
    },
    Blank,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Emphasis {
    Plain,
    Strong,
    Muted,
    Warning,
}

impl ReportText {
    pub fn sentence(&mut self, emphasis: Emphasis, text: &str) {
        let text = text.into();
        self.lines.push(ReportLine::Sentence { emphasis, text });
    }

    pub fn labelled(&mut self, label: &str, text: &str) {
        self.labelled_with(Emphasis::Plain, label, text);
    }

    pub fn labelled_with(&mut self, emphasis: Emphasis, label: &str, text: &str) {
        self.lines.push(ReportLine::Labelled {
            label: label.into(),
            emphasis,
            text: text.into(),
        });
    }

    pub fn table<Row: IntoIterator<Item = String>>(
        &mut self,
        header: &[&str],
        rows: impl IntoIterator<Item = Row>,
    ) {
        self.lines.push(ReportLine::Table {
            header: header.iter().map(|&title| title.into()).collect(),
            rows: rows.into_iter().map(Vec::from_iter).collect(),
        });
    }

    pub fn blank(&mut self) {
        self.lines.push(ReportLine::Blank);
    }
}
