//! The pages from which a reader starts an experiment on a run: the forms, and what the chosen one
//! will send.

mod job;

use maud::{Markup, html};
use untaken_model::{Run, SpanId};
use untaken_reports::experiment::{
    ChangeableParts, ExperimentJob, ExperimentKind, ExperimentPlan, ListedEndpoint,
};
use untaken_wording::{LabelledRun, format_number, pluralize};

pub use self::job::job_page;
use super::RunView;
use super::views::Tab;
use crate::page::{Page, Viewer};
use crate::urls::{QueryParams, experiments_url, job_url};
use crate::widgets::error_box;

/// What the forms offer.
pub struct ExperimentForms {
    pub endpoints: Vec<ListedEndpoint>,
    /// The error says why the run's prompts cannot be sent.
    pub parts: Result<ChangeableParts, String>,
    /// The reader's recent experiments on this run.
    pub jobs: Vec<ExperimentJob>,
    /// What the reader has entered so far.
    pub fields: QueryParams,
    /// Why that was refused.
    pub error: Option<String>,
}

pub fn experiments_page(run: &Run, forms: &ExperimentForms, viewer: &Viewer) -> Page {
    let labelled = LabelledRun::new(run);
    let view = RunView::new(&labelled, Some(viewer));
    let content = html! {
        (view.tabs(Tab::Experiments))
        @if let Some(error) = &forms.error { (error_box(error)) }
        @match &forms.parts {
            Err(reason) => {
                p.notice { b { "No model can be asked again here: " } (reason) }
                (own_code_card(run))
            }
            Ok(parts) if forms.endpoints.is_empty() => (commands_card(run, parts, &forms.fields)),
            Ok(parts) => (FormsView { run, parts, forms }.render()),
        }
        (recent_jobs(&forms.jobs))
        (crate::chart::hatch_patterns())
        (view.experiments_card())
    };
    view.page_with_heading(content)
}

fn own_code_card(run: &Run) -> Markup {
    html! {
        section.card {
            h2 { "With the agent’s own code" }
            p { "If an Untaken SDK recorded this run, these replay it through the command that starts your agent:" }
            pre {
                "untaken blame " (run.run_id) " -- COMMAND\n"
                "untaken replay " (run.run_id) " -- COMMAND"
            }
        }
    }
}

/// Says what will be sent. Its form repeats `fields`, and holds the experiment to this many calls.
pub fn plan_page(run: &Run, plan: &ExperimentPlan, fields: &QueryParams, viewer: &Viewer) -> Page {
    let labelled = LabelledRun::new(run);
    let view = RunView::new(&labelled, Some(viewer));
    let content = html! {
        (view.tabs(Tab::Experiments))
        form.card.lab method="post" action=(experiments_url(run.run_id)) {
            h2 { (plan.description) }
            (limits(plan))
            p.muted { "Nothing has been sent yet. The ledger will note the host." }
            @for (name, value) in fields.fields() {
                input type="hidden" name=(name) value=(value);
            }
            div {
                button.primary name="start" value=(plan.max_calls) { "Send and start" } " "
                button name="back" value="yes" { "Go back" }
            }
        }
    };
    view.page_with_heading(content)
}

fn limits(plan: &ExperimentPlan) -> Markup {
    html! {
        dl.parts {
            div {
                dt { "Sends" }
                dd { "the recorded prompts, with their real values, to " b { (plan.host) } }
            }
            div {
                dt { "At most" }
                dd {
                    (pluralize(plan.max_calls, "model call")) ", about "
                    (format_number(plan.max_tokens)) " tokens and " (plan.max_cost)
                }
            }
            @for note in &plan.notes {
                div { dt { "Note" } dd { (note) } }
            }
        }
    }
}

impl RunView<'_> {
    /// Empty for a reader who may not open payloads.
    pub(super) fn experiments_link(&self, step: SpanId) -> Markup {
        let url = QueryParams::single("step", step).to_url(&experiments_url(self.run.run_id));
        html! {
            @if self.viewer.is_some_and(|viewer| viewer.may_open_payloads) {
                p { a href=(url) { "Blame this choice, ask it again, or try a change" } }
            }
        }
    }
}

struct FormsView<'v> {
    run: &'v Run,
    parts: &'v ChangeableParts,
    forms: &'v ExperimentForms,
}

impl FormsView<'_> {
    fn render(&self) -> Markup {
        html! {
            p {
                "These ask the model again at " code { (self.parts.site) }
                @if let Some(tool) = &self.parts.tool { ", where it called " code { (tool) } }
                ". None of your code runs, and nothing is written. "
                "You will see what is sent, and what it may cost, before it starts."
            }
            div.pair.labs {
                div {
                    (self.form("What made it choose so?", blame_fields()))
                    (self.form("What else would it do?", self.ask_again_fields()))
                }
                (self.form("Would a change prevent it?", self.change_fields()))
            }
        }
    }

    fn form(&self, title: &str, content: Markup) -> Markup {
        let chosen = self.entered("endpoint");
        html! {
            form.card.lab method="post" action=(experiments_url(self.run.run_id)) aria-label=(title) {
                h2 { (title) }
                @if let Some(step) = self.entered("step") {
                    input type="hidden" name="step" value=(step);
                }
                label {
                    "Endpoint"
                    select name="endpoint" {
                        @for endpoint in &self.forms.endpoints {
                            option value=(endpoint.name) selected[chosen == Some(&endpoint.name)] {
                                (endpoint.name) " · " (endpoint.host)
                                @if let Some(model) = &endpoint.model { " · " (model) }
                            }
                        }
                    }
                }
                (content)
            }
        }
    }

    fn entered(&self, name: &str) -> Option<&str> {
        self.forms.fields.get(name)
    }

    fn ask_again_fields(&self) -> Markup {
        html! {
            p { "Send the same request again, and count the choices." }
            label {
                "Times"
                input.short name="tries" type="number" min="1" max="1000"
                    value=(self.entered("tries").unwrap_or("20"));
            }
            div { button.primary name="kind" value="ask_again" { "Ask again…" } }
        }
    }

    fn change_fields(&self) -> Markup {
        let recorded = self.parts.instructions.as_deref();
        let workflow = self.run.overview.workflow.as_ref();
        let default_selector = workflow.map(|name| format!("workflow={name}"));
        let is_dropped = |name: &str| {
            self.forms
                .fields
                .fields()
                .any(|field| field == ("drop", name))
        };
        html! {
            label {
                "Instructions"
                // A browser drops the first newline in a text area, so it must not be the text's.
                textarea name="instructions" rows="10" {
                    "\n" (self.entered("instructions").or(recorded).unwrap_or_default())
                }
            }
            // A browser changes line breaks. It does so to both copies, so they can be compared.
            input type="hidden" name="recorded_instructions" value=[recorded];
            @if !self.parts.documents.is_empty() {
                fieldset {
                    legend { "Leave out" }
                    @for name in &self.parts.documents {
                        label.choice {
                            input type="checkbox" name="drop" value=(name) checked[is_dropped(name)];
                            (name)
                        }
                    }
                }
            }
            label {
                "Another model"
                input name="model" autocomplete="off" value=[self.entered("model")];
            }
            div { button.primary name="kind" value="change" { "Try on this run…" } }
            label {
                "Or on the stored runs that fit this selector"
                input.mono name="where" autocomplete="off"
                    value=[self.entered("where").or(default_selector.as_deref())];
            }
            div { button name="kind" value="history" { "Try on history…" } }
        }
    }
}

fn blame_fields() -> Markup {
    html! {
        p { "Take parts out of the prompt, and find those that the choice depends on." }
        div { button.primary name="kind" value="blame" { "Blame…" } }
    }
}

/// For a server that has no models.
fn commands_card(run: &Run, parts: &ChangeableParts, fields: &QueryParams) -> Markup {
    let quote = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
    let subject = format!("{} --model-url URL", run.run_id);
    let mut from = String::new();
    if fields.get("step").is_some() {
        from = format!(" --from {}", quote(&parts.site));
    }
    let change = "--context instructions=@new.txt";
    let mut commands = vec![
        ("Blame", format!("blame {subject}")),
        ("Ask again", format!("replay {subject}{from}")),
        ("Try a change", format!("replay {subject}{from} {change}")),
    ];
    if let Some(workflow) = &run.overview.workflow {
        let selector = quote(&format!("workflow={workflow}"));
        let arguments = format!("replay --where {selector} --model-url URL {change}");
        commands.push(("On history", arguments));
    }
    html! {
        section.card.lab {
            h2 { "Run these in a terminal" }
            p {
                "This server has no endpoint under " code { "[models]" } " in its configuration, "
                "so it sends nothing. For " code { "URL" } ", give your model’s API, such as "
                code { "https://api.openai.com/v1" } ". Add " code { "--data" } " or "
                code { "--url" } " as you do for other commands."
            }
            dl.parts {
                @for (label, arguments) in commands {
                    div { dt { (label) } dd { code { "untaken " (arguments) } } }
                }
            }
        }
    }
}

fn recent_jobs(jobs: &[ExperimentJob]) -> Markup {
    html! {
        @if !jobs.is_empty() {
            section.card {
                h2 { "Started in the last hour" }
                ul.lines {
                    @for job in jobs {
                        li {
                            (job::state_badge(job.state)) " "
                            a href=(job_url(&job.id)) { (job.plan.description) }
                        }
                    }
                }
            }
        }
    }
}

fn where_to_look(kind: ExperimentKind) -> &'static str {
    match kind {
        ExperimentKind::Blame => "See it in the conversation",
        ExperimentKind::AskAgain => "See the branches in the conversation",
        ExperimentKind::Change | ExperimentKind::History => "Back to the conversation",
    }
}
