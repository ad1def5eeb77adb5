//! Access tokens. Only the hashes of their secrets are stored.
//!
//! A secret has 256 random bits. So a fast hash is enough, and the look-up need not take constant
//! time.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use untaken_model::{Tenant, Text};

use crate::catalog::tokens::{self, Scope, SecretHash, Token};
use crate::error::{Refusal, Result};
use crate::ledger_entry::{Event, Outbox, Requester};
use crate::random;
use crate::storage::Storage;

pub fn new_secret() -> Result<String> {
    Ok(format!("untaken_{}", hex::encode(random::bytes::<32>()?)))
}

fn hash_secret(secret: &str) -> SecretHash {
    blake3::hash(secret.as_bytes()).into()
}

pub struct NewToken {
    pub name: Option<Text>,
    /// Only a token whose sole scope is `ingest` may have more than one.
    pub tenants: Vec<Tenant>,
    pub scopes: Vec<Scope>,
}

impl NewToken {
    fn is_valid(&self) -> bool {
        if self.tenants.is_empty() || self.scopes.is_empty() {
            return false;
        }
        let is_ingest_only = self.scopes.iter().all(|&scope| scope == Scope::Ingest);
        self.tenants.len() == 1 || is_ingest_only
    }
}

/// Keeps all tokens in memory, so that checking a request needs no query.
pub struct Tokens {
    storage: Arc<Storage>,
    by_hash: RwLock<HashMap<SecretHash, Token>>,
    /// Held from reading the catalog until `by_hash` has been replaced, so that an older reading
    /// never replaces a newer one.
    refreshing: Mutex<()>,
}

impl Tokens {
    /// Call [`Tokens::reload`] before using it.
    pub(crate) fn new(storage: Arc<Storage>) -> Self {
        Self {
            storage,
            by_hash: RwLock::default(),
            refreshing: Mutex::default(),
        }
    }

    /// All tokens, including the revoked ones, with the oldest first.
    pub fn list(&self) -> Vec<Token> {
        let mut tokens: Vec<Token> = self.by_hash.read().values().cloned().collect();
        tokens.sort_by_key(|token| (token.made_at, token.id.clone()));
        tokens
    }

    /// Revoked tokens count too, so that revoking the last one does not open the server to everyone.
    pub fn any_exist(&self) -> bool {
        !self.by_hash.read().is_empty()
    }

    /// The token that has this secret, unless it has been revoked.
    pub fn authenticate(&self, secret: &str) -> Option<Token> {
        let tokens = self.by_hash.read();
        tokens
            .get(&hash_secret(secret))
            .filter(|token| token.revoked_at.is_none())
            .cloned()
    }

    pub(crate) fn reload(&self) -> Result<()> {
        let _refreshing = self.refreshing.lock();
        let loaded = self.storage.catalog.read(tokens::load)?;
        *self.by_hash.write() = loaded;
        Ok(())
    }

    /// Returns the token and its secret.
    pub(crate) fn create(&self, new: NewToken, requester: &Requester) -> Result<(Token, String)> {
        if !new.is_valid() {
            return Err(Refusal::TokenShape.into());
        }
        let secret = new_secret()?;
        let hash = hash_secret(&secret);
        let token = Token {
            id: hex::encode(&hash[..6]).into(),
            name: new.name,
            tenants: new.tenants,
            scopes: new.scopes,
            made_at: requester.at,
            revoked_at: None,
        };
        let scopes = token
            .scopes
            .iter()
            .map(|scope| scope.to_string().into())
            .collect();
        self.save(
            hash,
            &token,
            Event::TokenMade {
                token: token.id.clone(),
                scopes,
            },
            requester,
        )?;
        Ok((token, secret))
    }

    /// Fails unless exactly one token in force has this id or name, among those that `may_revoke`
    /// accepts.
    pub(crate) fn revoke(
        &self,
        id_or_name: &str,
        may_revoke: impl Fn(&Token) -> bool,
        requester: &Requester,
    ) -> Result<Token> {
        let mut matches = Vec::new();
        for (hash, token) in self.by_hash.read().iter() {
            let is_named = token.id == id_or_name || token.name.as_deref() == Some(id_or_name);
            if is_named && token.revoked_at.is_none() && may_revoke(token) {
                matches.push((*hash, token.clone()));
            }
        }
        let [(hash, token)] = &matches[..] else {
            return Err(Refusal::NoSuchToken.into());
        };
        let revoked = Token {
            revoked_at: Some(requester.at),
            ..token.clone()
        };
        self.save(
            *hash,
            &revoked,
            Event::TokenRevoked {
                token: token.id.clone(),
            },
            requester,
        )?;
        Ok(revoked)
    }

    fn save(
        &self,
        hash: SecretHash,
        token: &Token,
        event: Event,
        requester: &Requester,
    ) -> Result<()> {
        let mut outbox = Outbox::new(requester.at);
        outbox.add_by(requester, event);
        self.storage.catalog.write(|tx| {
            tokens::save(tx, &hash, token)?;
            for tenant in &token.tenants {
                outbox.post(tx, tenant)?;
            }
            Ok(())
        })?;
        let _refreshing = self.refreshing.lock();
        self.by_hash.write().insert(hash, token.clone());
        Ok(())
    }
}
