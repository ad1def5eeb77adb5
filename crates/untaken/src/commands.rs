pub(crate) mod import;
pub(crate) mod maintain;
pub(crate) mod runs;
pub(crate) mod serve;
pub(crate) mod show;
pub(crate) mod sql;
