//! Mounts the throw-away view of the files. This runs in the launcher.
//!
//! Each chosen folder is covered by an overlay whose lower layer is the real folder. The upper
//! layer, which takes the writes, is in memory and disappears with the mount namespace.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::process::{getegid, geteuid};

use super::kernel::{mount, unshare};
use super::table::{read_table, unix_socket_path};
use crate::error::LauncherError;

/// In the view, this folder is an empty tmpfs.
pub(super) const SHARED_MEMORY: &str = "/dev/shm";
/// The only row of `/proc/self/uid_map` in the initial user namespace. It maps every id to itself.
const IDENTITY_UID_MAP: [&str; 3] = ["0", "0", "4294967295"];

/// Moves this process into the view, in which `writable_paths` stay real. Returns the folders whose
/// writes are discarded.
pub(super) fn enter(
    overlay_folders: &[PathBuf],
    writable_paths: &[PathBuf],
) -> Result<Vec<PathBuf>, LauncherError> {
    let working_folder = std::env::current_dir()?;
    let privilege = enter_mount_namespace()?;

    // Everything is opened before the first overlay is mounted, so that each descriptor refers to
    // the real file and not to an overlay's version of it.
    let mut writable_files = Vec::new();
    for path in writable_paths {
        writable_files.push(RealFile::open(path)?);
    }
    // A Unix socket cannot be reached through an overlay, and a live step may need one.
    let sockets = open_where_possible(&list_unix_sockets());
    let lower_layers = open_where_possible(overlay_folders);

    let mut discarded_folders = mount_overlays(lower_layers, privilege)?;

    // Put the real files back on top of the overlays that hide them.
    for file in &writable_files {
        if file.is_under_any(&discarded_folders) {
            file.bind_to_own_path()?;
        }
    }
    for socket in &sockets {
        if socket.is_under_any(&discarded_folders) {
            // This fails if the socket's owner has removed it in the meantime.
            _ = socket.bind_to_own_path();
        }
    }

    // The process is still in the real working folder. Resolving the path again enters the overlay.
    std::env::set_current_dir(working_folder)?;

    discarded_folders.push(SHARED_MEMORY.into());
    Ok(discarded_folders)
}

/// The rights with which the overlays are mounted.
#[derive(Clone, Copy)]
enum Privilege {
    /// The machine's real root, in the initial user namespace.
    Root,
    UserNamespace,
}

impl Privilege {
    fn overlay_option(self) -> &'static str {
        match self {
            // This lets the program rename a folder. Only root may turn it on.
            Self::Root => "redirect_dir=on",
            // The overlay must keep its metadata in the extended attributes that a user may set.
            Self::UserNamespace => "userxattr",
        }
    }
}

fn enter_mount_namespace() -> io::Result<Privilege> {
    // Try without a user namespace first. Root does not need one, and would lose its rights over
    // other users' files in it.
    if unshare(libc::CLONE_NEWNS).is_err() {
        let user_id = geteuid().as_raw();
        let group_id = getegid().as_raw();
        unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user_id} {user_id} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group_id} {group_id} 1"))?;
    }

    // No mount may propagate back to the machine's own namespace.
    let private_recursively = libc::MS_REC | libc::MS_PRIVATE;
    mount(
        Path::new("none"),
        Path::new("/"),
        "",
        private_recursively,
        "",
    )?;

    // The first `unshare` also succeeds for the root of a user namespace, as in a rootless
    // container, so it does not show that this is the real root.
    if read_table("/proc/self/uid_map") == [IDENTITY_UID_MAP] {
        Ok(Privilege::Root)
    } else {
        Ok(Privilege::UserNamespace)
    }
}

/// Mounts an overlay on each folder that can take one, and returns those folders.
fn mount_overlays(
    lower_layers: Vec<RealFile>,
    privilege: Privilege,
) -> Result<Vec<PathBuf>, LauncherError> {
    // This tmpfs holds the upper layers.
    let shared_memory = Path::new(SHARED_MEMORY);
    mount_tmpfs(shared_memory)?;

    let mut covered_folders = Vec::new();
    for (index, lower_layer) in lower_layers.into_iter().enumerate() {
        let storage_folder = shared_memory.join(index.to_string());
        // Some file systems cannot be a lower layer. Landlock denies writes to those.
        if mount_overlay(&lower_layer, &storage_folder, privilege).is_ok() {
            covered_folders.push(lower_layer.path);
        }
    }
    if covered_folders.is_empty() {
        return Err(LauncherError::NoOverlayMounted);
    }

    // A second tmpfs on top of the first hides the upper layers from the program.
    mount_tmpfs(shared_memory)?;
    Ok(covered_folders)
}

fn mount_tmpfs(target: &Path) -> io::Result<()> {
    mount(Path::new("tmpfs"), target, "tmpfs", 0, "")
}

/// Covers a real folder with an overlay that keeps its changes in `storage_folder`.
fn mount_overlay(lower: &RealFile, storage_folder: &Path, privilege: Privilege) -> io::Result<()> {
    let upper_folder = storage_folder.join("upper");
    let work_folder = storage_folder.join("work");
    fs::create_dir_all(&upper_folder)?;
    fs::create_dir_all(&work_folder)?;
    // The root of an overlay takes its mode from the upper layer.
    fs::set_permissions(&upper_folder, lower.path.metadata()?.permissions())?;

    // The lower layer is named by its descriptor, because its path could contain a comma or a
    // colon, which are separators in these options.
    let options = format!(
        "lowerdir={},upperdir={},workdir={},{}",
        lower.descriptor_link().display(),
        upper_folder.display(),
        work_folder.display(),
        privilege.overlay_option()
    );
    mount(Path::new("overlay"), &lower.path, "overlay", 0, &options)
}

/// A real file or folder, held by an `O_PATH` descriptor so that it can still be named after an
/// overlay has hidden it.
struct RealFile {
    descriptor: File,
    path: PathBuf,
}

impl RealFile {
    fn open(path: &Path) -> io::Result<Self> {
        let descriptor = File::options()
            .read(true)
            .custom_flags(libc::O_PATH)
            .open(path)?;
        Ok(Self {
            descriptor,
            path: path.into(),
        })
    }

    fn descriptor_link(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.descriptor.as_raw_fd()).into()
    }

    fn is_under_any(&self, folders: &[PathBuf]) -> bool {
        folders.iter().any(|folder| self.path.starts_with(folder))
    }

    /// Bind-mounts the real file over whatever is at its path.
    fn bind_to_own_path(&self) -> io::Result<()> {
        mount(&self.descriptor_link(), &self.path, "", libc::MS_BIND, "")
    }
}

fn open_where_possible(paths: &[PathBuf]) -> Vec<RealFile> {
    paths
        .iter()
        .filter_map(|path| RealFile::open(path).ok())
        .collect()
}

/// The canonical paths of this machine's Unix sockets that are bound to an absolute path.
fn list_unix_sockets() -> Vec<PathBuf> {
    let mut bound_paths = Vec::new();
    for row in read_table("/proc/net/unix") {
        if let Some(path) = unix_socket_path(&row)
            && Path::new(&path).is_absolute()
        {
            bound_paths.push(PathBuf::from(path));
        }
    }
    bound_paths.sort();
    bound_paths.dedup();

    // The table keeps a socket's path even after the file has been removed or replaced.
    let mut sockets = Vec::new();
    for bound_path in bound_paths {
        if let Ok(path) = bound_path.canonicalize()
            && let Ok(metadata) = path.metadata()
            && metadata.file_type().is_socket()
        {
            sockets.push(path);
        }
    }
    sockets
}
