//! The page that shows the regression cases and the rule that were drafted from some runs.

use maud::{Markup, html};
use untaken_findings::{DraftedCase, GateDraft, RuleDraft};
use untaken_wording::findings::{CAUTION_ABOUT_FIXTURES, HINT_ABOUT_STUBS};
use untaken_wording::{pluralize, shell_quote};

use crate::page::Page;
use crate::urls::{FINDINGS_PATH, QueryParams};
use crate::widgets::{error_box, run_link};

/// The name of the file that the page offers.
pub const CASES_ARCHIVE: &str = "untaken-cases.tar";

/// `query` is what selected the runs.
pub fn gate_page(query: &QueryParams, draft: &GateDraft) -> Page {
    let has_cases = !draft.cases.is_empty();
    let body = html! {
        header.title {
            h1 { "Make a gate" }
            @if has_cases {
                a.button.primary href=(query.to_url("/gate/cases.tar")) download {
                    "Download " (pluralize(draft.cases.len(), "case"))
                }
            }
            p.facts { (draft.title) }
        }
        @if !has_cases && !draft.skipped.is_empty() {
            (error_box("No case could be made, because the runs’ payloads cannot be read."))
        }
        div.pair {
            section.card #drafted-rules {
                h2 { "The drafted rule" }
                @for rule in draft.distinct_rules() { (drafted_rule(&rule)) }
                @if has_cases && draft.general_rule.is_none() {
                    p.muted { "It is about each case’s own request. Other runs may do the same rightly." }
                }
            }
            @if has_cases { (commands_card(draft)) }
        }
        @if has_cases || !draft.skipped.is_empty() { (cases_card(draft)) }
    };
    Page {
        title: "Make a gate".into(),
        section: Some(FINDINGS_PATH),
        body,
    }
}

fn drafted_rule(draft: &RuleDraft) -> Markup {
    html! {
        @if let Some(rule) = &draft.rule { pre { (rule.trim_end()) } }
        @if let Some(judgment) = &draft.judgment {
            p.notice {
                b { @if draft.rule.is_some() { "Yours to judge. " } @else { "No rule. " } }
                (with_code_spans(judgment))
            }
        }
    }
}

/// Shows what stands between backticks as code.
pub(super) fn with_code_spans(text: &str) -> Markup {
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

fn commands_card(draft: &GateDraft) -> Markup {
    let folder = shell_quote(&draft.folder);
    html! {
        section.card #commands {
            h2 { "Run it" }
            p { "Unpack the cases in your repository. This keeps any file that is there:" }
            pre { "tar -xkf " (CASES_ARCHIVE) }
            p { "Replay them through your agent’s code, or with a model alone:" }
            pre {
                "untaken gate " (folder) " -- COMMAND\n"
                "untaken gate " (folder) " --model-url URL"
            }
            p.muted { (HINT_ABOUT_STUBS) " Nothing was saved on the server." }
        }
    }
}

fn cases_card(draft: &GateDraft) -> Markup {
    html! {
        section.card #cases {
            h2 { "The cases" }
            ul.lines {
                @for case in &draft.cases { (case_item(case)) }
                @for skipped in &draft.skipped {
                    li { (run_link(skipped.run_id)) " has no case: " (skipped.why) "." }
                }
            }
            @if !draft.cases.is_empty() { p.muted { (CAUTION_ABOUT_FIXTURES) } }
        }
    }
}

fn case_item(case: &DraftedCase) -> Markup {
    html! {
        li {
            (run_link(case.run_id))
            @if case.turns > 1 { ", with its session of " (case.turns) " turns," }
            " " (case.describe_verdict()) "."
            @if !case.lacking.is_empty() {
                " A replay stops at values that were never sent: " (case.lacking.join(", ")) "."
            }
        }
    }
}
