//! PostgreSQL from Debian's packages, and SeaweedFS's `weed` from the path.

use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU16, AtomicU32};

use futures::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use rustix::process::{Pid, Signal};
use tempfile::TempDir;

use super::until;
use crate::harness::{Folder, Output, client};

/// Static, so that no client looks for others.
pub(crate) const CREDENTIALS: [(&str, &str); 3] = [
    ("AWS_ACCESS_KEY_ID", "testkey"),
    ("AWS_SECRET_ACCESS_KEY", "testsecret"),
    ("PGPASSWORD", "testword"),
];
pub(crate) const BUCKETS: [&str; 3] = ["tables", "payloads", "cold"];

/// Below the ports that the system hands out, so that they are still free after a restart.
pub(crate) fn free_ports<const N: usize>() -> [u16; N] {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let next =
        || 12_000 + (std::process::id() % 20) as u16 * 500 + TAKEN.fetch_add(N as u16, Relaxed);
    let ranges =
        std::iter::repeat_with(next).map(|first| std::array::from_fn(|at| first + at as u16));
    ranges
        .into_iter()
        .find(|ports| {
            ports
                .iter()
                .all(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        })
        .unwrap()
}

pub(crate) fn signal(process: u32, signal: Signal) {
    rustix::process::kill_process(Pid::from_raw(process as i32).unwrap(), signal).unwrap();
}

/// A server that can be stopped and started again. It is stopped when this is dropped.
pub(crate) struct Daemon {
    command: Command,
    process: Option<Child>,
    ending: Signal,
}

impl Daemon {
    pub(crate) fn new(mut command: Command, log: &Path, ending: Signal) -> Self {
        let log = std::fs::File::create(log).unwrap();
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log);
        let mut daemon = Self {
            command,
            process: None,
            ending,
        };
        daemon.start();
        daemon
    }

    fn start(&mut self) {
        let started = self.command.spawn();
        self.process =
            Some(started.unwrap_or_else(|it| {
                panic!("{:?} did not start: {it}", self.command.get_program())
            }));
    }

    pub(crate) fn signal(&self, sent: Signal) {
        signal(self.process.as_ref().unwrap().id(), sent);
    }

    pub(crate) fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            signal(process.id(), self.ending);
            process.wait().unwrap();
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.stop();
    }
}

fn postgres_program(name: &str) -> Command {
    let versions = std::fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .map(|it| it.unwrap().path());
    let found = versions.filter(|it| it.join("bin/postgres").exists()).max();
    Command::new(found.map_or_else(|| PathBuf::from(name), |it| it.join("bin").join(name)))
}

/// Where the two servers listen.
#[derive(Clone, Copy)]
pub(crate) struct Ports {
    pub(crate) postgres: u16,
    pub(crate) s3: u16,
}

pub(crate) struct Services {
    pub(crate) postgres: Daemon,
    pub(crate) s3: Daemon,
    pub(crate) ports: Ports,
    filer: u16,
    folder: TempDir,
}

impl Services {
    pub(crate) fn start() -> Self {
        const NOBODY: u32 = 65534;
        let folder = tempfile::tempdir().unwrap();
        let (path, [postgres_port, s3_port, filer, master, volume, grpc @ ..]) =
            (|name| folder.path().join(name), free_ports::<9>());
        // PostgreSQL will not run as root.
        let owner = rustix::process::geteuid().is_root().then_some(NOBODY);
        std::os::unix::fs::chown(folder.path(), owner, owner).unwrap();
        let program = |name| {
            let mut command = postgres_program(name);
            owner.into_iter().for_each(|id| _ = command.uid(id).gid(id));
            command.current_dir(folder.path()).args(["-D", "postgres"]);
            command
        };
        let identities = r#"{"identities": [{"name": "test", "credentials": [{"accessKey": "testkey", "secretKey": "testsecret"}],
            "actions": ["Read", "Write", "List"]}]}"#;
        std::fs::write(path("s3.json"), identities)
            .and(std::fs::write(path("password"), "testword"))
            .unwrap();
        std::fs::create_dir(path("s3")).unwrap();

        let mut weed = Command::new("weed");
        weed.current_dir(folder.path())
            .env_clear()
            .envs(std::env::var("PATH").map(|it| ("PATH", it)));
        weed.args(
            "server -dir=s3 -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none".split(' '),
        );
        weed.args(
            "-master.volumeSizeLimitMB=64 -volume.max=200 -volume.preStopSeconds=0 -filer.localSocket=f.sock"
                .split(' '),
        );
        weed.args("-s3 -s3.port.iceberg=0 -s3.localSocket=s.sock -s3.config=s3.json".split(' '));
        for ((name, port), grpc) in [
            ("s3", s3_port),
            ("filer", filer),
            ("master", master),
            ("volume", volume),
        ]
        .into_iter()
        .zip(grpc)
        {
            weed.args([
                format!("-{name}.port={port}"),
                format!("-{name}.port.grpc={grpc}"),
            ]);
        }
        let s3 = Daemon::new(weed, &path("s3.log"), Signal::KILL);

        Output::of(
            program("initdb").args(
                "-U untaken -A scram-sha-256 --pwfile password --no-sync --no-locale -E UTF8"
                    .split(' '),
            ),
        )
        .ok();
        let mut postgres = program("postgres");
        postgres.args([
            "-h",
            "127.0.0.1",
            "-k",
            "",
            "-p",
            &postgres_port.to_string(),
        ]);
        // SIGQUIT leaves it as a crash would.
        let postgres = Daemon::new(postgres, &path("postgres.log"), Signal::QUIT);
        let services = Self {
            postgres,
            s3,
            ports: Ports {
                postgres: postgres_port,
                s3: s3_port,
            },
            filer,
            folder,
        };
        services.wait();
        services
    }

    /// Starts whichever has been stopped.
    pub(crate) fn resume(&mut self) {
        [&mut self.postgres, &mut self.s3]
            .into_iter()
            .filter(|it| it.process.is_none())
            .for_each(Daemon::start);
        self.wait();
    }

    /// Switches TLS on, with this certificate and key.
    pub(crate) fn secure_postgres(&self, certificate: &str, key: &str) {
        use std::os::unix::fs::{MetadataExt, PermissionsExt};

        let data = self.folder.path().join("postgres");
        for (path, pem) in [
            (data.join("server.crt"), certificate),
            (data.join("server.key"), key),
        ] {
            std::fs::write(&path, pem).unwrap();
            std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
            std::os::unix::fs::chown(path, Some(data.metadata().unwrap().uid()), None).unwrap();
        }
        let sql = |statement| Output::of(self.ports.psql("postgres").args(["-c", statement])).ok();
        sql("ALTER SYSTEM SET ssl = on");
        sql("SELECT pg_reload_conf()");
        until("PostgreSQL speaks TLS", || sql("SHOW ssl").trim() == "on");
    }

    fn wait(&self) {
        until("PostgreSQL answers", || {
            Output::of(self.ports.psql("postgres").args(["-c", "SELECT 1"])).code == 0
        });
        for name in BUCKETS {
            until("S3 takes an object", || {
                let made = client()
                    .post(format!("http://127.0.0.1:{}/buckets/{name}/", self.filer))
                    .send_empty();
                made.is_ok() && self.ports.put(name, "ready", b"ready".repeat(1000))
            });
        }
    }
}

impl Ports {
    pub(crate) fn psql(self, database: &str) -> Command {
        let mut command = postgres_program("psql");
        command.env_clear().envs(CREDENTIALS).args([
            "-XAt",
            "-h",
            "127.0.0.1",
            "-U",
            "untaken",
            "-p",
            &self.postgres.to_string(),
            database,
        ]);
        command
    }

    fn bucket(self, name: &str) -> AmazonS3 {
        let s3 = AmazonS3Builder::new()
            .with_bucket_name(name)
            .with_endpoint(format!("http://127.0.0.1:{}", self.s3));
        let s3 = s3.with_retry(object_store::RetryConfig {
            max_retries: 0,
            ..Default::default()
        });
        s3.with_allow_http(true)
            .with_access_key_id(CREDENTIALS[0].1)
            .with_secret_access_key(CREDENTIALS[1].1)
            .build()
            .unwrap()
    }

    #[tokio::main(flavor = "current_thread")]
    pub(crate) async fn put(self, bucket: &str, key: &str, bytes: Vec<u8>) -> bool {
        self.bucket(bucket)
            .put(&key.into(), bytes.into())
            .await
            .is_ok()
    }

    #[tokio::main(flavor = "current_thread")]
    pub(crate) async fn list(self, bucket: &str, folder: &str) -> Vec<ObjectMeta> {
        self.bucket(bucket)
            .list(Some(&folder.into()))
            .try_collect()
            .await
            .unwrap()
    }

    #[tokio::main(flavor = "current_thread")]
    pub(crate) async fn get(self, bucket: &str, key: &str) -> Vec<u8> {
        self.bucket(bucket)
            .get(&key.into())
            .await
            .unwrap()
            .bytes()
            .await
            .unwrap()
            .into()
    }

    /// An empty database, and a folder of the same name in each bucket.
    pub(crate) fn new_fleet(self) -> Fleet {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let name = format!("fleet{}", MADE.fetch_add(1, Relaxed));
        Output::of(
            self.psql("postgres")
                .args(["-c", &format!("CREATE DATABASE {name}")]),
        )
        .ok();
        Fleet { ports: self, name }
    }
}

pub(crate) struct Fleet {
    pub(crate) ports: Ports,
    pub(crate) name: String,
}

impl Fleet {
    /// More of its keys can be added to the end.
    pub(crate) fn section(&self) -> String {
        let Self {
            ports: Ports { postgres, s3 },
            name,
        } = self;
        format!(
            "[fleet]\ncatalog = 'postgres://untaken@127.0.0.1:{postgres}/{name}'\nendpoint = 'http://127.0.0.1:{s3}'\n\
             objects = 's3://tables/{name}'\npayloads = 's3://payloads/{name}'\ncold = 's3://cold/{name}'\nlease_seconds = 2\n"
        )
    }

    /// `more` follows the section.
    pub(crate) fn first_node(&self, more: &str) -> Folder {
        Folder::with_config(&(self.section() + more))
    }

    pub(crate) fn sql(&self, statement: &str) -> String {
        Output::of(self.ports.psql(&self.name).args(["-c", statement]))
            .ok()
            .trim()
            .into()
    }

    /// The keys under a folder of the fleet's, from that folder on.
    pub(crate) fn keys(&self, bucket: &str, folder: &str) -> Vec<String> {
        let listed = self.ports.list(bucket, &format!("{}/{folder}", self.name));
        listed
            .iter()
            .map(|it| it.location.as_ref()[self.name.len() + 1..].into())
            .collect()
    }

    /// Those that are not just waiting out their grace.
    pub(crate) fn objects(&self, tier: &str) -> Vec<String> {
        let retired = self.sql("SELECT path FROM untaken.retired");
        let is_kept = |key: &String| {
            key.split('/').nth(1).is_some_and(|name| {
                name.len() == 32 && !retired.contains(&format!("{tier}/{name}"))
            })
        };
        BUCKETS
            .iter()
            .flat_map(|bucket| self.keys(bucket, tier))
            .filter(is_kept)
            .collect()
    }
}

impl Folder {
    /// With this one's configuration and key.
    pub(crate) fn another_node(&self) -> Self {
        let node = Self::new();
        for name in ["data/untaken.toml", "data/key"] {
            node.write(name, std::fs::read(self.path(name)).unwrap());
        }
        node
    }
}
