//! Finds the credentials in XML elements, and in pairs of a name and a value that are sent as text.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::credential_keys::KeyStrength;
use super::credential_text::read_value;
use crate::pattern::constant_regex;

static OPENING_TAG: LazyLock<Regex> =
    LazyLock::new(|| constant_regex(r#"<[^\s<>/"'=]+(?: [^<>]*)?>"#));

/// A field that names a value, and the field that holds it, in JSON, YAML or XML attributes.
static NAME_THEN_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    constant_regex(&format!(
        "{NAME_KEY}{ASSIGN}{QUOTE}(?<name>{NAME}){QUOTE}{GAP}(?:type{ASSIGN}{QUOTE}{NAME}{QUOTE}{GAP})?(?i-u:value){ASSIGN}"
    ))
});

static VALUE_THEN_NAME: LazyLock<Regex> = LazyLock::new(|| {
    constant_regex(&format!(
        r#"(?i-u:value){ASSIGN}\\*["'](?<value>[^"'\n]*?)\\*["']{GAP}{NAME_KEY}{ASSIGN}{QUOTE}(?<name>{NAME})"#
    ))
});

const NAME_KEY: &str = "(?i-u:name|key|field)";
const NAME: &str = r#"[^\s"'\\,{}<>]+"#;
const QUOTE: &str = r#"(?:\\*["'])?"#;
const ASSIGN: &str = r#"(?:\\*["'])? ?[:=] *"#;
/// What lies between two fields of one object, up to the name of the second.
const GAP: &str = r#"(?:[ ,\t\r\n]|\\+[nrt])+(?:\\*["'])?(?:Parameter)?"#;

pub(super) fn find_all(text: &str, spans: &mut Vec<Range<usize>>) {
    for tag in OPENING_TAG.find_iter(text) {
        spans.extend(read_element(text, tag.range()));
    }

    let mut position = 0;
    while let Some(pair) = NAME_THEN_VALUE.captures_at(text, position) {
        position = pair.get(0).map_or(text.len(), |whole| whole.end());
        let strength = KeyStrength::of(&pair["name"]);
        if strength != KeyStrength::None {
            let value = read_value(text, position, strength);
            position = value.span.end;
            if value.is_credential {
                spans.push(value.span);
            }
        }
    }
    for pair in VALUE_THEN_NAME.captures_iter(text) {
        if let Some(value) = pair.name("value")
            && KeyStrength::of(&pair["name"]).masks(value.as_str())
        {
            spans.push(value.range());
        }
    }
}

/// Returns the content of an element such as `<password>`, if it has only text and is closed.
fn read_element(text: &str, tag: Range<usize>) -> Option<Range<usize>> {
    const CDATA: &str = "<![CDATA[";
    let name = text[tag.start + 1..tag.end - 1].split(' ').next()?;
    let strength = KeyStrength::of(name);
    if strength == KeyStrength::None {
        return None;
    }

    let rest = text[tag.end..].trim_start();
    let rest = rest.strip_prefix(CDATA).unwrap_or(rest);
    let (content, closing) = rest.split_once('<')?;
    let value = content.trim_end().trim_end_matches("]]>");
    let is_closed = closing
        .trim_start_matches('\\')
        .strip_prefix('/')?
        .starts_with(name);
    let start = text.len() - rest.len();
    (is_closed && strength.masks(value) && !value.starts_with("${"))
        .then_some(start..start + value.len())
}
