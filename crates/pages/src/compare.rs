//! The comparison page, which shows either two runs or two cohorts below the same form.

mod cohorts;
mod runs;

use maud::{Markup, html};
use untaken_reports::ListedRun;

pub use self::cohorts::cohorts_page;
pub use self::runs::{runs_page, standalone_page};
use crate::list::runs_table;
use crate::page::Page;
use crate::urls::QueryParams;
use crate::widgets::error_box;

struct CohortExample {
    title: &'static str,
    a: &'static str,
    b: &'static str,
}

const EXAMPLES: [CohortExample; 4] = [
    CohortExample {
        title: "Runs marked wrong against the rest",
        a: "labels!=wrong",
        b: "labels=wrong",
    },
    CohortExample {
        title: "Failures against successes",
        a: "status=success",
        b: "status=failed",
    },
    CohortExample {
        title: "This week against the last",
        a: "since=14d,until=7d",
        b: "since=7d",
    },
    CohortExample {
        title: "Runs that committed against the rest",
        a: "run.commitment_span_id == null",
        b: "run.commitment_span_id != null",
    },
];

/// The page before both sides are chosen. If run A is chosen, `choices_for_b` lists the runs to
/// offer as B.
pub fn start_page(query: &QueryParams, choices_for_b: &[ListedRun]) -> Page {
    if choices_for_b.is_empty() {
        return page_with_form(query, introduction());
    }
    let table = runs_table(choices_for_b, |run_id| {
        query.with("b", run_id).to_url("/compare")
    });
    let content = html! {
        h2 { "Pick B from the same workflow" }
        div.card.flush { (table) }
    };
    page_with_form(query, content)
}

pub fn error_page(query: &QueryParams, message: &str) -> Page {
    page_with_form(query, error_box(message))
}

fn page_with_form(query: &QueryParams, content: Markup) -> Page {
    let body = html! {
        header.title {
            h1 { "Compare" }
        }
        form.filters action="/compare" {
            (side_field(query, "a", "A"))
            (side_field(query, "b", "B"))
            label {
                "Cohorts’ workflow"
                input name="workflow" value=[query.get("workflow")] placeholder="any";
            }
            button.primary { "Compare" }
        }
        (content)
    };
    Page {
        title: "Compare".into(),
        section: Some("/compare"),
        body,
    }
}

fn side_field(query: &QueryParams, name: &str, label: &str) -> Markup {
    html! {
        label.grow {
            (label)
            input.mono name=(name) value=[query.get(name)] required autocomplete="off"
                placeholder="A run, a conversation, or a cohort such as release=1.4";
        }
    }
}

fn introduction() -> Markup {
    html! {
        section.card {
            h2 { "Two runs, or two cohorts" }
            p {
                "Open a run and choose Compare, or give the ids of two runs or two conversations. "
                "Their steps are aligned, so one added step does not make the rest differ."
            }
            p {
                "A cohort is " code { "COLUMN=GLOB" } " terms joined by commas, "
                "over any column of " code { "runs" } " or " code { "policy_version" } "; "
                "or CEL over " code { "run" } ". A policy’s version alone stands for its runs."
            }
            ul.lines {
                @for CohortExample { title, a, b } in EXAMPLES {
                    @let url = QueryParams::single("a", a).with("b", b).to_url("/compare");
                    li {
                        a data-stop href=(url) { (title) } " "
                        code { (a) } " against " code { (b) }
                    }
                }
            }
        }
    }
}
