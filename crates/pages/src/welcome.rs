//! The pages that stand in for another: an empty store, signing in, and a failure.

use maud::html;

use crate::{Page, marks};

/// It gives way to the list when the first run arrives.
pub fn first_run(origin: &str, needs_token: bool) -> Page {
    let body = html! { div.narrow data-part data-live="once" {
        h1 { "Send your first run" }
        p.muted { i.pulse aria-hidden="true" { "● " } "Listening. This page shows the run when it arrives." }
        section.card {
            h2 { "From an agent with OpenTelemetry" }
            p { "Change no code. Set these, and run it:" }
            pre {
                "export OTEL_EXPORTER_OTLP_ENDPOINT=" (shlex::try_quote(origin).unwrap_or_default()) "\n"
                "export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf\n"
                @if needs_token { "export OTEL_EXPORTER_OTLP_HEADERS=\"authorization=Bearer%20$UNTAKEN_TOKEN\"\n" }
                "export OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only\n"
                "export OTEL_ATTRIBUTE_COUNT_LIMIT=4096"
            }
        }
        section.card {
            h2 { "From a file" }
            p { "Saved OTLP, a Jaeger or Tempo download, or chat transcripts:" }
            pre { "untaken import --url " (shlex::try_quote(origin).unwrap_or_default()) " runs.jsonl" }
        }
        section.card {
            h2 { "With no agent at hand" }
            p { "The demo runs a support agent through 300 tickets, and serves them from a store of its own:" }
            pre { "untaken demo" }
        }
    } };
    Page {
        title: "Send your first run".into(),
        section: "/runs",
        body,
    }
}

/// `next` is where the viewer was going.
pub fn sign_in(next: &str, problem: Option<&str>) -> Page {
    let body = html! { div.narrow {
        h1 { "Sign in" }
        @if let Some(problem) = problem { (marks::problem(problem)) }
        form.card.note method="post" action="/sign-in" {
            input type="hidden" name="next" value=(next);
            label.grow { "Access token" input name="token" type="password" required autofocus autocomplete="current-password"; }
            button.primary { "Sign in" }
        }
        p.muted { "Whoever holds the data folder makes one with " code { "untaken token create --scope read,note" } "." }
    } };
    Page {
        title: "Sign in".into(),
        section: "",
        body,
    }
}

pub fn failure(title: &str, message: &str, remedy: &str) -> Page {
    let body = html! { div.narrow { h1 { (title) } div data-part { (marks::problem(message)) } p { (remedy) } p { a href="/runs" { "Go to the runs" } } } };
    Page {
        title: title.into(),
        section: "",
        body,
    }
}
