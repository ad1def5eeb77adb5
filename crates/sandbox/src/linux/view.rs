//! The throw-away view: an overlay on each folder, whose upper layer is in memory and goes with the namespace.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::process::{getegid, geteuid};

use super::kernel::{mount, unshare};
use super::names::table;

/// The view has an empty one.
pub(super) const SHARED_MEMORY: &str = "/dev/shm";
const KERNELS_OWN: [&str; 3] = ["/proc", "/sys", "/dev"];

/// The folders to lay an overlay on, each before those inside it.
///
/// An overlay cannot cover a mount point, so a folder with one below it is split into its subfolders, and the files
/// directly in it cannot be written. Nor can it copy up a folder of another user's, so such a folder gets an overlay
/// of its own where the program is likely to write below it.
pub(crate) fn overlays() -> Vec<PathBuf> {
    let mount_point = |row: Vec<String>| {
        Some(PathBuf::from(
            row.get(4)?.replace(r"\040", " ").replace(r"\134", r"\"),
        ))
    };
    let mounts: Vec<_> = table("/proc/self/mountinfo")
        .into_iter()
        .filter_map(mount_point)
        .collect();
    let likely = [
        std::env::current_dir().ok(),
        std::env::home_dir(),
        Some(std::env::temp_dir()),
    ];
    let likely: Vec<_> = likely
        .into_iter()
        .flatten()
        .filter_map(|folder| folder.canonicalize().ok())
        .collect();
    let is_foreign = |folder: &&Path| {
        folder
            .metadata()
            .is_ok_and(|found| found.uid() != geteuid().as_raw())
    };
    let foreign: Vec<_> = likely
        .iter()
        .flat_map(|folder| folder.ancestors())
        .filter(is_foreign)
        .filter(|_| !geteuid().is_root())
        .collect();

    let mut overlays = Vec::new();
    let mut pending = vec![PathBuf::from("/")];
    while let Some(folder) = pending.pop() {
        let is_below = |path: &Path| path != folder && path.starts_with(&folder);
        if !mounts.iter().any(|path| is_below(path)) {
            overlays.extend(
                foreign
                    .iter()
                    .filter(|path| is_below(path))
                    .map(|path| path.to_path_buf()),
            );
            overlays.push(folder);
        } else if folder.iter().count() <= 2 || likely.iter().any(|path| path.starts_with(&folder))
        {
            let entries = folder.read_dir().into_iter().flatten().flatten();
            let subfolders =
                entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            pending.extend(
                subfolders
                    .map(|entry| entry.path())
                    .filter(|path| !KERNELS_OWN.map(Path::new).contains(&&**path)),
            );
        }
    }
    overlays.sort();
    overlays.dedup();
    overlays
}

/// Moves this process into the view, in which `writable` stays real. Returns the folders whose writes are thrown away.
pub(super) fn enter(overlays: &[PathBuf], writable: &[PathBuf]) -> io::Result<Vec<PathBuf>> {
    let working_folder = std::env::current_dir()?;
    // Only root's overlays can rename a folder. Others' need the attributes that a user may set.
    let option = if enter_namespace()? == Owner::Root {
        "redirect_dir=on"
    } else {
        "userxattr"
    };
    let mut real = Vec::new();
    for path in writable {
        real.push((handle(path)?, path.clone()));
    }
    // A socket cannot be reached through an overlay, and a live step may need one.
    let sockets: Vec<_> = sockets()
        .into_iter()
        .filter_map(|path| Some((handle(&path).ok()?, path)))
        .collect();

    // Opened first, so that each is the real folder and not an overlay's view of it.
    let lowers: Vec<_> = overlays
        .iter()
        .filter_map(|folder| Some((handle(folder).ok()?, folder)))
        .collect();

    let memory = Path::new(SHARED_MEMORY);
    mount("tmpfs".as_ref(), memory, "tmpfs", 0, "")?;
    let mut thrown_away = Vec::new();
    for (number, (lower, folder)) in lowers.into_iter().enumerate() {
        // Some file systems cannot be a lower layer. Landlock denies writes to those.
        if lay_over(&lower, folder, &memory.join(number.to_string()), option).is_ok() {
            thrown_away.push(folder.clone());
        }
    }
    if thrown_away.is_empty() {
        return Err(io::Error::other("no overlay could be mounted"));
    }
    // This hides the upper layers.
    mount("tmpfs".as_ref(), memory, "tmpfs", 0, "")?;
    let is_covered = |path: &Path| thrown_away.iter().any(|folder| path.starts_with(folder));
    for (file, path) in real.iter().filter(|(_, path)| is_covered(path)) {
        mount(&link_to(file), path, "", libc::MS_BIND, "")?;
    }
    for (socket, path) in sockets.iter().filter(|(_, path)| is_covered(path)) {
        // Its owner may have removed it meanwhile.
        _ = mount(&link_to(socket), path, "", libc::MS_BIND, "");
    }
    // Until now the working folder is the real one.
    std::env::set_current_dir(working_folder)?;
    thrown_away.push(memory.into());
    Ok(thrown_away)
}

#[derive(PartialEq)]
enum Owner {
    /// The machine's own.
    Root,
    User,
}

fn enter_namespace() -> io::Result<Owner> {
    // Root needs no user namespace, in which it would lose its rights over other users' files.
    if unshare(libc::CLONE_NEWNS).is_err() {
        let user = geteuid().as_raw();
        let group = getegid().as_raw();
        unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    // No mount may spread back to the machine's own namespace.
    mount(
        "none".as_ref(),
        "/".as_ref(),
        "",
        libc::MS_REC | libc::MS_PRIVATE,
        "",
    )?;
    let maps_all_users = table("/proc/self/uid_map") == [["0", "0", "4294967295"]];
    Ok(if maps_all_users {
        Owner::Root
    } else {
        Owner::User
    })
}

fn lay_over(lower: &File, folder: &Path, layers: &Path, option: &str) -> io::Result<()> {
    let upper = layers.join("upper");
    let work = layers.join("work");
    fs::create_dir_all(&upper)?;
    fs::create_dir_all(&work)?;
    fs::set_permissions(&upper, folder.metadata()?.permissions())?;
    // By its descriptor, since a name could hold a comma or a colon.

    let options = format!(
        "lowerdir={},upperdir={},workdir={},{option}",
        link_to(lower).display(),
        upper.display(),
        work.display()
    );
    mount("overlay".as_ref(), folder, "overlay", 0, &options)
}

fn handle(path: &Path) -> io::Result<File> {
    File::options()
        .read(true)
        .custom_flags(libc::O_PATH)
        .open(path)
}

fn link_to(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// The Unix sockets of this machine that have a path.
fn sockets() -> Vec<PathBuf> {
    let named = table("/proc/net/unix")
        .into_iter()
        .filter_map(|row| Some(PathBuf::from(row.get(7..)?.join(" "))));
    let mut paths: Vec<_> = named.filter(|path| path.is_absolute()).collect();
    paths.sort();
    paths.dedup();
    let is_socket = |path: &PathBuf| {
        path.metadata()
            .is_ok_and(|found| found.file_type().is_socket())
    };
    paths
        .into_iter()
        .filter_map(|path| path.canonicalize().ok())
        .filter(is_socket)
        .collect()
}
