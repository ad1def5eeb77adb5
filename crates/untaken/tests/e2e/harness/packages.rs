//! Python and npm packages that tests need, installed once under `target`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{Output, repository};

/// Returns the folder called `name` under `target`. It first calls `install` on that folder, unless
/// the same list of packages has been installed there already.
pub(crate) fn install_once(
    name: &str,
    package_list: &Path,
    install: impl FnOnce(&Path),
) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let stamp = folder.join("installed");
    let wanted = std::fs::read(package_list).unwrap();
    let is_installed = std::fs::read(&stamp).is_ok_and(|installed| installed == wanted);
    if !is_installed {
        std::fs::create_dir_all(&folder).unwrap();
        install(&folder);
        std::fs::write(stamp, wanted).unwrap();
    }
    folder
}

/// A Python interpreter that has the packages in `tests/exporters/python/requirements.txt`.
pub(crate) fn python() -> Command {
    static ENVIRONMENT: LazyLock<PathBuf> = LazyLock::new(|| {
        let requirements = repository("tests/exporters/python/requirements.txt");
        install_once("python", &requirements, |folder| {
            create_virtual_environment(folder, &requirements);
        })
    });
    Command::new(ENVIRONMENT.join("bin/python"))
}

fn create_virtual_environment(folder: &Path, requirements: &Path) {
    let mut venv = Command::new("python3");
    venv.args(["-m", "venv", "--clear"]).arg(folder);
    Output::of(&mut venv).ok();

    let mut pip = Command::new(folder.join("bin/pip"));
    pip.args(["install", "--quiet", "-r"]).arg(requirements);
    Output::of(&mut pip).ok();
}
