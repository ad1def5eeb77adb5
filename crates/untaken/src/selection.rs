//! The flags that pick among the stored runs.

use clap::builder::PossibleValuesParser;
use untaken_gate::Selector;
use untaken_model::{NotATime, RunPrefix, Time};
use untaken_service::{ColdRuns, RunSelection, now};
use untaken_stats::Unit;

use crate::error::{CliError, Result};
use crate::location::StoreLocation;

#[derive(clap::Args)]
pub(crate) struct Selection {
    /// Only the stored runs of this workflow
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
    /// Only the stored runs that match: 'release=1.4.*,since=7d', or CEL such as 'run.cost > 0.1'
    #[arg(long = "where", value_name = "SELECTOR")]
    selectors: Vec<String>,
}

impl Selection {
    pub(crate) fn is_given(&self) -> bool {
        self.workflow.is_some() || !self.selectors.is_empty()
    }

    pub(crate) fn has_selectors(&self) -> bool {
        !self.selectors.is_empty()
    }

    pub(crate) fn workflow(&self) -> Option<&str> {
        self.workflow.as_deref()
    }

    /// Checks the selectors, and returns them with the effects that `--config` declares.
    pub(crate) fn to_run_selection(&self, location: &StoreLocation) -> Result<RunSelection> {
        let mut selectors = Vec::new();
        if let Some(workflow) = &self.workflow {
            selectors.push(format!("run.workflow == {}", serde_json::json!(workflow)));
        }
        selectors.extend(self.selectors.iter().cloned());
        for selector in &selectors {
            check_selector(selector)?;
        }
        Ok(RunSelection {
            selectors,
            actions: location.explicit_action_rules()?,
            group_by: None,
        })
    }
}

/// Parses a selector before it is sent to the store, so that a mistake in it can be underlined.
pub(crate) fn check_selector(selector: &str) -> Result {
    match Selector::parse(selector, now()) {
        Ok(_) => Ok(()),
        Err(error) => Err(CliError::in_text("the selector", selector, error)),
    }
}

/// The flag that says which runs are independent.
#[derive(clap::Args)]
pub(crate) struct Grouping {
    /// Count runs with the same value in this column of `runs` as one sample, such as user_id [default: session]
    #[arg(
        long,
        value_name = "COLUMN",
        hide_possible_values = true,
        value_parser = PossibleValuesParser::new(Unit::columns())
    )]
    pub(crate) group_by: Option<String>,
}

impl Grouping {
    pub(crate) fn unit(&self) -> Unit {
        self.group_by
            .as_deref()
            .and_then(Unit::parse)
            .unwrap_or_default()
    }
}

/// The flags that pick runs by id or by when they began.
#[derive(clap::Args)]
pub(crate) struct ColdSelection {
    /// Runs, by id [default: all that began in the period]
    #[arg(value_name = "RUN", conflicts_with_all = ["since", "until"])]
    runs: Vec<RunPrefix>,
    /// The start of the period: this long ago, such as 2y; or a UTC date or time, such as 2026-03-01
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Time>,
    /// The end of the period, exclusive
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Time>,
}

impl From<ColdSelection> for ColdRuns {
    fn from(ColdSelection { runs, since, until }: ColdSelection) -> Self {
        Self { runs, since, until }
    }
}

/// Parses a date or a time, or a length of time before now.
pub(crate) fn parse_time(text: &str) -> Result<Time, NotATime> {
    Time::parse(text, now())
}
