use std::io::{self, Write};

use untaken_server::{Maintained, RotateKey, Upkeep};
use untaken_store::Access;
use untaken_wording::retention::accounts;

use crate::error::Result;
use crate::location::Location;
use crate::terminal::{BOLD, bytes, count, inert, note, number, print_json, stdout, table};

#[derive(clap::Args)]
pub(crate) struct Maintain {
    /// Report what this configuration would keep and delete, and delete nothing
    #[arg(long)]
    dry_run: bool,
    /// Replace the encryption key, and do nothing else
    #[arg(long, conflicts_with_all = ["dry_run", "json"])]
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
        let options = self.location.options()?;
        let (keeping, actions) = (options.keeping.clone(), options.rules.actions.clone());
        let request = untaken_server::Maintain {
            dry_run: self.dry_run,
            keeping,
            actions,
            every_tenant: self.location.tenant.is_none(),
        };
        let maintained = if self.dry_run {
            self.location.ask(request)?
        } else {
            let is_new = self.location.must_hold_store().is_err();
            let is_given = self.location.is_given_config();
            let is_configured = is_given && !(request.keeping.is_empty() && request.actions.is_none());
            // The store has one configuration, and what was meant for one tenant must not reach the others.
            let is_for_one = is_given && !request.every_tenant;
            let backend = if is_for_one {
                self.location.open(Access::Write)
            } else {
                self.location.open_with(Access::Write, options)
            }?;
            let maintained = backend.ask(request)?;
            if is_new {
                note(&format!("{} held no store, so a new one was made", self.location.folder()?.display()));
            } else if is_configured && (is_for_one || backend.url().is_some()) {
                note("that configuration applied to this pass alone; the store keeps its own");
            }
            maintained
        };
        if self.json {
            return Ok(print_json(&maintained)?);
        }
        let (Maintained { settled, own, other_tenants }, mut out) = (maintained, stdout());
        if let Some(settled) = settled.filter(|_| !self.dry_run) {
            writeln!(
                out,
                "Settled {} and merged {}.",
                count(settled.runs, "run"),
                count(settled.merged_segments, "segment")
            )?;
        }
        if own.records.received > 0 || other_tenants.is_empty() {
            tell(&own, self.dry_run, &mut out)?;
        }
        for (tenant, upkeep) in other_tenants {
            writeln!(out, "\n{BOLD}Tenant {tenant}{BOLD:#}").and_then(|()| tell(&upkeep, self.dry_run, &mut out))?;
        }
        Ok(out.flush()?)
    }
}

fn tell(Upkeep { tended, records }: &Upkeep, is_dry: bool, out: &mut impl Write) -> io::Result<()> {
    let tense = |did, would| if is_dry { would } else { did };
    if !tended.verdicts.is_empty() {
        let kept: u64 = tended.verdicts.iter().filter(|(verdict, _)| verdict.is_kept()).map(|(_, runs)| runs).sum();
        writeln!(
            out,
            "{} {} of {}:",
            tense("Sampling kept", "Sampling would keep"),
            number(kept),
            count(tended.verdicts.values().sum::<u64>(), "run")
        )?;
        let rows = tended.verdicts.iter().map(|(it, runs)| {
            [number(*runs), if it.is_kept() { "kept" } else { "dropped" }.into(), it.meaning().into()]
        });
        table(&["runs", "", "because"], rows).lines().try_for_each(|line| writeln!(out, "  {line}"))?;
    }
    let lines = [
        (tense("Thinned", "Would thin"), tended.thinned_spans, "routine span", ""),
        (tense("Deleted the payloads of", "Would delete the payloads of"), tended.payloads_expired, "run", ""),
        (tense("Deleted", "Would delete"), tended.hot_expired, "run", " from the hot tier"),
        (tense("Deleted", "Would delete"), tended.cold_expired, "record", " from the cold tier"),
        (tense("Erased", "Would erase"), tended.erased, "run", ", as the ledger says"),
        (tense("Pinned", "Would pin"), tended.pinned_by_rule, "run", " by rule"),
        (tense("Moved", "Would move"), tended.moved_to_pinned, "pinned run", " out of the hot tier's folder"),
    ];
    lines
        .into_iter()
        .filter(|it| it.1 > 0)
        .try_for_each(|(verb, amount, noun, rest)| writeln!(out, "{verb} {}{rest}.", count(amount, noun)))?;
    match tended.bytes_freed {
        0 if is_dry => writeln!(out, "Nothing would be deleted.")?,
        0 => {}
        freed => writeln!(out, "{} about {}.", tense("That freed", "That would free"), bytes(freed))?,
    }
    if tended.checkpoint_copied {
        writeln!(out, "Copied the ledger's checkpoint.")?;
    }
    if is_dry { Ok(()) } else { writeln!(out, "{}", accounts(records)) }
}
