//! The web pages, as functions from data to HTML. `maud` escapes every value, in SVG too, and nothing here has an inline
//! style or script, so the content security policy can forbid both.

mod chart;
pub mod compare;
pub mod evidence;
mod frame;
mod link;
pub mod list;
mod marks;
pub mod overview;
pub mod run;
mod shown;
pub mod sql;
pub mod welcome;
pub mod whatif;

pub use self::frame::{ASSETS, Asset, POLICY, Page, Viewer};
pub use self::link::Query;
