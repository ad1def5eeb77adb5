//! The published crates, unpacked outside the checkout and built there.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::{Folder, Output, blocks, repository};

fn target_folder() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("quick-start")
}

fn cargo(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command
        .args(arguments)
        .arg("--quiet")
        .env("CARGO_TARGET_DIR", target_folder())
        .env("CARGO_PROFILE_DEV_DEBUG", "0");
    command
}

/// Unpacks a packaged crate into the folder, and returns the name of the subfolder that it fills.
fn unpack(crate_name: &str, folder: &Folder) -> String {
    let name = format!("{crate_name}-{}", env!("CARGO_PKG_VERSION"));
    let archive = target_folder().join(format!("package/{name}.crate"));
    Output::of(
        Command::new("tar")
            .arg("-xzf")
            .arg(archive)
            .current_dir(folder.path("")),
    )
    .ok();
    name
}

#[test]
fn the_packaged_crate_runs_the_quick_start() {
    let mut package = cargo(&["package", "--no-verify", "--allow-dirty"]);
    package.args(["-p", "untaken-vocabulary", "-p", "untaken-sdk"]);
    Output::of(package.current_dir(repository(""))).ok();

    let folder = Folder::new();
    let vocabulary = unpack("untaken-vocabulary", &folder);
    let sdk = unpack("untaken-sdk", &folder);
    let manifest = format!(
        "package = {{ name = 'quick-start', edition = '2024' }}
         dependencies = {{ serde_json = '1', untaken-sdk.path = '../{sdk}' }}
         patch.crates-io.untaken-vocabulary.path = '../{vocabulary}'"
    );
    folder.write("app/Cargo.toml", manifest);
    folder.write(
        "app/Cargo.lock",
        std::fs::read(repository("Cargo.lock")).unwrap(),
    );
    folder.write("app/src/main.rs", &blocks("docs/rust.md", "rust")[0]);
    folder.write("app/support.toml", &blocks("docs/rust.md", "toml")[0]);

    let run_id = folder
        .serve()
        .record(cargo(&["run"]).current_dir(folder.path("app")));
    folder
        .run(&["show", run_id.trim()])
        .prints(0, "query_warehouse (too slow)")
        .prints(0, "role:billing-lead")
        .prints(0, "re_77TgH2m");
}
