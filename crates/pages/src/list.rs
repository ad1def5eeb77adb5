//! The list of runs, or of conversations.

use maud::{Markup, html};
use untaken_model::{PolicyOutcome, RejectionReason, Status};
use untaken_reports::{Conversation, Listed};
use untaken_wording::{duration, number};

use crate::link::{self, by};
use crate::marks::{self, badge, heads, options, or_dash, scrolling, when};
use crate::{Page, Query};

pub const ROWS: u32 = 50;

/// The filters that have a field in the form. Any other is shown as a tag.
const IN_FORM: [&str; 9] = [
    "q",
    "workflow",
    "status",
    "action",
    "reason",
    "policy_outcome",
    "label",
    "since",
    "until",
];
const NO_FILTERS: [&str; 3] = ["page", "live", "view"];

/// One more than is shown, if there is another page.
pub enum Found {
    Runs(Vec<Listed>),
    Conversations(Vec<Conversation>),
}

pub fn page(query: &Query, number: u32, found: Result<Found, String>) -> Page {
    let (first, is_grouped, is_live) = (
        query.without("page"),
        query.get("view").is_some(),
        query.get("live").is_some(),
    );
    let rows = match &found {
        Ok(Found::Runs(it)) => it.len(),
        Ok(Found::Conversations(it)) => it.len(),
        Err(_) => 0,
    };
    let title = if is_grouped {
        "Conversations"
    } else if query.get("session").is_some() {
        "Conversation"
    } else {
        "Runs"
    };
    let body = html! {
        header.title {
            h1 { (title) }
            nav.actions aria-label="Views" {
                a.button href=(first.without("view").runs()) aria-current=[(!is_grouped).then_some("true")] { "Runs" }
                a.button href=(first.with("view", "conversations").runs()) aria-current=[is_grouped.then_some("true")] { "Conversations" }
                a.button href=(first.with_some("live", (!is_live).then_some("on")).runs()) aria-current=[is_live.then_some("true")] {
                    @if is_live { i.pulse aria-hidden="true" { "● " } "Live: stop" } @else { "Live tail" }
                }
            }
        }
        (filters(query))
        div data-part data-live[is_live] {
            @match &found {
                Err(why) => (marks::problem(why)),
                Ok(_) if rows == 0 => div.card {
                    p { "Nothing matches. " a href="/runs" { "Clear the filters" } ", or " a href=(first.with("all", true).runs()) { "include traces with no agent span" } "." }
                    p.muted { "A search matches a whole value, such as an email or " code { "order:W123" } ". It is hashed, so a part of one finds nothing." }
                },
                Ok(Found::Runs(runs)) => div.card.flush { (self::runs(&runs[..rows.min(ROWS as usize)], None)) },
                Ok(Found::Conversations(all)) => div.card.flush { (conversations(&all[..rows.min(ROWS as usize)])) },
            }
            @if number > 1 || rows > ROWS as usize { nav.paging aria-label="Pages" {
                @if number > 1 { a.button rel="prev" href=(query.with("page", number - 1).runs()) { "← Newer" } }
                span.muted { "Page " (number) }
                @if rows > ROWS as usize { a.button rel="next" href=(query.without("live").with("page", number + 1).runs()) { "Older →" } }
            } }
        }
        @if is_live { p.muted #tail role="status" {} }
    };
    Page {
        title: title.into(),
        section: "/runs",
        body,
    }
}

fn filters(query: &Query) -> Markup {
    let text = |name, label, hint| html! { label { (label) input name=(name) value=[query.get(name)] placeholder=(hint) autocomplete="off"; } };
    let others = || {
        query
            .fields()
            .filter(|(name, _)| !IN_FORM.contains(name) && *name != "page")
    };
    html! { form.filters action="/runs" aria-label="Filters" {
        (text("q", "Holds", "record or email"))
        (text("workflow", "Workflow", "any"))
        label { "Status" select name="status" { (options::<Status>("any", query.get("status"))) } }
        (text("action", "Action", "any"))
        label { "Rejected as" select name="reason" { (options::<RejectionReason>("any", query.get("reason"))) } }
        label { "Policy said" select name="policy_outcome" { (options::<PolicyOutcome>("any", query.get("policy_outcome"))) } }
        (text("label", "Marked", "such as wrong"))
        (text("since", "Since", "2h or a date"))
        (text("until", "Until", "now"))
        @for (name, value) in others() { input type="hidden" name=(name) value=(value); }
        button.primary { "Filter" }
        @for (name, value) in others().filter(|(name, _)| !NO_FILTERS.contains(name)) {
            a.chip href=(query.without(name).without("page").runs()) title="Remove this filter" { (name) ": " (value) " ✕" }
        }
    } }
}

/// With `beside`, each row leads to a comparison with that run.
pub(crate) fn runs(runs: &[Listed], beside: Option<&Query>) -> Markup {
    scrolling(
        "Runs",
        html! {
            (heads(&["Run", "Started (UTC)", "Workflow", "Status", "Route", "#Actions", "#Took", "#Tokens", "Conversation"]))
            tbody.runs { @for Listed { run_id, overview: run } in runs { tr {
                td { a.id data-stop title=(run_id) href=(beside.map_or_else(|| link::run(*run_id), |it| it.with("b", run_id).at("/compare"))) { (marks::short(*run_id)) } }
                td.tight.muted { (when(run.started_at)) }
                td.tight { (or_dash(run.workflow.as_ref())) }
                td.state { (marks::status(run.status)) @if run.resumed_by_run_id.is_some() { " resumed" } (marks::labels(run)) }
                td.way {
                    @if run.commitment_span_id.is_some() { i.diamond role="img" aria-label="committed" title="It committed" { "◆ " } }
                    @if let Some(route) = &run.route { span title=(route) { (route) } } @else { span.absent { "no action" } }
                }
                td.num { @if run.failed_actions > 0 { (badge("bad", "✕", &format!("{} failed", run.failed_actions))) " " } (number(run.actions)) }
                td.num { (or_dash(run.duration_ms.map(duration))) }
                td.num { (or_dash(run.input_tokens.into_iter().chain(run.output_tokens).reduce(i64::saturating_add).map(number))) }
                td.clip { (or_dash(run.session.as_ref().map(|it| html! { a href=(by("session", it).runs()) { (it) } }))) }
            } } }
        },
    )
}

fn conversations(all: &[Conversation]) -> Markup {
    scrolling(
        "Conversations",
        html! {
            (heads(&["Conversation", "Last turn (UTC)", "Workflow", "#Turns", "#Actions", "#Failed", "#Turns that committed"]))
            tbody { @for it in all { tr {
                td { a data-stop href=(by("session", &it.session).runs()) { (it.session) } }
                td.tight.muted { (when(Some(it.last_at))) }
                td { (or_dash(it.workflow.as_ref())) }
                @for figure in [it.turns, it.actions, it.failed_actions, it.commitments] { td.num { (number(figure)) } }
            } } }
        },
    )
}
