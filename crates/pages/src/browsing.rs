//! How a reader has come to a run's page. It is all in the address, so it survives a reload.

use untaken_model::RunId;
use untaken_reports::Direction;

use crate::urls::{QueryParams, run_url};

/// These say which part of a list is shown and how, and not which runs it has.
const UNNAMED_PARAMS: [&str; 4] = ["page", "after", "live", "view"];

#[derive(Clone, Default)]
pub struct Browsing {
    /// The parameters of the list. With none, it is the list of all runs.
    pub list: QueryParams,
    /// The reader has chosen the summary, and keeps it from run to run.
    pub(crate) is_summary: bool,
    /// The reader has tried to step this way, and the list has no more runs.
    pub reached_end: Option<Direction>,
}

impl Browsing {
    pub fn from_address(path: &str, query_string: &str) -> Self {
        let query = QueryParams::parse(query_string);
        Self {
            list: QueryParams::parse(query.get("list").unwrap_or_default()),
            is_summary: path.ends_with("/summary") || query.get("view") == Some("summary"),
            reached_end: match query.get("end") {
                Some("newer") => Some(Direction::Newer),
                Some("older") => Some(Direction::Older),
                _ => None,
            },
        }
    }

    /// The address of a run, in the same view and the same list.
    pub fn run_url(&self, run_id: RunId) -> String {
        let view = if self.is_summary { "/summary" } else { "" };
        let end = self.reached_end.map(|direction| match direction {
            Direction::Newer => "newer",
            Direction::Older => "older",
        });
        let params = QueryParams::of_list(&self.list).with_optional("end", end);
        params.to_url(&(run_url(run_id) + view))
    }

    /// The address of another of a run's pages, in the same list.
    pub(crate) fn to_url(&self, path: &str) -> String {
        QueryParams::of_list(&self.list).to_url(path)
    }

    /// The address of an action, after which the reader is led to [`Self::run_url`].
    pub(crate) fn to_returning_url(&self, path: &str) -> String {
        let view = self.is_summary.then_some("summary");
        let params = QueryParams::of_list(&self.list).with_optional("view", view);
        params.to_url(path)
    }

    pub(crate) fn describe_list(&self) -> String {
        let mut filters = Vec::new();
        for (name, value) in self.list.fields() {
            match name {
                "q" | "text" => filters.push(format!("“{value}”")),
                _ if UNNAMED_PARAMS.contains(&name) => {}
                _ => filters.push(format!("{name}: {value}")),
            }
        }
        if filters.is_empty() {
            return "All runs".into();
        }
        format!("Runs with {}", filters.join(", "))
    }
}
