use std::io::Write;

use untaken_model::{Period, RunPrefix};
use untaken_server::{ListPins, PinRequest, Unpin};
use untaken_store::Access;

use crate::error::Result;
use crate::location::Location;
use crate::terminal::{self, note, print_json, stdout, table};

#[derive(clap::Args)]
pub(crate) struct Pin {
    /// The runs to keep [default: none; it lists the pins]
    #[arg(value_name = "RUN")]
    runs: Vec<RunPrefix>,
    /// Keep their payloads too, so that they can still be replayed
    #[arg(long, requires = "runs")]
    payloads: bool,
    /// A legal hold: keep the payloads, and refuse erasure
    #[arg(long, requires = "runs")]
    hold: bool,
    /// For this long from now, such as 30d or 2y [default: until it is removed]
    #[arg(long = "for", value_name = "PERIOD", requires = "runs")]
    period: Option<Period>,
    /// Remove their pins or holds
    #[arg(long, requires = "runs", conflicts_with_all = ["payloads", "hold", "period"])]
    remove: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: Location,
}

impl Pin {
    pub(crate) fn run(self) -> Result {
        let Self {
            runs,
            payloads,
            hold,
            period,
            remove,
            json,
            location,
        } = self;
        if runs.is_empty() {
            return tell(location.ask(ListPins {})?, json);
        }
        let backend = location
            .must_hold_store()
            .and_then(|()| location.open(Access::Write))?;
        let until = period.map(|period| period.after(jiff::Timestamp::now().into()));
        // It stops at a run that it cannot change, and says what it did before that.
        let mut pins = Vec::new();
        let outcome = runs.into_iter().try_for_each(|run| match remove {
            true => backend.ask(Unpin { run: run.clone() }).map(|()| {
                anstream::println!(
                    "Removed the pin of {run}. What is past its time goes at the next pass."
                )
            }),
            false => backend
                .ask(PinRequest {
                    run,
                    payloads,
                    hold,
                    until,
                })
                .map(|pin| pins.push(pin)),
        });
        if pins.is_empty() {
            outcome
        } else {
            outcome.and(tell(pins, json))
        }
    }
}

fn tell(pins: Vec<untaken_retention::Pin>, json: bool) -> Result {
    if json {
        return Ok(print_json(&pins)?);
    } else if pins.is_empty() {
        note("no run is pinned");
        return Ok(());
    }
    let row = |pin: untaken_retention::Pin| {
        let (kind, keeps) = (
            if pin.hold { "legal hold" } else { "pin" },
            if pin.payloads {
                "rows and payloads"
            } else {
                "rows"
            },
        );
        let kind = pin.rule.map_or(kind.into(), |rule| format!("rule {rule}"));
        [
            pin.run_id.to_string(),
            keeps.into(),
            pin.until.map_or("it is removed".into(), terminal::time),
            kind,
        ]
    };
    let mut out = stdout();
    writeln!(
        out,
        "{}",
        table(
            &["RUN", "KEEPS", "UNTIL (UTC)", "AS"],
            pins.into_iter().map(row)
        )
    )?;
    Ok(out.flush()?)
}
