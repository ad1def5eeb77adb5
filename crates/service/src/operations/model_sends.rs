//! Noting in the ledger that a run's content is about to be sent to a model.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_model::RunId;
use untaken_store::{Event, OpenMode, Scope};

use crate::{Failure, Operation, Service};

/// The longest name that DNS allows, with a port.
const MAX_HOST_BYTES: usize = 260;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoteModelSend {
    /// The runs whose prompts are sent. Each gets an entry.
    pub runs: Vec<RunId>,
    /// The endpoint's host, with its port if it has one. Not a URL.
    pub host: String,
    /// The most calls that will be made, for all the runs together.
    pub max_calls: u32,
}

impl Operation for NoteModelSend {
    const NAME: &str = "note_model_send";
    const SCOPE: Scope = Scope::Raw;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    /// How many entries were made.
    type Response = usize;

    async fn run(self, service: &Service) -> Result<usize, Failure> {
        // The ledger is never erased, so it must not be given a URL, which can hold a password.
        let is_host_byte = |byte: u8| byte.is_ascii_alphanumeric() || b".-_:[]".contains(&byte);
        if !(1..=MAX_HOST_BYTES).contains(&self.host.len()) || !self.host.bytes().all(is_host_byte)
        {
            return Err(Failure::invalid("`host` is a host and a port, not a URL"));
        }
        service.blocking(move |service| self.record(service)).await
    }
}

impl NoteModelSend {
    fn record(&self, service: &Service) -> Result<usize, Failure> {
        for &run_id in &self.runs {
            service.find_run(&run_id.into())?;
        }
        let events = self.runs.iter().map(|&run_id| Event::ModelSend {
            run_id,
            host: self.host.as_str().into(),
            max_calls: self.max_calls,
        });
        let ledger = &service.store.ledger;
        ledger.record(&service.tenant, &service.requester(), events)?;
        Ok(self.runs.len())
    }
}
