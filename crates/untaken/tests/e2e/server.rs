//! What a running server offers besides ingest, and to whom.

mod access;
mod api;
mod key_rotation;
mod link;
mod long_reads;
mod metrics;
mod pages;
mod timing;
mod tls;
pub(crate) mod watch;

use untaken_testkit::spans::{calls, request};

use crate::harness::{EXAMPLE, Folder, token};

const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded");

/// The tenant that has the example run in [`TwoTenants`].
const ACME: &str = "acme-corp";

/// A store in which [`ACME`] has the example run, and the tenant `rival` has a run of its own.
struct TwoTenants {
    folder: Folder,
    /// A token of [`ACME`] with the scope `read`. It is the store's first token.
    reader: String,
    /// A token of [`ACME`] with the scope `ingest`.
    sender: String,
    /// A token of `rival` with the scopes `admin`, `raw` and `audit`.
    rival: String,
}

impl TwoTenants {
    fn new() -> Self {
        let folder = Folder::new();
        folder.run(&["import", EXAMPLE, "--tenant", ACME]).ok();
        let rival_file = folder.write("theirs.json", request(&calls(1, &["pay"])));
        folder
            .run(&["import", "--tenant", "rival", &rival_file])
            .ok();
        Self {
            reader: token(&folder, ACME, "read"),
            sender: token(&folder, ACME, "ingest"),
            rival: token(&folder, "rival", "admin,raw,audit"),
            folder,
        }
    }
}
