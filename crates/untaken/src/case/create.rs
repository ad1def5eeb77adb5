//! Writes a new case.

use std::collections::BTreeSet;
use std::path::Path;

use untaken_assembly::fixture::{Asked, Fixture, Prose, Step, Turn};
use untaken_gate::starter;
use untaken_model::{Effect, Picker, Run, Time};
use untaken_replay::bare_name;

use super::{FIXTURE, SETTINGS};
use crate::error::Result;
use crate::input::in_file;
use crate::subject;
use crate::terminal::{note, quoted};

fn steps(fixture: &Fixture) -> impl Iterator<Item = &Step> {
    fixture.turns.iter().flat_map(|turn| &turn.steps)
}

/// The choosers that say they use a model, and called none through the SDK. Run again, they would call it live.
pub(super) fn opaque_choosers(fixture: &Fixture) -> Vec<String> {
    let of_turn = |(number, turn): (usize, &Turn)| {
        let decisions = turn.rows.iter().flat_map(|run| &run.decisions);
        let by_model: BTreeSet<_> = decisions
            .filter(|it| it.model.is_some())
            .map(|it| it.decision_id)
            .collect();
        let asks_engine = |site: &str| {
            turn.steps.iter().any(|it| {
                matches!(it.asked, Asked::Model(_)) && it.site.starts_with(&format!("{site}/"))
            })
        };
        let choosers = turn.steps.iter().filter(|it| {
            matches!(
                it.asked,
                Asked::Decision {
                    picker: Picker::Chooser,
                    ..
                }
            )
        });
        let opaque = choosers.filter(|it| {
            it.span_id.is_some_and(|id| by_model.contains(&id)) && !asks_engine(&it.site)
        });
        let turn = if fixture.turns.len() > 1 {
            format!("{}:", number + 1)
        } else {
            String::new()
        };
        opaque
            .map(|it| format!("{turn}{}", it.site))
            .collect::<Vec<_>>()
    };
    fixture.turns.iter().enumerate().flat_map(of_turn).collect()
}

/// The arguments that read as sentences, and not as a query or a command.
fn prose(fixture: &Fixture) -> BTreeSet<String> {
    let is_prose = |text: &str| {
        text.split_whitespace().count() >= 4
            && text.trim_end().ends_with(['.', '!', '?'])
            && !text.contains(['=', '{'])
    };
    let calls = steps(fixture).filter_map(|step| match &step.asked {
        Asked::Tool { arguments, .. } => Some((bare_name(&step.site), arguments.as_object()?)),
        _ => None,
    });
    let fields =
        calls.flat_map(|(tool, arguments)| arguments.iter().map(move |field| (tool, field)));
    fields
        .filter(|(_, (_, value))| value.as_str().is_some_and(is_prose))
        .map(|(tool, (key, _))| format!("{tool}.{key}"))
        .collect()
}

fn writes(fixture: &Fixture) -> BTreeSet<String> {
    let is_write = |step: &&Step| matches!(step.asked, Asked::Tool { effect, denied: false, .. } if effect != Effect::Read);
    steps(fixture)
        .filter(is_write)
        .filter(|it| it.error.is_none())
        .map(|it| bare_name(&it.site).into())
        .collect()
}

/// Whether a model's instructions hold the date of the run, in any time zone.
fn is_dated(fixture: &Fixture, runs: &[Run]) -> bool {
    const DAY: i64 = 86_400_000_000_000;
    let times = runs
        .iter()
        .filter_map(|run| run.overview.started_at)
        .flat_map(|it| [-DAY, 0, DAY].map(|by| Time(it.0.saturating_add(by))));
    let dates =
        Vec::from_iter(times.map(|it| jiff::Timestamp::from(it).strftime("%F").to_string()));
    let has_date = |text: String| dates.iter().any(|date| text.contains(date));
    steps(fixture).any(|step| matches!(&step.asked, Asked::Model(request) if has_date(serde_json::json!(request.instructions).to_string())))
}

fn setting(key: &str, meaning: &str, values: impl IntoIterator<Item = String>) -> String {
    let values = Vec::from_iter(values);
    if values.is_empty() {
        String::new()
    } else {
        format!("\n# {meaning}\n{key} = {}\n", toml::Value::from(values))
    }
}

/// With a good run to hold it against, the case starts with rules that this one breaks.
pub(crate) fn create(folder: &Path, fixture: &Fixture, good: Option<&[Run]>) -> Result {
    if let Some(taken) = [SETTINGS, FIXTURE]
        .map(|name| folder.join(name))
        .iter()
        .find(|it| it.exists())
    {
        return Err(in_file(
            taken,
            "it is there already; give the new case a folder of its own",
        ));
    }
    let runs = subject::runs(fixture, folder, &Prose::default(), Turn::run_to_gate)?;
    let telling = good
        .map(|good| starter::of_difference(good, &runs))
        .filter(|it| !it.is_empty());
    if good.is_some() && telling.is_none() {
        note(
            "no short rule tells the two runs apart, so this case passes as it stands: write one that the bad run breaks",
        );
    }
    let (rules, meaning) = match telling {
        Some(rules) => (
            rules,
            "The good run kept these rules, and this one broke them.",
        ),
        None => (
            starter::of_run(&runs),
            "The run kept these rules. If it went wrong, say what should hold, such as `never = \"tool\"`.",
        ),
    };
    let dates = if is_dated(fixture, &runs) {
        r"'\d{4}-\d\d-\d\d'"
    } else {
        ""
    };
    let text = [
        format!(
            "# `untaken gate` replays {FIXTURE} through today's code. The replay must keep the rules, and behave as recorded.\n"
        ),
        format!(
            "\n# Regular expressions for the parts of a prompt that may change, such as a date.\nvariable = [{dates}]\n"
        ),
        setting(
            "prose",
            "The arguments whose wording may change.",
            prose(fixture),
        ),
        setting(
            "hold",
            "These choosers call a model that a replay cannot answer for, so they get their recorded pick.",
            opaque_choosers(fixture),
        ),
        setting(
            "reuse",
            "A changed call of one of these gets the recorded result, so that the replay can go on.",
            writes(fixture),
        ),
        format!("\n# {meaning}{rules}"),
    ];
    let path = folder.join(SETTINGS);
    crate::output::write(&path, &text.concat())?;
    subject::write(&folder.join(FIXTURE), fixture)?;
    let folder = quoted(&folder.display().to_string());
    note(&format!(
        "wrote the case. Edit its rules in {}, then run: untaken gate {folder} -- COMMAND",
        path.display()
    ));
    Ok(())
}
