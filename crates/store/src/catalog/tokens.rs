//! The table `tokens`: each access token, under the hash of its secret.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use untaken_model::{Tenant, Text, Time};
use untaken_vocabulary::closed_set;

use super::sql::{Transaction, to_json};
use crate::error::Result;

closed_set! {
    Scope {
        Ingest = "ingest",
        Read = "read",
        Note = "note",
        Raw = "raw",
        Audit = "audit",
        Admin = "admin",
    }
}

impl Scope {
    /// No other scope implies `raw` or `audit`, which show payloads and people's names.
    fn implies(self, other: Self) -> bool {
        match other {
            Self::Read => self != Self::Ingest,
            Self::Ingest | Self::Note => self == other || self == Self::Admin,
            Self::Raw | Self::Audit | Self::Admin => self == other,
        }
    }
}

// The catalog stores this type's JSON.
/// An access token, without its secret.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Token {
    /// The start of the secret's hash. The ledger identifies a token by this alone.
    pub id: Text,
    pub name: Option<Text>,
    /// Records that name no tenant go to the first of these.
    pub tenants: Vec<Tenant>,
    pub scopes: Vec<Scope>,
    pub made_at: Time,
    pub revoked_at: Option<Time>,
}

impl Token {
    pub fn allows(&self, scope: Scope) -> bool {
        self.scopes.iter().any(|granted| granted.implies(scope))
    }
}

pub(crate) type SecretHash = [u8; 32];

/// Includes the revoked tokens.
pub(crate) fn load(tx: &dyn Transaction) -> Result<HashMap<SecretHash, Token>> {
    let rows = tx.rows("SELECT hash, token FROM tokens", &[], |row| {
        Ok((row.get("hash")?, row.json("token")?))
    })?;
    Ok(rows.into_iter().collect())
}

pub(crate) fn save(tx: &dyn Transaction, hash: &SecretHash, token: &Token) -> Result<()> {
    let sql =
        "INSERT INTO tokens VALUES (?, ?) ON CONFLICT (hash) DO UPDATE SET token = excluded.token";
    tx.execute(sql, &[hash, &to_json(token)?])
}

pub(crate) fn revoke(tx: &dyn Transaction, token_id: &str, revoked_at: Time) -> Result<()> {
    for (hash, mut token) in load(tx)? {
        if token.id == token_id {
            token.revoked_at = Some(revoked_at);
            save(tx, &hash, &token)?;
        }
    }
    Ok(())
}
