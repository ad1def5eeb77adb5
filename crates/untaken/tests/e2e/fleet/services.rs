//! Starts the PostgreSQL and S3 servers that a fleet needs, and makes fleets on them.

mod daemon;
mod fleet;
mod postgres;
mod s3;

use std::net::TcpListener;
use std::sync::atomic::{AtomicU16, Ordering};

use tempfile::TempDir;

pub(super) use self::daemon::Daemon;
pub(crate) use self::fleet::Fleet;
pub(super) use self::postgres::PostgresClient;
pub(super) use self::s3::S3Client;

const ACCESS_KEY: &str = "testkey";
const SECRET_KEY: &str = "testsecret";
const POSTGRES_PASSWORD: &str = "testword";

/// Static credentials for the test servers, so that no client goes looking for others.
pub(crate) const CREDENTIALS: [(&str, &str); 3] = [
    ("AWS_ACCESS_KEY_ID", ACCESS_KEY),
    ("AWS_SECRET_ACCESS_KEY", SECRET_KEY),
    ("PGPASSWORD", POSTGRES_PASSWORD),
];

/// Consecutive ports that no other test in this process is given. They are below those that the
/// system hands out, so they are still free when a server is restarted.
pub(crate) fn free_ports<const N: usize>() -> [u16; N] {
    static PORTS_TAKEN: AtomicU16 = AtomicU16::new(0);

    // Test processes that run at the same time are likely to get different ranges.
    let range_start = 12_000 + (std::process::id() % 20) as u16 * 500;
    loop {
        let first = range_start + PORTS_TAKEN.fetch_add(N as u16, Ordering::Relaxed);
        let ports = std::array::from_fn(|index| first + index as u16);
        if ports.into_iter().all(is_free) {
            return ports;
        }
    }
}

fn is_free(port: u16) -> bool {
    TcpListener::bind(("127.0.0.1", port)).is_ok()
}

#[derive(Clone, Copy)]
pub(super) enum Service {
    Postgres,
    S3,
}

/// Both servers. They are stopped when this is dropped.
pub(super) struct Services {
    pub(super) postgres: postgres::PostgresServer,
    pub(super) s3: s3::S3Server,
    /// Last, so that it is deleted after the servers have stopped.
    _folder: TempDir,
}

impl Services {
    pub(super) fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        // S3 takes longer to start, so it goes first.
        let s3 = s3::S3Server::start(folder.path());
        let postgres = postgres::PostgresServer::start(folder.path());

        let services = Self {
            postgres,
            s3,
            _folder: folder,
        };
        services.wait_until_ready();
        services
    }

    pub(super) fn new_fleet(&self) -> Fleet {
        Fleet::create(self.postgres.client, self.s3.client)
    }

    /// Ends the server as a crash would.
    pub(super) fn stop(&mut self, service: Service) {
        self.daemon(service).stop();
    }

    /// Starts a stopped server again, and waits until both answer.
    pub(super) fn restart(&mut self, service: Service) {
        self.daemon(service).spawn();
        self.wait_until_ready();
    }

    fn daemon(&mut self, service: Service) -> &mut Daemon {
        match service {
            Service::Postgres => &mut self.postgres.daemon,
            Service::S3 => &mut self.s3.daemon,
        }
    }

    fn wait_until_ready(&self) {
        self.postgres.wait_until_ready();
        self.s3.wait_until_ready();
    }
}
