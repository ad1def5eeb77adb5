//! Builds the conversation of a run, or of several runs of a session.
//!
//! Calls, results and documents come from the run's [`Shape`], so they are the ones that its rows
//! have. Messages come from the model calls, each of which repeats the history so far:
//!
//! 1. [`timeline`] orders a run's steps, and [`run`] adds the entries of each to a [`Draft`].
//! 2. [`items`] splits a prompt into pieces, and [`matching`] finds those that are entries already.
//! 3. [`sources`] says where each argument's value had appeared, once all the entries are in order.

mod draft;
mod first_words;
mod items;
mod matching;
mod own_values;
mod run;
mod sources;
mod timeline;

use bumpalo::Bump;
use untaken_codec::{Bundle, Records};
use untaken_conversation::{Conversation, Entry, EntryBody, MissingPart, Rationale};
use untaken_model::RunId;
use untaken_privacy::{Keys, Revealer};
use untaken_vocabulary::attribute;

use self::draft::{Draft, Scope};
use self::matching::EntryIndex;
use self::run::RunWriter;
use super::reader::{ContentReader, add_credentials, notice_credentials};
use crate::rows::CallOutcomes;
use crate::rules::Rules;
use crate::shape::Shape;

/// Takes the runs of a session one at a time, oldest first.
pub struct ConversationBuilder<'r> {
    rules: &'r Rules,
    keys: &'r Keys,
    revealer: Revealer,
    draft: Draft,
    index: EntryIndex,
    rationales: Vec<Rationale>,
    /// The session has runs before the first that is added.
    has_earlier_runs: bool,
}

impl<'r> ConversationBuilder<'r> {
    pub fn new(rules: &'r Rules, keys: &'r Keys) -> Self {
        Self {
            rules,
            keys,
            revealer: Revealer::default(),
            draft: Draft::default(),
            index: EntryIndex::default(),
            rationales: Vec::new(),
            has_earlier_runs: false,
        }
    }

    /// Says that the session began earlier, so a value may have a source that is not among the runs.
    pub fn leave_out_earlier_runs(&mut self) {
        self.has_earlier_runs = true;
    }

    /// Learns a run's credentials. Call this for each of several runs before adding any, so that a
    /// password is masked in the run in which the user gave it, and not only in the one that used it.
    pub fn notice_run(&mut self, bundle: &Bundle) {
        with_shape(bundle, self.rules, |shape, _| {
            add_credentials(shape, &mut self.revealer)
        });
    }

    pub fn add_run(&mut self, run_id: RunId, bundle: &Bundle) {
        with_shape(bundle, self.rules, |shape, records| {
            if !records.loss_gaps.is_empty() || shape.spans.iter().any(|span| span.lacks_steps) {
                self.add_missing_run(run_id, MissingPart::Records);
            }
            add_credentials(shape, &mut self.revealer);
            let reader = ContentReader::new(shape, &self.revealer);
            let outcomes = CallOutcomes::find(shape, self.rules, self.keys);
            RunWriter::new(run_id, &reader, &outcomes, &mut self.draft, &mut self.index).write();
            for span in shape.spans.iter() {
                let sent = span.untaken_attributes.get(attribute::DECISION_RATIONALE);
                if let Some(text) = self.revealer.text(sent) {
                    let span_id = span.id;
                    self.rationales.push(Rationale {
                        run_id,
                        span_id,
                        text,
                    });
                }
            }
        });
    }

    /// Says why a run's content is not there.
    pub fn add_missing_run(&mut self, run_id: RunId, part: MissingPart) {
        let scope = Scope {
            run_start: self.draft.next_id(),
            host_span: None,
        };
        self.draft
            .add(Entry::new(run_id, EntryBody::Missing { part }), scope);
    }

    pub fn finish(self) -> Conversation {
        let (mut conversation, contexts) = self.draft.finish();
        sources::add_sources(&mut conversation.entries, &contexts, self.has_earlier_runs);
        conversation.rationales = self.rationales;
        conversation
    }

    /// For a search, which reads only the entries' own values.
    pub fn finish_without_sources(self) -> Conversation {
        let (conversation, _contexts) = self.draft.finish();
        conversation
    }
}

/// The conversation of one run.
pub fn conversation(run_id: RunId, bundle: &Bundle, rules: &Rules, keys: &Keys) -> Conversation {
    let mut builder = ConversationBuilder::new(rules, keys);
    builder.add_run(run_id, bundle);
    builder.finish()
}

/// The start of what the user said in a run, on one line. If it is longer than `max_chars`, it ends
/// with an ellipsis. This usually reads only one prompt.
pub fn first_words(bundle: &Bundle, rules: &Rules, max_chars: usize) -> Option<String> {
    with_shape(bundle, rules, |shape, _| {
        let revealer = notice_credentials([shape]);
        first_words::find(&ContentReader::new(shape, &revealer), max_chars)
    })
}

/// Whether a run's conversation would have any content.
pub fn has_content(bundle: &Bundle, rules: &Rules, keys: &Keys) -> bool {
    first_words(bundle, rules, 1).is_some()
        || conversation(RunId::default(), bundle, rules, keys).has_content()
}

fn with_shape<T>(
    bundle: &Bundle,
    rules: &Rules,
    work: impl FnOnce(&Shape<'_>, &Records) -> T,
) -> T {
    let arena = Bump::new();
    let records = Records::new(bundle);
    let spans = untaken_dialects::translate(&records, &rules.dialects, &arena);
    work(&Shape::new(spans, &arena), &records)
}
