//! The session files of coding agents, whose lines become log records.

use serde_json::Value as Json;
use untaken_codec::proto::{RecordKind, encode};
use untaken_dialects::session_file::{LineRecord, MissingField, SessionFile};

use super::{Form, FormError};
use crate::file::draft::origin;
use crate::file::sink::Sink;
use crate::otlp::json_fields::LazyObject;

impl Form for SessionFile {
    fn name(&self) -> &'static str {
        "a line of a coding agent's session file"
    }

    fn recognises(&self, item: &LazyObject<'_>) -> bool {
        self.has_line(item.text("type"), |key| item.has(key))
    }

    fn add(&mut self, item: Json, sink: &mut Sink<'_>) -> Result<(), FormError> {
        let records = self
            .read(&item)
            .map_err(|MissingField(field)| FormError::BadField(field))?;
        add_records(records, sink);
        Ok(())
    }

    fn claim_unread_item(&mut self, _text: &[u8], _sink: &mut Sink<'_>) -> bool {
        self.skip_unread_line()
    }

    fn finish(&mut self, sink: &mut Sink<'_>) {
        add_records(self.end(), sink);
    }
}

fn add_records(records: Vec<LineRecord>, sink: &mut Sink<'_>) {
    for record in records {
        let origin = origin(&record.scope, record.resource);
        sink.batch()
            .add_record(RecordKind::Log, &origin, encode(&record.log));
    }
}
