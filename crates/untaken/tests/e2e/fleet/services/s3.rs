//! An S3 server: SeaweedFS's `weed`, from the path.

use std::path::Path;
use std::process::Command;

use futures::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use rustix::process::Signal;
use serde_json::json;

use super::{ACCESS_KEY, Daemon, SECRET_KEY, free_ports};
use crate::fleet::wait_until;
use crate::harness::client;

pub(super) const BUCKETS: [&str; 3] = ["tables", "payloads", "cold"];

const WEED_FLAGS: &[&str] = &[
    "-dir=s3",
    "-ip=127.0.0.1",
    "-ip.bind=127.0.0.1",
    "-master.telemetry=false",
    "-master.peers=none",
    "-master.volumeSizeLimitMB=64",
    "-volume.max=200",
    "-volume.preStopSeconds=0",
    "-filer.localSocket=f.sock",
    "-s3",
    "-s3.port.iceberg=0",
    "-s3.localSocket=s.sock",
    "-s3.config=s3.json",
];

pub(crate) struct S3Server {
    pub(crate) daemon: Daemon,
    pub(crate) client: S3Client,
    /// Buckets are created through the filer, since the test's credentials may not create them.
    filer_port: u16,
}

impl S3Server {
    pub(super) fn start(folder: &Path) -> Self {
        let config = json!({
            "identities": [{
                "name": "test",
                "credentials": [{ "accessKey": ACCESS_KEY, "secretKey": SECRET_KEY }],
                "actions": ["Read", "Write", "List"],
            }],
        });
        std::fs::write(folder.join("s3.json"), config.to_string()).unwrap();
        std::fs::create_dir(folder.join("s3")).unwrap();

        let mut weed = Command::new("weed");
        weed.current_dir(folder)
            .env_clear()
            .arg("server")
            .args(WEED_FLAGS);
        if let Some(path) = std::env::var_os("PATH") {
            weed.env("PATH", path);
        }
        let port = assign_ports(&mut weed, "s3");
        let filer_port = assign_ports(&mut weed, "filer");
        assign_ports(&mut weed, "master");
        assign_ports(&mut weed, "volume");

        Self {
            daemon: Daemon::start(weed, &folder.join("s3.log"), Signal::KILL),
            client: S3Client { port },
            filer_port,
        }
    }

    /// Also creates the buckets.
    pub(super) fn wait_until_ready(&self) {
        for bucket in BUCKETS {
            let url = format!("http://127.0.0.1:{}/buckets/{bucket}/", self.filer_port);
            wait_until("S3 takes an object", || {
                let has_answered = client().post(&url).send_empty().is_ok();
                has_answered
                    && self
                        .client
                        .put(bucket, "ready", b"ready".repeat(1000))
                        .is_ok()
            });
        }
    }
}

/// Gives one of SeaweedFS's components an HTTP port and a gRPC port, and returns the first.
fn assign_ports(weed: &mut Command, component: &str) -> u16 {
    let [http_port, grpc_port] = free_ports();
    weed.arg(format!("-{component}.port={http_port}"));
    weed.arg(format!("-{component}.port.grpc={grpc_port}"));
    http_port
}

#[derive(Clone, Copy)]
pub(crate) struct S3Client {
    pub(crate) port: u16,
}

impl S3Client {
    #[tokio::main(flavor = "current_thread")]
    pub(super) async fn put(
        self,
        bucket: &str,
        key: &str,
        bytes: Vec<u8>,
    ) -> object_store::Result<()> {
        self.open(bucket).put(&key.into(), bytes.into()).await?;
        Ok(())
    }

    #[tokio::main(flavor = "current_thread")]
    pub(super) async fn get(self, bucket: &str, key: &str) -> Vec<u8> {
        let object = self.open(bucket).get(&key.into()).await.unwrap();
        object.bytes().await.unwrap().into()
    }

    #[tokio::main(flavor = "current_thread")]
    pub(crate) async fn list(self, bucket: &str, folder: &str) -> Vec<ObjectMeta> {
        let objects = self.open(bucket).list(Some(&folder.into()));
        objects.try_collect().await.unwrap()
    }

    fn open(self, bucket: &str) -> AmazonS3 {
        AmazonS3Builder::new()
            .with_bucket_name(bucket)
            .with_endpoint(format!("http://127.0.0.1:{}", self.port))
            .with_allow_http(true)
            .with_retry(RetryConfig {
                max_retries: 0,
                ..Default::default()
            })
            .with_access_key_id(ACCESS_KEY)
            .with_secret_access_key(SECRET_KEY)
            .build()
            .unwrap()
    }
}
