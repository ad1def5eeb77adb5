//! The bar in a run's heading with which a reader steps through a list, and marks each run.

use maud::{Markup, html};
use untaken_model::Note;
use untaken_reports::Direction;

use super::RunView;
use crate::page::Viewer;
use crate::urls::run_url;

impl RunView<'_> {
    pub(super) fn stepping_bar(&self, viewer: &Viewer) -> Markup {
        let browsing = &viewer.browsing;
        let url =
            |path: &str| browsing.to_returning_url(&format!("{}/{path}", run_url(self.run.run_id)));
        let status = match browsing.reached_end {
            Some(Direction::Newer) => "The list has no newer run.",
            Some(Direction::Older) => "The list has no older run.",
            None => "",
        };
        html! {
            nav.stepping aria-label="The list of runs" {
                a.button rel="prev" aria-keyshortcuts="[" href=(url("newer")) { (key("[")) " Newer" }
                a.button rel="next" aria-keyshortcuts="]" href=(url("older")) { "Older " (key("]")) }
                a.list href=(browsing.list.to_list_url()) { (browsing.describe_list()) }
                span #stepping-status role="status" { (status) }
                @if viewer.may_add_notes && self.story.describe_removal().is_none() {
                    form.marking method="post" action=(url("notes")) {
                        button name="label" value="right" aria-keyshortcuts="r" {
                            "Right " (key("r"))
                        }
                        button name="label" value=(Note::WRONG) aria-keyshortcuts="w" {
                            "Wrong " (key("w"))
                        }
                    }
                }
            }
        }
    }
}

fn key(name: &str) -> Markup {
    html! { kbd aria-hidden="true" { (name) } }
}
