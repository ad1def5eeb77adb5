use std::io::{self, Write};

use untaken_server::{Maintained, RotateKey, Upkeep};
use untaken_store::{Access, Options, Waiting};
use untaken_wording::retention::{self, accounts};

use crate::backend::Backend;
use crate::error::{Error, Result};
use crate::location::Location;
use crate::terminal::{
    BOLD, bytes, confirm, count, inert, note, number, print_json, revision_progress, stdout, table,
};

#[derive(clap::Args)]
pub(crate) struct Maintain {
    /// Report what this configuration would keep and delete, and delete nothing
    #[arg(long)]
    dry_run: bool,
    /// Without asking, apply the settings that delete stored runs sooner or mask more of them
    #[arg(long, short)]
    yes: bool,
    /// Say that the clock is right, after it has jumped ahead by more than 180 days
    #[arg(long)]
    trust_clock: bool,
    /// Replace the encryption key, and do nothing else
    #[arg(long, conflicts_with_all = ["dry_run", "json", "trust_clock"])]
    rotate_key: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: Location,
}

impl Maintain {
    pub(crate) fn run(self) -> Result {
        if self.rotate_key {
            let old = self.location.ask(RotateKey {})?.display().to_string();
            anstream::println!("The key file holds a new key. Back it up.");
            anstream::println!(
                "The old key is in {}. Earlier backups need it; delete it when they have gone.",
                inert(&old)
            );
            return Ok(());
        }
        self.location.must_hold_store_or_its_file()?;
        let options = self.location.options()?;
        let is_given = self.location.is_given_config();
        let mut request = untaken_server::Maintain {
            dry_run: self.dry_run,
            yes: self.yes,
            trust_clock: self.trust_clock,
            keeping: options.keeping.clone(),
            actions: options.rules.actions.clone(),
            remember: None,
            every_tenant: self.location.tenant.is_none(),
        };
        // The store has one configuration, and what was meant for one tenant must not reach the others.
        let is_for_one = is_given && !request.every_tenant;
        let recorded = if self.dry_run || is_for_one {
            Options {
                rules: Default::default(),
                keeping: Default::default(),
                ..options.clone()
            }
        } else {
            options.clone()
        };
        let backend = self.location.open_with(
            Access::Write,
            Options {
                progress: Some(revision_progress()),
                ..recorded
            },
        )?;
        let has_settings = !options.keeping.is_empty() || !options.rules.is_empty();
        if backend.url().is_some() && !is_given && has_settings {
            request.remember = Some(options.rules);
        } else if is_given
            && has_settings
            && !self.dry_run
            && (is_for_one || backend.url().is_some())
        {
            note("that configuration applies to this pass alone; the store keeps its own");
        }
        let maintained = backend.ask(request.clone())?;
        if self.dry_run || maintained.waiting == Waiting::default() {
            return self.print(&maintained, self.dry_run);
        }
        self.print(&maintained, false)?;
        self.ask_owner(&backend, request, &maintained.waiting)
    }

    /// Shows what a yes would do, and asks for one.
    fn ask_owner(
        &self,
        backend: &Backend,
        request: untaken_server::Maintain,
        waiting: &Waiting,
    ) -> Result {
        waiting.lines().iter().for_each(|line| note(line));
        if !self.json {
            anstream::println!("\n{BOLD}After a yes{BOLD:#}");
            self.print(
                &backend.ask(untaken_server::Maintain {
                    dry_run: true,
                    ..request.clone()
                })?,
                true,
            )?;
        }
        let has_jumped = waiting.clock_jumped_from.is_some();
        let question = if has_jumped {
            "Is the clock right, and shall this be done?"
        } else {
            "Shall this be done?"
        };
        if !self.json && confirm(&format!("{question} It cannot be undone."))? == Some(true) {
            return self.print(
                &backend.ask(untaken_server::Maintain {
                    yes: true,
                    trust_clock: has_jumped,
                    ..request
                })?,
                false,
            );
        }
        match waiting {
            // Nobody asked for the upgrade, so the command has done all that it was told to.
            Waiting {
                deletions,
                masking: false,
                clock_jumped_from: None,
                ..
            } if deletions.is_empty() => Ok(()),
            _ if has_jumped => Err(Error::usage(
                "nothing was deleted; if the clock is right, give --trust-clock",
            )),
            _ => Err(Error::usage(
                "nothing was deleted or masked; to do that with no question, give --yes",
            )),
        }
    }

    fn print(&self, maintained: &Maintained, is_dry: bool) -> Result {
        if self.json {
            return Ok(print_json(maintained)?);
        }
        let Maintained {
            settled,
            revised,
            own,
            other_tenants,
            ..
        } = maintained;
        let mut out = stdout();
        retention::revised(revised, is_dry)
            .iter()
            .try_for_each(|line| writeln!(out, "{line}"))?;
        if let Some(settled) = settled.filter(|_| !is_dry) {
            writeln!(
                out,
                "Settled {} and merged {}.",
                count(settled.runs, "run"),
                count(settled.merged_segments, "segment")
            )?;
        }
        if own.records.received > 0 || other_tenants.is_empty() {
            tell(own, is_dry, &mut out)?;
        }
        for (tenant, upkeep) in other_tenants {
            writeln!(out, "\n{BOLD}Tenant {tenant}{BOLD:#}")
                .and_then(|()| tell(upkeep, is_dry, &mut out))?;
        }
        Ok(out.flush()?)
    }
}

fn tell(Upkeep { tended, records }: &Upkeep, is_dry: bool, out: &mut impl Write) -> io::Result<()> {
    let tense = |did, would| if is_dry { would } else { did };
    if !tended.verdicts.is_empty() {
        let kept: u64 = tended
            .verdicts
            .iter()
            .filter(|(verdict, _)| verdict.is_kept())
            .map(|(_, runs)| runs)
            .sum();
        writeln!(
            out,
            "{} {} of {}:",
            tense("Sampling kept", "Sampling would keep"),
            number(kept),
            count(tended.verdicts.values().sum::<u64>(), "run")
        )?;
        let rows = tended.verdicts.iter().map(|(it, runs)| {
            [
                number(*runs),
                if it.is_kept() { "kept" } else { "dropped" }.into(),
                it.meaning().into(),
            ]
        });
        table(&["runs", "", "because"], rows)
            .lines()
            .try_for_each(|line| writeln!(out, "  {line}"))?;
    }
    let lines = [
        (
            tense("Thinned", "Would thin"),
            tended.thinned_spans,
            "routine span",
            "",
        ),
        (
            tense("Deleted the payloads of", "Would delete the payloads of"),
            tended.payloads_expired,
            "run",
            "",
        ),
        (
            tense("Deleted", "Would delete"),
            tended.hot_expired,
            "run",
            " from the hot tier",
        ),
        (
            tense("Deleted", "Would delete"),
            tended.cold_expired,
            "record",
            " from the cold tier",
        ),
        (
            tense("Erased", "Would erase"),
            tended.erased,
            "run",
            ", as the ledger says",
        ),
        (
            tense("Pinned", "Would pin"),
            tended.pinned_by_rule,
            "run",
            " by rule",
        ),
        (
            tense("Moved", "Would move"),
            tended.moved_to_pinned,
            "pinned run",
            " out of the hot tier's folder",
        ),
    ];
    lines
        .into_iter()
        .filter(|it| it.1 > 0)
        .try_for_each(|(verb, amount, noun, rest)| {
            writeln!(out, "{verb} {}{rest}.", count(amount, noun))
        })?;
    match tended.bytes_freed {
        0 if is_dry => writeln!(out, "Nothing would be deleted.")?,
        0 => {}
        freed => writeln!(
            out,
            "{} about {}.",
            tense("That freed", "That would free"),
            bytes(freed)
        )?,
    }
    if tended.checkpoint_copied {
        writeln!(out, "Copied the ledger's checkpoint.")?;
    }
    if is_dry {
        Ok(())
    } else {
        writeln!(out, "{}", accounts(records))
    }
}
