//! Cuts out the line around a match, for a row of a list.

use std::ops::Range;

use untaken_reports::search::{Snippet, SnippetPart, TextSource};

const BYTES_BEFORE_MATCH: usize = 50;
const LINE_BYTES: usize = 200;

/// The text around the first of the matches, with each match that it holds marked.
pub(crate) fn snippet(source: TextSource, text: &str, mut matches: Vec<Range<usize>>) -> Snippet {
    matches.sort_by_key(|range| range.start);
    let first_match = matches.first().map_or(0, |range| range.start);
    let start = start_of_context(text, first_match);
    let end = text.floor_char_boundary(start + LINE_BYTES);

    let mut snippet = Snippet {
        source,
        parts: Vec::new(),
    };
    push_part(&mut snippet, ellipsis_if(start > 0), false);
    let mut position = start;
    for range in matches {
        let match_start = range.start.clamp(position, end);
        let match_end = range.end.clamp(position, end);
        push_part(&mut snippet, &text[position..match_start], false);
        push_part(&mut snippet, &text[match_start..match_end], true);
        position = match_end;
    }
    push_part(&mut snippet, &text[position..end], false);
    push_part(&mut snippet, ellipsis_if(end < text.len()), false);
    snippet
}

/// A little before the match, and at the start of a word if there is one.
fn start_of_context(text: &str, match_start: usize) -> usize {
    if match_start <= BYTES_BEFORE_MATCH {
        return 0;
    }
    let earliest = text.ceil_char_boundary(match_start - BYTES_BEFORE_MATCH);
    match text[earliest..match_start].find([' ', '\n']) {
        Some(offset) => earliest + offset + 1,
        None => earliest,
    }
}

fn push_part(snippet: &mut Snippet, text: &str, is_match: bool) {
    if text.is_empty() {
        return;
    }
    let text = on_one_line(text);
    match snippet.parts.last_mut() {
        Some(last) if last.is_match == is_match => last.text += &text,
        _ => snippet.parts.push(SnippetPart { text, is_match }),
    }
}

/// Each stretch of white space becomes one space.
fn on_one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        if !character.is_whitespace() {
            line.push(character);
        } else if !line.ends_with(' ') {
            line.push(' ');
        }
    }
    line
}

fn ellipsis_if(is_cut: bool) -> &'static str {
    if is_cut { "…" } else { "" }
}
