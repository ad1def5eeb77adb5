//! Who may read what: the keys that encrypt content, and the tokens that the server accepts.

mod key_file;
mod keyring;
mod tokens;

pub use self::keyring::Keyring;
pub use self::tokens::{NewToken, Tokens, new_secret};
pub use crate::catalog::tokens::{Scope, Token};
