//! The root key, which encrypts ("wraps") the keys of each tenant.
//!
//! Each tenant has one key for hashing and one for sealing, and they are stored wrapped. Rotating
//! the root key only wraps them again, so it changes no hash and no stored object.

use hex::FromHex;
use untaken_model::Tenant;

use crate::cipher::{Cipher, KeyBytes, KeyError};
use crate::keys::Keys;

const KEY_FILE_PREFIX: &str = "untaken-key-v1:";
const FINGERPRINT_BYTES: usize = 16;

/// The key that a store's key file holds.
pub struct RootKey(KeyBytes);

impl RootKey {
    pub fn generate() -> Result<Self, KeyError> {
        Ok(Self(random_bytes()?))
    }

    /// Parses the contents of a key file.
    pub fn from_file_text(text: &str) -> Result<Self, KeyError> {
        let Some(hex_digits) = text.trim().strip_prefix(KEY_FILE_PREFIX) else {
            return Err(KeyError::Malformed);
        };
        let key = KeyBytes::from_hex(hex_digits).map_err(|_| KeyError::Malformed)?;
        Ok(Self(key))
    }

    /// Returns the contents of a key file for this key.
    pub fn to_file_text(&self) -> String {
        format!("{KEY_FILE_PREFIX}{}\n", hex::encode(self.0))
    }

    /// Returns a hash that identifies this key without revealing it.
    pub fn fingerprint(&self) -> String {
        let hash = blake3::derive_key("untaken v1 root key fingerprint", &self.0);
        hex::encode(&hash[..FINGERPRINT_BYTES])
    }

    /// Makes the keys of a new tenant, and returns them wrapped, so that they are safe to store.
    ///
    /// The sealing key is random. The hashing key is derived from the root key, so that two stores
    /// that start with the same root key give a person the same pseudonym.
    pub fn wrap_new_keys(&self, tenant: &Tenant) -> Result<Vec<u8>, KeyError> {
        let key_material = [&self.0, tenant.as_str().as_bytes()].concat();
        let hashing_key = blake3::derive_key("untaken v1 first hashing key", &key_material);
        let sealing_key: KeyBytes = random_bytes()?;
        self.encrypt(tenant, &[hashing_key, sealing_key].concat())
    }

    /// Takes keys that this root key has wrapped, and returns the same keys wrapped by `new_root`.
    pub fn rewrap(
        &self,
        tenant: &Tenant,
        wrapped: &[u8],
        new_root: &Self,
    ) -> Result<Vec<u8>, KeyError> {
        let tenant_keys = self.decrypt(tenant, wrapped)?;
        new_root.encrypt(tenant, &tenant_keys)
    }

    /// Fails unless this root key wrapped the keys for this same tenant.
    pub fn unwrap_keys(&self, tenant: &Tenant, wrapped: &[u8]) -> Result<Keys, KeyError> {
        let tenant_keys = self.decrypt(tenant, wrapped)?;
        let (whole_keys, leftover) = tenant_keys.as_chunks();
        match whole_keys {
            [hashing_key, sealing_key] if leftover.is_empty() => {
                Ok(Keys::new(tenant.clone(), hashing_key, sealing_key))
            }
            _ => Err(KeyError::Malformed),
        }
    }

    fn encrypt(&self, tenant: &Tenant, tenant_keys: &[u8]) -> Result<Vec<u8>, KeyError> {
        let nonce = random_bytes()?;
        let cipher = Cipher::new(&self.0);
        Ok(cipher.encrypt_with_nonce_prefix(nonce, tenant.as_str().as_bytes(), tenant_keys))
    }

    fn decrypt(&self, tenant: &Tenant, wrapped: &[u8]) -> Result<Vec<u8>, KeyError> {
        Cipher::new(&self.0).decrypt_with_nonce_prefix(tenant.as_str().as_bytes(), wrapped)
    }
}

fn random_bytes<const N: usize>() -> Result<[u8; N], KeyError> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapped_keys_open_only_for_their_tenant_and_root_key() {
        let root = RootKey::generate().unwrap();
        let tenant = Tenant::new("acme");
        let wrapped = root.wrap_new_keys(&tenant).unwrap();

        let reloaded_root = RootKey::from_file_text(&root.to_file_text()).unwrap();
        assert!(reloaded_root.unwrap_keys(&tenant, &wrapped).is_ok());
        assert!(root.unwrap_keys(&Tenant::default(), &wrapped).is_err());
        let other_root = RootKey::generate().unwrap();
        assert!(other_root.unwrap_keys(&tenant, &wrapped).is_err());
    }

    #[test]
    fn two_tenants_share_no_identities_and_no_hashes() {
        let root = RootKey::generate().unwrap();
        let keys_for = |name| {
            let tenant = Tenant::new(name);
            let wrapped = root.wrap_new_keys(&tenant).unwrap();
            root.unwrap_keys(&tenant, &wrapped).unwrap()
        };
        let keys = keys_for("acme");
        let other_keys = keys_for("other");

        let identity = keys.seal_identity("role:lead");
        assert_eq!(keys.reveal(&identity.0).unwrap(), "role:lead");
        assert_eq!(other_keys.reveal(&identity.0), None);
        assert_ne!(keys.hash("a@b.co"), other_keys.hash("a@b.co"));
    }
}
