//! Reads runs as a conversation, and notes each reading in the ledger once.
//!
//! A long conversation is loaded in many requests. The first one is noted, and is given a ticket.
//! A later request is not noted if it shows a ticket that was issued recently, to the same
//! requester, for the same runs. Nothing is cached, so erasure and expiry apply to the next request.

use untaken_assembly::content::{self, ConversationBuilder};
use untaken_conversation::{Conversation, Exchange, MissingPart};
use untaken_model::{RunId, SpanId, Tenant, Time};
use untaken_privacy::Keys;
use untaken_retention::RemovalReason;

use super::Engine;
use crate::error::{Error, Result};
use crate::format::PayloadReader;
use crate::ledger_entry::{Event, Requester};

/// How long one entry of the ledger covers a reading.
const TICKET_LIFETIME_NS: i64 = 3_600_000_000_000;

/// What someone has opened.
pub struct Reading<'a> {
    /// The run that was asked for.
    pub run_id: RunId,
    /// All the runs that the reading may load, including `run_id`.
    pub run_ids: &'a [RunId],
    pub requester: &'a Requester,
    /// The ticket from an earlier request of the same reading.
    pub ticket: Option<&'a str>,
}

impl Engine {
    /// Returns the conversation of `run_ids`, which are some of the reading's runs, and the ticket
    /// for its next request. A reading of one run fails if that run's payloads have gone.
    pub fn read_conversation(
        &self,
        tenant: &Tenant,
        run_ids: &[RunId],
        reading: &Reading<'_>,
    ) -> Result<(Conversation, String)> {
        let _guard = self.storage.collector.begin_read();
        // A tenant without keys has never written anything.
        let Some(keys) = self.keyring.get(tenant)? else {
            return Err(Error::NoSuchRun(reading.run_id.to_string()));
        };
        let rules = self.settings.rules();

        let mut builder = ConversationBuilder::new(&rules, &keys);
        if run_ids.first() != reading.run_ids.first() {
            builder.leave_out_earlier_runs();
        }
        let mut reader = PayloadReader::new(&self.storage.objects, &keys);
        // Each run is read twice, so that only one is in memory at a time.
        if run_ids.len() > 1 {
            for &run_id in run_ids {
                if let Ok(records) = self.read_payloads(tenant, &mut reader, run_id) {
                    builder.notice_run(&records);
                }
            }
        }
        for &run_id in run_ids {
            match self.read_payloads(tenant, &mut reader, run_id) {
                Ok(records) => builder.add_run(run_id, &records),
                Err(Error::PayloadsGone(_, reason)) if reading.run_ids.len() > 1 => {
                    builder.add_missing_run(run_id, missing_part(reason));
                }
                Err(error) => return Err(error),
            }
        }
        let ticket = self.note_reading(tenant, &keys, reading)?;
        Ok((builder.finish(), ticket))
    }

    /// Some model calls of the run that the reading opened, as a part of that reading.
    pub fn read_exchanges_in(
        &self,
        tenant: &Tenant,
        reading: &Reading<'_>,
        span_ids: &[SpanId],
    ) -> Result<Vec<Exchange>> {
        let _guard = self.storage.collector.begin_read();
        let Some(keys) = self.keyring.get(tenant)? else {
            return Err(Error::NoSuchRun(reading.run_id.to_string()));
        };
        let mut reader = PayloadReader::new(&self.storage.objects, &keys);
        let records = match self.read_payloads(tenant, &mut reader, reading.run_id) {
            // The session's other runs can still be read.
            Err(Error::PayloadsGone(..)) => return Ok(Vec::new()),
            records => records?,
        };
        self.note_reading(tenant, &keys, reading)?;
        Ok(content::exchanges(
            &records,
            &self.settings.rules(),
            Some(span_ids),
        ))
    }

    /// Whether a run's payloads are kept and have content. This discloses none, so it is not noted.
    pub fn has_conversation(&self, tenant: &Tenant, run_id: RunId) -> Result<bool> {
        let _guard = self.storage.collector.begin_read();
        let Some(keys) = self.keyring.get_if_available(tenant)? else {
            return Ok(false);
        };
        let mut reader = PayloadReader::new(&self.storage.objects, &keys);
        match self.read_payloads(tenant, &mut reader, run_id) {
            Ok(records) => Ok(content::has_content(
                &records,
                &self.settings.rules(),
                &keys,
            )),
            Err(Error::PayloadsGone(..)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Notes the reading, unless its ticket shows that this has been done. Returns its ticket.
    fn note_reading(&self, tenant: &Tenant, keys: &Keys, reading: &Reading<'_>) -> Result<String> {
        if let Some(ticket) = reading.ticket
            && reading.is_covered_by(ticket, keys)
        {
            return Ok(ticket.to_owned());
        }
        let mut other_runs = reading.run_ids.to_vec();
        other_runs.retain(|&run_id| run_id != reading.run_id);
        let event = Event::RawRead {
            run_id: reading.run_id,
            other_runs: (!other_runs.is_empty()).then_some(other_runs),
        };
        self.ledger.record(tenant, reading.requester, [event])?;
        Ok(reading.ticket_issued_at(reading.requester.at, keys))
    }
}

impl Reading<'_> {
    fn is_covered_by(&self, ticket: &str, keys: &Keys) -> bool {
        let issued_at = ticket
            .split_once('-')
            .and_then(|(time, _signature)| i64::from_str_radix(time, 16).ok());
        let Some(issued_at) = issued_at else {
            return false;
        };
        let age = self.requester.at.0.saturating_sub(issued_at);
        // The clocks of a fleet's nodes may differ, so a ticket can seem to be from the future.
        age.saturating_abs() < TICKET_LIFETIME_NS
            && is_same_secret(ticket, &self.ticket_issued_at(Time(issued_at), keys))
    }

    fn ticket_issued_at(&self, time: Time, keys: &Keys) -> String {
        let mut terms = format!("{}\n{}\n", time.0, self.requester.by).into_bytes();
        for run_id in self.run_ids {
            terms.extend(run_id.0);
        }
        format!("{:x}-{}", time.0, keys.sign_ticket(&terms))
    }
}

/// Hashes are compared in constant time.
fn is_same_secret(left: &str, right: &str) -> bool {
    blake3::hash(left.as_bytes()) == blake3::hash(right.as_bytes())
}

fn missing_part(reason: RemovalReason) -> MissingPart {
    match reason {
        RemovalReason::Expired => MissingPart::Expired,
        RemovalReason::Erased => MissingPart::Erased,
        RemovalReason::SampledOut | RemovalReason::NoAgent => MissingPart::SampledOut,
    }
}
