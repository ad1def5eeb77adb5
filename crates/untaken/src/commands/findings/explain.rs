//! `untaken findings --explain`: ranks what sets some runs apart, and says how to test it.

use std::io::{self, Write};

use untaken_explain::{Endpoint, shell_command};
use untaken_providers::Api;
use untaken_reports::explanation::{
    ASSOCIATION_CAVEAT, ExplainedFactor, Explanation, ExplanationConclusion, FactorRate,
    FactorTest, TestPlayer,
};
use untaken_service::{EndpointConfig, ExplainRuns};
use untaken_wording::explanation::{describe_comparison, format_percent, format_points};
use untaken_wording::{format_number, join, pluralize, shell_quote};

use super::Findings;
use crate::error::{CliError, Result};
use crate::selection::check_selector;
use crate::terminal::{BOLD, DIM, escape_controls, print_json, print_note, stdout};

/// The variable from which OpenAI's own clients take their endpoint.
const BASE_URL_VARIABLE: &str = "OPENAI_BASE_URL";
const PLACEHOLDERS: [(&str, &str); 3] = [
    (
        "MODEL_URL",
        "your model's endpoint, such as https://api.openai.com/v1",
    ),
    ("MODEL_NAME", "the model's name, which the runs do not give"),
    ("AGENT_COMMAND", "the command that runs your agent"),
];

impl Findings {
    pub(super) fn explain(&self, selector: &str) -> Result {
        check_selector(selector)?;
        let mut runs = self.selection.to_run_selection(&self.location)?;
        runs.group_by.clone_from(&self.grouping.group_by);
        let mut explanation = self.location.execute(ExplainRuns {
            selector: selector.into(),
            runs,
        })?;

        let models = self.location.load_config()?.models;
        let endpoint = match Vec::from_iter(models.values())[..] {
            // A URL with a password or a query may hold a secret.
            [only] if !only.url.contains(['@', '?']) => Some(only),
            // Of several endpoints, none is known to serve the recorded model.
            _ => None,
        };
        for factor in &mut explanation.factors {
            let complete = |test| local_command(test, &self.location.as_flags(), endpoint);
            factor.command = factor.test.as_ref().map(complete);
        }

        if self.json {
            if explanation.factors.is_empty() {
                print_note(&explanation.headline);
            }
            for limit in &explanation.limits {
                print_note(limit);
            }
            print_json(&explanation.factors)?;
        } else {
            let mut out = stdout();
            write_explanation(&explanation, &mut out)?;
            out.flush()?;
        }
        if explanation.conclusion == ExplanationConclusion::NoneSelected {
            return Err(CliError::Inconclusive);
        }
        Ok(())
    }
}

/// Fills in what this machine knows about the store and the model's endpoint.
fn local_command(test: &FactorTest, store_flags: &str, config: Option<&EndpointConfig>) -> String {
    if test.player == TestPlayer::Agent {
        return shell_command(test, store_flags, &Endpoint::default());
    }
    let Some(config) = config else {
        let endpoint = Endpoint {
            url: is_set(BASE_URL_VARIABLE).then(|| format!("\"${BASE_URL_VARIABLE}\"")),
            ..Endpoint::default()
        };
        return shell_command(test, store_flags, &endpoint);
    };

    let endpoint = Endpoint {
        url: Some(shell_quote(&config.url)),
        api: (config.api != Api::default()).then(|| config.api.as_str().into()),
        model: config.model.clone(),
    };
    key_assignment(config) + &shell_command(test, store_flags, &endpoint)
}

/// The command reads its key from the API's usual variable. This puts the endpoint's own key there,
/// so that one provider's key does not reach another.
fn key_assignment(config: &EndpointConfig) -> String {
    let usual = config.api.key_variable();
    let is_name = |name: &str| {
        let mut bytes = name.bytes();
        bytes.all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    match config.key_env.as_deref() {
        Some(own) if own == usual => String::new(),
        Some(own) if is_name(own) => format!("{usual}=\"${own}\" "),
        _ if is_set(usual) => format!("{usual}= "),
        _ => String::new(),
    }
}

fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| !value.is_empty())
}

pub(in crate::commands) fn write_explanation(
    explanation: &Explanation,
    out: &mut impl Write,
) -> io::Result<()> {
    writeln!(out, "{}", explanation.headline)?;
    for (index, factor) in explanation.factors.iter().enumerate() {
        writeln!(out)?;
        write_factor(index + 1, factor, explanation.counted(), out)?;
    }

    let mut remarks = Vec::from_iter(describe_comparison(explanation));
    remarks.extend(explanation.limits.iter().cloned());
    if !remarks.is_empty() {
        writeln!(out)?;
    }
    for remark in remarks {
        writeln!(out, "{DIM}{}{DIM:#}", escape_controls(&remark))?;
    }

    let Some(first) = explanation.factors.first() else {
        return Ok(());
    };
    writeln!(out, "\n{ASSOCIATION_CAVEAT}")?;
    if let Some(command) = &first.command {
        writeln!(out, "To test the first factor:\n")?;
        writeln!(out, "  {}\n", escape_controls(command))?;
        for (placeholder, meaning) in PLACEHOLDERS {
            if command.split(' ').any(|word| word == placeholder) {
                writeln!(out, "{placeholder} stands for {meaning}.")?;
            }
        }
    }
    Ok(())
}

fn write_factor(
    number: usize,
    factor: &ExplainedFactor,
    noun: &str,
    out: &mut impl Write,
) -> io::Result<()> {
    let title = escape_controls(&factor.title);
    write!(out, "{number:>2}. {BOLD}{title}{BOLD:#}")?;
    match factor.timing.phrase() {
        Some(phrase) => writeln!(out, " ({phrase})")?,
        None => writeln!(out)?,
    }

    let describe = |rate: FactorRate| {
        let count = format_number(rate.count);
        let of = pluralize(rate.of, noun);
        format!("{} ({count} of {of})", format_percent(rate.share))
    };
    let mut row =
        |label: &str, text: &str| writeln!(out, "    {label:<11} {}", escape_controls(text));
    row("Selected", &describe(factor.selected))?;
    row("Others", &describe(factor.others))?;
    let [value, low, high] = format_points(factor.difference);
    row("Difference", &format!("{value} points ({low} to {high})"))?;
    if factor.unknown > 0 {
        let count = pluralize(factor.unknown, noun);
        row("Unknown", &format!("{count} whose record cannot tell"))?;
    }
    for (index, title) in factor.folded.iter().enumerate() {
        row(if index == 0 { "Goes with" } else { "" }, title)?;
    }
    row("Examples", &join(&factor.examples, " "))
}
