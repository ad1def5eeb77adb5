//! Access tokens. Only their hashes are kept.

use serde::{Deserialize, Serialize};
use untaken_model::{Tenant, Text, Time};
use untaken_vocabulary::closed_set;

use crate::catalog::{Connection, execute, from_json, select, to_json};
use crate::error::{Error, Result};
use crate::ledger::{Asked, Event, Notes};
use crate::{Store, objects};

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

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Token {
    /// The start of the hash. The ledger knows a token by this alone.
    pub id: Text,
    pub name: Option<Text>,
    /// The first takes the records that name none.
    pub tenants: Vec<Tenant>,
    pub scopes: Vec<Scope>,
    pub made_at: Time,
    pub revoked_at: Option<Time>,
}

impl Token {
    /// Raw payloads and names are never implied.
    pub fn allows(&self, scope: Scope) -> bool {
        let implies = |&own: &Scope| {
            own == scope
                || scope == Scope::Read && own != Scope::Ingest
                || own == Scope::Admin && matches!(scope, Scope::Ingest | Scope::Note)
        };
        self.scopes.iter().any(implies)
    }
}

/// A secret has 256 random bits, so a fast hash is enough, and so is a look-up that is not in constant time.
pub(crate) type Tokens = foldhash::HashMap<[u8; 32], Token>;

pub(crate) fn load(catalog: &Connection) -> Result<Tokens> {
    let all = select(catalog, "SELECT hash, token FROM tokens", (), |row| {
        Ok((row.get(0)?, from_json(row, 1)?))
    })?;
    Ok(all.into_iter().collect())
}

fn save(catalog: &Connection, hash: [u8; 32], token: &Token) -> Result<()> {
    let sql =
        "INSERT INTO tokens VALUES (?, ?) ON CONFLICT (hash) DO UPDATE SET token = excluded.token";
    execute(catalog, sql, (hash, to_json(token)?))
}

pub(crate) fn revoke(catalog: &Connection, id: &str, at: Time) -> Result<()> {
    let mut meant = load(catalog)?
        .into_iter()
        .filter(|(_, token)| token.id == id);
    meant.try_for_each(|(hash, token)| {
        save(
            catalog,
            hash,
            &Token {
                revoked_at: Some(at),
                ..token
            },
        )
    })
}

pub fn new_secret() -> Result<String> {
    Ok(format!("untaken_{}", hex::encode(objects::random::<32>()?)))
}

impl Store {
    /// Revoked ones too, the oldest first.
    pub fn tokens(&self) -> Vec<Token> {
        let mut all = Vec::from_iter(self.tokens.read().values().cloned());
        all.sort_by(|a, b| (a.made_at, &a.id).cmp(&(b.made_at, &b.id)));
        all
    }

    /// Once one has been made this stays true, so that revoking the last does not open the server.
    pub fn has_tokens(&self) -> bool {
        !self.tokens.read().is_empty()
    }

    pub fn token(&self, secret: &str) -> Option<Token> {
        self.tokens
            .read()
            .get(blake3::hash(secret.as_bytes()).as_bytes())
            .filter(|it| it.revoked_at.is_none())
            .cloned()
    }

    /// Also returns its secret.
    pub fn make_token(
        &self,
        name: Option<Text>,
        tenants: Vec<Tenant>,
        scopes: Vec<Scope>,
        asked: &Asked,
    ) -> Result<(Token, String)> {
        if tenants.is_empty()
            || scopes.is_empty()
            || tenants.len() > 1 && scopes.iter().any(|&it| it != Scope::Ingest)
        {
            return Err(Error::Refused(
                "a token has a scope and one tenant; only one that is for ingest alone may have several".into(),
            ));
        }
        let secret = new_secret()?;
        let hash = *blake3::hash(secret.as_bytes()).as_bytes();
        let token = Token {
            id: hex::encode(&hash[..6]).into(),
            name,
            tenants,
            scopes,
            made_at: asked.at,
            revoked_at: None,
        };
        let event = Event::TokenMade {
            token: token.id.clone(),
            scopes: token
                .scopes
                .iter()
                .map(|it| it.to_string().into())
                .collect(),
        };
        self.save_token(hash, &token, event, asked)
            .map(|()| (token, secret))
    }

    /// `id` may also be the name of one token that is in force. Only those that `is_own` takes are seen.
    pub fn revoke_token(
        &self,
        id: &str,
        is_own: impl Fn(&Token) -> bool,
        asked: &Asked,
    ) -> Result<Token> {
        let is_meant = |it: &Token| {
            is_own(it) && it.revoked_at.is_none() && (it.id == id || it.name.as_deref() == Some(id))
        };
        let found = Vec::from_iter(
            self.tokens
                .read()
                .iter()
                .filter(|(_, it)| is_meant(it))
                .map(|(hash, it)| (*hash, it.clone())),
        );
        let Ok([(hash, token)]) = <[_; 1]>::try_from(found) else {
            return Err(Error::Refused(
                "that is not the id of a token in force, nor the name of just one; `untaken token list` has them"
                    .into(),
            ));
        };
        let token = Token {
            revoked_at: Some(asked.at),
            ..token
        };
        self.save_token(
            hash,
            &token,
            Event::TokenRevoked {
                token: token.id.clone(),
            },
            asked,
        )
        .map(|()| token)
    }

    fn save_token(&self, hash: [u8; 32], token: &Token, event: Event, asked: &Asked) -> Result<()> {
        let mut notes = Notes::at(asked.at);
        notes.add(Some(asked), event);
        self.catalog.write(|it| {
            save(it, hash, token)?;
            token
                .tenants
                .iter()
                .try_for_each(|tenant| notes.post(it, tenant))
        })?;
        token
            .tenants
            .iter()
            .for_each(|tenant| self.try_flush_ledger(tenant));
        let _latest = self.loading.lock();
        self.tokens.write().insert(hash, token.clone());
        if self.fleet.is_some() {
            // So that the next request finds the other nodes caught up.
            std::thread::sleep(2 * crate::CATCH_UP);
        }
        Ok(())
    }

    pub(crate) fn reload_tokens(&self) -> Result<()> {
        let _latest = self.loading.lock();
        self.catalog
            .read(load)
            .map(|all| *self.tokens.write() = all)
    }
}
