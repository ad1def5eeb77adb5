//! Collects what each tool's definition says about its arguments, so that a summary can keep the
//! values that the developer named.

use std::ptr;

use foldhash::HashMap;
use untaken_dialects::ToolDefinition;
use untaken_model::Effect;
use untaken_privacy::{Context, DefinedValues, Raw, Segment, Summariser};

use crate::shape::{ModelTurn, Shape};

/// Each short argument is looked for in the descriptions, so only this much of them is used.
const MAX_DESCRIPTION_BYTES: usize = 16 << 10;

/// The latest definition of each tool that was both offered and asked for.
pub(super) struct DefinedTools<'a>(HashMap<Raw<'a>, DefinedTool<'a>>);

struct DefinedTool<'a> {
    effect: Option<Effect>,
    listed: Vec<Raw<'a>>,
    descriptions: Vec<Raw<'a>>,
}

impl<'a> DefinedTools<'a> {
    pub(super) fn new(shape: &Shape<'a>) -> Self {
        let offers = offers_by_tool_name(&shape.turns);
        let called = shape.calls.iter().map(|call| call.tool.name);
        let only_asked_for = shape.unexecuted_calls.iter().map(|call| call.name);
        let mut tools = HashMap::default();
        for name in called.chain(only_asked_for) {
            if let Some(offer) = offers.get(&name) {
                tools.entry(name).or_insert_with(|| DefinedTool::new(offer));
            }
        }
        Self(tools)
    }

    /// The effect that the tool declares in its annotations.
    pub(super) fn effect(&self, tool: Raw<'a>) -> Option<Effect> {
        self.0.get(&tool)?.effect
    }

    pub(super) fn values(&self, tool: Raw<'a>) -> DefinedValues<'_> {
        match self.0.get(&tool) {
            Some(tool) => DefinedValues {
                listed: &tool.listed,
                descriptions: &tool.descriptions,
            },
            None => DefinedValues::default(),
        }
    }

    /// See [`Summariser::notice_doubtful_categories`].
    pub(super) fn scan_arguments(&self, shape: &Shape<'a>, summariser: &mut Summariser<'_>) {
        for call in &shape.calls {
            let name = summariser.name(call.tool.name).unwrap_or_default();
            let context = Context {
                tool: &name,
                is_sender_summary: call.tool.is_summarised,
                defined_values: self.values(call.tool.name),
                ..Context::default()
            };
            summariser.notice_doubtful_categories(call.tool.arguments, context);
        }
    }
}

impl<'a> DefinedTool<'a> {
    fn new(offer: &ToolDefinition<'a>) -> Self {
        let mut listed = Vec::new();
        let mut descriptions = Vec::new();
        offer.schema.leaves(&mut |path, value| match path {
            [.., Segment::Field(key), Segment::Item(_)] if key.is("enum") => listed.push(value),
            [.., Segment::Field(key)] if key.is("const") => listed.push(value),
            [.., Segment::Field(key)] if key.is("description") => descriptions.push(value),
            _ => {}
        });
        descriptions.extend(offer.description.some());

        let mut size = 0;
        let mut fitting = 0;
        for description in &descriptions {
            size += description.size();
            if size <= MAX_DESCRIPTION_BYTES {
                fitting += 1;
            }
        }
        descriptions.truncate(fitting);
        Self {
            effect: offer.effect,
            listed,
            descriptions,
        }
    }
}

/// The latest definition of each tool that any model call was offered.
fn offers_by_tool_name<'a>(turns: &[ModelTurn<'a>]) -> HashMap<Raw<'a>, &'a ToolDefinition<'a>> {
    let mut offers = HashMap::default();
    let mut previous: &[ToolDefinition<'a>] = &[];
    for turn in turns {
        // Consecutive turns usually share one list, which needs to be read only once.
        let offered = turn.model.offered_tools;
        if !ptr::eq(previous, offered) {
            offers.extend(offered.iter().map(|offer| (offer.name, offer)));
            previous = offered;
        }
    }
    offers
}
