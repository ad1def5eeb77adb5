//! Finds the runs that are about one person. An index can miss, so every payload that is still held is read too.

use std::collections::BTreeSet;

use untaken_codec::{Bundle, Records};
use untaken_model::{Run, RunId, Tenant};
use untaken_privacy::{Identifier, Keys};

use crate::Store;
use crate::archive::Archive;
use crate::catalog::{pending, segments};
use crate::error::{Error, Result};

/// Whether a run holds a value as someone's name or id, and not as a country or an amount.
fn is_identified(run: &Run, value: &str, identifier: &Identifier, keys: &Keys) -> bool {
    let mention = identifier.mention(keys);
    if run
        .mentions
        .iter()
        .any(|mentions| mentions.hashes.contains(&mention))
    {
        return true;
    }
    // The index of an earlier release does not say how a value was held, and the rows do.
    let person = keys.pseudonym(value);
    let name = person.replace("person", "name");
    let mut summaries = run
        .actions
        .iter()
        .flat_map(|action| [&action.args, &action.result_summary])
        .flatten();
    let mut entities = run.actions.iter().flat_map(|action| &action.entities);
    run.overview.user_id.as_ref() == Some(&person)
        || run
            .overview
            .session
            .as_ref()
            .is_some_and(|session| session.eq_ignore_ascii_case(value))
        || summaries.any(|summary| summary.contains(&name))
        || entities.any(|entity| {
            entity.ends_with(person.as_str()) || entity.rsplit(':').next() == Some(value)
        })
}

impl Store {
    /// `listed` are the runs that the search index has for the value.
    pub fn runs_of_person(
        &self,
        tenant: &Tenant,
        value: &str,
        listed: &[RunId],
    ) -> Result<BTreeSet<RunId>> {
        let identifier = Identifier::new(value).ok_or_else(|| {
            Error::Refused("name one person, by a value with a letter or a digit in it".into())
        })?;
        let mut found = BTreeSet::new();
        let Some(keys) = self.keys(tenant)? else {
            return Ok(found);
        };
        for &run_id in listed {
            if is_identified(&self.run(tenant, run_id)?, value, &identifier, &keys) {
                found.insert(run_id);
            }
        }
        let rules = self.rules();
        self.each_payload(tenant, &keys, |run_id, records| {
            if found.contains(&run_id)
                || !untaken_dialects::search::holds(&Records::new(records), &identifier)
            {
                return;
            }
            let run = || crate::advance::assemble(run_id, records, &rules, &keys);
            if identifier.is_distinctive()
                || run().is_some_and(|run| is_identified(&run, value, &identifier, &keys))
            {
                found.insert(run_id);
            }
        })?;
        Ok(found)
    }

    /// A run that has settled and has had more records since is shown once for each part.
    fn each_payload(
        &self,
        tenant: &Tenant,
        keys: &Keys,
        mut visit: impl FnMut(RunId, &Bundle),
    ) -> Result<()> {
        let _alone = self.alone()?;
        let mut archive = Archive::new(&self.objects, keys);
        for segment in self
            .catalog
            .read(|catalog| segments::all(catalog, tenant))?
        {
            let mut receipts = self
                .catalog
                .read(|catalog| segments::receipts_in(catalog, &segment.id))?;
            receipts.retain(|receipt| receipt.has_payloads);
            receipts.sort_by_key(|receipt| receipt.place.block_offset);
            for receipt in &receipts {
                visit(receipt.run_id, &archive.settled(Some(receipt))?);
            }
        }
        for chunks in self
            .catalog
            .read(|catalog| pending::by_run(catalog, tenant))?
        {
            visit(chunks[0].run_id, &archive.pending(&chunks)?);
        }
        Ok(())
    }
}
