//! `untaken fixture`: writes a stored run as a fixture, or as a regression case.

use std::path::{Path, PathBuf};

use untaken_assembly::fixture::Fixture as FixtureFile;
use untaken_model::{Run, RunPrefix};
use untaken_service::FixtureOptions;
use untaken_wording::{pluralize, shell_quote};

use crate::error::Result;
use crate::location::StoreLocation;
use crate::output::{OutputKind, OverwriteFlag};
use crate::subject::Subject;
use crate::terminal::{print_json, print_note};

#[derive(clap::Args)]
pub(crate) struct Fixture {
    /// The run's id in hex or as a ULID, or a prefix of either
    run: RunPrefix,
    /// The file to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Save it as a regression case in this folder, for `untaken gate`
    #[arg(long, value_name = "DIR", conflicts_with = "output")]
    case: Option<PathBuf>,
    /// Include every turn of the run's conversation
    #[arg(long)]
    session: bool,
    /// Keep personal data and secrets unmasked. Use this if your code depends on their values
    #[arg(long)]
    keep_sensitive: bool,
    #[command(flatten)]
    overwrite: OverwriteFlag,
    #[command(flatten)]
    location: StoreLocation,
}

impl Fixture {
    pub(crate) fn run(self) -> Result {
        self.overwrite
            .check(self.output.as_deref(), OutputKind::Fixture)?;
        let options = FixtureOptions {
            session: self.session,
            keep_sensitive: self.keep_sensitive,
        };
        let fixture = Subject::Stored(self.run).load_fixture(&self.location, options)?;

        if let Some(path) = &self.output {
            save_fixture(path, &fixture)?;
        } else if let Some(folder) = &self.case {
            create_case(folder, &fixture, None)?;
        } else {
            print_json(&fixture)?;
        }
        print_cautions(&fixture, self.keep_sensitive);
        Ok(())
    }
}

fn save_fixture(path: &Path, fixture: &FixtureFile) -> Result {
    untaken_cases::write_fixture(path, fixture)?;
    let step_count: usize = fixture.turns.iter().map(|turn| turn.steps.len()).sum();
    anstream::println!(
        "Wrote {} of {}.",
        pluralize(step_count, "step"),
        pluralize(fixture.turns.len(), "run")
    );
    Ok(())
}

/// Writes a regression case, and tells the user what to do next. With `good_runs`, the case starts
/// with rules that they keep and the fixture breaks.
pub(super) fn create_case(
    folder: &Path,
    fixture: &FixtureFile,
    good_runs: Option<&[Run]>,
) -> Result {
    let created = untaken_cases::create_case(folder, fixture, good_runs)?;
    if good_runs.is_some() && !created.has_separating_rules {
        print_note(
            "no simple rule separates the two runs, so this case passes for now; add a rule that \
             the bad run breaks",
        );
    }
    print_note(&format!(
        "wrote the case. Edit its rules in {}, then run: untaken gate {} -- COMMAND",
        created.settings_path.display(),
        shell_quote(&folder.display().to_string())
    ));
    Ok(())
}

/// Says what a new fixture lacks, and what it may give away.
pub(super) fn print_cautions(fixture: &FixtureFile, keeps_sensitive: bool) {
    for turn in &fixture.turns {
        if !turn.lacking.is_empty() {
            print_note(&format!(
                "run {} lacks values that were never sent, or were cut; a replay stops at them: {}",
                turn.run_id,
                turn.lacking.join(", ")
            ));
        }
    }
    if keeps_sensitive {
        print_note("the fixture holds personal data and secrets as they were sent");
    } else {
        print_note(
            "sensitive values have been replaced, but free text may hold more: read the file \
             before you commit it",
        );
    }
}
