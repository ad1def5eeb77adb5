//! The flags that pick among the stored runs.

use clap::builder::PossibleValuesParser;
use untaken_gate::Selector;
use untaken_model::{RunPrefix, Time};
use untaken_server::{ColdRuns, Survey};
use untaken_stats::Unit;

use crate::error::{Error, Result};
use crate::location::Location;

#[derive(clap::Args)]
pub(crate) struct Selection {
    /// Only the stored runs of this workflow
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
    /// Only the stored runs that fit: 'release=1.4.*,since=7d', or CEL such as 'run.cost > 0.1'
    #[arg(long = "where", value_name = "SELECTOR")]
    only: Vec<String>,
}

/// The flag that says which runs are independent.
#[derive(clap::Args)]
pub(crate) struct Grouping {
    /// The column of `runs` whose equal values count as one piece of evidence, such as user_id [default: session]
    #[arg(long, value_name = "COLUMN", hide_possible_values = true, value_parser = PossibleValuesParser::new(Unit::columns()))]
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

/// The selector, once it is known to parse.
pub(crate) fn checked(selector: String) -> Result<String> {
    match Selector::parse(&selector, jiff::Timestamp::now().into()) {
        Ok(_) => Ok(selector),
        Err(invalid) => Err(Error::in_text("the selector", &selector, invalid)),
    }
}

impl Selection {
    pub(crate) fn is_given(&self) -> bool {
        self.workflow.is_some() || !self.only.is_empty()
    }

    pub(crate) fn survey(&self, location: &Location) -> Result<Survey> {
        let workflow = self
            .workflow
            .iter()
            .map(|name| format!("run.workflow == {}", serde_json::json!(name)));
        let only = workflow
            .chain(self.only.iter().cloned())
            .map(checked)
            .collect::<Result<_>>()?;
        Ok(Survey {
            only,
            actions: location.effects_to_try()?,
            group_by: None,
        })
    }
}

/// The flags that pick runs by id or by when they began.
#[derive(clap::Args)]
pub(crate) struct ColdSelection {
    /// Runs, by id [default: all that began in the period]
    #[arg(value_name = "RUN", conflicts_with_all = ["since", "until"])]
    runs: Vec<RunPrefix>,
    /// The start of the period: this long ago, such as 2y; or a UTC date or time, such as 2026-03-01
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Time>,
    /// Its end, which it does not include
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<Time>,
}

impl From<ColdSelection> for ColdRuns {
    fn from(ColdSelection { runs, since, until }: ColdSelection) -> Self {
        Self { runs, since, until }
    }
}

pub(crate) fn moment(text: &str) -> Result<Time, &'static str> {
    Time::parse(text, jiff::Timestamp::now().into())
}
