//! The heading of a run's pages: its name and status, some buttons, and a line of facts.

use maud::{Markup, html};
use untaken_model::{Evidence, RunId};
use untaken_wording::{
    describe_cost, describe_scores, format_duration, format_number, format_time,
};

use super::RunView;
use crate::findings::findings_of_run;
use crate::urls::{QueryParams, conversation_url, run_url, trace_url};
use crate::widgets::{Tone, badge, inferred, label_badges, run_status_badge, short_id, tilde_if};

impl RunView<'_> {
    pub(super) fn heading(&self) -> Markup {
        let overview = &self.run.overview;
        html! {
            header.title {
                div {
                    h1 { (self.workflow_name()) }
                    (run_status_badge(overview))
                    (tilde_if(overview.status_evidence == Evidence::Inferred))
                    span #labels {
                        @if !overview.labels.is_empty() {
                            a.plain href="#notes" { (label_badges(overview)) }
                        }
                    }
                    @for score in describe_scores(self.run) {
                        " " (badge(Tone::Neutral, "#", &score))
                    }
                }
                @if self.is_served() {
                    (self.heading_buttons())
                }
                (self.fact_list())
                @if let Some(viewer) = self.viewer {
                    (findings_of_run(&viewer.findings_of_run))
                    (self.stepping_bar(viewer))
                }
            }
        }
    }

    fn heading_buttons(&self) -> Markup {
        let run_id = self.run.run_id;
        let compare_url = QueryParams::single("a", run_id).to_url("/compare");
        html! {
            nav.actions aria-label="This run" {
                @if let Some(workflow) = &self.run.overview.workflow {
                    @let url = QueryParams::single("workflow", workflow).to_url("/overview");
                    a.button href=(url) { "Overview" }
                }
                a.button href=(compare_url) { "Compare" }
                a.button href={ (run_url(run_id)) "/spans" } { "Spans" }
                a.button href={ (run_url(run_id)) "/export" } download { "Save as HTML" }
            }
        }
    }

    fn fact_list(&self) -> Markup {
        let run_id = self.run.run_id;
        let overview = &self.run.overview;
        html! {
            ul.facts {
                li {
                    code { (self.link_if_served(&run_url(run_id), run_id)) }
                }
                @for fact in self.plain_facts() {
                    li { (fact) }
                }
                @if let Some(session) = &overview.session {
                    @let link = self.link_if_served(&conversation_url(&self.labels.to_stored(session)), session);
                    li { "conversation " (link) }
                }
                @if let Some(trace_id) = overview.trace_id {
                    @let link = self.link_if_served(&trace_url(trace_id), short_id(trace_id));
                    li { "one of several runs in trace " (link) }
                }
                @if let Some(earlier_run) = overview.resumes_run_id {
                    li { "resumes " (self.related_run_link(earlier_run)) }
                }
                @if let Some(original) = overview.duplicate_of_run_id {
                    li { "duplicate of " (self.related_run_link(original)) }
                }
                @if let Some(later_run) = overview.resumed_by_run_id {
                    li { "resumed in " (self.related_run_link(later_run)) }
                }
            }
        }
    }

    /// That one run resumes another is always inferred.
    fn related_run_link(&self, run_id: RunId) -> Markup {
        inferred(self.link_if_served(&run_url(run_id), short_id(run_id)))
    }

    /// Returns the facts that are not links.
    fn plain_facts(&self) -> Vec<String> {
        let overview = &self.run.overview;
        let mut facts = Vec::new();
        if let Some(started_at) = overview.started_at {
            facts.push(format_time(started_at) + " UTC");
        }
        if let Some(duration_ms) = overview.duration_ms {
            facts.push(format_duration(duration_ms));
        }
        if let Some(model) = &overview.model {
            facts.push(model.to_string());
        }

        let qualifier = if self.run.lacks_some_tokens() {
            "at least "
        } else {
            ""
        };
        if let Some(tokens) = overview.input_tokens {
            facts.push(format!("{qualifier}{} tokens in", format_number(tokens)));
        }
        if let Some(tokens) = overview.output_tokens {
            facts.push(format!("{qualifier}{} tokens out", format_number(tokens)));
        }
        facts.extend(describe_cost(overview));

        if let Some(release) = &overview.release {
            facts.push(format!("release {release}"));
        }
        if let Some(verdict) = overview.sampling
            && verdict.is_kept()
        {
            facts.push(format!("kept because {}", verdict.meaning()));
        }
        // The cold tier keeps steps, but no spans.
        if self.run.spans.is_empty() && self.story.describe_removal().is_none() {
            facts.push("read from the cold tier".into());
        }
        facts
    }
}
