//! The message that says that a finding has opened, or is withdrawn.
//!
//! A title holds the names of tools and workflows, which anyone who sends telemetry can choose. So it
//! appears only where Slack parses no markup.

use jiff::Timestamp;
use serde_json::{Value, json};
use untaken_findings::{Finding, FindingNews};
use untaken_model::{ClosedSet, Tenant, Time};

/// Slack refuses a text of over 3,000 characters, and escaping can make one character five.
const MAX_TITLE_CHARS: usize = 500;
const REASON_FOR_WITHDRAWAL: &str = "Its runs were checked again, after late telemetry or a change \
                                     of rules, and none of them shows it now.";
const ZERO_WIDTH_SPACE: char = '\u{200B}';

pub struct Message<'a> {
    pub tenant: &'a Tenant,
    pub news: &'a FindingNews,
    /// When the finding opened, opened again, or was withdrawn.
    pub noticed_at: Time,
}

impl Message<'_> {
    /// The same for every attempt to send this message, from any node.
    pub fn id(&self) -> String {
        let id = format!("msg_{}_{}", self.news.finding_id(), self.noticed_at.0);
        match self.news {
            FindingNews::Opened(_) | FindingNews::Reopened(_) => id,
            FindingNews::Withdrawn(_) => id + "_withdrawn",
        }
    }

    /// Slack reads `text` and `blocks`. The Standard Webhooks specification recommends the last three fields.
    pub fn body(&self, pages_url: Option<&str>) -> Value {
        let title = one_line(self.news.title());
        let headline = format!("{}: {title}", self.event_in_words());
        let mut data;
        let blocks;
        match self.news {
            FindingNews::Opened(finding) | FindingNews::Reopened(finding) => {
                let link = pages_url.map(|pages_url| self.link(pages_url));
                data = json!(finding);
                data["url"] = json!(link);
                let context = self.context_of_opening(finding, link.as_deref());
                blocks = to_blocks(&headline, finding.subject.kind.advice(), &context);
            }
            FindingNews::Withdrawn(finding) => {
                data = json!(finding);
                let facts = self.with_tenant(format!("Finding {}", finding.id));
                blocks = to_blocks(&headline, REASON_FOR_WITHDRAWAL, &[plain_text(&facts)]);
            }
        }

        data["tenant"] = json!(self.tenant);
        json!({
            "text": escape(&break_links_and_mentions(&headline)),
            "mrkdwn": false,
            "unfurl_links": false,
            "unfurl_media": false,
            "blocks": blocks,
            "type": self.event_type(),
            "timestamp": Timestamp::from(self.noticed_at),
            "data": data,
        })
    }

    fn event_type(&self) -> &'static str {
        match self.news {
            FindingNews::Opened(_) => "finding.opened",
            FindingNews::Reopened(_) => "finding.reopened",
            FindingNews::Withdrawn(_) => "finding.withdrawn",
        }
    }

    fn event_in_words(&self) -> &'static str {
        match self.news {
            FindingNews::Opened(_) => "New finding",
            FindingNews::Reopened(_) => "Reopened finding",
            FindingNews::Withdrawn(_) => "Withdrawn finding",
        }
    }

    fn context_of_opening(&self, finding: &Finding, link: Option<&str>) -> [Value; 2] {
        let next_step = match link {
            Some(link) => json!({
                "type": "mrkdwn",
                "text": format!("<{}|Open the finding>", escape(link)),
                "verbatim": true,
            }),
            None => plain_text(&self.command()),
        };
        [plain_text(&self.with_tenant(facts(finding))), next_step]
    }

    fn with_tenant(&self, facts: String) -> String {
        match self.named_tenant() {
            Some(tenant) => format!("{facts}, tenant {tenant}"),
            None => facts,
        }
    }

    fn command(&self) -> String {
        let command = format!("untaken findings {}", self.news.finding_id());
        match self.named_tenant() {
            Some(tenant) => format!("{command} --tenant {tenant}"),
            None => command,
        }
    }

    fn link(&self, pages_url: &str) -> String {
        format!("{pages_url}/findings/{}", self.news.finding_id())
    }

    fn named_tenant(&self) -> Option<&Tenant> {
        (*self.tenant != Tenant::default()).then_some(self.tenant)
    }
}

fn to_blocks(headline: &str, advice: &str, context: &[Value]) -> Value {
    json!([
        { "type": "section", "text": plain_text(headline) },
        { "type": "section", "text": plain_text(advice) },
        { "type": "context", "elements": context },
    ])
}

fn facts(finding: &Finding) -> String {
    let bound = if finding.is_partial { "at least " } else { "" };
    let runs = if finding.runs == 1 { "run" } else { "runs" };
    let first_seen = Timestamp::from(finding.first_seen).strftime("%Y-%m-%d %H:%M UTC");
    format!(
        "Rank {}, {bound}{} {runs}, first seen {first_seen}",
        finding.rank.as_str(),
        finding.runs
    )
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
