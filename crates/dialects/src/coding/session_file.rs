//! Turns the lines of a coding agent's session file into log records.
//!
//! A line that tells of a step becomes the body of a record, and is interpreted when its run is
//! assembled. A record depends only on its own line and on earlier ones. A file that is imported
//! again, or again after it has grown, therefore gives the same records, which are stored once.

mod claude;
mod codex;
mod gemini;

use serde_json::Value as Json;
use untaken_codec::proto::{AnyValue, KeyValue, LogRecord, Value, text_bytes};
use untaken_model::Time;
use untaken_privacy::big_int;

use super::Agent;

/// The records' scope is this, followed by the name of the agent's dialect.
pub(super) const SCOPE_PREFIX: &str = "session_file.";

/// The names of the records.
pub(super) const PROMPT_EVENT: &str = "prompt";
const LINE_EVENT: &str = "line";
/// The next line is another prompt, so the agent has stopped working on this one.
pub(super) const NEXT_PROMPT_EVENT: &str = "next_prompt";
/// A line in the middle of the file could not be read.
pub(super) const UNREAD_EVENT: &str = "unread_line";
/// The last line could not be read. The agent may still have been writing it.
pub(super) const CUT_OFF_EVENT: &str = "cut_off";

/// The attributes that carry over from earlier lines.
pub(super) const MODEL_KEY: &str = "model";
pub(super) const SANDBOXED_KEY: &str = "sandboxed";

/// How Claude Code's line begins when the user has stopped it.
pub(super) const INTERRUPTION_PREFIX: &str = "[Request interrupted by user";

/// A line that tells of a step, but lacks its session or its time.
#[derive(Debug)]
pub struct MissingField(pub &'static str);

/// A log record, with what its scope and its resource must say.
pub struct LineRecord {
    pub scope: String,
    pub resource: Vec<KeyValue>,
    pub log: LogRecord,
}

/// Reads one file, a line at a time.
#[derive(Default)]
pub struct SessionFile {
    /// `None` until a line has shown whose file this is.
    agent: Option<Agent>,
    writer: RecordWriter,
    claude: claude::Reader,
    codex: codex::Reader,
}

impl SessionFile {
    /// Whether a JSON object is a line of a session file, given its `type` and a test for its keys.
    pub fn has_line(&self, line_type: Option<&str>, has: impl Fn(&str) -> bool) -> bool {
        agent_of_first_line(line_type, &has).is_some()
            || match self.agent {
                Some(Agent::ClaudeCode | Agent::Codex) => line_type.is_some(),
                Some(Agent::GeminiCli) => {
                    line_type.is_some() || gemini::AMENDMENTS.iter().any(|key| has(key))
                }
                None => false,
            }
    }

    pub fn read(&mut self, line: &Json) -> Result<Vec<LineRecord>, MissingField> {
        let has = |key: &str| !line[key].is_null();
        self.agent = agent_of_first_line(line["type"].as_str(), &has).or(self.agent);
        let writer = &mut self.writer;
        match self.agent {
            Some(Agent::ClaudeCode) => self.claude.read(line, writer)?,
            Some(Agent::Codex) => self.codex.read(line, writer)?,
            Some(Agent::GeminiCli) => gemini::read(line, writer)?,
            None => return Err(MissingField("sessionId")),
        }
        Ok(self.take_records())
    }

    /// Notes a line that could not be read. Returns false if this is no session file.
    pub fn skip_unread_line(&mut self) -> bool {
        self.writer.has_unread_line |= self.agent.is_some();
        self.agent.is_some()
    }

    pub fn end(&mut self) -> Vec<LineRecord> {
        if self.writer.has_unread_line {
            self.writer.mark(CUT_OFF_EVENT);
        }
        self.take_records()
    }

    fn take_records(&mut self) -> Vec<LineRecord> {
        let Some(agent) = self.agent else {
            return Vec::new();
        };
        let writer = &mut self.writer;
        let default_service = match agent {
            Agent::ClaudeCode => "claude-code",
            Agent::Codex => "codex",
            Agent::GeminiCli => "gemini-cli",
        };
        let mut records = Vec::new();
        for log in writer.records.drain(..) {
            let service = writer.service.as_deref().unwrap_or(default_service);
            let mut resource = vec![text_attribute("service.name", service)];
            resource.extend(
                writer
                    .version
                    .as_deref()
                    .map(|version| text_attribute("service.version", version)),
            );
            records.push(LineRecord {
                scope: format!("{SCOPE_PREFIX}{}", agent.name()),
                resource,
                log,
            });
        }
        records
    }
}

fn agent_of_first_line(line_type: Option<&str>, has: &impl Fn(&str) -> bool) -> Option<Agent> {
    match line_type {
        Some("session_meta") if has("payload") => Some(Agent::Codex),
        Some("summary") if has("leafUuid") => Some(Agent::ClaudeCode),
        Some("file-history-snapshot") => Some(Agent::ClaudeCode),
        // What an agent prints while it runs has a `session_id`, and is not its session file.
        Some(_) if has("session_id") && !has("userType") => None,
        // Gemini CLI keeps a list of prompts beside its session files.
        Some(_) if has("messageId") => None,
        // The spans that tracing platforms export can have a type and a session too.
        Some(_) if has("sessionId") && !has("id") && !has("traceId") => Some(Agent::ClaudeCode),
        None if has("sessionId") && has("projectHash") => Some(Agent::GeminiCli),
        _ => None,
    }
}

/// What each agent's reader says of the session, and the records that it has asked for.
#[derive(Default)]
struct RecordWriter {
    session: Option<String>,
    service: Option<String>,
    version: Option<String>,
    records: Vec<LogRecord>,
    /// How many lines have been kept. This orders the lines that have the same time.
    kept_lines: i64,
    /// The session and the time of the last line that was kept.
    last_line: Option<(String, u64)>,
    has_unread_line: bool,
    has_prompt: bool,
}

impl RecordWriter {
    fn keep(&mut self, line: &Json, attributes: Vec<KeyValue>) -> Result<(), MissingField> {
        self.write(LINE_EVENT, line, attributes)
    }

    fn keep_prompt(&mut self, line: &Json, attributes: Vec<KeyValue>) -> Result<(), MissingField> {
        let time = time_of(line)?;
        let is_later = |(_, last_time): &(String, u64)| *last_time < time;
        if self.has_prompt && self.last_line.as_ref().is_some_and(is_later) {
            self.mark(NEXT_PROMPT_EVENT);
        }
        self.has_prompt = true;
        self.write(PROMPT_EVENT, line, attributes)
    }

    fn write(
        &mut self,
        event: &str,
        line: &Json,
        attributes: Vec<KeyValue>,
    ) -> Result<(), MissingField> {
        let time = time_of(line)?;
        let session = self.session.clone().ok_or(MissingField("sessionId"))?;
        if self.has_unread_line {
            self.last_line
                .get_or_insert_with(|| (session.clone(), time));
            self.mark(UNREAD_EVENT);
            self.has_unread_line = false;
        }

        self.kept_lines += 1;
        let mut log = new_record(event, &session, time, self.kept_lines);
        log.attributes.extend(attributes);
        log.body = Some(AnyValue {
            value: Some(Value::Text(big_int::to_string(line).into())),
        });
        self.records.push(log);
        self.last_line = Some((session, time));
        Ok(())
    }

    /// Adds a record with no body, just after the last line that was kept.
    fn mark(&mut self, event: &str) {
        if let Some((session, time)) = &self.last_line {
            self.records
                .push(new_record(event, session, *time, self.kept_lines));
        }
    }
}

fn new_record(event: &str, session: &str, time: u64, number: i64) -> LogRecord {
    LogRecord {
        time,
        event_name: text_bytes(event),
        attributes: vec![
            text_attribute("session.id", session),
            KeyValue::new("event.sequence", Some(Value::Integer(number))),
        ],
        ..LogRecord::default()
    }
}

fn time_of(line: &Json) -> Result<u64, MissingField> {
    let text = line["timestamp"].as_str().unwrap_or_default();
    let time = Time::parse(text, Time(0)).ok();
    time.and_then(|time| u64::try_from(time.0).ok())
        .ok_or(MissingField("timestamp"))
}

fn text_attribute(key: &str, text: &str) -> KeyValue {
    KeyValue::new(key, Some(Value::Text(text_bytes(text))))
}

fn owned_text(json: &Json) -> Option<String> {
    json.as_str()
        .filter(|text| !text.is_empty())
        .map(str::to_owned)
}

/// The texts of a message's content, which is either one text or a list of blocks.
fn texts(content: &Json) -> impl Iterator<Item = &str> {
    let blocks = content.as_array().into_iter().flatten();
    let in_blocks = blocks.filter_map(|block| block["text"].as_str());
    content.as_str().into_iter().chain(in_blocks)
}
