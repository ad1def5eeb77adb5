//! The flags that pick among the stored runs.

use untaken_gate::Selector;
use untaken_server::Survey;

use crate::backend::Location;
use crate::error::{Error, Result};

#[derive(clap::Args)]
pub(crate) struct Selection {
    /// Only the stored runs of this workflow
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
    /// Only the stored runs that fit: 'release=1.4.*,since=7d', or CEL such as 'run.cost > 0.1'
    #[arg(long = "where", value_name = "SELECTOR")]
    only: Vec<String>,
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
        let workflow = self.workflow.iter().map(|name| format!("run.workflow == {}", serde_json::json!(name)));
        let only = workflow.chain(self.only.iter().cloned()).map(checked).collect::<Result<_>>()?;
        Ok(Survey { only, actions: location.rules()?.map(|rules| rules.actions) })
    }
}
