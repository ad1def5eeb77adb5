//! Who is asking, and what they may do.

use untaken_model::{Tenant, Text};
use untaken_store::{Scope, Token};

use crate::Failure;

#[derive(Clone)]
pub enum Caller {
    /// Whoever can read the data folder.
    Folder,
    /// Whoever has the link that the server printed, until the first token is made.
    Link,
    /// Anyone else on loopback, until the first token is made.
    Anyone,
    Token(Token),
}

impl Caller {
    pub fn token(&self) -> Option<&Token> {
        match self {
            Self::Token(token) => Some(token),
            Self::Folder | Self::Link | Self::Anyone => None,
        }
    }

    pub(crate) fn is_token(&self) -> bool {
        self.token().is_some()
    }

    pub(crate) fn holds_folder(&self) -> bool {
        matches!(self, Self::Folder)
    }

    pub fn allows(&self, scope: Scope) -> bool {
        match self {
            Self::Folder | Self::Link => true,
            Self::Anyone => !matches!(scope, Scope::Raw | Scope::Admin),
            Self::Token(token) => token.allows(scope),
        }
    }

    pub fn require_scope(&self, scope: Scope) -> Result<(), Failure> {
        if self.allows(scope) {
            return Ok(());
        }
        if matches!(self, Self::Anyone) {
            return Err(Failure::forbidden(
                "this needs the link that `untaken open` prints. A program can send that link's token as `Authorization: Bearer TOKEN`",
            ));
        }
        Err(Failure::forbidden(format!(
            "the token lacks the scope `{scope}`"
        )))
    }

    /// Only a token is limited to some tenants.
    pub fn has_tenant(&self, tenant: &Tenant) -> bool {
        self.token()
            .is_none_or(|token| token.tenants.contains(tenant))
    }

    /// The name under which the ledger and notes record this caller.
    pub fn ledger_name(&self) -> Text {
        match self {
            Self::Folder => "folder".into(),
            Self::Link => "link".into(),
            Self::Anyone => "loopback".into(),
            Self::Token(token) => token.id.clone(),
        }
    }
}
