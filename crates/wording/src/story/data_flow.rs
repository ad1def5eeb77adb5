//! Describes where a step's inputs came from, and where its result went.

use untaken_model::{Evidence, Influence, Origin, ResultUse, SpanId};

use super::Story;
use crate::facts::{INFERRED_MARK, inferred_mark};
use crate::format::join_first_few;

/// An argument is merged only into one of this many recent lines, which keeps the work linear.
const MERGE_WINDOW: usize = 16;

/// Arguments that came from the same sources.
struct SourceLine {
    /// Empty if a whole result was used, and not as a particular argument.
    arguments: Vec<String>,
    sources: String,
}

impl SourceLine {
    fn into_text(self) -> String {
        match join_first_few(self.arguments) {
            Some(arguments) => format!("{arguments} ← {}", self.sources),
            None => format!("the result of {}", self.sources),
        }
    }
}

impl Story<'_> {
    /// Returns a line for each set of arguments that came from the same sources. For example,
    /// "order_id, amount ← get_order (step 1)".
    pub fn describe_sources(&self, span: SpanId) -> Vec<String> {
        let by_argument = self
            .influences(span)
            .chunk_by(|left, right| left.argument == right.argument);

        let mut lines: Vec<SourceLine> = Vec::new();
        for influences in by_argument {
            let argument = influences[0].argument.as_deref().map(String::from);
            let sources = self.join_source_names(influences);
            let line_with_same_sources = lines
                .iter_mut()
                .rev()
                .take(MERGE_WINDOW)
                .find(|line| line.sources == sources && !line.arguments.is_empty());
            match line_with_same_sources {
                Some(line) => line.arguments.extend(argument),
                None => lines.push(SourceLine {
                    arguments: argument.into_iter().collect(),
                    sources,
                }),
            }
        }
        lines.into_iter().map(SourceLine::into_text).collect()
    }

    /// Names the sources of one argument. `influences` must not be empty.
    fn join_source_names(&self, influences: &[&Influence]) -> String {
        let first = influences[0];
        let separator = if first.argument.is_some() {
            ", also "
        } else {
            ", "
        };
        let names: Vec<String> = influences
            .iter()
            .map(|influence| self.source_name(influence))
            .collect();
        names.join(separator) + inferred_mark(first.evidence == Evidence::Inferred)
    }

    /// Like [`Self::name_of_span`], but a document is named before the retrieval that found it.
    pub fn name_of_source(&self, span: SpanId, document: Option<&str>) -> String {
        let step = self.name_of_span(span);
        match document {
            Some(document) => format!("{document} from {step}"),
            None => step,
        }
    }

    fn source_name(&self, influence: &Influence) -> String {
        if let Some(span) = influence.from_span_id {
            return self.name_of_source(span, influence.document.as_deref());
        }
        if influence.source == Origin::User {
            return "the user".into();
        }
        let tool = influence.from_name.as_deref().unwrap_or("a call");
        match &influence.from_call_id {
            Some(call_id) => format!("{tool} ({call_id}, in another trace)"),
            None => format!("{tool} (in another trace)"),
        }
    }

    /// Says what used the result of a span.
    pub fn describe_consumers(
        &self,
        span: SpanId,
        result_use: Option<ResultUse>,
    ) -> Option<String> {
        match result_use? {
            ResultUse::Used => self.join_consumer_names(span),
            ResultUse::InReply => Some(format!("the agent's reply{INFERRED_MARK}")),
            ResultUse::InPrompt => Some(format!("a prompt, and lent no value{INFERRED_MARK}")),
            ResultUse::NoUseSeen => Some("nothing: no use seen".into()),
            ResultUse::Unknown => Some("unknown".into()),
        }
    }

    fn join_consumer_names(&self, span: SpanId) -> Option<String> {
        let influences = self.influences_by_source.get(span);
        let mut consumers: Vec<SpanId> = influences
            .iter()
            .map(|influence| influence.to_span_id)
            .collect();
        consumers.sort_by_key(|&consumer| {
            let position = self.action(consumer).map(|action| action.position);
            (position, consumer)
        });
        consumers.dedup();

        let names = consumers
            .iter()
            .map(|&consumer| self.name_of_span(consumer));
        let all_inferred = influences
            .iter()
            .all(|influence| influence.evidence == Evidence::Inferred);
        Some(join_first_few(names)? + inferred_mark(all_inferred))
    }
}
