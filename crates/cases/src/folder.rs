//! The layout of a folder of cases: where the cases, their shared rules and their pending baselines
//! are.

use std::fs;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::error::{CaseError, FileFault, Result};
use crate::files::read_text;

pub const SETTINGS_FILE: &str = "case.toml";
pub const FIXTURE_FILE: &str = "fixture.json";
pub(crate) const PENDING_FILE: &str = "fixture.pending.json";
/// It lies beside the cases, and has the rules for all of them.
const SHARED_RULES_FILE: &str = "rules.toml";

/// Returns the folder to search for cases, if `path` is a folder or a case's `case.toml`.
pub fn as_cases_folder(path: &Path) -> Option<&Path> {
    if path.is_dir() {
        return Some(path);
    }
    if !path.ends_with(SETTINGS_FILE) {
        return None;
    }
    let parent = path.parent()?;
    if parent.as_os_str().is_empty() {
        return Some(Path::new("."));
    }
    Some(parent)
}

/// Returns the folders of the cases at or under `root`, sorted by name.
///
/// Fails if it finds a file of rules that nothing would apply, since the user would believe that
/// those rules had passed.
pub fn find_cases(root: &Path) -> Result<Vec<PathBuf>> {
    let mut case_folders = Vec::new();
    for entry in WalkDir::new(root).follow_links(true).sort_by_file_name() {
        let entry = entry.map_err(|error| CaseError::in_file(root, error))?;
        if is_case_folder(&entry) {
            case_folders.push(entry.into_path());
        } else if is_misplaced_rules_file(&entry) {
            return Err(CaseError::in_file(entry.path(), FileFault::MisplacedRules));
        }
    }
    Ok(case_folders)
}

/// One of the two files is enough. A case that has lost the other then fails to load, and is not
/// silently skipped.
fn is_case_folder(entry: &DirEntry) -> bool {
    let folder = entry.path();
    entry.file_type().is_dir()
        && (folder.join(SETTINGS_FILE).exists() || folder.join(FIXTURE_FILE).exists())
}

fn is_misplaced_rules_file(entry: &DirEntry) -> bool {
    let is_settings = entry.file_name() == SETTINGS_FILE;
    let is_shared_rules = entry.depth() <= 1 && entry.file_name() == SHARED_RULES_FILE;
    !is_settings && !is_shared_rules && contains_rules(entry.path())
}

fn contains_rules(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    let name = name.to_string_lossy().to_lowercase();
    let is_toml = name.ends_with(".toml") || name.ends_with(".toml.txt");
    if !is_toml || name.starts_with('.') {
        return false;
    }
    let Ok(text) = read_text(path) else {
        return false;
    };
    text.lines().any(|line| line.trim().starts_with("[[rule]]"))
}

/// Finds the nearest `rules.toml` that applies to the cases in `folder`.
///
/// It looks in `folder`, and also in its parent if `folder` is itself a case. From there it goes
/// up through the folders that hold nothing but cases, so that it never takes an unrelated file.
pub fn find_shared_rules(folder: &Path) -> Result<Option<PathBuf>> {
    let folder = folder
        .canonicalize()
        .map_err(|error| CaseError::in_file(folder, error))?;
    let is_case = folder.join(SETTINGS_FILE).exists();
    let levels_always_searched = if is_case { 2 } else { 1 };

    for (level, ancestor) in folder.ancestors().enumerate() {
        if level >= levels_always_searched && !holds_only_cases(ancestor) {
            break;
        }
        let rules_path = ancestor.join(SHARED_RULES_FILE);
        if rules_path.exists() {
            return Ok(Some(rules_path));
        }
    }
    Ok(None)
}

/// True if the folder has no files but shared rules, hidden files and Markdown.
fn holds_only_cases(folder: &Path) -> bool {
    let Ok(entries) = folder.read_dir() else {
        return false;
    };
    for entry in entries.flatten() {
        let name = entry.file_name().display().to_string();
        let is_expected =
            name == SHARED_RULES_FILE || name.starts_with('.') || name.ends_with(".md");
        if !is_expected && entry.path().is_file() {
            return false;
        }
    }
    true
}

/// Makes a case's pending baseline its fixture. Returns false if it has none.
pub fn accept_pending(case_folder: &Path) -> Result<bool> {
    let pending = case_folder.join(PENDING_FILE);
    if !pending.exists() {
        return Ok(false);
    }
    fs::rename(&pending, case_folder.join(FIXTURE_FILE))
        .map_err(|error| CaseError::in_file(&pending, error))?;
    Ok(true)
}

/// Deletes a case's pending baseline. Returns false if it has none.
pub fn reject_pending(case_folder: &Path) -> Result<bool> {
    let pending = case_folder.join(PENDING_FILE);
    if !pending.exists() {
        return Ok(false);
    }
    fs::remove_file(&pending).map_err(|error| CaseError::in_file(&pending, error))?;
    Ok(true)
}
