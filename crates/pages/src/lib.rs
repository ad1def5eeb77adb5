//! The web pages, as functions from data to HTML.
//!
//! `maud` escapes every value, in SVG too. No element has an inline style or script, so the content
//! security policy can forbid both.

mod assets;
mod browsing;
mod chart;
pub mod compare;
mod content;
pub mod evidence;
pub mod findings;
pub mod list;
mod markup;
pub mod overview;
mod page;
pub mod run;
pub mod sql;
mod table;
mod urls;
pub mod welcome;
pub mod whatif;
mod widgets;

pub use self::assets::{ASSETS, Asset};
pub use self::browsing::Browsing;
pub use self::content::{Continuation, Image};
pub use self::page::{CONTENT_SECURITY_POLICY, Page, Viewer};
pub use self::urls::{FINDINGS_PATH, QueryParams, finding_url, job_url};
