//! The files that commands are told to write. None takes the place of someone's own file unasked.

use std::io::Read;
use std::path::Path;

use crate::error::Result;
use crate::input::in_file;

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Page,
    Fixture,
    Junit,
    Markdown,
}

impl Kind {
    fn is_start_of_own(self, start: &str) -> bool {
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
pub(crate) struct Overwrite {
    /// Overwrite a file that is not an earlier output of this kind
    #[arg(long)]
    force: bool,
}

impl Overwrite {
    /// Call it before the work, so that a refusal costs none.
    pub(crate) fn check(&self, path: Option<&Path>, kind: Kind) -> Result {
        const LOOKED_AT: u64 = 4096;
        let has_content = |path: &&Path| {
            path.metadata()
                .is_ok_and(|file| file.is_file() && file.len() > 0)
        };
        let Some(path) = path.filter(has_content).filter(|_| !self.force) else {
            return Ok(());
        };
        let mut start = Vec::new();
        let read = std::fs::File::open(path)
            .and_then(|file| std::io::copy(&mut file.take(LOOKED_AT), &mut start));
        read.map_err(|error| in_file(path, error))?;
        if kind.is_start_of_own(&String::from_utf8_lossy(&start)) {
            Ok(())
        } else {
            Err(in_file(
                path,
                "it is not an earlier output of this kind, and would be lost; give another name, or --force",
            ))
        }
    }
}

pub(crate) fn write(path: &Path, text: &str) -> Result {
    let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    folder
        .and_then(|()| std::fs::write(path, text))
        .map_err(|error| in_file(path, error))
}

pub(crate) fn save(path: &Path, page: untaken_pages::Page) -> Result {
    write(path, &page.file()).map(|()| crate::terminal::note(&format!("wrote {}", path.display())))
}
