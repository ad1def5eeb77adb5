//! The pages that say which runs to look at: the list of findings, one finding, what a set of runs
//! shares, and the gate that is drafted from it.

mod detail;
mod explanation;
mod gate;
mod list;
mod marks;

pub use self::detail::{ExampleRun, finding_page};
pub use self::explanation::explanation_page;
pub use self::gate::{CASES_ARCHIVE, gate_page};
pub use self::list::list_page;
pub(crate) use self::marks::findings_of_run;
