//! The pages that are shown in place of the requested one: for an empty store, for signing in, and
//! for a failure.

use maud::{Markup, html};
use untaken_wording::pluralize;

use crate::page::Page;
use crate::widgets::error_box;

/// Explains how to send a run to the server at `origin`. The page's script polls the server, and
/// loads the page again when the first run arrives.
///
/// `other_traces` is `None` if nothing has ever arrived. Otherwise it is how many traces the hot
/// tier has, none of which is an agent's run.
pub fn first_run_page(origin: &str, needs_token: bool, other_traces: Option<i64>) -> Page {
    let quoted_origin = shlex::try_quote(origin).unwrap_or_default();
    let body = html! {
        div.narrow data-part data-live="once" {
            h1 { "Send your first run" }
            p.muted role="status" {
                span.while-online {
                    i.pulse aria-hidden="true" { "● " }
                    "Listening. This page moves on when a run arrives."
                }
                span.while-offline #tail {}
            }
            @if let Some(count) = other_traces {
                p.card { (what_has_arrived(count)) }
            }
            section.card {
                h2 { "From an agent with OpenTelemetry" }
                p { "Change no code. Set these, and run it:" }
                (exporter_settings(&quoted_origin, needs_token))
            }
            section.card {
                h2 { "From a file" }
                p { "Saved OTLP, an export of another tool, or chat transcripts:" }
                pre { "untaken import --url " (quoted_origin) " runs.jsonl" }
            }
            section.card {
                h2 { "With no agent at hand" }
                p {
                    "The demo runs a support agent through 300 tickets, "
                    "and serves them from a store of its own:"
                }
                pre { "untaken demo" }
            }
        }
    };
    Page {
        title: "Send your first run".into(),
        section: Some("/runs"),
        body,
    }
}

fn what_has_arrived(other_traces: i64) -> Markup {
    html! {
        @if other_traces > 0 {
            "Spans are arriving, but none is an agent’s yet: "
            a href="/runs?all=true" { (pluralize(other_traces, "trace")) } " with no agent span. "
        } @else {
            "Records have arrived, but the hot tier has no run. "
            "They were log records with no span, or their runs have been removed. "
        }
        code { "untaken doctor" } " says more."
    }
}

fn exporter_settings(quoted_origin: &str, needs_token: bool) -> Markup {
    html! {
        pre {
            "export OTEL_EXPORTER_OTLP_ENDPOINT=" (quoted_origin) "\n"
            "export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf\n"
            @if needs_token {
                "export OTEL_EXPORTER_OTLP_HEADERS=\"authorization=Bearer%20$UNTAKEN_TOKEN\"\n"
            }
            "export OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only\n"
            "export OTEL_ATTRIBUTE_COUNT_LIMIT=4096"
        }
    }
}

/// `next_url` is the page to go to after signing in.
pub fn sign_in_page(next_url: &str, error: Option<&str>) -> Page {
    let body = html! {
        div.narrow {
            h1 { "Sign in" }
            @if let Some(message) = error {
                (error_box(message))
            }
            form.card.note method="post" action="/sign-in" {
                input type="hidden" name="next" value=(next_url);
                label.grow {
                    "Access token"
                    input name="token" type="password" required autofocus
                        autocomplete="current-password";
                }
                button.primary { "Sign in" }
            }
            p.muted {
                "Whoever holds the data folder makes one with "
                code { "untaken token create --scope read,note" } "."
            }
        }
    };
    Page {
        title: "Sign in".into(),
        section: None,
        body,
    }
}

pub fn failure_page(title: &str, message: &str, remedy: &str) -> Page {
    let body = html! {
        div.narrow {
            h1 { (title) }
            div data-part { (error_box(message)) }
            p { (remedy) }
            p {
                a href="/runs" { "Go to the runs" }
            }
        }
    };
    Page {
        title: title.into(),
        section: None,
        body,
    }
}
