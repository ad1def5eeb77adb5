//! Finds what the user said in a run, without building its conversation.

use super::items::{Author, Item, ItemBody, split_messages, texts_of};
use super::own_values::{outer_spans, read_input};
use crate::content::reader::ContentReader;

pub(super) fn find(reader: &ContentReader<'_, '_>, max_chars: usize) -> Option<String> {
    let shape = reader.shape;
    let mut structured_input = None;
    for span_index in outer_spans(shape) {
        let input = read_input(reader, &shape.spans[span_index]);
        let words = last_user_words(&input.items, max_chars);
        if words.is_some() && !input.is_structured {
            return words;
        }
        structured_input = structured_input.or(words);
    }

    for (turn_index, turn) in shape.turns.iter().enumerate() {
        if shape.tree.nodes[turn.span_index].enclosing_tool.is_some() {
            continue;
        }
        let items = split_messages(reader.recorded_input(turn_index).messages);
        if let Some(words) = last_user_words(&items, max_chars) {
            return Some(words);
        }
    }
    structured_input
}

/// Any earlier message of the user is history, or context that the application put first.
fn last_user_words(items: &[Item], max_chars: usize) -> Option<String> {
    items.iter().rev().find_map(|item| match &item.body {
        ItemBody::Text(text) if text.author == Author::User => {
            one_line(texts_of(&text.blocks), max_chars)
        }
        _ => None,
    })
}

fn one_line<'t>(texts: impl Iterator<Item = &'t str>, max_chars: usize) -> Option<String> {
    let words = texts.flat_map(str::split_whitespace);
    let mut characters = words
        .flat_map(|word| std::iter::once(' ').chain(word.chars()))
        .skip(1);
    let mut line: String = characters.by_ref().take(max_chars).collect();
    if characters.next().is_some() {
        line.pop();
        line.push('…');
    }
    (!line.is_empty()).then_some(line)
}
