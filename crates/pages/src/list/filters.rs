//! The form that filters a list, and the names that its fields suggest.

use maud::{Markup, html};
use untaken_model::{ClosedSet, PolicyOutcome, RejectionReason, Status, Text};
use untaken_reports::FilterNames;
use untaken_wording::{FINISHED, in_words};

use crate::page::{Page, Viewer};
use crate::urls::QueryParams;

/// The filters that have a field in the form. Any other filter is shown as a removable chip.
const FORM_FIELDS: [&str; 10] = [
    "q",
    "text",
    "workflow",
    "status",
    "action",
    "reason",
    "policy_outcome",
    "label",
    "since",
    "until",
];
/// The parameters that choose how the list is shown, and are not filters.
const DISPLAY_PARAMS: [&str; 2] = ["live", "view"];
/// New filters start at the first page, so these are not sent again.
const PAGING_PARAMS: [&str; 2] = ["page", "after"];

pub(super) fn filter_form(query: &QueryParams, viewer: &Viewer) -> Markup {
    // These are sent again as hidden fields.
    let other_params: Vec<(&str, &str)> = query
        .fields()
        .filter(|(name, _)| !FORM_FIELDS.contains(name) && !PAGING_PARAMS.contains(name))
        .collect();
    html! {
        form.filters action="/runs" aria-label="Filters" data-suggests {
            @if viewer.may_open_payloads {
                label.grow {
                    "Text"
                    input name="text" value=[query.get("text")] autocomplete="off"
                        placeholder="words, or \"a phrase\"";
                }
            }
            (text_filter(query, "q", "Holds", "id or email"))
            (name_filter(query, "workflow", "Workflow", "any"))
            (select_filter::<Status>(query, "status", "Status"))
            (name_filter(query, "action", "Action", "any"))
            (select_filter::<RejectionReason>(query, "reason", "Rejected as"))
            (select_filter::<PolicyOutcome>(query, "policy_outcome", "Policy said"))
            (name_filter(query, "label", "Marked", "any"))
            (text_filter(query, "since", "Since", "2h or a date"))
            (text_filter(query, "until", "Until", "now"))
            @for (name, value) in &other_params {
                input type="hidden" name=(name) value=(value);
            }
            button.primary { "Filter" }
            @for (name, value) in &other_params {
                @if !DISPLAY_PARAMS.contains(name) {
                    @let unfiltered_url = query.without(name).without("page").without("after").to_list_url();
                    a.chip href=(unfiltered_url) title="Remove this filter" {
                        (name) ": " (value) " ✕"
                    }
                }
            }
        }
    }
}

fn text_filter(query: &QueryParams, name: &str, label: &str, placeholder: &str) -> Markup {
    html! {
        label {
            (label)
            input name=(name) value=[query.get(name)] placeholder=(placeholder) autocomplete="off";
        }
    }
}

/// A field that suggests the names from [`names_page`].
fn name_filter(query: &QueryParams, name: &str, label: &str, placeholder: &str) -> Markup {
    html! {
        label {
            (label)
            input name=(name) value=[query.get(name)] placeholder=(placeholder) autocomplete="off"
                list={ (name) "-names" };
        }
        (name_list(name, &[]))
    }
}

/// A drop-down list of all the members of the set `S`.
fn select_filter<S: ClosedSet>(query: &QueryParams, name: &str, label: &str) -> Markup {
    let current = query.get(name);
    html! {
        label {
            (label)
            select name=(name) {
                option value="" { "any" }
                @for &member in S::ALL {
                    @let is_current = current == Some(member.as_str());
                    option value=(member.as_str()) selected[is_current] {
                        (in_words(member))
                        @if member.as_str() == Status::Success.as_str() { " or " (FINISHED) }
                    }
                }
            }
        }
    }
}

/// The script fetches this when a field is first used, and puts each list in place of the empty one.
pub fn names_page(names: &FilterNames) -> Page {
    let body = html! {
        div data-part {
            (name_list("workflow", &names.workflows))
            (name_list("action", &names.actions))
            (name_list("label", &names.labels))
        }
    };
    Page {
        title: "Names".into(),
        section: None,
        body,
    }
}

fn name_list(field_name: &str, names: &[Text]) -> Markup {
    html! {
        datalist id={ (field_name) "-names" } {
            @for name in names { option value=(name) {} }
        }
    }
}
