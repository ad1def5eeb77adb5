//! What the ledger records. Each entry is one line of JSON, which is a stored format.
//!
//! The ledger is never erased, so no entry holds personal data. Where an entry must name a person,
//! it holds a [`commitment`] to the name.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use untaken_ledger::Hash;
use untaken_model::{ApprovalStatus, PolicyMode, PolicyOutcome, RunId, SpanId, Tenant, Text, Time};
use untaken_retention::Pin;

use crate::catalog::{self, Transaction};
use crate::error::Result;

/// Who asks for something that the ledger records, and when.
#[derive(Clone)]
pub struct Requester {
    /// A token's id, or `folder` for someone who has access to the data folder.
    pub by: Text,
    pub at: Time,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Event {
    /// A policy's outcome, as the agent reported it.
    Policy {
        run_id: RunId,
        span_id: SpanId,
        action: Option<Text>,
        outcome: PolicyOutcome,
        policy_version: Option<Text>,
        mode: Option<PolicyMode>,
        record: Option<Text>,
    },
    Approval {
        run_id: RunId,
        span_id: SpanId,
        action: Option<Text>,
        outcome: ApprovalStatus,
        reference: Option<Text>,
        /// A commitment to the approver's name.
        approver: Option<String>,
    },
    /// A decision from the policy engine's own log.
    Opa {
        run_id: Option<RunId>,
        span_id: Option<SpanId>,
        record: Text,
        path: Option<Text>,
        outcome: Option<PolicyOutcome>,
        policy_version: Option<Text>,
        decided_at: Option<Time>,
    },
    /// A cold segment was written.
    Cold {
        /// The segment's name.
        file: String,
        runs: u64,
        /// The root of a Merkle tree that has each run's ledger facts as a leaf.
        facts: Hash,
        /// The BLAKE3 hash of each table's file.
        tables: BTreeMap<String, String>,
    },
    /// Records of a cold segment expired, or held steps that have moved to another run of their
    /// trace. The segment is deleted with the last of them.
    ColdExpired {
        file: String,
        records: u64,
        retention: String,
    },
    /// A repair gave up on a part of the run: its `spans`, `payloads`, `rows` or `cold` record.
    Lost {
        run_id: RunId,
        part: Text,
    },
    /// A repair assembled the run's rows again, under the configuration of that day.
    Rebuilt {
        run_id: RunId,
    },
    /// The run was copied from the cold tier back to the hot one.
    Restore {
        run_id: RunId,
    },
    /// `payloads` and `hold` are either true or left out.
    Pin {
        run_id: RunId,
        payloads: Option<bool>,
        hold: Option<bool>,
        until: Option<Time>,
    },
    Unpin {
        run_id: RunId,
    },
    Erasure {
        run_id: RunId,
        /// A commitment to the person or the conversation. Only the requester was given its salt.
        subject: Option<String>,
    },
    /// Someone read the run's payloads.
    RawRead {
        run_id: RunId,
        /// The rest of the session's runs, if they were opened together with it.
        other_runs: Option<Vec<RunId>>,
    },
    /// Someone searched the text of the payloads. The words may be personal, so they are left out.
    TextSearch,
    /// Someone saw the first words of runs in a list. It stands for the next ten minutes too.
    FirstWordsRead,
    /// Someone was about to send the run's prompts to a model.
    ModelSend {
        run_id: RunId,
        host: Text,
        max_calls: u32,
    },
    /// Someone read the names of approvers and principals.
    NamesRead {
        run_id: Option<RunId>,
        route: Text,
    },
    /// Someone exported an evidence bundle.
    Export {
        runs: u64,
    },
    TokenMade {
        token: Text,
        scopes: Vec<Text>,
    },
    TokenRevoked {
        token: Text,
    },
    KeyRotated,
}

impl Event {
    pub(crate) fn of_pin(pin: &Pin) -> Self {
        Self::Pin {
            run_id: pin.run_id,
            payloads: pin.payloads.then_some(true),
            hold: pin.hold.then_some(true),
            until: pin.until,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) at: Time,
    #[serde(flatten)]
    pub(crate) event: Event,
    /// `None` if the store did this by itself.
    by: Option<Text>,
}

impl Entry {
    /// Returns `None` for a kind of entry that this release does not know.
    pub(crate) fn parse(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok()
    }

    /// The pin that the entry records, if a user made it. A rule's pin has no requester.
    pub(crate) fn user_pin(&self) -> Option<Pin> {
        match self.event {
            Event::Pin {
                run_id,
                payloads,
                hold,
                until,
            } if self.by.is_some() => Some(Pin {
                run_id,
                payloads: payloads.is_some(),
                hold: hold.is_some(),
                until,
                rule: None,
            }),
            _ => None,
        }
    }

    fn to_json(&self) -> String {
        let mut json = serde_json::json!(self);
        if let Some(fields) = json.as_object_mut() {
            fields.retain(|_name, value| !value.is_null());
        }
        json.to_string()
    }
}

/// A salted hash. Someone who has the salt can check a value against it, and nobody else learns
/// anything from it.
pub(crate) fn commitment(salt: &str, value: &str) -> String {
    Hash::of_leaf([salt, value].concat().as_bytes()).into()
}

/// New entries, to be posted in the same transaction as the change that they record. They wait in
/// the catalog until the ledger is flushed, so a crash neither loses nor repeats one.
pub(crate) struct Outbox {
    at: Time,
    entries: Vec<String>,
}

impl Outbox {
    pub(crate) fn new(at: Time) -> Self {
        Self {
            at,
            entries: Vec::new(),
        }
    }

    /// Adds an event that nobody asked for.
    pub(crate) fn add(&mut self, event: Event) {
        self.entries.push(
            Entry {
                at: self.at,
                event,
                by: None,
            }
            .to_json(),
        );
    }

    pub(crate) fn add_by(&mut self, requester: &Requester, event: Event) {
        let by = Some(requester.by.clone());
        self.entries.push(
            Entry {
                at: self.at,
                event,
                by,
            }
            .to_json(),
        );
    }

    pub(crate) fn post(&self, tx: &dyn Transaction, tenant: &Tenant) -> Result<()> {
        catalog::ledger::enqueue(tx, tenant, &self.entries)
    }
}
