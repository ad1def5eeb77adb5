//! The style sheet, the script and the icon, which are compiled into the binary.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use ring::digest::{SHA256, digest};

pub(crate) const STYLE: &str = concat!(
    include_str!("../assets/base.css"),
    include_str!("../assets/charts.css"),
    include_str!("../assets/list.css"),
    include_str!("../assets/run.css"),
    include_str!("../assets/route.css"),
    include_str!("../assets/conversation.css"),
    include_str!("../assets/lab.css"),
    include_str!("../assets/findings.css"),
);
pub(crate) const SCRIPT: &str = concat!(
    include_str!("../assets/page.js"),
    include_str!("../assets/list.js"),
    include_str!("../assets/stepping.js"),
    include_str!("../assets/conversation.js"),
    include_str!("../assets/lab.js"),
);
pub(crate) const ICON: &str = include_str!("../assets/icon.svg");

/// The number of bytes of the content's hash that go into an asset's file name.
const NAME_HASH_BYTES: usize = 9;

/// The style sheet, the script and the icon, in that order.
pub static ASSETS: LazyLock<[Asset; 3]> = LazyLock::new(|| {
    [
        Asset::new("css", "text/css; charset=utf-8", STYLE),
        Asset::new("js", "text/javascript; charset=utf-8", SCRIPT),
        Asset::new("svg", "image/svg+xml", ICON),
    ]
});

pub struct Asset {
    /// The path changes whenever the content does, so a browser may cache the asset for ever.
    pub path: String,
    pub media_type: &'static str,
    pub content: &'static str,
}

impl Asset {
    fn new(extension: &str, media_type: &'static str, content: &'static str) -> Self {
        let hash = digest(&SHA256, content.as_bytes());
        let name = BASE64_URL_SAFE_NO_PAD.encode(&hash.as_ref()[..NAME_HASH_BYTES]);
        Self {
            path: format!("/assets/{name}.{extension}"),
            media_type,
            content,
        }
    }
}

/// Returns the source by which a content security policy allows this embedded style or script.
pub(crate) fn hash_source(content: &str) -> String {
    let hash = digest(&SHA256, content.as_bytes());
    format!("'sha256-{}'", BASE64_STANDARD.encode(hash))
}
