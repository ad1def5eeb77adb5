use std::collections::BTreeSet;
use std::io::{self, Write};

use untaken_model::RunPrefix;
use untaken_store::Erased;

use crate::error::{Error, Result};
use crate::location::Location;
use crate::terminal::{self, NOTABLE, confirm, count, inert, print_json, stdout, table};

#[derive(clap::Args)]
#[command(
    after_help = "It cannot be undone. Exit codes: 0 nothing of it is left; 1 a legal hold kept a run; 2 it got no yes."
)]
#[command(group = clap::ArgGroup::new("subject").required(true))]
pub(crate) struct Erase {
    /// One run
    #[arg(group = "subject")]
    run: Option<RunPrefix>,
    /// Every run of this conversation
    #[arg(long, value_name = "ID", group = "subject")]
    session: Option<String>,
    /// Every run that holds this identifier, such as an email or a user id, anywhere and in any case
    #[arg(
        long,
        value_name = "VALUE",
        group = "subject",
        allow_hyphen_values = true
    )]
    person: Option<String>,
    /// List the runs, and erase nothing
    #[arg(long)]
    dry_run: bool,
    /// Erase without asking
    #[arg(long, short)]
    yes: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: Location,
}

impl Erase {
    pub(crate) fn run(self) -> Result {
        let Self {
            run,
            session,
            person,
            dry_run,
            yes,
            json,
            location,
        } = self;
        let request = untaken_server::Erase {
            run,
            session,
            person,
            dry_run: dry_run || !yes,
        };
        let is_for_one = location.tenant.is_some();
        let print = |erased: &Erased, is_dry| {
            if json {
                print_json(erased)
            } else {
                tell(erased, is_dry, is_for_one, &mut stdout())
            }
        };
        let mut erased = location.ask(request.clone())?;
        let mut printed = print(&erased, request.dry_run);
        if !dry_run && !yes && !erased.runs.is_empty() {
            printed?;
            match confirm(&format!(
                "Erase {}? It cannot be undone.",
                count(erased.runs.len(), "run")
            ))? {
                Some(true) => {}
                Some(false) => return Err(Error::usage("nothing was erased")),
                None => {
                    return Err(Error::usage(
                        "nothing was erased; with no terminal to ask at, give --yes",
                    ));
                }
            }
            erased = location.ask(untaken_server::Erase {
                dry_run: false,
                ..request
            })?;
            printed = print(&erased, false);
        }
        if erased.lingers {
            return Err(Error::undetermined(
                "some of what was erased is still stored: a long read or a backup is using it, or S3 did not delete it. Run \
                 `untaken maintain` when that has ended",
            ));
        }
        if erased.held.is_empty() {
            Ok(printed?)
        } else {
            Err(Error::Difference)
        }
    }
}

fn tell_runs(erased: &Erased, is_dry: bool, out: &mut impl Write) -> io::Result<()> {
    let going: BTreeSet<_> = erased.runs.iter().collect();
    let about: Vec<_> = erased
        .about
        .iter()
        .filter(|about| going.contains(&about.run_id))
        .collect();
    let rows = about.iter().map(|about| {
        let texts = [&about.workflow, &about.user_id, &about.session]
            .map(|text| text.as_deref().map(String::from));
        let cells = [
            Some(about.run_id.to_string()),
            about.started_at.map(terminal::time),
        ]
        .into_iter()
        .chain(texts);
        cells.map(|cell| cell.unwrap_or_else(|| "-".into()))
    });
    writeln!(
        out,
        "{}",
        table(
            &["RUN", "STARTED (UTC)", "WORKFLOW", "USER", "SESSION"],
            rows
        )
    )?;
    writeln!(
        out,
        "{} {}.",
        if is_dry { "Would erase" } else { "Erased" },
        count(erased.runs.len(), "run")
    )?;
    match BTreeSet::from_iter(about.iter().filter_map(|about| about.user_id.as_ref())).len() {
        users @ 2.. => writeln!(out, "{NOTABLE}They belong to {users} users.{NOTABLE:#}"),
        _ => Ok(()),
    }
}

fn tell(
    erased: &Erased,
    is_dry: bool,
    is_for_one_tenant: bool,
    out: &mut impl Write,
) -> io::Result<()> {
    if !erased.runs.is_empty() {
        tell_runs(erased, is_dry, out)?;
    } else if erased.held.is_empty() {
        writeln!(
            out,
            "No stored run holds that as someone's name or id, so nothing was erased. A value must match whole."
        )?;
    }
    if erased.namesakes > 0 {
        let others = count(erased.namesakes, "other run");
        writeln!(
            out,
            "Left alone: {others} with the same word, and not as a name or an id. `untaken runs --find` lists them."
        )?;
    }
    if !erased.numbers_kept.is_empty() {
        let arguments =
            Vec::from_iter(erased.numbers_kept.iter().map(|argument| inert(argument))).join(", ");
        writeln!(
            out,
            "{NOTABLE}Not erased:{NOTABLE:#} cold files of an earlier release, which never change, keep the numbers in {arguments}."
        )?;
    }
    if let Some(salt) = &erased.salt {
        writeln!(
            out,
            "The ledger does not say for whom. To show that later, file this salt with the request: {salt}"
        )?;
    }
    for run in &erased.held {
        writeln!(
            out,
            "{NOTABLE}Not erased:{NOTABLE:#} a legal hold keeps run {run}. `untaken pin --remove` lifts it."
        )?;
    }
    if !erased.other_tenants.is_empty() && !is_for_one_tenant {
        let tenants =
            Vec::from_iter(erased.other_tenants.iter().map(ToString::to_string)).join(", ");
        writeln!(
            out,
            "{NOTABLE}Not searched:{NOTABLE:#} the other tenants, {tenants}. Run it again for each, with --tenant."
        )?;
    }
    out.flush()
}
