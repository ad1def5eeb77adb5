use std::io::Write;

use untaken_server::Maintained;
use untaken_store::Access;

use crate::backend::Location;
use crate::error::Result;
use crate::terminal::{count, number, print_json, stdout};

#[derive(clap::Args)]
pub(crate) struct Maintain {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: Location,
}

impl Maintain {
    pub(crate) fn run(self) -> Result {
        let maintained = self.location.open(Access::Write)?.maintain()?;
        if self.json {
            return Ok(print_json(&maintained)?);
        }
        let (Maintained { settled, records }, mut out) = (maintained, stdout());
        writeln!(
            out,
            "Settled {} and merged {}.",
            count(settled.runs, "run"),
            count(settled.merged_segments, "segment")
        )?;
        let [received, stored, duplicate, rejected, pending] =
            [records.received, records.stored, records.duplicate, records.rejected, records.pending].map(number);
        writeln!(
            out,
            "Spans and log records: {received} received = {stored} stored + {duplicate} duplicate + {rejected} rejected + {pending} pending."
        )?;
        Ok(out.flush()?)
    }
}
