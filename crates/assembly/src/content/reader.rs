//! Reads what the spans of one model call recorded, as messages.

use bumpalo::Bump;
use untaken_conversation::{Block, Message, MissingContent, Speaker};
use untaken_dialects::content::{read_blocks, read_messages};
use untaken_dialects::{ContentSide, MessagePart, ModelCall, SpanFacts, conventions, transcript};
use untaken_model::Role;
use untaken_privacy::{Raw, Revealer, is_redaction};

use crate::shape::Shape;

/// Returns a revealer that masks, everywhere, each credential that it finds in these runs.
pub(super) fn notice_credentials<'s, 'a: 's>(
    shapes: impl IntoIterator<Item = &'s Shape<'a>>,
) -> Revealer {
    let mut revealer = Revealer::default();
    for shape in shapes {
        add_credentials(shape, &mut revealer);
    }
    revealer
}

pub(super) fn add_credentials(shape: &Shape<'_>, revealer: &mut Revealer) {
    for span in &shape.spans {
        revealer.notice(span.tool.arguments);
        revealer.notice(span.tool.result);
        revealer.notice(span.input.json(shape.arena));
    }
    for turn in &shape.turns {
        for &part in turn.model.new_input_parts.iter().chain(turn.output()) {
            revealer.notice(match part {
                MessagePart::UserText(text) | MessagePart::ModelText(text) => text,
                MessagePart::Call { arguments, .. } => arguments.json(shape.arena),
                MessagePart::Result { value, .. } => value,
            });
        }
    }
}

/// One span's report of a model call.
#[derive(Clone, Copy)]
pub(super) struct Report<'s, 'a> {
    pub(super) span: &'s SpanFacts<'a>,
    pub(super) model: &'s ModelCall<'a>,
}

/// Reads the content of one run. A model call is named by its index in the shape's `turns`.
pub(super) struct ContentReader<'s, 'a> {
    pub(super) shape: &'s Shape<'a>,
    pub(super) revealer: &'s Revealer,
}

impl<'s, 'a> ContentReader<'s, 'a> {
    pub(super) fn new(shape: &'s Shape<'a>, revealer: &'s Revealer) -> Self {
        Self { shape, revealer }
    }

    /// The messages in a model's input, or in any part of one, such as what `Raw::items_after` gives.
    pub(super) fn messages(&self, input: Raw<'_>) -> Vec<Message> {
        self.messages_of(input, Speaker::User)
    }

    pub(super) fn messages_of(&self, sent: Raw<'_>, default_speaker: Speaker) -> Vec<Message> {
        // The shape's arena would keep every parsed history until the end.
        read_messages(sent, default_speaker, self.revealer, &Bump::new())
    }

    /// The reports of a model call, starting with that of the span which represents it.
    pub(super) fn reports(&self, turn_index: usize) -> impl Iterator<Item = Report<'s, 'a>> {
        let shape = self.shape;
        let turn = &shape.turns[turn_index];
        let leader = Report {
            span: &shape.spans[turn.span_index],
            model: &turn.model,
        };
        let duplicates = turn.duplicate_spans.iter().map(|&index| Report {
            span: &shape.spans[index],
            model: &shape.spans[index].model,
        });
        std::iter::once(leader).chain(duplicates)
    }

    /// The report that has most of a model call's input, with the messages in that input.
    pub(super) fn recorded_input(&self, turn_index: usize) -> RecordedInput<'s, 'a> {
        let mut best = RecordedInput::default();
        for report in self.reports(turn_index) {
            if best
                .report
                .is_some_and(|earlier| earlier.model.input == report.model.input)
            {
                continue;
            }
            let messages = self.messages(report.model.input);
            if best.report.is_none() || count_blocks(&messages) > count_blocks(&best.messages) {
                best = RecordedInput {
                    report: Some(report),
                    messages,
                };
            }
        }
        best
    }

    /// The instructions that a model call was sent apart from its messages. Some senders record them
    /// only on the agent's span. Those are not the instructions of a call that has others.
    fn instructions(&self, turn_index: usize, has_others: bool) -> Option<Message> {
        let mut reports = self.reports(turn_index);
        let own = reports.find_map(|report| report.model.instructions.non_empty().some());
        let is_transcript = self.shape.turn_span(turn_index).scope.is(transcript::SCOPE);
        if own.is_none() && has_others && !is_transcript {
            return None;
        }
        let sent = own.or_else(|| self.agent_span(turn_index)?.model.instructions.some())?;
        let messages = self.messages_of(sent, Speaker::System);
        join_messages(messages, Speaker::System)
    }

    /// Puts a model call's instructions before its messages, unless those have them.
    pub(super) fn add_instructions(&self, turn_index: usize, messages: &mut Vec<Message>) {
        let has_own = messages.first().is_some_and(is_instruction);
        if let Some(instructions) = self.instructions(turn_index, has_own)
            && !repeats_instructions(&instructions, messages)
        {
            messages.insert(0, instructions);
        }
    }

    /// The span of the agent whose loop made a model call.
    pub(super) fn agent_span(&self, turn_index: usize) -> Option<&'s SpanFacts<'a>> {
        let shape = self.shape;
        let owner = shape.tree.nodes[shape.turns[turn_index].span_index].owner?;
        Some(&shape.spans[owner]).filter(|span| span.role == Role::Agent)
    }

    /// What a model call answered, or `None` if that was not recorded.
    pub(super) fn reply(&self, turn_index: usize) -> Option<Message> {
        let parts = self.shape.turns[turn_index].model.output_parts.as_deref()?;
        let from_parts = self.blocks_of_parts(parts);

        let mut fullest: Vec<Block> = Vec::new();
        for report in self.reports(turn_index) {
            let messages = self.messages_of(report.model.output, Speaker::Assistant);
            let blocks: Vec<Block> = messages
                .into_iter()
                .flat_map(|message| message.blocks)
                .collect();
            if blocks.len() > fullest.len() {
                fullest = blocks;
            }
        }
        // The parts have what was worked out from other spans, such as the ids of the calls.
        let is_call = |block: &&Block| matches!(block, Block::ToolCall { .. });
        let has_same_calls = fullest
            .iter()
            .filter(is_call)
            .eq(from_parts.iter().filter(is_call));
        let blocks = if has_same_calls && !fullest.is_empty() {
            fullest
        } else {
            from_parts
        };
        Some(Message {
            role: Speaker::Assistant,
            blocks,
        })
    }

    /// The blocks for the parts that assembly works with. A result that has no value is left out.
    pub(super) fn blocks_of_parts(&self, parts: &[MessagePart<'_>]) -> Vec<Block> {
        let arena = Bump::new();
        let mut blocks = Vec::new();
        for &part in parts {
            if !matches!(part, MessagePart::Result { value, .. } if value.is_null()) {
                blocks.extend(read_blocks(part, self.revealer, &arena));
            }
        }
        blocks
    }
}

#[derive(Default)]
pub(super) struct RecordedInput<'s, 'a> {
    pub(super) report: Option<Report<'s, 'a>>,
    pub(super) messages: Vec<Message>,
}

impl RecordedInput<'_, '_> {
    /// What the sender left out of these messages.
    pub(super) fn missing(&self) -> Vec<MissingContent> {
        let mut missing = missing_from_messages(&self.messages);
        if let Some(Report { span, .. }) = self.report {
            if span.redacted_sides.contains(&ContentSide::Input) {
                missing.push(MissingContent::Redacted);
            }
            let stated_count = conventions::stated_message_count(span.unknown_attributes);
            if span.truncated_sides.contains(&ContentSide::Input)
                || span.dropped_by_sender > 0
                || stated_count > Some(self.messages.len() as i64)
            {
                missing.push(MissingContent::Truncated);
            }
        }
        missing
    }
}

fn missing_from_messages(messages: &[Message]) -> Vec<MissingContent> {
    let mut missing = Vec::new();
    for block in messages.iter().flat_map(|message| &message.blocks) {
        missing.extend(match block {
            Block::Media(media) if media.data.is_none() && media.url.is_none() => {
                Some(MissingContent::Media)
            }
            Block::Text { text } if is_redaction(text) => Some(MissingContent::Redacted),
            Block::ToolResult { content, .. } if content.as_str().is_some_and(is_redaction) => {
                Some(MissingContent::Redacted)
            }
            _ => None,
        });
    }
    missing
}

fn count_blocks(messages: &[Message]) -> usize {
    messages.iter().map(|message| message.blocks.len()).sum()
}

fn join_messages(messages: Vec<Message>, role: Speaker) -> Option<Message> {
    let blocks: Vec<Block> = messages
        .into_iter()
        .flat_map(|message| message.blocks)
        .collect();
    (!blocks.is_empty()).then_some(Message { role, blocks })
}

pub(super) fn is_instruction(message: &Message) -> bool {
    matches!(message.role, Speaker::System | Speaker::Developer)
}

/// How many instructions the messages begin with.
pub(super) fn count_instructions(messages: &[Message]) -> usize {
    let leading = messages
        .iter()
        .take_while(|&message| is_instruction(message));
    leading.count()
}

/// Some senders record the instructions both apart and as the first message.
fn repeats_instructions(instructions: &Message, messages: &[Message]) -> bool {
    messages.iter().any(|message| {
        is_instruction(message) && message.text().contains(instructions.text().trim())
    })
}
