//! `untaken pin`: lists, adds and removes the pins that keep runs past their time.

use std::io::{self, Write};

use untaken_model::{Period, RunPrefix};
use untaken_service::{ListPins, PinRequest, Unpin};
use untaken_store::OpenMode;
use untaken_wording::format_time;

use crate::backend::Backend;
use crate::error::Result;
use crate::location::StoreLocation;
use crate::terminal::{format_table, print_json, print_note, stdout};

#[derive(clap::Args)]
pub(crate) struct Pin {
    /// The runs to keep. Give none to list the pins
    #[arg(value_name = "RUN")]
    runs: Vec<RunPrefix>,
    /// Keep their payloads too, so that they can still be replayed
    #[arg(long, requires = "runs")]
    payloads: bool,
    /// A legal hold: keep the payloads, and refuse erasure
    #[arg(long, requires = "runs")]
    hold: bool,
    /// Keep them for this long from now, such as 30d or 2y [default: until the pin is removed]
    #[arg(long = "for", value_name = "PERIOD", requires = "runs")]
    period: Option<Period>,
    /// Remove their pins or holds
    #[arg(long, requires = "runs", conflicts_with_all = ["payloads", "hold", "period"])]
    remove: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: StoreLocation,
}

impl Pin {
    pub(crate) fn run(self) -> Result {
        if self.runs.is_empty() {
            let pins = self.location.execute(ListPins {})?;
            return Ok(self.print_pins(&pins)?);
        }
        self.location.require_store()?;
        let backend = self.location.open(OpenMode::Write)?;
        if self.remove {
            self.remove_pins(&backend)
        } else {
            self.add_pins(&backend)
        }
    }

    /// Stops at the first run that cannot be pinned, and prints the pins that were made before it.
    fn add_pins(&self, backend: &Backend) -> Result {
        let now = jiff::Timestamp::now().into();
        let until = self.period.map(|period| period.after(now));
        let mut pins = Vec::new();
        for run in &self.runs {
            let request = PinRequest {
                run: run.clone(),
                payloads: self.payloads,
                hold: self.hold,
                until,
            };
            match backend.execute(request) {
                Ok(pin) => pins.push(pin),
                Err(error) => {
                    if !pins.is_empty() {
                        // The failure to pin matters more than a failure to print.
                        _ = self.print_pins(&pins);
                    }
                    return Err(error);
                }
            }
        }
        Ok(self.print_pins(&pins)?)
    }

    /// Stops at the first pin that cannot be removed, and prints those that were removed before it.
    fn remove_pins(&self, backend: &Backend) -> Result {
        let mut removed = Vec::new();
        for run in &self.runs {
            if let Err(error) = backend.execute(Unpin { run: run.clone() }) {
                if !removed.is_empty() {
                    // The failure to remove a pin matters more than a failure to print.
                    _ = self.print_removed(&removed);
                }
                return Err(error);
            }
            removed.push(run.to_string());
        }
        Ok(self.print_removed(&removed)?)
    }

    fn print_removed(&self, runs: &[String]) -> io::Result<()> {
        if self.json {
            return print_json(&serde_json::json!({ "removed": runs }));
        }
        let mut out = stdout();
        for run in runs {
            writeln!(
                out,
                "Removed the pin of {run}. The usual retention settings apply to it again."
            )?;
        }
        out.flush()
    }

    fn print_pins(&self, pins: &[untaken_retention::Pin]) -> io::Result<()> {
        if self.json {
            return print_json(&pins);
        }
        if pins.is_empty() {
            print_note("no run is pinned");
            return Ok(());
        }
        let header = ["RUN", "KEEPS", "PIN ENDS (UTC)", "KIND"];
        let mut out = stdout();
        writeln!(out, "{}", format_table(&header, pins.iter().map(pin_row)))?;
        out.flush()
    }
}

fn pin_row(pin: &untaken_retention::Pin) -> [String; 4] {
    let keeps = if pin.payloads {
        "rows and payloads"
    } else {
        "rows"
    };
    let until = match pin.until {
        Some(time) => format_time(time),
        None => "when removed".into(),
    };
    let kind = match &pin.rule {
        Some(rule) => format!("rule {rule}"),
        None if pin.hold => "legal hold".into(),
        None => "pin".into(),
    };
    [pin.run_id.to_string(), keeps.into(), until, kind]
}
