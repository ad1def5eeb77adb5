use std::io::Write;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use untaken_model::{ClosedSet, RejectionReason, Status, Time};
use untaken_reports::{Filter, Listed};
use untaken_store::Access;

use crate::error::Result;
use crate::location::Location;
use crate::selection::moment;
use crate::terminal::{self, note, print_json, stdout};

const SCREENFUL: u32 = 50;

#[derive(clap::Args)]
pub(crate) struct Runs {
    /// Runs of this workflow
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
    /// Runs of this conversation
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Runs that ended this way
    #[arg(long, value_parser = member::<Status>())]
    status: Option<Status>,
    /// Runs that began this long ago or later, such as 2h or 7d; or from a UTC date or time, such as 2026-03-01
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<Time>,
    /// Runs that began before this, in the same forms
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<Time>,
    /// Runs that attempted this action
    #[arg(long, value_name = "NAME")]
    action: Option<String>,
    /// Runs that rejected a candidate for this reason
    #[arg(long, value_parser = member::<RejectionReason>())]
    reason: Option<RejectionReason>,
    /// Runs with a current note that has this label, such as wrong
    #[arg(long, value_name = "LABEL")]
    label: Option<String>,
    /// Runs that touched this record, given as kind:id or as its id
    #[arg(long, value_name = "REF")]
    entity: Option<String>,
    /// Runs that held this value, such as an email or an order number; it is hashed, and never stored
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true)]
    find: Option<String>,
    /// Include traces with no agent span
    #[arg(long)]
    all: bool,
    /// List at most this many [default: 50, or every run with --json]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<u32>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: Location,
}

pub(super) fn member<S: ClosedSet + Send + Sync>() -> impl TypedValueParser<Value = S> {
    PossibleValuesParser::new(S::ALL.iter().map(|value| value.as_str()))
        .try_map(|text| S::parse(&text).ok_or("not in the set"))
}

impl Runs {
    pub(crate) fn run(self) -> Result {
        let Self {
            workflow,
            session,
            status,
            since,
            until,
            action,
            reason,
            label,
            entity,
            find,
            all,
            limit,
            json,
            location,
        } = self;
        let filter = Filter {
            workflow,
            session,
            status,
            since,
            until,
            action,
            reason,
            label,
            entity,
            find,
            all,
            limit,
            ..Filter::default()
        };
        let backend = location.open(Access::Read)?;
        if json {
            return Ok(print_json(&backend.runs(&filter)?)?);
        }
        let limit = limit.unwrap_or(SCREENFUL);
        let runs = backend.runs(&Filter {
            limit: Some(limit.saturating_add(1)),
            ..filter.clone()
        })?;
        if runs.is_empty() {
            let any = |filter| {
                backend
                    .runs(&Filter {
                        all: true,
                        limit: Some(1),
                        ..filter
                    })
                    .map(|runs| !runs.is_empty())
            };
            note(match (any(filter)?, any(Filter::default())?) {
                (true, _) => "no agent run matches; --all lists the traces that have no agent span",
                (false, true) => "no run matches",
                (false, false) => {
                    "the hot tier has no runs; `untaken serve` receives them, `untaken import` reads files, and --find also searches the cold tier"
                }
            });
            return Ok(());
        }
        let header = [
            "RUN",
            "STARTED (UTC)",
            "WORKFLOW",
            "STATUS",
            "ACTIONS",
            "FAILED",
            "COMMITTED",
            "TOOK",
            "SESSION",
        ];
        let mut out = stdout();
        writeln!(
            out,
            "{}",
            terminal::table(&header, runs.iter().take(limit as usize).map(row))
        )?;
        out.flush()?;
        if runs.len() > limit as usize {
            note(&format!("these are the newest {limit}; --limit lists more"));
        }
        Ok(())
    }
}

fn row(
    Listed {
        run_id,
        overview: run,
    }: &Listed,
) -> [String; 9] {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    [
        run_id.to_string(),
        or_dash(run.started_at.map(terminal::time)),
        or_dash(run.workflow.as_deref().map(String::from)),
        format!(
            "{}{}",
            run.status,
            if run.resumed_by_run_id.is_some() {
                ", resumed"
            } else {
                ""
            }
        ),
        run.actions.to_string(),
        run.failed_actions.to_string(),
        or_dash(run.commitment_span_id.map(|_| "yes".into())),
        or_dash(run.duration_ms.map(terminal::duration)),
        or_dash(run.session.as_deref().map(String::from)),
    ]
}
