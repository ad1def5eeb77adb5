//! A session or a user may be stored as a pseudonym. A rule or a selector names it as it was sent.

use foldhash::HashMap;
use untaken_model::{Run, Text};
use untaken_privacy::Keys;

/// By its pseudonym, each text that some rules or selectors hold.
#[derive(Default)]
pub struct Pseudonyms(HashMap<Text, Text>);

impl Pseudonyms {
    pub fn of<'t>(texts: impl IntoIterator<Item = &'t str>, keys: &Keys) -> Self {
        Self(
            texts
                .into_iter()
                .map(|text| (keys.pseudonym(text), text.into()))
                .collect(),
        )
    }

    /// Puts each text in the place of its pseudonym, which tells the asker nothing that they did not type.
    pub fn resolve(&self, run: &mut Run) {
        let overview = &mut run.overview;
        for stored in [
            &mut overview.session,
            &mut overview.thread,
            &mut overview.user_id,
        ]
        .into_iter()
        .flatten()
        {
            if let Some(typed) = self.0.get(stored) {
                stored.clone_from(typed);
            }
        }
    }
}
