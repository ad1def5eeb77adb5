//! Lets a rule or a selector name a session, a thread or a user by its real id, and a candidate, an
//! agent or a tool by its real name, although the store may hold only a pseudonym.

use foldhash::HashMap;
use untaken_model::{Run, Text};
use untaken_privacy::Keys;

#[rustfmt::skip]
const NAME_COLUMNS: &[&str] = &[
    "action", "agent", "from_name", "name", "plan", "service", "site", "source", "workflow",
];

/// The texts that occur in some rules or selectors, each under its pseudonym.
#[derive(Default)]
pub struct Pseudonyms {
    texts_by_pseudonym: HashMap<Text, Text>,
    /// The texts that have a person in them, each under the form that it has as a name.
    names_by_masked_name: HashMap<Text, Text>,
}

impl Pseudonyms {
    pub fn for_texts<'t>(texts: impl IntoIterator<Item = &'t str>, keys: &Keys) -> Self {
        let texts: Vec<&str> = texts.into_iter().collect();
        let texts_by_pseudonym = texts
            .iter()
            .map(|&text| (keys.pseudonym(text), text.into()))
            .collect();
        Self {
            texts_by_pseudonym,
            ..Self::for_names(texts, keys)
        }
    }

    /// Like [`Self::for_texts`], but resolves no ids.
    pub fn for_names<'t>(texts: impl IntoIterator<Item = &'t str>, keys: &Keys) -> Self {
        let names_by_masked_name = texts
            .into_iter()
            .filter_map(|text| Some((keys.masked_name(text)?, text.into())))
            .collect();
        Self {
            names_by_masked_name,
            ..Self::default()
        }
    }

    /// Resolves the names that are among the strings of a TOML file, such as a policy.
    pub fn for_names_in_file(file: &str, keys: &Keys) -> Self {
        let root = toml::Value::Table(file.parse().unwrap_or_default());
        let mut texts = Vec::new();
        let mut unread = vec![&root];
        while let Some(value) = unread.pop() {
            match value {
                toml::Value::String(text) => texts.push(text.as_str()),
                toml::Value::Array(items) => unread.extend(items),
                toml::Value::Table(fields) => unread.extend(fields.values()),
                _ => {}
            }
        }
        Self::for_names(texts, keys)
    }

    /// Replaces each of the run's pseudonyms that stands for one of the texts with that text. This
    /// reveals nothing, because the user typed the text.
    pub fn resolve(&self, run: &mut Run) {
        self.resolve_id(&mut run.overview.session);
        self.resolve_id(&mut run.overview.thread);
        self.resolve_id(&mut run.overview.user_id);
        if self.names_by_masked_name.is_empty() {
            return;
        }
        run.edit_texts(|column, text| {
            if NAME_COLUMNS.contains(&column)
                && let Some(name) = self.names_by_masked_name.get(text)
            {
                text.clone_from(name);
            }
        });
    }

    /// False if [`Self::resolve`] would leave the run as it is.
    pub fn would_resolve(&self, run: &Run) -> bool {
        if !self.names_by_masked_name.is_empty() {
            return true;
        }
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
