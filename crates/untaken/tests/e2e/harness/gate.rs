//! Runs the `gate` command with a rule that a test spells out in one line.

use untaken_testkit::rules::rules_file;

use super::folder::Folder;
use super::output::Output;

/// `rule` is the lines of one rule, with `; ` for a line break.
pub(crate) fn gate(folder: &Folder, rule: &str, arguments: &[&str]) -> Output {
    let rules = folder.write("rules.toml", rules_file(&[rule]));
    folder.run(&[&["gate", &rules], arguments].concat())
}
