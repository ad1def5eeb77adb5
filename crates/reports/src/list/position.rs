//! Where a run stands in the order of the lists.

use std::cmp::{Ordering, Reverse};

use serde::{Deserialize, Serialize};
use untaken_model::{RunId, Text, Time};

/// The values that lists are sorted by. The lesser position is listed first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListPosition {
    /// The run claims to have started in the future. Such runs come last.
    pub is_future: bool,
    /// When the run began, or when it arrived if it has no start time.
    pub at: Time,
    pub session: Option<Text>,
    pub run_id: RunId,
}

/// A way through a list.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Direction {
    /// The order of the list.
    #[default]
    Older,
    Newer,
}

impl ListPosition {
    /// A text that can stand in a URL or a command. It stays valid when the run is gone.
    pub fn to_cursor(&self) -> String {
        let mut cursor = format!(
            "{}{:016x}{}",
            u8::from(self.is_future),
            self.at.0,
            self.run_id
        );
        if let Some(session) = &self.session {
            cursor.push('-');
            cursor.push_str(&hex::encode(session.as_bytes()));
        }
        cursor
    }

    pub fn from_cursor(cursor: &str) -> Option<Self> {
        let (flag, rest) = cursor.split_at_checked(1)?;
        let (at, rest) = rest.split_at_checked(16)?;
        let (run_id, rest) = rest.split_at_checked(32)?;
        let session = match rest {
            "" => None,
            _ => Some(Text::from_utf8(hex::decode(rest.strip_prefix('-')?).ok()?).ok()?),
        };
        Some(Self {
            is_future: flag != "0",
            at: Time(u64::from_str_radix(at, 16).ok()? as i64),
            session,
            run_id: RunId::from_bytes(&hex::decode(run_id).ok()?)?,
        })
    }

    fn sort_key(&self) -> impl Ord {
        let session = self.session.as_deref();
        let has_no_session = session.is_none();
        (
            self.is_future,
            Reverse(self.at),
            has_no_session,
            session,
            self.run_id,
        )
    }
}

impl Ord for ListPosition {
    fn cmp(&self, other: &Self) -> Ordering {
        self.sort_key().cmp(&other.sort_key())
    }
}

impl PartialOrd for ListPosition {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
