//! Finds the files that the paths on the command line stand for.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::parquet_rows::{MAGIC, ParquetRows};

const STANDARD_INPUT: &str = "-";

/// A file, or standard input.
pub(super) struct Source {
    pub(super) path: PathBuf,
    /// Zero if it is not known.
    pub(super) size: u64,
    /// True if the user named a folder above it, and not the file itself.
    pub(super) is_from_folder: bool,
}

pub(super) struct Content {
    pub(super) stream: Box<dyn Read>,
    /// The source is a Parquet file, and the stream has its rows as JSON Lines.
    pub(super) is_table: bool,
}

impl Source {
    pub(super) fn open(&self) -> io::Result<Content> {
        if self.path == Path::new(STANDARD_INPUT) {
            return Ok(Content {
                stream: Box::new(io::stdin()),
                is_table: false,
            });
        }
        let mut file = File::open(&self.path)?;
        // A pipe has no size, and cannot be read from its end as Parquet must be.
        let is_table = self.size > 0 && starts_like_parquet(&mut file)?;
        let stream: Box<dyn Read> = if is_table {
            Box::new(ParquetRows::open(file)?)
        } else {
            Box::new(file)
        };
        Ok(Content { stream, is_table })
    }
}

fn starts_like_parquet(file: &mut File) -> io::Result<bool> {
    let mut start = [0; MAGIC.len()];
    let is_parquet = file.read_exact(&mut start).is_ok() && start == MAGIC;
    file.rewind()?;
    Ok(is_parquet)
}

#[derive(Default)]
pub(super) struct FoundSources {
    pub(super) sources: Vec<Source>,
    /// A message for each path that could not be examined.
    pub(super) errors: Vec<String>,
}

/// Searches folders in the order of their files' names, and leaves out what is hidden in them.
pub(super) fn find_sources(paths: &[PathBuf]) -> FoundSources {
    let mut found = FoundSources::default();
    for path in paths {
        if path == Path::new(STANDARD_INPUT) {
            found.sources.push(Source {
                path: path.clone(),
                size: 0,
                is_from_folder: false,
            });
            continue;
        }
        let entries = WalkDir::new(path)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| is_named_by_user(entry) || !is_hidden(entry));
        for entry in entries {
            match entry.and_then(into_source) {
                Ok(Some(source)) => found.sources.push(source),
                Ok(None) => {}
                Err(error) => found.errors.push(describe_error(&error, path)),
            }
        }
    }
    found
}

fn is_named_by_user(entry: &DirEntry) -> bool {
    entry.depth() == 0
}

fn is_hidden(entry: &DirEntry) -> bool {
    entry.file_name().as_encoded_bytes().starts_with(b".")
}

/// Returns `None` for an entry that is not to be read.
fn into_source(entry: DirEntry) -> walkdir::Result<Option<Source>> {
    let metadata = entry.metadata()?;
    let is_from_folder = !is_named_by_user(&entry);
    // A special file, such as a named pipe, is read only if the user named it.
    if metadata.is_dir() || (is_from_folder && !metadata.is_file()) {
        return Ok(None);
    }
    Ok(Some(Source {
        path: entry.into_path(),
        size: metadata.len(),
        is_from_folder,
    }))
}

fn describe_error(error: &walkdir::Error, root: &Path) -> String {
    let path = error.path().unwrap_or(root).display();
    match error.io_error() {
        Some(cause) => format!("{path}: {cause}"),
        None => format!("{path}: {error}"),
    }
}
