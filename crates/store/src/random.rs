//! Random bytes, and the random names of objects.

use std::path::Path;

const NAME_BYTES: usize = 16;

pub(crate) fn bytes<const N: usize>() -> Result<[u8; N], getrandom::Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)?;
    Ok(bytes)
}

/// A name is never used twice. This matters because an object's key is derived from its name.
pub(crate) fn object_name() -> Result<String, getrandom::Error> {
    Ok(hex::encode(bytes::<NAME_BYTES>()?))
}

/// True if the last part of the path could have come from [`object_name`].
pub(crate) fn has_object_name(path: &Path) -> bool {
    let Some(name) = path.file_name() else {
        return false;
    };
    name.len() == 2 * NAME_BYTES && hex::decode(name.as_encoded_bytes()).is_ok()
}
