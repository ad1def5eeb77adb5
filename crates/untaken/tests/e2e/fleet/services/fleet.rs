//! One fleet's storage: a database, and a folder of the same name in each bucket.

use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};

use super::s3::BUCKETS;
use super::{PostgresClient, S3Client};
use crate::harness::Folder;

/// The length of the name of a batch or a segment, which is an id in hex.
const ID_LENGTH: usize = 32;

/// The keys that its methods take and return are relative to the fleet's folder in the bucket.
pub(crate) struct Fleet {
    pub(crate) name: String,
    pub(crate) postgres: PostgresClient,
    pub(crate) s3: S3Client,
}

impl Fleet {
    /// The fleet's database is empty until its first node starts.
    pub(crate) fn create(postgres: PostgresClient, s3: S3Client) -> Self {
        static FLEETS_CREATED: AtomicU32 = AtomicU32::new(0);

        let name = format!("fleet{}", FLEETS_CREATED.fetch_add(1, Ordering::Relaxed));
        postgres.sql("postgres", &format!("CREATE DATABASE {name}"));
        Self { name, postgres, s3 }
    }

    /// The `[fleet]` section of a node's configuration. More of its keys can be added at the end.
    pub(crate) fn section(&self) -> String {
        self.section_with_database(&self.name)
    }

    /// The same section, with another ending to the catalog's URL.
    pub(crate) fn section_with_database(&self, database: &str) -> String {
        let name = &self.name;
        let postgres_port = self.postgres.port;
        let s3_port = self.s3.port;
        format!(
            "[fleet]\n\
             catalog = 'postgres://untaken@127.0.0.1:{postgres_port}/{database}'\n\
             endpoint = 'http://127.0.0.1:{s3_port}'\n\
             objects = 's3://tables/{name}'\n\
             payloads = 's3://payloads/{name}'\n\
             cold = 's3://cold/{name}'\n\
             lease_seconds = 2\n"
        )
    }

    pub(crate) fn options(&self) -> untaken_store::Fleet {
        toml::from_str(self.section().trim_start_matches("[fleet]")).unwrap()
    }

    /// A node that has no key yet. `more_config` follows the `[fleet]` section.
    pub(crate) fn first_node(&self, more_config: &str) -> Folder {
        Folder::with_config(&(self.section() + more_config))
    }

    /// Replaces a node's configuration. `more_config` follows the `[fleet]` section.
    pub(crate) fn configure(&self, node: &Folder, more_config: &str) -> String {
        node.write("data/untaken.toml", self.section() + more_config)
    }

    /// Adds the `[fleet]` section to a configuration file that has none, and creates the file if
    /// need be. A file that exists also gets those of `default_sections` that it lacks, because in a
    /// fleet a section that is left out stays as it was.
    pub(crate) fn name_in(&self, config_file: &Path, default_sections: &str) {
        let (text, additions) = match std::fs::read_to_string(config_file) {
            Ok(text) => (text, format!("{default_sections}{}", self.section())),
            Err(_) => (String::new(), self.section()),
        };
        // A test may have made the file invalid on purpose.
        let Ok(mut config) = text.parse::<toml::Table>() else {
            return;
        };
        if config.contains_key("fleet") {
            return;
        }

        for (key, value) in additions.parse::<toml::Table>().unwrap() {
            config.entry(key).or_insert(value);
        }
        std::fs::create_dir_all(config_file.parent().unwrap()).unwrap();
        std::fs::write(config_file, config.to_string()).unwrap();
    }

    /// Runs a statement on the catalog. Returns a line for each row, with `|` between its cells.
    pub(crate) fn sql(&self, statement: &str) -> String {
        self.postgres.sql(&self.name, statement)
    }

    pub(crate) fn put(&self, bucket: &str, key: &str, bytes: &[u8]) {
        self.s3
            .put(bucket, &self.full_key(key), bytes.into())
            .unwrap();
    }

    pub(crate) fn get(&self, bucket: &str, key: &str) -> Vec<u8> {
        self.s3.get(bucket, &self.full_key(key))
    }

    /// The object's name in Untaken's messages.
    pub(crate) fn url(&self, bucket: &str, key: &str) -> String {
        format!("s3://{bucket}/{}", self.full_key(key))
    }

    pub(crate) fn keys(&self, bucket: &str, folder: &str) -> Vec<String> {
        let prefix = self.full_key("");
        let mut keys = Vec::new();
        for object in self.s3.list(bucket, &self.full_key(folder)) {
            keys.push(
                object
                    .location
                    .as_ref()
                    .strip_prefix(&prefix)
                    .unwrap()
                    .to_owned(),
            );
        }
        keys
    }

    /// The keys of a tier's objects, less those that only wait for their grace period to end.
    pub(crate) fn objects(&self, tier: &str) -> Vec<String> {
        let retired = self.sql("SELECT path FROM untaken.retired");
        let mut live_keys = Vec::new();
        for bucket in BUCKETS {
            for key in self.keys(bucket, tier) {
                if let Some(id) = Self::id_in(&key)
                    && !retired.contains(&format!("{tier}/{id}"))
                {
                    live_keys.push(key);
                }
            }
        }
        live_keys
    }

    /// The id in a key such as `hot/ID/runs.parquet`, or `None` if the key is of no batch or segment.
    pub(crate) fn id_in(key: &str) -> Option<&str> {
        key.split('/').nth(1).filter(|name| name.len() == ID_LENGTH)
    }

    fn full_key(&self, key: &str) -> String {
        format!("{}/{key}", self.name)
    }
}

impl Folder {
    /// A new node with this one's configuration and key.
    pub(crate) fn another_node(&self) -> Self {
        let node = Self::new();
        for name in ["data/untaken.toml", "data/key"] {
            node.write(name, std::fs::read(self.path(name)).unwrap());
        }
        node
    }

    pub(crate) fn copy_key_from(&self, other: &Self) {
        std::fs::copy(other.path("data/key"), self.path("data/key")).unwrap();
    }
}
