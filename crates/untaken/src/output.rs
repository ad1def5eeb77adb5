//! Writes the files that commands are asked for, without overwriting the user's own files.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use untaken_pages::Page;

use crate::error::{CliError, Result};
use crate::terminal::print_note;

/// How much of an existing file is read to recognise it as an earlier output.
const RECOGNITION_BYTES: u64 = 4096;

#[derive(Clone, Copy)]
pub(crate) enum OutputKind {
    Page,
    Fixture,
    Junit,
    Markdown,
}

impl OutputKind {
    /// True if an output of this kind begins as `start` does.
    fn recognises(self, start: &str) -> bool {
        match self {
            Self::Page => {
                start.starts_with("<!DOCTYPE html>") && start.contains(" · Untaken</title>")
            }
            Self::Fixture => start
                .trim_start_matches(['\u{feff}', '{', ' ', '\r', '\n'])
                .starts_with("\"untaken_fixture\""),
            Self::Junit => start.contains("<testsuites name=\"untaken gate\""),
            Self::Markdown => start.starts_with("### Untaken gate"),
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct OverwriteFlag {
    /// Overwrite the output file even if this command did not write it
    #[arg(long)]
    force: bool,
}

impl OverwriteFlag {
    /// Fails if writing to `path` would destroy anything but an earlier output of this kind. Call
    /// it before doing the work, so that a refusal wastes none.
    pub(crate) fn check(&self, path: Option<&Path>, kind: OutputKind) -> Result {
        let Some(path) = path else {
            return Ok(());
        };
        if self.force || !is_file_with_content(path) {
            return Ok(());
        }
        let start = read_start(path).map_err(|error| CliError::in_file(path, error))?;
        if kind.recognises(&start) {
            return Ok(());
        }
        Err(CliError::in_file(
            path,
            "it exists and is not an earlier output of this command; give another name, or \
             --force to overwrite it",
        ))
    }
}

pub(crate) fn is_file_with_content(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0)
}

fn read_start(path: &Path) -> io::Result<String> {
    let mut start = Vec::new();
    io::copy(&mut File::open(path)?.take(RECOGNITION_BYTES), &mut start)?;
    Ok(String::from_utf8_lossy(&start).into_owned())
}

/// Writes a file, and creates the folders above it if they are missing.
pub(crate) fn write_file(path: &Path, text: &str) -> Result {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).map_err(|error| CliError::in_file(path, error))?;
    }
    fs::write(path, text).map_err(|error| CliError::in_file(path, error))
}

/// Writes a page as a file that needs no server, and tells the user.
pub(crate) fn save_page(path: &Path, page: Page) -> Result {
    write_file(path, &page.render_standalone())?;
    print_note(&format!("wrote {}", path.display()));
    Ok(())
}
