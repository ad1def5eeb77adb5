//! Prints what the demo found, and the commands with which the user can look into it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use untaken_demo::DemoReport;
use untaken_demo::returns_desk::{Recording, Review, STALE_DOCUMENT, ScriptedModel, WORKFLOW};
use untaken_store::ServerAddress;
use untaken_wording::{pluralize, shell_quote};

use super::findings::select_wrong_runs;
use crate::error::{CliError, Result};
use crate::location::StoreLocation;
use crate::terminal::{BOLD, DIM, escape_controls, stdout};

/// Results for the calls that a better model makes in place of a wrong refund.
const STUBS: &str = "--stub 'grant_credit={}' --stub 'escalate={}'";

pub(super) fn print_next_steps(
    report: &DemoReport,
    server: &ServerAddress,
    location: &StoreLocation,
) -> Result {
    let mut out = stdout();
    writeln!(
        out,
        "A support agent handled {} and issued {}. An audit finds {} wrong.",
        pluralize(report.tickets, "ticket"),
        pluralize(report.refunds, "refund"),
        report.wrong_refunds.len()
    )?;
    if let Some(refund) = report.wrong_refunds.last() {
        writeln!(
            out,
            "{BOLD}Run {} refunded ${} on {}, bought {} days earlier. The window is {} days.{BOLD:#}",
            refund.run_id,
            refund.amount,
            refund.invoice_id,
            refund.days_since_purchase,
            refund.window_days
        )?;
        let policy_path = save_stricter_policy(&location.folder()?)?;
        let wrong_runs =
            select_wrong_runs(server, untaken_demo::WORKFLOW, report.wrong_refunds.len())?;
        let flags = location.as_flags();
        suggest(
            &mut out,
            "Which runs should you look at?",
            &format!("findings{flags}"),
        )?;
        suggest_explanation(&mut out, &wrong_runs, location)?;
        write_commands(&mut out, &refund.run_id, &policy_path, location)?;

        let cases = suggest_cases(&mut out, &wrong_runs, untaken_demo::WORKFLOW, location)?;
        let program = shell_quote(&own_program_path().display().to_string());
        suggest(
            &mut out,
            "Run them. They fail, because nobody has fixed the agent",
            &format!("gate {cases} -- {program} demo-agent"),
        )?;
    }
    Ok(out.flush()?)
}

/// The wrong refund of the returns desk that the suggestions are about.
pub(super) fn shown_refund(stock_runs: &Recording) -> Option<&Review> {
    stock_runs.reviews.iter().rfind(|review| review.is_wrong)
}

/// `model_url` is `None` if the scripted model stops with this command.
pub(super) fn print_steps_without_code(
    stock_runs: &Recording,
    model_url: Option<&str>,
    server: &ServerAddress,
    location: &StoreLocation,
) -> Result {
    let Some(refund) = shown_refund(stock_runs) else {
        return Ok(());
    };
    let mut out = stdout();
    let reviews = stock_runs.reviews.iter();
    let wrong_count = reviews.filter(|review| review.is_wrong).count();
    writeln!(
        out,
        "\nA returns desk with no SDK sent {} as stock telemetry. A review marks {} wrong.",
        pluralize(stock_runs.run_count, "run"),
        wrong_count,
    )?;
    let run_id = &refund.run_id;
    writeln!(
        out,
        "{BOLD}Its run {run_id} refunded an order after {} days. The window is {} days.{BOLD:#}",
        refund.days_since_delivery, refund.window_days
    )?;
    let wrong_runs = select_wrong_runs(server, WORKFLOW, wrong_count)?;
    let Some(url) = model_url else {
        writeln!(
            out,
            "Replaying it needs a model, which only a demo that serves has."
        )?;
        return Ok(out.flush()?);
    };

    let flags = format!("--model-url {url}{}", location.as_flags());
    let history = format!("--where workflow={WORKFLOW} --drop {STALE_DOCUMENT}");
    suggest_explanation(&mut out, &wrong_runs, location)?;
    suggest(
        &mut out,
        "What in the prompt made that run do it?",
        &format!("blame {run_id} {flags}"),
    )?;
    suggest(
        &mut out,
        "What else would it do there?",
        &format!("replay {run_id} {flags}"),
    )?;
    suggest(
        &mut out,
        "What would deleting that page change, in all of its runs?",
        &format!("replay {history} {flags}"),
    )?;
    let cases = suggest_cases(&mut out, &wrong_runs, WORKFLOW, location)?;
    suggest(
        &mut out,
        "Would the larger model pass them?",
        &format!(
            "gate {cases} --model-url {url} --model-name {} {STUBS}",
            ScriptedModel::LARGE
        ),
    )?;
    Ok(out.flush()?)
}

fn suggest_explanation(
    out: &mut impl Write,
    wrong_runs: &str,
    location: &StoreLocation,
) -> io::Result<()> {
    let arguments = format!("findings --explain {wrong_runs}{}", location.as_flags());
    suggest(out, "What do the wrong refunds share?", &arguments)
}

/// Returns the folder of the cases, quoted for a shell. It is in the demo's own folder, so that
/// nothing is left in the user's.
fn suggest_cases(
    out: &mut impl Write,
    wrong_runs: &str,
    workflow: &str,
    location: &StoreLocation,
) -> Result<String> {
    let folder = location.folder()?.join("cases").join(workflow);
    let folder = shell_quote(&folder.display().to_string());
    let arguments = format!(
        "findings --gate {wrong_runs}{} --cases {folder}",
        location.as_flags()
    );
    suggest(
        out,
        "Make regression cases from the wrong refunds",
        &arguments,
    )?;
    Ok(folder)
}

fn suggest(out: &mut impl Write, question: &str, arguments: &str) -> io::Result<()> {
    let program = shell_quote(&own_program_path().display().to_string());
    let arguments = escape_controls(arguments);
    writeln!(out, "\n{DIM}# {question}{DIM:#}\n{program} {arguments}")
}

/// Writes the policy that the suggested commands try. If the user has edited an earlier copy, that
/// is kept, and the new one gets a number in its name.
fn save_stricter_policy(folder: &Path) -> Result<PathBuf> {
    let text = untaken_demo::stricter_policy();
    let mut path = folder.join("stricter-policy.toml");
    let mut copy_number = 1;
    while std::fs::read(&path).is_ok_and(|existing| existing != text.as_bytes()) {
        copy_number += 1;
        path = folder.join(format!("stricter-policy-{copy_number}.toml"));
    }
    std::fs::write(&path, &text).map_err(|error| CliError::in_file(&path, error))?;
    Ok(path)
}

fn write_commands(
    out: &mut impl Write,
    run_id: &str,
    policy_path: &Path,
    location: &StoreLocation,
) -> io::Result<()> {
    let program = shell_quote(&own_program_path().display().to_string());
    let store_flags = location.as_flags();
    let policy = shell_quote(&policy_path.display().to_string());
    let rules = shell_quote(&format!("refund_rules={}", untaken_demo::current_rules()));
    let subject = format!("{run_id}{store_flags} --repeats issue_refund");
    let agent = format!("-- {program} demo-agent");

    let mut suggest = |question: &str, arguments: String| suggest(out, question, &arguments);
    suggest(
        "What did that run do, and what else could it have done?",
        format!("show {run_id}{store_flags}"),
    )?;
    suggest("Which step mattered?", format!("blame {subject} {agent}"))?;
    suggest(
        "Would today's rules have prevented it?",
        format!("replay {subject} --context {rules} {agent}"),
    )?;
    suggest(
        "Would a stricter policy, even with the old rules?",
        format!("replay {subject} --policy {policy} {agent}"),
    )?;
    suggest(
        "What else would that policy have changed?",
        format!("whatif{store_flags} --policy {policy}"),
    )
}

/// How the user can start this program: by its bare name if that is how it was started, and else
/// by its path, which is relative if it is under the current folder.
fn own_program_path() -> PathBuf {
    let started_as = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let is_bare_name = started_as.parent() == Some(Path::new(""));
    let path = if is_bare_name {
        started_as
    } else {
        std::env::current_exe().unwrap_or(started_as)
    };
    if let Ok(current_folder) = std::env::current_dir()
        && let Ok(relative_path) = path.strip_prefix(current_folder)
    {
        return Path::new(".").join(relative_path);
    }
    path
}
