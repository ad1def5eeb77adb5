//! Says what a file seems to be, when it is of no form that can be imported.

use std::fmt;

use serde_json::value::RawValue;

use crate::otlp::json_fields::LazyObject;

const MAX_LISTED_KEYS: usize = 8;
const MAX_KEY_BYTES: usize = 32;

/// The bytes with which binary files of well-known kinds begin.
const SIGNATURES: [(&[u8], &str); 14] = [
    (
        b"PK\x03\x04",
        "a ZIP archive or a spreadsheet (unpack an archive first)",
    ),
    (b"PK\x05\x06", "an empty ZIP archive"),
    (b"SQLite format 3\0", "a SQLite database"),
    (
        b"PAR1",
        "a Parquet file (give its path to `untaken import`, and do not gzip it)",
    ),
    (b"ARROW1", "an Arrow file"),
    (b"%PDF-", "a PDF document"),
    (b"\x89PNG", "an image"),
    (b"\xff\xd8\xff", "an image"),
    (
        b"\x28\xb5\x2f\xfd",
        "compressed with zstd (unpack it first)",
    ),
    (b"\xfd7zXZ", "compressed with xz (unpack it first)"),
    (b"BZh9", "compressed with bzip2 (unpack it first)"),
    (b"\x1f\x8b", "compressed twice (unpack it first)"),
    (b"\x80\x04\x95", "a Python pickle"),
    (b"\x80\x05\x95", "a Python pickle"),
];

/// A tar archive has this signature after the name and the attributes of its first file.
const TAR_SIGNATURE: &[u8] = b"ustar";
const TAR_SIGNATURE_OFFSET: usize = 257;

/// What a file, or an item of one, seems to be. It is displayed as a noun with its article.
#[derive(Clone, Debug)]
pub enum Guess {
    Kind(&'static str),
    /// A JSON object. Only the keys that look like names in a program are kept.
    Object {
        keys: Vec<String>,
    },
    /// A table, with its columns' names filtered in the same way.
    Table {
        columns: Vec<String>,
    },
}

impl Guess {
    pub(super) const JSON_WITHOUT_OBJECTS: Self = Self::Kind("JSON that holds no object");

    /// Returns `None` unless the file starts with the signature of a binary format.
    pub(super) fn from_signature(start: &[u8]) -> Option<Self> {
        let after_header = start.get(TAR_SIGNATURE_OFFSET..).unwrap_or_default();
        if after_header.starts_with(TAR_SIGNATURE) {
            return Some(Self::Kind("a tar archive (unpack it first)"));
        }
        let (_, kind) = SIGNATURES
            .iter()
            .find(|(signature, _)| start.starts_with(signature))?;
        Some(Self::Kind(kind))
    }

    /// Returns `None` if the text starts as a JSON object or array does.
    pub(super) fn from_text(start: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(start);
        let text = text.trim_start();
        if starts_like_json(text) {
            return None;
        }
        let kind = if start.get(1) == Some(&0) && start.get(3) == Some(&0) && start[0] != 0 {
            "UTF-16 text with no byte order mark (save it as UTF-8)"
        } else if start.contains(&0) {
            "binary data"
        } else if text.starts_with('<') {
            kind_of_markup(text)
        } else if text.starts_with("version https://git-lfs") {
            "a Git LFS pointer (run `git lfs pull`)"
        } else if looks_like_csv(text) {
            "CSV (export JSON or JSON Lines instead)"
        } else {
            "text that is not JSON"
        };
        Some(Self::Kind(kind))
    }

    pub(super) fn from_json(json: &RawValue) -> Self {
        let Some(object) = LazyObject::new(json) else {
            return Self::JSON_WITHOUT_OBJECTS;
        };
        let keys = object.keys().filter(|key| is_plain_name(key));
        Self::Object {
            keys: keys.take(MAX_LISTED_KEYS).map(String::from).collect(),
        }
    }

    /// The guess for a table whose rows were read as JSON.
    pub fn into_table(self) -> Self {
        match self {
            Self::Object { keys } => Self::Table { columns: keys },
            Self::Kind(_) | Self::Table { .. } => self,
        }
    }
}

impl fmt::Display for Guess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kind(kind) => f.write_str(kind),
            Self::Object { keys } if keys.is_empty() => f.write_str("JSON"),
            Self::Object { keys } => write!(f, "JSON with keys such as `{}`", keys.join("`, `")),
            Self::Table { columns } if columns.is_empty() => f.write_str("a table"),
            Self::Table { columns } => {
                write!(f, "a table with columns such as `{}`", columns.join("`, `"))
            }
        }
    }
}

/// A line of a log, such as `[INFO] started`, also begins with a bracket.
fn starts_like_json(text: &str) -> bool {
    match text.strip_prefix('[') {
        Some(rest) => !rest.trim_start().starts_with(char::is_alphanumeric),
        None => text.starts_with('{'),
    }
}

fn kind_of_markup(text: &str) -> &'static str {
    let text = text.to_ascii_lowercase();
    if text.contains("<html") || text.contains("<!doctype html") {
        "an HTML page (a download may have needed a login)"
    } else {
        "XML"
    }
}

/// A header has several short names with the same separator between them, and no space after it.
fn looks_like_csv(text: &str) -> bool {
    let header = text.lines().next().unwrap_or_default();
    [',', ';', '\t'].into_iter().any(|separator| {
        let mut names = header.split(separator);
        header.contains(separator) && names.all(|name| name.len() < 80 && !name.starts_with(' '))
    })
}

/// An object may be keyed by data, such as addresses or ids, which a message must not quote.
fn is_plain_name(key: &str) -> bool {
    let is_name_character = |byte: u8| byte.is_ascii_alphabetic() || matches!(byte, b'_' | b'.');
    (1..=MAX_KEY_BYTES).contains(&key.len()) && key.bytes().all(is_name_character)
}
