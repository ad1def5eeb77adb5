use std::io::{self, Write};
use std::path::PathBuf;

use serde_json::Value;
use untaken_model::RunPrefix;
use untaken_store::Access;
use untaken_vocabulary::payload;

use crate::error::{Error, Result};
use crate::location::Location;
use crate::output::{self, Kind, Overwrite};
use crate::story;
use crate::terminal::{BOLD, DIM, inert, print_json, stdout};

#[derive(clap::Args)]
pub(crate) struct Show {
    /// The run's id in hex, its ULID, or the start of either
    run: RunPrefix,
    /// Open the payloads: every span and log record as it was sent. Needs the key
    #[arg(long)]
    raw: bool,
    /// Open the context that a decision saw, by its state reference. Needs the key
    #[arg(long, value_name = "REF", conflicts_with = "raw")]
    state: Option<String>,
    /// Write its page as one HTML file, which holds no raw payload
    #[arg(long, value_name = "FILE", conflicts_with_all = ["raw", "state", "json"])]
    html: Option<PathBuf>,
    #[command(flatten)]
    overwrite: Overwrite,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: Location,
}

impl Show {
    pub(crate) fn run(self) -> Result {
        self.overwrite.check(self.html.as_deref(), Kind::Page)?;
        let backend = self.location.open(Access::Read)?;
        if let Some(reference) = &self.state {
            let state = state(&backend.raw(self.run)?, reference)?;
            if self.json {
                return Ok(print_json(&state)?);
            }
            let mut out = stdout();
            format!("{state:#}")
                .lines()
                .try_for_each(|line| writeln!(out, "{}", inert(line)))?;
            return Ok(out.flush()?);
        }
        let payloads = self
            .raw
            .then(|| backend.raw(self.run.clone()))
            .transpose()?;
        let run = backend.run(self.run)?;
        if let Some(path) = &self.html {
            return output::save(path, untaken_pages::run::page(&run, None));
        } else if self.json {
            let mut json = serde_json::json!(run);
            payloads
                .into_iter()
                .for_each(|payloads| json["raw"] = payloads);
            return Ok(print_json(&json)?);
        }
        let mut out = stdout();
        story::tell(&run, &mut out)?;
        payloads
            .iter()
            .try_for_each(|payloads| write_payloads(payloads, &mut out))?;
        Ok(out.flush()?)
    }
}

/// An SDK's state reference is the id of the span whose payload holds the state.
fn state(payloads: &Value, reference: &str) -> Result<Value> {
    const PARTS: [(&str, &str); 4] = [
        ("state", payload::STATE),
        ("instructions", payload::INSTRUCTIONS),
        ("tools", payload::TOOLS),
        ("messages", payload::INPUT_MESSAGES),
    ];
    let records = ["logs", "spans"]
        .into_iter()
        .filter_map(|list| payloads[list].as_array())
        .flatten();
    let records: Vec<_> = records
        .filter(|record| record["span_id"] == reference.to_lowercase())
        .collect();
    let parts = PARTS.into_iter().filter_map(|(part, name)| {
        let value = records
            .iter()
            .find_map(|record| record["attributes"].get(name))?;
        Some((
            part.into(),
            value
                .as_str()
                .and_then(|json| json.parse().ok())
                .unwrap_or_else(|| value.clone()),
        ))
    });
    match parts.collect::<serde_json::Map<_, _>>() {
        state if !state.is_empty() => Ok(state.into()),
        _ if records.is_empty() => Err(Error::usage(format!(
            "`{reference}` is no span of this run; `untaken show` gives each decision's state reference"
        ))),
        _ => Err(Error::undetermined(
            "no state arrived for that span; see UNTAKEN_ENDPOINT and UNTAKEN_PAYLOADS",
        )),
    }
}

fn write_payloads(payloads: &Value, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "\n{BOLD}Payloads, as they were sent{BOLD:#}")?;
    for (list, kind) in [("spans", "span"), ("logs", "log record of span")] {
        for record in payloads[list].as_array().into_iter().flatten() {
            writeln!(
                out,
                "\n{DIM}{kind} {}{DIM:#} {BOLD}{}{BOLD:#}",
                text(&record["span_id"]),
                text(&record["name"])
            )?;
            for name in ["error", "body"]
                .into_iter()
                .filter(|&name| !record[name].is_null())
            {
                writeln!(out, "  {DIM}{name}{DIM:#} {}", text(&record[name]))?;
            }
            write_attributes(record, "  ", out)?;
            for event in record["events"].as_array().into_iter().flatten() {
                writeln!(out, "  {DIM}event{DIM:#} {}", text(&event["name"]))?;
                write_attributes(event, "    ", out)?;
            }
        }
    }
    Ok(())
}

fn write_attributes(of: &Value, indent: &str, out: &mut impl Write) -> io::Result<()> {
    let mut attributes = of["attributes"].as_object().into_iter().flatten();
    attributes.try_for_each(|(key, value)| {
        writeln!(out, "{indent}{DIM}{}{DIM:#} {}", inert(key), text(value))
    })
}

fn text(value: &Value) -> String {
    inert(
        &value
            .as_str()
            .map_or_else(|| value.to_string(), String::from),
    )
    .into_owned()
}
