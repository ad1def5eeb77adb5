//! PostgreSQL, from Debian's packages or else from the path.

use std::fs::Permissions;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;

use super::{CREDENTIALS, Daemon, POSTGRES_PASSWORD, free_ports};
use crate::fleet::wait_until;
use crate::harness::Output;

const DATA_FOLDER: &str = "postgres";

/// The user and group that run the server if the tests run as root, which PostgreSQL refuses.
const NOBODY: u32 = 65534;

pub(crate) struct PostgresServer {
    pub(super) daemon: Daemon,
    pub(crate) client: PostgresClient,
    data_folder: PathBuf,
}

impl PostgresServer {
    pub(super) fn start(folder: &Path) -> Self {
        if is_root() {
            chown(folder, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        std::fs::write(folder.join("password"), POSTGRES_PASSWORD).unwrap();
        let mut initdb = server_command("initdb", folder);
        initdb
            .args([
                "-U",
                "untaken",
                "-A",
                "scram-sha-256",
                "--pwfile",
                "password",
            ])
            .args(["--no-sync", "--no-locale", "-E", "UTF8"]);
        Output::of(&mut initdb).ok();

        let [port] = free_ports();
        let mut postgres = server_command("postgres", folder);
        postgres.args(["-h", "127.0.0.1", "-k", "", "-p", &port.to_string()]);
        Self {
            // SIGQUIT leaves the database as a crash would.
            daemon: Daemon::start(postgres, &folder.join("postgres.log"), Signal::QUIT),
            client: PostgresClient { port },
            data_folder: folder.join(DATA_FOLDER),
        }
    }

    pub(super) fn wait_until_ready(&self) {
        wait_until("PostgreSQL answers", || {
            Output::of(self.client.psql("postgres").args(["-c", "SELECT 1"])).code == 0
        });
    }

    pub(crate) fn enable_tls(&self, certificate_pem: &str, key_pem: &str) {
        self.write_private_file("server.crt", certificate_pem);
        self.write_private_file("server.key", key_pem);
        self.client.sql("postgres", "ALTER SYSTEM SET ssl = on");
        self.client.sql("postgres", "SELECT pg_reload_conf()");
        wait_until("PostgreSQL speaks TLS", || {
            self.client.sql("postgres", "SHOW ssl") == "on"
        });
    }

    fn write_private_file(&self, name: &str, content: &str) {
        let path = self.data_folder.join(name);
        let owner = self.data_folder.metadata().unwrap().uid();
        std::fs::write(&path, content).unwrap();
        std::fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        chown(path, Some(owner), None).unwrap();
    }
}

#[derive(Clone, Copy)]
pub(crate) struct PostgresClient {
    pub(crate) port: u16,
}

impl PostgresClient {
    pub(crate) fn psql(self, database: &str) -> Command {
        let mut command = Command::new(program_path("psql"));
        command
            .env_clear()
            .envs(CREDENTIALS)
            .args(["-XAt", "-h", "127.0.0.1", "-U", "untaken"])
            .args(["-p", &self.port.to_string(), database]);
        command
    }

    /// Returns a line for each row, with `|` between its cells.
    pub(super) fn sql(self, database: &str, statement: &str) -> String {
        let printed = Output::of(self.psql(database).args(["-c", statement])).ok();
        printed.trim().into()
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn server_command(program: &str, folder: &Path) -> Command {
    let mut command = Command::new(program_path(program));
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir(folder).args(["-D", DATA_FOLDER]);
    command
}

/// Debian keeps the programs off the path, in a folder for each version.
fn program_path(name: &str) -> PathBuf {
    let Ok(versions) = std::fs::read_dir("/usr/lib/postgresql") else {
        return name.into();
    };
    let newest = versions
        .map(|version| version.unwrap().path().join("bin"))
        .filter(|programs| programs.join("postgres").exists())
        .max();
    match newest {
        Some(programs) => programs.join(name),
        None => name.into(),
    }
}
