//! Copies stores, so that a test can change one and keep the original.

use std::path::Path;

use super::files::{files_under, repository};
use super::folder::Folder;

/// A store in the first released format. It has a settled run, a run that is still in a batch, and
/// for another tenant a run that only the cold tier has.
pub(crate) fn golden() -> Folder {
    copy_of_repository_store("tests/golden/v1")
}

/// A new folder with a copy of the `data` folder that the repository has under this path.
pub(crate) fn copy_of_repository_store(path: &str) -> Folder {
    let folder = Folder::new();
    copy_files(&repository(path), &folder, "data");
    folder
}

/// Replaces a subfolder of `to` with a copy of the same subfolder of `from`.
pub(crate) fn copy(from: &Folder, to: &Folder, subfolder: &str) {
    // The subfolder may not exist yet.
    _ = std::fs::remove_dir_all(to.path(subfolder));
    copy_files(&from.path(""), to, subfolder);
}

fn copy_files(source_root: &Path, to: &Folder, subfolder: &str) {
    for file in files_under(&source_root.join(subfolder)) {
        let name = file.strip_prefix(source_root).unwrap().to_str().unwrap();
        to.write(name, std::fs::read(&file).unwrap());
    }
}
