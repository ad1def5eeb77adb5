//! The tables of `untaken sql`, as files for other tools.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use arrow::array::AsArray;
use untaken_model::{RunId, Time};
use untaken_query::WITH_ARRIVAL;
use untaken_server::{ColdRuns, Summarise};
use untaken_store::Access;

use crate::backend::{Backend, Rows};
use crate::error::{Error, Result};
use crate::input::in_file;
use crate::location::Location;
use crate::terminal::{self, count, inert, number};

pub(super) struct Lake<'l> {
    backend: Backend,
    folder: &'l Path,
    /// As a list for SQL, if runs were named.
    runs: Option<String>,
    period: [Option<Time>; 2],
}

impl<'l> Lake<'l> {
    pub(super) fn open(location: &Location, chosen: &ColdRuns, folder: &'l Path) -> Result<Self> {
        chosen.must_be_in_order()?;
        let backend = location.open(Access::Read)?;
        let ids = chosen
            .runs
            .iter()
            .map(|prefix| Ok(format!("'{}'", backend.run(prefix.clone())?.run_id)));
        let runs = Some(ids.collect::<Result<Vec<_>>>()?.join(", ")).filter(|it| !it.is_empty());
        Ok(Self {
            backend,
            folder,
            runs,
            period: [chosen.since, chosen.until],
        })
    }

    /// The statement for a table's chosen rows. The tables that outlive the runs go by times of their own, and what has
    /// no time counts from its arrival.
    fn chosen(&self, table: &str) -> String {
        let within = |column: &str| {
            let bounds = self
                .period
                .iter()
                .zip([">=", "<"])
                .filter_map(|(time, operator)| {
                    Some(format!(
                        "{column} {operator} TIMESTAMP WITH TIME ZONE '{}'",
                        jiff::Timestamp::from((*time)?)
                    ))
                });
            Vec::from_iter(bounds).join(" AND ")
        };
        let condition = match (&self.runs, table) {
            (Some(_), "aggregates") => "false".into(),
            (Some(runs), _) => format!("run_id IN ({runs})"),
            _ if self.period == [None; 2] => "true".into(),
            (_, "aggregates") => within("hour"),
            (_, "ledger") => within("noted_at"),
            (_, "runs" | "cold_actions") => {
                let began = within("coalesce(started_at, arrived_at)");
                return format!(
                    "SELECT * EXCLUDE (arrived_at) FROM {table}{WITH_ARRIVAL} WHERE {began}"
                );
            }
            _ => format!("run_id IN (SELECT run_id FROM ({}))", self.chosen("runs")),
        };
        format!("SELECT * FROM {table} WHERE {condition}")
    }

    /// A file gets its name only once it is whole.
    fn write(&self, name: &str, write: impl FnOnce(&mut BufWriter<&File>) -> Result) -> Result {
        let (path, draft) = (
            self.folder.join(name),
            self.folder.join(format!("{name}.unfinished")),
        );
        let written = (|| {
            let file = fs::create_dir_all(path.parent().unwrap_or(self.folder))
                .and_then(|()| File::create(&draft))?;
            let mut out = BufWriter::new(&file);
            write(&mut out)?;
            Ok(out.flush().and_then(|()| fs::rename(&draft, &path))?)
        })();
        written
            .inspect_err(|_| _ = fs::remove_file(&draft))
            .map_err(|error| match error {
                Error::Output(error) => in_file(&path, error),
                error => error,
            })
    }

    /// Every table, if `only` names none.
    pub(super) fn tables(
        &self,
        only: &[String],
        ending: &str,
        write: impl Fn(Rows<'_>, &mut BufWriter<&File>) -> Result,
    ) -> Result {
        let mut written = Vec::new();
        let is_wanted = |table: &&str| only.is_empty() || only.iter().any(|it| it == table);
        for table in untaken_model::public_tables()
            .map(|it| it.name)
            .filter(is_wanted)
        {
            let (name, rows) = (format!("{table}/{table}.{ending}"), Cell::new(0));
            let Rows { schema, batches } = self.backend.sql(&self.chosen(table))?;
            let counted = batches.inspect(|batch| {
                rows.update(|it| it + batch.as_ref().map_or(0, |it| it.num_rows() as u64))
            });
            self.write(&name, |file| {
                write(
                    Rows {
                        schema,
                        batches: Box::new(counted),
                    },
                    file,
                )
            })?;
            written.push([name, number(rows.get())]);
        }
        anstream::println!("Wrote to {}:", inert(&self.folder.display().to_string()));
        anstream::println!(
            "{}",
            terminal::table(&["file", "rows"], written.into_iter())
        );
        Ok(())
    }

    pub(super) fn spans(&self) -> Result {
        const NAME: &str = "spans/otlp.jsonl";
        let mut runs = Vec::new();
        for batch in self
            .backend
            .sql(&format!("SELECT run_id FROM ({})", self.chosen("runs")))?
            .batches
        {
            let batch = batch?;
            runs.extend(
                batch
                    .column(0)
                    .as_string::<i32>()
                    .iter()
                    .flatten()
                    .filter_map(RunId::from_hex),
            );
        }
        self.write(NAME, |file| {
            runs.chunks(Summarise::MOST).try_for_each(|some| {
                let requests = self.backend.ask(Summarise { runs: some.into() })?;
                Ok(requests
                    .iter()
                    .try_for_each(|request| writeln!(file, "{request}"))?)
            })
        })?;
        let path = self.folder.join(NAME).display().to_string();
        anstream::println!(
            "Wrote the spans of {} to {}.",
            count(runs.len() as u64, "run"),
            inert(&path)
        );
        Ok(())
    }
}
