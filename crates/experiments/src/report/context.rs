//! Says what the search of a model's context found.

use untaken_cases::describe_end;
use untaken_model::PartKind;
use untaken_replay::blame::context::{
    Action, ActionCount, ContextConclusion, ContextReport, Contrast, PartMeasurement,
};
use untaken_replay::compare::ExperimentCost;
use untaken_reports::experiment::ReportText;
use untaken_stats::Tally;
use untaken_wording::{format_difference, join, pluralize};

const MAX_QUOTED_CHARACTERS: usize = 160;
const MAX_LISTED_ACTIONS: usize = 4;

/// Says why no part is blamed, for a report whose headline is about the steps.
pub(super) fn add_abstention(out: &mut ReportText, search: &ContextReport, cost: &ExperimentCost) {
    if matches!(
        search.conclusion,
        ContextConclusion::Parts | ContextConclusion::Habit
    ) {
        return;
    }
    let text = format!("no part is blamed: {}", explain_abstention(search, cost));
    out.labelled("Context", &text)
}

/// It has a line for each part if there are several.
pub(super) fn headline(search: &ContextReport, cost: &ExperimentCost) -> String {
    match search.conclusion {
        ContextConclusion::Parts => name_causes(&search.causes),
        ContextConclusion::Habit => {
            "No part of the context tipped the choice: it is the model's own habit.".into()
        }
        ContextConclusion::Rare | ContextConclusion::Unsettled | ContextConclusion::CannotEdit => {
            format!("No part is blamed: {}.", explain_abstention(search, cost))
        }
    }
}

fn name_causes(causes: &[Vec<PartMeasurement>]) -> String {
    let opening = match causes {
        [group] => match group.as_slice() {
            [part] => return format!("The cause is {}", name_only_cause(part)),
            [_, _] => "The cause is two parts, of which either suffices:".into(),
            _ => format!(
                "The cause is {} parts, of which any one suffices:",
                group.len()
            ),
        },
        [first, second] if first.len() + second.len() == 2 => {
            "The cause is two parts, which are both needed:".into()
        }
        _ => "The cause is several parts, which are all needed:".to_owned(),
    };
    let lines = causes.iter().map(|group| {
        let separator = if causes.len() > 1 {
            "\n    or "
        } else {
            "\n  "
        };
        format!("\n  {}", join(group.iter().map(name_and_quote), separator))
    });
    opening + &join(lines, "")
}

fn name_only_cause(part: &PartMeasurement) -> String {
    match &part.name {
        Some(name) if part.kind == PartKind::Document => {
            format!(
                "one retrieved document, {}: {}",
                shorten(name),
                quote(&part.text)
            )
        }
        _ => name_and_quote(part),
    }
}

fn name_and_quote(part: &PartMeasurement) -> String {
    format!("{}: {}", shorten(&part.part), quote(&part.text))
}

fn quote(text: &str) -> String {
    format!("\"{}\"", shorten(text))
}

/// The start of a text, on one line.
fn shorten(text: &str) -> String {
    let line = join(text.split_whitespace(), " ");
    match line.char_indices().nth(MAX_QUOTED_CHARACTERS) {
        Some((end, _)) => format!("{}…", line[..end].trim_end()),
        None => line,
    }
}

fn explain_abstention(search: &ContextReport, cost: &ExperimentCost) -> String {
    let baseline = search.baseline;
    let left_open = &search.unconfirmed;
    let has_only_untestable =
        !left_open.is_empty() && left_open.iter().all(PartMeasurement::is_untestable);
    let has_many_undecided = baseline.undecided > baseline.bad + baseline.good
        || has_only_untestable
        || cost.has_many_faults();
    match search.conclusion {
        ContextConclusion::Rare => format!(
            "the unchanged request gave the bad choice in only {} of {} calls",
            baseline.bad,
            baseline.total()
        ),
        ContextConclusion::CannotEdit => {
            "the SDK is too old to take parts out of a model's request. Upgrade it".into()
        }
        _ if cost.interrupted => "the search was interrupted".into(),
        _ if has_many_undecided && cost.faults().next().is_some() => describe_faults(cost),
        _ => "the calls did not settle which part matters. Try a larger --budget, and check \
              --model-calls"
            .into(),
    }
}

fn describe_faults(cost: &ExperimentCost) -> String {
    let mut text = "too many calls were undecided".to_owned();
    if let Some((end, _)) = cost.faults().next() {
        text += &format!(
            ". The commonest reason is \"{}\"",
            shorten(&describe_end(end))
        );
    }
    text
}

pub(super) fn add_search(out: &mut ReportText, search: &ContextReport) {
    let has_one_cause = search.causes.iter().flatten().count() == 1;
    for group in &search.causes {
        for part in group {
            if !has_one_cause {
                out.labelled("Part", &name_and_quote(part));
            }
            add_cause(out, search, part, group.len() > 1);
        }
    }
    if let Some(habit) = &search.habit {
        add_habit(out, search, habit);
    }
    for part in &search.needed {
        out.labelled("Needed", &describe_other_part(search, part));
    }
    for part in &search.unconfirmed {
        let label = if part.is_untestable() {
            "Untested"
        } else {
            "Unconfirmed"
        };
        out.labelled(label, &describe_other_part(search, part));
    }
    out.labelled("Searched", &describe_scope(search));
    out.blank()
}

fn add_cause(
    out: &mut ReportText,
    search: &ContextReport,
    part: &PartMeasurement,
    has_stand_ins: bool,
) {
    let (with_label, without_label) = if has_stand_ins {
        ("With it only", "With none")
    } else {
        ("With it", "Without it")
    };
    out.labelled(with_label, &describe_tally(search, part.contrast.with));
    out.labelled(without_label, &describe_absence(search, part));
    out.labelled("Effect", &format_difference(part.contrast.effect));
    out.blank()
}

fn add_habit(out: &mut ReportText, search: &ContextReport, habit: &Contrast) {
    out.labelled("With all", &describe_tally(search, habit.with));
    let bare = describe_tally(search, habit.without);
    out.labelled(
        "With none",
        &format!("{bare}, given only what the call needs"),
    );
    out.labelled("Effect", &format_difference(habit.effect));
    let other_model = match &search.other_model {
        Some(models) => format!(
            "{}, against {} of {} for the recorded model\nthe recorded model's effect is {}",
            describe_tally(search, models.without),
            models.with.bad,
            models.with.total(),
            format_difference(models.effect)
        ),
        None => "to see whether another model does the same, give --model NAME".into(),
    };
    out.labelled("Other model", &other_model);
    out.blank()
}

fn describe_other_part(search: &ContextReport, part: &PartMeasurement) -> String {
    let mut text = name_and_quote(part);
    if !part.supplies.is_empty() {
        text += &format!("\nit supplies {}", part.supplies.join(", "));
    }
    if !part.is_untestable() {
        text += &format!("\nwith it, {}", describe_tally(search, part.contrast.with));
    }
    text + &format!("\nwithout it, {}", describe_absence(search, part))
}

fn describe_scope(search: &ContextReport) -> String {
    let parts = pluralize(search.parts, "part");
    let mut text = match &search.site {
        Some(site) => format!("{parts} of what the model saw at {site}"),
        None => format!("{parts} of what the agent observed"),
    };
    if let Some(later) = search.followed_from.first() {
        text += &format!("\n{later} only carried out what the model had said there");
    }
    match search.conclusion {
        ContextConclusion::Parts | ContextConclusion::Habit if !search.is_exhaustive => {
            text += "\nnot every other part was ruled out";
        }
        ContextConclusion::Habit if search.needed.iter().any(|part| !part.supplies.is_empty()) => {
            text += "\nif a value that the call was given is wrong, its source is the cause";
        }
        _ => {}
    }
    text
}

/// For example, "18 of 20 call refund".
fn describe_tally(search: &ContextReport, tally: Tally) -> String {
    let bad_choice = match &search.tool {
        Some(tool) => format!("call {tool}"),
        None => "are bad".into(),
    };
    let mut text = format!("{} of {} {bad_choice}", tally.bad, tally.total());
    if tally.undecided > 0 {
        text += &format!(", {} undecided", tally.undecided);
    }
    text
}

fn describe_absence(search: &ContextReport, part: &PartMeasurement) -> String {
    let tally = describe_tally(search, part.contrast.without);
    if part.instead.is_empty() {
        return tally;
    }
    let actions = part.instead.iter().take(MAX_LISTED_ACTIONS);
    format!("{tally}; {}", join(actions.map(describe_action), ", "))
}

fn describe_action(counted: &ActionCount) -> String {
    let count = counted.count;
    let (plural, singular, rest) = match &counted.action {
        Action::Calls(tool) | Action::LooksUp(tool) => ("call", "calls", shorten(tool)),
        Action::ChangesValues(_) => ("call", "calls", "it with other values".into()),
        Action::Asks => ("ask", "asks", "a question".into()),
        Action::Replies => ("reply", "replies", "in words".into()),
    };
    let verb = if count == 1 { singular } else { plural };
    format!("{count} {verb} {rest}")
}
