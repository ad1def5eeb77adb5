//! Checks what content becomes, without a browser.

use serde_json::json;

use super::*;

fn render(content: Content<'_>) -> String {
    Renderer::new("/more".into())
        .render(&[Section::new(content)])
        .0
}

fn check_markdown(cases: &[[&str; 2]]) {
    for [text, expected] in cases {
        let markup = render(Content::Markdown(text));
        assert!(markup.contains(expected), "{text:?} became {markup}");
    }
}

#[test]
fn markdown_becomes_elements() {
    check_markdown(&[
        ["**a** `b`", "<strong>a</strong> <code>b</code>"],
        ["# a", r#"<p class="heading">a</p>"#],
        ["|a|\n|-|\n|b|", "<tr><th>a </th></tr><tr><td>b </td></tr>"],
        ["```sh\nls\n```", "sh\n</span>ls\n</pre>"],
        ["a &amp; b", "<p>a &amp; b</p>"],
        ["<a@b.example>", r#"href="mailto:a@b.example""#],
    ]);
}

#[test]
fn a_list_keeps_its_numbers() {
    check_markdown(&[
        ["1. a\n7. b", r#"<li value="7">b"#],
        ["1. a\n   - b\n     3) c\n\n     1) d", r#"<li value="1">d"#],
        ["> 2. a", r#"<li value="2">a"#],
    ]);
}

#[test]
fn markdown_hides_no_words() {
    check_markdown(&[
        ["a\n\n[//]: # (secret)", "secret"],
        ["> [x]: http://a.example \"secret\"", "secret"],
        ["|a|\n|-|\n|b|secret|", "secret"],
        ["[a](http://a.example \"secret\")", "secret"],
        ["[a](http://secret.example)", "(http://secret.example)"],
        ["<!-- secret -->", "&lt;!-- secret --&gt;"],
    ]);
}

#[test]
fn only_web_and_mail_links_are_active() {
    for url in [
        "javascript:x",
        "JAVASCRIPT:x",
        "data:text/html,x",
        "/sign-out",
        "//a.example",
        "#notes",
    ] {
        let markup = render(Content::Markdown(&format!(
            "[a]({url}) <{url}> ![b]({url})"
        )));
        assert!(markup.contains(url), "{markup}");
        assert!(
            !markup.contains("href") && !markup.contains("<img"),
            "{markup}"
        );
    }
}

#[test]
fn deep_nesting_is_shown_as_it_was_sent() {
    let markup = render(Content::Markdown(&(">".repeat(20_000) + "end")));
    assert!(markup.contains("&gt;end") && !markup.contains("<blockquote"));
}

#[test]
fn bytes_are_known_by_what_they_are() {
    let png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
    let cases = [
        (png.to_owned(), Some("Image (image/png), 70 B")),
        (
            format!("data:text/html;base64,{png}"),
            Some("Image (image/png), 70 B"),
        ),
        (
            "data:image/png;base64,PHN2Zz48L3N2Zz4=".into(),
            Some("Binary data, 11 B"),
        ),
        ("\0\u{1}\u{2}\u{3}ab".into(), Some("Binary data, 6 B")),
        ("\u{1b}[31mred\u{1b}[0m\u{1b}[1m!\u{1b}[0m".into(), None),
        ("0123456789abcdef".repeat(8), None),
    ];
    for (text, expected) in cases {
        let description = Attachment::in_text(&text).map(|found| found.describe());
        assert_eq!(description.as_deref(), expected, "{text}");
    }
}

#[test]
fn whatever_is_left_out_has_a_link() {
    let long_text = "é ".repeat(FIRST_BUDGET);
    let cases = [
        (json!(long_text), "path=0&amp;offset="),
        (
            json!({ "a": 1, "b": [long_text] }),
            "path=0.1.0&amp;offset=",
        ),
        (
            json!({ "a": vec![1; FIRST_BUDGET] }),
            "path=0.0&amp;offset=",
        ),
    ];
    for (value, link) in cases {
        let markup = render(Content::of_value(&value));
        assert!(markup.contains(link), "{link}");
        assert!(markup.len() < 3 * FIRST_BUDGET);
    }
}

#[test]
fn a_cursor_that_points_to_nothing_gives_nothing() {
    let value = json!({ "a": "é" });
    let sections = [Section::new(Content::of_value(&value))];
    let resume = |path: &str, name: &str, value: &str| {
        let params = crate::QueryParams::single("path", path).with(name, value);
        let cursor = Cursor::from_params(&params)?;
        Renderer::new(String::new()).resume(&sections, &cursor, RunId::default())
    };

    assert!(resume("1", "offset", "0").is_none());
    assert!(resume("0.0.0", "offset", "0").is_none());
    assert!(resume("0.0", "offset", "-1").is_none());
    assert!(resume("0.0", "as", "image").is_none());
    for offset in [1, usize::MAX] {
        assert!(resume("0.0", "offset", &offset.to_string()).is_some());
    }
}

#[test]
fn what_a_user_typed_is_not_read_as_markdown() {
    let text = "5*6*7 in __main__\nD:\\logs\\*.csv\n# 4";
    let expected = format!(r#"<div class="verbatim">{text}</div>"#);
    assert_eq!(render(Content::of_typed(text)), expected);
}
