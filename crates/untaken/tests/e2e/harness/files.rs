//! Finds and reads files, in the repository and elsewhere.

use std::io::Write;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;
use walkdir::WalkDir;

/// An OTLP export of one run that makes a refund. The path is relative to the repository.
pub(crate) const EXAMPLE: &str = "examples/refund-with-envelopes.json";

/// The id of the run in [`EXAMPLE`].
pub(crate) const REFUND: &str = "38b4e652e44da7f2370d9e260e271365";

/// Resolves a path that is relative to the root of the repository.
pub(crate) fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}

/// Parses a JSON file in the repository.
pub(crate) fn json_file(path: &str) -> Value {
    let bytes = std::fs::read(repository(path)).unwrap();
    serde_json::from_slice(&bytes).unwrap()
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Lists the files at any depth, sorted by name. A folder that does not exist has none.
pub(crate) fn files_under(folder: &Path) -> Vec<PathBuf> {
    WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .filter_map(Result::ok)
        .filter(|entry| entry.file_type().is_file())
        .map(walkdir::DirEntry::into_path)
        .collect()
}
