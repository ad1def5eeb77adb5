//! A list of messages or records, each in a fold of its own. A long list loads in parts.

use maud::{Markup, html};
use untaken_model::RunId;
use untaken_wording::format_number;

use super::cursor::with_parameter;
use super::{Continuation, Cursor, LATER_BUDGET, Renderer, Section, continuation_page, preview};
use crate::urls::QueryParams;

const MAX_FOLDS_PER_PART: usize = 100;

pub(crate) struct Fold<'c> {
    pub(crate) title: Markup,
    pub(crate) is_open: bool,
    pub(crate) sections: Vec<Section<'c>>,
}

pub(crate) struct FoldList<'c> {
    /// The address that hands its parameters to [`FoldList::resume`]. It may have a query string.
    pub(crate) url: String,
    pub(crate) folds: Vec<Fold<'c>>,
}

impl FoldList<'_> {
    pub(crate) fn render(&self) -> Markup {
        html! { div.folds { (self.folds_from(0)) } }
    }

    /// True if the parameters are those of a link that continues a list, or one of its folds.
    pub(crate) fn is_continued_by(params: &QueryParams) -> bool {
        params.get("from").or(params.get("fold")).is_some()
    }

    /// Returns `None` if the parameters point to nothing.
    pub(crate) fn resume(&self, params: &QueryParams, run_id: RunId) -> Option<Continuation> {
        if let Some(first) = params.get("from") {
            let rest = self.folds_from(first.parse().ok()?);
            return Some(continuation_page(rest, run_id));
        }
        let index: usize = params.get("fold")?.parse().ok()?;
        let sections = &self.folds.get(index)?.sections;
        self.renderer(index)
            .resume(sections, &Cursor::from_params(params)?, run_id)
    }

    fn folds_from(&self, first: usize) -> Markup {
        let mut output = Markup::default();
        for (index, fold) in self.folds.iter().enumerate().skip(first) {
            if index - first == MAX_FOLDS_PER_PART || output.0.len() > LATER_BUDGET {
                let link = html! {
                    a.more.rest href=(with_parameter(&self.url, "from", index)) {
                        "Continue: " (format_number(self.folds.len() - index)) " more"
                    }
                };
                output.0 += &link.0;
                break;
            }
            let markup = html! {
                details.fold open[fold.is_open] {
                    summary data-preview=(preview(&fold.sections)) { (fold.title) }
                    div.content { (self.renderer(index).render(&fold.sections)) }
                }
            };
            output.0 += &markup.0;
        }
        output
    }

    fn renderer(&self, index: usize) -> Renderer<'static> {
        Renderer::new(with_parameter(&self.url, "fold", index))
    }
}
