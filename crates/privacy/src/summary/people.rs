//! Learns the people that free text mentions. It also learns the developer's own names for things,
//! so that a product called `Zendra` is not mistaken for a person.

use std::rc::Rc;

use untaken_model::Text;

use super::credentials::find_labelled_codes;
use super::named_people::has_full_name;
use super::people_in_keys::find_people_in_keys;
use super::{MAX_SEARCHED_BYTES, Masking, Summariser};
use crate::detect::SensitiveKind;
use crate::memo::Memo;
use crate::name_style::{lowercase, name_words};
use crate::prose;
use crate::raw::{Node, Raw};
use crate::reveal::{find_credentials, is_too_common};

/// Who wrote a text.
#[derive(Clone, Copy, PartialEq)]
pub enum ProseAuthor {
    /// A user, a model or a tool. Every unknown capitalised word is taken for a person's name.
    External,
    /// The developer's code. Only words that are certainly a person's name are taken for one. The
    /// other capitalised words are learnt as the developer's names for things.
    Developer,
}

#[derive(Clone)]
struct DeveloperName {
    words: Rc<[Text]>,
    has_full_name: bool,
}

impl DeveloperName {
    fn read(name: &str) -> Self {
        Self {
            words: name_words(name).into(),
            has_full_name: has_full_name(name),
        }
    }
}

struct DeveloperText {
    words: Vec<Text>,
    credentials: Vec<Text>,
}

impl DeveloperText {
    fn read(text: &str) -> Self {
        Self {
            words: distinct_capitalised_words(text),
            credentials: find_labelled_codes(text)
                .into_iter()
                .map(Text::from)
                .collect(),
        }
    }
}

impl Summariser<'_> {
    /// Learns the name of a tool, an agent, a model or a service, and each word of that name. A
    /// person in the name is learnt as sensitive.
    pub fn notice_developer_name(&mut self, name: Raw<'_>) {
        let Some(name) = name.text() else {
            return;
        };
        if self.developer_words.contains(name) {
            return;
        }
        thread_local!(static CACHE: Memo<DeveloperName> = Memo::default());
        let read = CACHE.with(|cache| cache.get(name, DeveloperName::read));
        self.developer_words.insert(name.into());
        self.developer_words.extend(read.words.iter().cloned());
        if read.has_full_name {
            self.remember_full_names(name);
        }
    }

    /// Learns the capitalised words and the credentials in a text that the developer wrote, such as
    /// a system prompt.
    pub fn notice_developer_words(&mut self, text: Raw<'_>) {
        thread_local!(static CACHE: Memo<Rc<DeveloperText>> = Memo::for_instructions());
        let Some(text) = text.text() else {
            return;
        };
        let read = CACHE.with(|cache| cache.get(text, |text| DeveloperText::read(text).into()));
        self.developer_words.extend(read.words.iter().cloned());
        for credential in &read.credentials {
            self.remember_sensitive(credential, SensitiveKind::Secret, Masking::WholeValue);
        }
    }

    /// Learns the people in a user's message, and adds its unusual words to the search index.
    pub fn notice_message(&mut self, message: Raw<'_>) {
        message.leaves(&mut |_, leaf| self.notice_message_text(leaf));
    }

    fn notice_message_text(&mut self, leaf: Raw<'_>) {
        if let Some(text) = leaf.text()
            && text.len() <= MAX_SEARCHED_BYTES
        {
            self.index_unusual_words(text);
            self.remember_streets_and_birth_dates(text);
            self.remember_certain_names(text);
        }
    }

    /// Learns the people in every text of several words within `value`, so that a fixture disguises
    /// them wherever they appear. A key of several words is such a text too, and a key of
    /// one word may be a name.
    pub fn notice_prose(&mut self, value: Raw<'_>, author: ProseAuthor) {
        value.leaves(&mut |_, leaf| self.notice_prose_text(leaf, author));
        self.notice_prose_in_keys(value, author);
    }

    fn notice_prose_in_keys(&mut self, value: Raw<'_>, author: ProseAuthor) {
        if let Node::List(items) = value.0 {
            for &item in items {
                self.notice_prose_in_keys(item, author);
            }
        }
        if author == ProseAuthor::External {
            for key in find_people_in_keys(value.fields()) {
                if !self.is_developer_word(key) {
                    self.remember_sensitive(key, SensitiveKind::Name, Masking::EachWord);
                }
            }
        }
        for &(key, child) in value.fields() {
            if key.contains(' ') {
                self.notice_prose_text(key.into(), author);
            }
            self.notice_prose_in_keys(child, author);
        }
    }

    fn notice_prose_text(&mut self, leaf: Raw<'_>, author: ProseAuthor) {
        if let Some(text) = leaf.text()
            && text.contains(' ')
        {
            self.remember_credentials(text);
            self.remember_streets_and_birth_dates(text);
            match author {
                ProseAuthor::External => self.remember_likely_names(text),
                ProseAuthor::Developer => self.remember_certain_names(text),
            }
        }
        if author == ProseAuthor::Developer {
            self.notice_developer_words(leaf);
        }
    }

    fn remember_credentials(&mut self, text: &str) {
        for span in find_credentials(text) {
            if !is_too_common(&text[span.clone()]) {
                self.remember_sensitive(&text[span], SensitiveKind::Secret, Masking::WholeValue);
            }
        }
    }

    fn remember_streets_and_birth_dates(&mut self, text: &str) {
        for span in prose::find_streets(text).chain(prose::find_birth_dates(text)) {
            self.remember_sensitive(&text[span], SensitiveKind::Person, Masking::WholeValue);
        }
    }

    /// The developer's words are ignored here: `Mr Zendra` is a person even if a product has the
    /// same name.
    fn remember_certain_names(&mut self, text: &str) {
        for name in prose::find_names(text, |_| false) {
            if name.is_certain {
                self.remember_sensitive(&text[name.span], SensitiveKind::Name, Masking::EachWord);
            }
        }
    }

    fn remember_likely_names(&mut self, text: &str) {
        let names = prose::find_names(text, |word| self.is_developer_word(word));
        for name in names {
            self.remember_sensitive(&text[name.span], SensitiveKind::Name, Masking::EachWord);
        }
    }

    pub(super) fn is_developer_word(&self, word: &str) -> bool {
        self.developer_words.contains(&lowercase(word))
    }
}

/// The words are in lower case.
fn distinct_capitalised_words(text: &str) -> Vec<Text> {
    let mut words: Vec<Text> = prose::find_capitalised_words(text)
        .map(|span| lowercase(&text[span]))
        .collect();
    words.sort_unstable();
    words.dedup();
    words
}
