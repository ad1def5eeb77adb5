//! Shows the documents of a retrieval, and what became of each.

use maud::{Markup, html};
use untaken_model::Decision;
use untaken_wording::{DocumentLine, Story, format_number, format_score};

use super::definitions::optional_row;
use crate::table::{Header, scrolling_table};
use crate::widgets::{Tone, badge, or_dash, with_tildes};

/// The route names at most this many of the documents that were kept.
const MAX_ROUTE_DOCUMENTS: usize = 6;
/// This much of a digest is enough to tell two editions apart by eye.
const SHOWN_DIGEST_CHARACTERS: usize = 8;

/// The lines below a retrieval's title in the route. The dropped documents are its branches.
pub(super) fn kept_documents(story: &Story<'_>, retrieval: &Decision) -> Markup {
    let mut lines = story.describe_documents(retrieval);
    lines.retain(|line| line.document.selected);
    html! {
        p.traits { span { (with_tildes(&story.describe_retrieval(retrieval))) } }
        @for line in lines.iter().take(MAX_ROUTE_DOCUMENTS) {
            p.document { code { (line.document.name) } " " (with_tildes(&line.fate)) }
        }
        @if lines.len() > MAX_ROUTE_DOCUMENTS {
            p { "and " (format_number(lines.len() - MAX_ROUTE_DOCUMENTS)) " more kept" }
        }
    }
}

/// The envelope of a retrieval, in the details of its step.
pub(super) fn documents_envelope(story: &Story<'_>, retrieval: &Decision) -> Markup {
    let lines = story.describe_documents(retrieval);
    html! {
        h3 { "Envelope: " (with_tildes(&story.describe_retrieval(retrieval))) }
        @if !lines.is_empty() {
            (documents_table(&lines))
        }
        @if retrieval.threshold.is_some() || retrieval.top_k.is_some() {
            dl.parts {
                (optional_row("Threshold", retrieval.threshold.map(format_score)))
                (optional_row("Top k", retrieval.top_k.map(format_number)))
            }
        }
    }
}

fn documents_table(lines: &[DocumentLine<'_>]) -> Markup {
    let is_reranked = lines
        .iter()
        .any(|line| line.document.rerank_rank.is_some() || line.document.rerank_score.is_some());
    let mut headers = vec![
        Header::Text("Document"),
        Header::Number("Rank"),
        Header::Number("Score"),
    ];
    if is_reranked {
        headers.extend(["Reranked", "New score"].map(Header::Number));
    }
    let body = html! {
        tbody.candidates {
            @for line in lines {
                @let document = line.document;
                tr.selected[document.selected] {
                    td { (document_description(line)) }
                    td.num { (or_dash(document.rank)) }
                    td.num { (or_dash(document.score.map(format_score))) }
                    @if is_reranked {
                        td.num { (or_dash(document.rerank_rank)) }
                        td.num { (or_dash(document.rerank_score.map(format_score))) }
                    }
                }
            }
        }
    };
    scrolling_table("Documents", &headers, body)
}

fn document_description(line: &DocumentLine<'_>) -> Markup {
    let document = line.document;
    let mut facts = Vec::new();
    if let Some(source) = &document.document_source
        && *source != document.name
    {
        facts.push(source.to_string());
    }
    if let Some(digest) = &document.digest {
        let start: String = digest.chars().take(SHOWN_DIGEST_CHARACTERS).collect();
        facts.push(format!("edition {start}"));
    }
    html! {
        code { (document.name) } " "
        @if document.selected { (badge(Tone::Good, "✓", "kept")) " " }
        span.reason { (with_tildes(&line.fate)) }
        @if !facts.is_empty() {
            p.muted { (facts.join(" · ")) }
        }
    }
}
