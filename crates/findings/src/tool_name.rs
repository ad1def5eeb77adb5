//! What a tool's name says about its job, beyond the effect that assembly has guessed from it.

use untaken_model::Text;
use untaken_privacy::{Memo, name_words};

const CREATING_VERBS: &[&str] = &["add", "append", "create", "insert"];
const STORING_VERBS: &[&str] = &["put", "save", "upload", "upsert", "write"];
#[rustfmt::skip]
const REMOVING_VERBS: &[&str] = &[
    "cancel", "delete", "destroy", "drop", "erase", "purge", "remove", "revoke", "terminate",
    "uninstall", "void",
];
const CHATTING_WORDS: &[&str] = &["chat", "message", "reply", "response", "typing"];
#[rustfmt::skip]
const TELLING_WORDS: &[&str] = &[
    "alert", "approval", "case", "comment", "email", "escalate", "escalation", "human", "incident",
    "log", "mail", "note", "notification", "notify", "report", "review", "slack", "sms", "ticket",
];
const WAITING_WORDS: &[&str] = &["poll", "progress", "sleep", "status", "wait"];

#[derive(Clone)]
pub(crate) struct ToolName {
    /// Each call adds something, as for `create_ticket`.
    pub(crate) creates: bool,
    /// It creates its record if there is none, as `save_draft` does.
    pub(crate) stores: bool,
    pub(crate) removes: bool,
    /// It is a turn in a chat, in which the same words may well come twice.
    pub(crate) chats: bool,
    tells: bool,
    sends: bool,
    pub(crate) waits: bool,
    /// Each call gives another item, as for `next_ticket`.
    pub(crate) advances: bool,
    /// The last word, in the singular: `booking` for `cancel_bookings`.
    pub(crate) noun: Text,
}

impl ToolName {
    pub(crate) fn read(name: &str) -> Self {
        thread_local!(static CACHE: Memo<ToolName> = Memo::default());
        CACHE.with(|cache| cache.get(name, Self::read_uncached))
    }

    /// True if a call with these entities tells a person about them, and leaves them as they are.
    /// `create_ticket` does so for an order, but `close_ticket` changes the ticket that it names.
    pub(crate) fn only_tells_of(&self, entities: &[Text]) -> bool {
        let is_own_record = |entity: &Text| entity.split(':').next() == Some(&self.noun);
        let only_adds = self.creates || self.sends;
        self.tells && (only_adds || !entities.iter().any(is_own_record))
    }

    fn read_uncached(name: &str) -> Self {
        let words = name_words(name);
        let has_any = |list: &[&str]| {
            words
                .iter()
                .any(|word| list.contains(&word.as_str()) || list.contains(&singular(word)))
        };
        let removes = has_any(REMOVING_VERBS);
        let chats = has_any(CHATTING_WORDS) && !removes;
        Self {
            creates: has_any(CREATING_VERBS),
            stores: has_any(STORING_VERBS),
            removes,
            chats,
            tells: chats || (has_any(TELLING_WORDS) && !removes),
            sends: has_any(&["post", "send"]),
            waits: has_any(WAITING_WORDS),
            advances: has_any(&["latest", "next", "random", "sample"]),
            noun: words.last().map_or("", |word| singular(word)).into(),
        }
    }
}

fn singular(word: &str) -> &str {
    word.strip_suffix('s').unwrap_or(word)
}
