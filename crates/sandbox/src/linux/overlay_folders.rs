//! Chooses the folders that the view covers with overlays. This runs once, in the engine.
//!
//! One overlay on `/` would not do, for two reasons:
//!
//! - An overlay cannot cover a mount point. So a folder with a mount point below it is split into
//!   its subfolders, and the files directly in it cannot be written.
//! - An overlay mounted by an ordinary user cannot copy up a folder of another user's, which it must
//!   do before anything below that folder is written. So such a folder gets an overlay of its own
//!   if the program is likely to write below it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::process::geteuid;

use super::table::read_table;

/// These hold the kernel's own file systems, and get no overlay.
const KERNEL_FOLDERS: [&str; 3] = ["/proc", "/sys", "/dev"];
/// The number of components in a path such as `/usr`, where the root counts as one.
const TOP_LEVEL_COMPONENTS: usize = 2;
/// The column of the mount point in `/proc/self/mountinfo`.
const MOUNT_POINT_COLUMN: usize = 4;

/// Returns the folders sorted, so that each comes before the folders inside it.
pub(crate) fn choose_overlay_folders() -> Vec<PathBuf> {
    let mount_points = read_mount_points();
    let likely_write_folders = likely_write_folders();
    let foreign_folders = ancestors_owned_by_others(&likely_write_folders);

    let mut chosen = Vec::new();
    let mut pending = vec![PathBuf::from("/")];
    while let Some(folder) = pending.pop() {
        let has_mount_below = mount_points
            .iter()
            .any(|mount_point| is_strictly_below(mount_point, &folder));
        if !has_mount_below {
            for foreign_folder in &foreign_folders {
                if is_strictly_below(foreign_folder, &folder) {
                    chosen.push(foreign_folder.to_path_buf());
                }
            }
            chosen.push(folder);
        } else if is_worth_splitting(&folder, &likely_write_folders) {
            pending.extend(list_subfolders(&folder));
        }
    }

    chosen.sort();
    chosen.dedup();
    chosen
}

fn read_mount_points() -> Vec<PathBuf> {
    let mut mount_points = Vec::new();
    for row in read_table("/proc/self/mountinfo") {
        if let Some(escaped) = row.get(MOUNT_POINT_COLUMN) {
            // The kernel writes spaces and backslashes as octal escapes.
            let unescaped = escaped.replace(r"\040", " ").replace(r"\134", r"\");
            mount_points.push(PathBuf::from(unescaped));
        }
    }
    mount_points
}

/// The canonical paths of the working folder, the home folder and the temporary folder.
fn likely_write_folders() -> Vec<PathBuf> {
    let folders = [
        std::env::current_dir().ok(),
        std::env::home_dir(),
        Some(std::env::temp_dir()),
    ];
    folders
        .into_iter()
        .flatten()
        .filter_map(|folder| folder.canonicalize().ok())
        .collect()
}

/// Those of `folders` and their ancestors that belong to another user. For root there are none,
/// because root's overlays can copy up any folder.
fn ancestors_owned_by_others(folders: &[PathBuf]) -> Vec<&Path> {
    let mut foreign_folders = Vec::new();
    for folder in folders {
        for ancestor in folder.ancestors() {
            let Ok(metadata) = ancestor.metadata() else {
                continue;
            };
            if metadata.uid() != geteuid().as_raw() && !geteuid().is_root() {
                foreign_folders.push(ancestor);
            }
        }
    }
    foreign_folders
}

/// Below the top level, a folder is split only if the program is likely to write in it. Any other
/// folder with a mount point below it gets no overlay, and Landlock denies writes to it.
fn is_worth_splitting(folder: &Path, likely_write_folders: &[PathBuf]) -> bool {
    folder.iter().count() <= TOP_LEVEL_COMPONENTS
        || likely_write_folders
            .iter()
            .any(|likely_folder| likely_folder.starts_with(folder))
}

/// Leaves out symbolic links, the kernel's folders, and whatever cannot be read.
fn list_subfolders(folder: &Path) -> Vec<PathBuf> {
    let Ok(entries) = folder.read_dir() else {
        return Vec::new();
    };
    let mut subfolders = Vec::new();
    for entry in entries.flatten() {
        let is_folder = entry.file_type().is_ok_and(|file_type| file_type.is_dir());
        let path = entry.path();
        let is_kernel_folder = KERNEL_FOLDERS.map(Path::new).contains(&path.as_path());
        if is_folder && !is_kernel_folder {
            subfolders.push(path);
        }
    }
    subfolders
}

fn is_strictly_below(path: &Path, folder: &Path) -> bool {
    path != folder && path.starts_with(folder)
}
