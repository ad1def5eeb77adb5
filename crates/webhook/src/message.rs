//! The message that says that a finding has opened.
//!
//! A title holds the names of tools and workflows, which anyone who sends telemetry can choose. So it
//! appears only where Slack parses no markup.

use jiff::Timestamp;
use serde_json::{Value, json};
use untaken_findings::Finding;
use untaken_model::{ClosedSet, Tenant, Time};

/// Slack refuses a text of over 3,000 characters, and escaping can make one character five.
const MAX_TITLE_CHARS: usize = 500;
const ZERO_WIDTH_SPACE: char = '\u{200B}';

pub struct Message<'a> {
    pub tenant: &'a Tenant,
    pub finding: &'a Finding,
    /// When the finding opened, or opened again.
    pub opened_at: Time,
    pub is_reopening: bool,
}

impl Message<'_> {
    /// The same for every attempt to send this opening, from any node.
    pub fn id(&self) -> String {
        format!("msg_{}_{}", self.finding.id, self.opened_at.0)
    }

    /// Slack reads `text` and `blocks`. The Standard Webhooks specification recommends the last three fields.
    pub fn body(&self, pages_url: Option<&str>) -> Value {
        let title = one_line(&self.finding.title);
        let headline = format!("{}: {title}", self.event_in_words());
        let link = pages_url.map(|pages_url| self.link(pages_url));
        let event = if self.is_reopening {
            "finding.reopened"
        } else {
            "finding.opened"
        };

        let mut data = json!(self.finding);
        data["tenant"] = json!(self.tenant);
        data["url"] = json!(link);
        json!({
            "text": escape(&break_links_and_mentions(&headline)),
            "mrkdwn": false,
            "unfurl_links": false,
            "unfurl_media": false,
            "blocks": self.blocks(&headline, link.as_deref()),
            "type": event,
            "timestamp": Timestamp::from(self.opened_at),
            "data": data,
        })
    }

    fn event_in_words(&self) -> &'static str {
        if self.is_reopening {
            "Reopened finding"
        } else {
            "New finding"
        }
    }

    fn blocks(&self, headline: &str, link: Option<&str>) -> Value {
        let mut context = vec![plain_text(&self.facts())];
        context.push(match link {
            Some(link) => json!({
                "type": "mrkdwn",
                "text": format!("<{}|Open the finding>", escape(link)),
                "verbatim": true,
            }),
            None => plain_text(&self.command()),
        });
        json!([
            { "type": "section", "text": plain_text(headline) },
            { "type": "section", "text": plain_text(self.finding.subject.kind.advice()) },
            { "type": "context", "elements": context },
        ])
    }

    fn facts(&self) -> String {
        let finding = self.finding;
        let runs = if finding.runs == 1 { "run" } else { "runs" };
        let first_seen = Timestamp::from(finding.first_seen).strftime("%Y-%m-%d %H:%M UTC");
        let mut facts = format!(
            "Rank {}, {} {runs}, first seen {first_seen}",
            finding.rank.as_str(),
            finding.runs
        );
        if let Some(tenant) = self.named_tenant() {
            facts += &format!(", tenant {tenant}");
        }
        facts
    }

    fn command(&self) -> String {
        let command = format!("untaken findings {}", self.finding.id);
        match self.named_tenant() {
            Some(tenant) => format!("{command} --tenant {tenant}"),
            None => command,
        }
    }

    fn link(&self, pages_url: &str) -> String {
        format!("{pages_url}/findings/{}", self.finding.id)
    }

    fn named_tenant(&self) -> Option<&Tenant> {
        (*self.tenant != Tenant::default()).then_some(self.tenant)
    }
}

fn plain_text(text: &str) -> Value {
    json!({ "type": "plain_text", "text": escape(text), "emoji": false })
}

/// These three are Slack's control characters, and it decodes no other entity.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

/// Shortens the title, and keeps it from starting a new line or changing the direction of the text.
fn one_line(title: &str) -> String {
    let mut line = String::new();
    for (count, character) in title.chars().enumerate() {
        if count == MAX_TITLE_CHARS {
            line.push('…');
            break;
        }
        let moves_text = character.is_control()
            || matches!(character, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
        line.push(if moves_text { ' ' } else { character });
    }
    line
}

/// In `text`, a bare address becomes a link even without markup, and some receivers that imitate
/// Slack act on a bare `@channel`. A character that cannot be seen keeps them from being recognised.
fn break_links_and_mentions(text: &str) -> String {
    let mut broken = String::new();
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        broken.push(character);
        let joins_next = characters.peek().is_some_and(|next| !next.is_whitespace());
        if joins_next && matches!(character, '@' | '#' | ':' | '.' | ']') {
            broken.push(ZERO_WIDTH_SPACE);
        }
    }
    broken
}
