//! What the ledger notes. Each entry is a line of JSON, and a stored format. None holds personal data.

use std::collections::BTreeMap;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use untaken_ledger::Hash;
use untaken_model::*;
use untaken_privacy::Keys;

use crate::catalog::{Connection, execute, gone};
use crate::error::Result;
use crate::pins::{self, Pin, StoredPin};

/// Who asks for something that the ledger notes, and when.
#[derive(Clone)]
pub struct Asked {
    /// A token's id, or `folder`.
    pub by: Text,
    pub at: Time,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Event {
    Policy {
        run_id: RunId,
        span_id: SpanId,
        action: Option<Text>,
        outcome: PolicyOutcome,
        policy_version: Option<Text>,
        mode: Option<PolicyMode>,
        record: Option<Text>,
    },
    /// `approver` is a commitment to the name.
    Approval {
        run_id: RunId,
        span_id: SpanId,
        action: Option<Text>,
        outcome: ApprovalStatus,
        reference: Option<Text>,
        approver: Option<String>,
    },
    /// From the policy engine's own log.
    Opa {
        run_id: Option<RunId>,
        span_id: Option<SpanId>,
        record: Text,
        path: Option<Text>,
        outcome: Option<PolicyOutcome>,
        policy_version: Option<Text>,
        decided_at: Option<Time>,
    },
    /// `facts` is the root of a tree with a leaf for each run, and `tables` has each file's BLAKE3.
    Cold {
        file: String,
        runs: u64,
        facts: Hash,
        tables: BTreeMap<String, String>,
    },
    /// A file goes with the last of its records.
    ColdExpired {
        file: String,
        records: u64,
        retention: String,
    },
    /// A repair gave up the run's `spans`, `payloads`, `rows` or `cold` record.
    Lost {
        run_id: RunId,
        part: Text,
    },
    /// A repair made its rows again, under the configuration of that day.
    Rebuilt {
        run_id: RunId,
    },
    Restore {
        run_id: RunId,
    },
    Pin {
        run_id: RunId,
        payloads: Option<bool>,
        hold: Option<bool>,
        until: Option<Time>,
    },
    Unpin {
        run_id: RunId,
    },
    /// `subject` is a commitment to the person or the conversation, whose salt was given to the asker and not kept.
    Erasure {
        run_id: RunId,
        subject: Option<String>,
    },
    RawRead {
        run_id: RunId,
    },
    NamesRead {
        run_id: Option<RunId>,
        route: Text,
    },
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

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    at: Time,
    #[serde(flatten)]
    pub(crate) event: Event,
    pub(crate) by: Option<Text>,
}

impl Entry {
    pub(crate) fn parse(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok()
    }

    /// Does again what it notes, if a catalog from a backup must not be without that.
    pub(super) fn redo(&self, catalog: &Connection, tenant: &Tenant) -> Result<()> {
        match self.event {
            Event::Erasure { run_id, .. } => gone::erase(catalog, tenant, run_id),
            Event::Pin {
                run_id,
                payloads,
                hold,
                until,
            } if self.by.is_some() => Pin {
                run_id,
                payloads: payloads.is_some(),
                hold: hold.is_some(),
                until,
                rule: None,
            }
            .save(catalog, tenant),
            Event::Unpin { run_id } => pins::remove(catalog, tenant, run_id).map(drop),
            Event::TokenRevoked { ref token } => crate::tokens::revoke(catalog, token, self.at),
            _ => Ok(()),
        }
    }
}

/// Says nothing of `value` to anyone who lacks the salt.
pub(crate) fn commitment(salt: &str, value: &str) -> String {
    Hash::of_leaf([salt, value].concat().as_bytes()).into()
}

pub(super) fn row(line: &[u8], number: i64) -> (Option<RunId>, LedgerRow) {
    let entry: Value = serde_json::from_slice(line).unwrap_or_default();
    let text = |name| entry[name].as_str().map(Text::from);
    let row = LedgerRow {
        line: number,
        noted_at: Time::deserialize(&entry["at"]).ok(),
        kind: text("kind"),
        span_id: text("span_id").and_then(|id| SpanId::from_hex(&id)),
        outcome: text("outcome"),
        policy_version: text("policy_version"),
        asked_by: text("by"),
        entry: Text::from_utf8_lossy(line),
    };
    (text("run_id").and_then(|id| RunId::from_hex(&id)), row)
}

/// Entries on their way to the catalog.
pub(crate) struct Notes {
    at: Time,
    entries: Vec<String>,
}

/// A label that holds a pseudonym is left out, since the ledger is never erased.
fn plain(label: Option<&Text>) -> Option<Text> {
    label.filter(|it| !it.contains('<')).cloned()
}

fn governance(run: &Run, keys: &Keys) -> Vec<Event> {
    let run_id = run.run_id;
    let of_actions = run.actions.iter().filter_map(|it| {
        let (action, policy_version, record) = (
            plain(Some(&it.name)),
            plain(it.policy_version.as_ref()),
            plain(it.policy_record.as_ref()),
        );
        Some(Event::Policy {
            run_id,
            span_id: it.span_id,
            action,
            outcome: it.policy_outcome?,
            policy_version,
            mode: it.policy_mode,
            record,
        })
    });
    let of_decisions = run.decisions.iter().filter_map(|it| {
        let policy_version = plain(it.policy_version.as_ref());
        Some(Event::Policy {
            run_id,
            span_id: it.decision_id,
            action: None,
            outcome: it.policy_outcome?,
            policy_version,
            mode: it.policy_mode,
            record: None,
        })
    });
    let approvals = run.approvals.iter().map(|it| {
        let approver = it
            .approver
            .as_ref()
            .and_then(|it| keys.reveal(&it.0))
            .map(|name| commitment(&keys.salt(run_id), &name));
        Event::Approval {
            run_id,
            span_id: it.span_id,
            action: plain(it.action.as_ref()),
            outcome: it.status,
            reference: plain(it.approval_ref.as_ref()),
            approver,
        }
    });
    of_actions.chain(of_decisions).chain(approvals).collect()
}

impl Notes {
    pub(crate) fn at(at: Time) -> Self {
        Self {
            at,
            entries: Vec::new(),
        }
    }

    pub(crate) fn add(&mut self, asked: Option<&Asked>, event: Event) {
        let mut entry = serde_json::json!(Entry {
            at: self.at,
            event,
            by: asked.map(|it| it.by.clone())
        });
        entry
            .as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|_, value| !value.is_null()));
        self.entries.push(entry.to_string());
    }

    /// The policy outcomes and approvals that a version has and the one before it had not.
    pub(crate) fn of_run(&mut self, before: Option<&Run>, run: &Run, keys: &Keys) {
        let noted: HashSet<_> = before
            .into_iter()
            .flat_map(|before| governance(before, keys))
            .collect();
        governance(run, keys)
            .into_iter()
            .filter(|event| !noted.contains(event))
            .for_each(|event| self.add(None, event));
    }

    pub(crate) fn post(&self, catalog: &Connection, tenant: &Tenant) -> Result<()> {
        self.entries.iter().try_for_each(|entry| {
            execute(
                catalog,
                "INSERT INTO outbox (tenant, entry) VALUES (?, ?)",
                [tenant.as_str(), entry],
            )
        })
    }
}
