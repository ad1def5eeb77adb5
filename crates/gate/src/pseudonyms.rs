//! Lets a rule or a selector name a session, a thread or a user by its real id, although the store
//! may hold only a pseudonym of that id.

use foldhash::HashMap;
use untaken_model::{Run, Text};
use untaken_privacy::Keys;

/// The texts that occur in some rules or selectors, each under its pseudonym.
#[derive(Default)]
pub struct Pseudonyms {
    texts_by_pseudonym: HashMap<Text, Text>,
}

impl Pseudonyms {
    pub fn for_texts<'t>(texts: impl IntoIterator<Item = &'t str>, keys: &Keys) -> Self {
        let texts_by_pseudonym = texts
            .into_iter()
            .map(|text| (keys.pseudonym(text), text.into()))
            .collect();
        Self { texts_by_pseudonym }
    }

    /// Replaces each of the run's pseudonyms that stands for one of the texts with that text. This
    /// reveals nothing, because the user typed the text.
    pub fn resolve(&self, run: &mut Run) {
        self.resolve_id(&mut run.overview.session);
        self.resolve_id(&mut run.overview.thread);
        self.resolve_id(&mut run.overview.user_id);
    }

    /// False if [`Self::resolve`] would leave the run as it is.
    pub fn would_resolve(&self, run: &Run) -> bool {
        let overview = &run.overview;
        [&overview.session, &overview.thread, &overview.user_id]
            .into_iter()
            .flatten()
            .any(|id| self.texts_by_pseudonym.contains_key(id))
    }

    fn resolve_id(&self, stored_id: &mut Option<Text>) {
        if let Some(id) = stored_id
            && let Some(text) = self.texts_by_pseudonym.get(id)
        {
            id.clone_from(text);
        }
    }
}
