//! Cuts a text into paragraphs, sentences or fields. Each piece is a range of its bytes.

use std::ops::Range;

/// A longer paragraph is cut at its lines, and can be narrowed down to a sentence.
pub(super) const LONG_PARAGRAPH_BYTES: usize = 600;

/// A member of a JSON object, or an item of an array.
#[derive(Debug, PartialEq)]
pub(super) struct Member {
    /// The key, or the index in brackets.
    pub(super) name: String,
    /// The key, the value, and the comma after them.
    pub(super) bytes: Range<usize>,
    pub(super) value: Range<usize>,
}

/// The range without the white space at its ends.
pub(super) fn trim(text: &str, range: Range<usize>) -> Range<usize> {
    let start = range.end - text[range.clone()].trim_start().len();
    start..start + text[range].trim().len()
}

/// A paragraph ends at a blank line, and before a heading or an item of a list. A heading stays with
/// what follows it. In a text with no blank line, each line that ends a sentence ends a paragraph.
pub(super) fn paragraphs(text: &str, range: Range<usize>) -> Vec<Range<usize>> {
    let has_blank_line = text[range.clone()]
        .trim()
        .lines()
        .any(|line| line.trim().is_empty());
    let mut found = Vec::new();
    for paragraph in group_lines(text, range, !has_blank_line) {
        if paragraph.len() > LONG_PARAGRAPH_BYTES {
            found.extend(group_lines(text, paragraph, true));
        } else {
            found.push(paragraph);
        }
    }
    found
}

fn group_lines(text: &str, range: Range<usize>, breaks_at_sentences: bool) -> Vec<Range<usize>> {
    let mut groups: Vec<Range<usize>> = Vec::new();
    let mut offset = range.start;
    let mut previous_line = "";
    let mut follows_blank_line = false;
    for whole_line in text[range].split_inclusive('\n') {
        let bytes = trim(text, offset..offset + whole_line.len());
        offset += whole_line.len();
        let line = whole_line.trim();
        if line.is_empty() {
            follows_blank_line = true;
            continue;
        }

        let starts_group = follows_blank_line
            || is_heading(line)
            || is_list_item(line)
            || (breaks_at_sentences && previous_line.ends_with(is_end_of_sentence));
        match groups.last_mut() {
            Some(group) if !starts_group || is_heading(previous_line) => group.end = bytes.end,
            _ => groups.push(bytes),
        }
        previous_line = line;
        follows_blank_line = false;
    }
    groups
}

fn is_heading(line: &str) -> bool {
    line.starts_with('#') && line.trim_start_matches('#').starts_with(' ')
}

fn is_list_item(line: &str) -> bool {
    let marker = line.split(' ').next().unwrap_or_default();
    let number = marker.strip_suffix(['.', ')']).unwrap_or_default();
    matches!(marker, "-" | "*" | "+" | "•") || number.parse::<u16>().is_ok()
}

fn is_end_of_sentence(character: char) -> bool {
    matches!(character, '.' | '!' | '?' | '。' | '！' | '？')
}

/// A sentence also ends at the end of a line, and at a line break that JSON has escaped.
pub(super) fn sentences(text: &str, range: Range<usize>) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut start = range.start;
    for (offset, character) in text[range.clone()].char_indices() {
        let end = range.start + offset + character.len_utf8();
        let rest = &text[end..range.end];
        let is_before_space = rest.starts_with(char::is_whitespace) || rest.starts_with("\\n");
        if character == '\n'
            || (is_end_of_sentence(character) && (is_before_space || !character.is_ascii()))
        {
            found.push(trim(text, start..end));
            start = end;
        }
    }
    found.push(trim(text, start..range.end));
    found.retain(|sentence| text[sentence.clone()].contains(char::is_alphanumeric));
    found
}

/// The members of an object or an array, in JSON or as Python prints one. Returns `None` for any
/// other text.
pub(super) fn members(text: &str, range: Range<usize>) -> Option<Vec<Member>> {
    let range = trim(text, range);
    let is_object = match text.as_bytes()[range.clone()] {
        [b'{', .., b'}'] => true,
        [b'[', .., b']'] => false,
        _ => return None,
    };
    let inside = range.start + 1..range.end - 1;

    let mut found = Vec::new();
    let mut start = inside.start;
    let mut colon = None;
    let separators = top_level_separators(text, inside.clone())?;
    for position in separators.into_iter().chain([inside.end]) {
        if text.as_bytes()[position] == b':' {
            colon = colon.or(Some(position));
            continue;
        }
        let bytes = trim(text, start..(position + 1).min(inside.end));
        let mut member = Member {
            name: format!("[{}]", found.len()),
            value: trim(text, start..position),
            bytes,
        };
        if is_object && !member.value.is_empty() {
            let colon = colon.take()?;
            member.name = text[start..colon].trim().trim_matches(['"', '\'']).into();
            member.value = trim(text, colon + 1..position);
        }
        if !member.value.is_empty() {
            found.push(member);
        }
        start = position + 1;
    }
    Some(found)
}

/// The offsets of the commas and colons outside all strings and brackets, unless those do not close.
fn top_level_separators(text: &str, range: Range<usize>) -> Option<Vec<usize>> {
    let mut separators = Vec::new();
    let mut depth = 0_usize;
    let mut quote = None;
    let mut is_escaped = false;
    for position in range {
        let byte = text.as_bytes()[position];
        if quote.is_some() {
            if !is_escaped && quote == Some(byte) {
                quote = None;
            }
            is_escaped = !is_escaped && byte == b'\\';
            continue;
        }
        match byte {
            b'"' | b'\'' => quote = Some(byte),
            b'{' | b'[' | b'(' => depth += 1,
            b'}' | b']' | b')' => depth = depth.checked_sub(1)?,
            b',' | b':' if depth == 0 => separators.push(position),
            _ => {}
        }
    }
    (depth == 0 && quote.is_none()).then_some(separators)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check_paragraphs(text: &str, expected: &[&str]) {
        let ranges = paragraphs(text, 0..text.len()).into_iter();
        let found: Vec<&str> = ranges.map(|range| &text[range]).collect();
        assert_eq!(found, expected);
    }

    #[test]
    fn blank_lines_headings_and_lists_start_paragraphs() {
        check_paragraphs("One.\nTwo.\r\n\r\nThree.", &["One.\nTwo.", "Three."]);
        check_paragraphs("Hi\n# Rules\n\nBe kind", &["Hi", "# Rules\n\nBe kind"]);
        check_paragraphs("Do:\n1. a\n   b\n- c", &["Do:", "1. a\n   b", "- c"]);
        check_paragraphs(" \n", &[]);
    }

    #[test]
    fn without_blank_lines_a_line_that_ends_a_sentence_ends_a_paragraph() {
        check_paragraphs("Be\nkind.\nBe brief.", &["Be\nkind.", "Be brief."]);
    }

    #[test]
    fn a_number_does_not_end_a_sentence() {
        let text = "Pay 3.50 now. Thanks!";
        assert_eq!(sentences(text, 0..text.len()), [0..13, 14..21]);
    }

    #[test]
    fn members_are_found_in_json_and_in_what_python_prints() {
        for text in [
            r#"{"a": "x,\"y", "b": [1, 2]}"#,
            "{'a': 'x,y', 'b': [1, 2]}",
        ] {
            let found = members(text, 0..text.len()).unwrap();
            assert_eq!([&found[0].name, &found[1].name], ["a", "b"]);
            assert_eq!(&text[found[1].value.clone()], "[1, 2]");
        }
        for text in ["[note] see [1]", "{", "{no colon}", "plain"] {
            assert_eq!(members(text, 0..text.len()), None);
        }
    }
}
