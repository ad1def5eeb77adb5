//! What surrounds every page, served or saved as one file.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use ring::digest::{Digest, SHA256, digest};

const STYLE: &str = concat!(
    include_str!("../assets/base.css"),
    include_str!("../assets/charts.css"),
    include_str!("../assets/run.css"),
    include_str!("../assets/route.css"),
);
const SCRIPT: &str = include_str!("../assets/page.js");
const ICON: &str = include_str!("../assets/icon.svg");

/// The content security policy of what is served.
pub const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                          form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub struct Asset {
    /// It changes with the content, so a browser may keep it for ever.
    pub path: String,
    pub media_type: &'static str,
    pub content: &'static str,
}

pub static ASSETS: LazyLock<[Asset; 3]> = LazyLock::new(|| {
    let all = [
        ("css", "text/css; charset=utf-8", STYLE),
        ("js", "text/javascript; charset=utf-8", SCRIPT),
        ("svg", "image/svg+xml", ICON),
    ];
    all.map(|(ending, media_type, content)| {
        let name = BASE64_URL_SAFE_NO_PAD.encode(&hash(content).as_ref()[..9]);
        Asset {
            path: format!("/assets/{name}.{ending}"),
            media_type,
            content,
        }
    })
});

const SECTIONS: [(&str, &str); 6] = [
    ("/runs", "Runs"),
    ("/overview", "Overview"),
    ("/compare", "Compare"),
    ("/whatif", "What-if"),
    ("/sql", "SQL"),
    ("/evidence", "Evidence"),
];

fn hash(content: &str) -> Digest {
    digest(&SHA256, content.as_bytes())
}

/// Who a page is served to.
#[derive(Clone, Default)]
pub struct Viewer {
    /// The tenant and the token, if they signed in.
    pub account: Option<String>,
    pub may_note: bool,
    pub may_open_payloads: bool,
}

pub struct Page {
    pub(crate) title: String,
    /// The path of its place in the navigation.
    pub(crate) section: &'static str,
    pub(crate) body: Markup,
}

impl Page {
    pub fn served(self, viewer: &Viewer) -> String {
        let [style, script, icon] = ASSETS.each_ref().map(|it| &it.path);
        let head = html! { link rel="stylesheet" href=(style); link rel="icon" href=(icon); script defer src=(script) {} };
        let bar = html! {
            a.brand href="/runs" { (PreEscaped(ICON)) "Untaken" }
            nav aria-label="Sections" {
                @for (path, name) in SECTIONS { a href=(path) aria-current=[(path == self.section).then_some("page")] { (name) } }
            }
            form.find action="/runs" role="search" {
                input #search type="search" name="q" aria-label="Search runs" aria-keyshortcuts="/" autocomplete="off"
                    placeholder="Run id, record or email";
                kbd aria-hidden="true" { "/" }
            }
            @if let Some(account) = &viewer.account {
                form.account method="post" action="/sign-out" { span { (account) } button.quiet { "Sign out" } }
            }
        };
        self.document(head, bar, html! {})
    }

    /// One file that asks for nothing else.
    pub fn file(self) -> String {
        let [style, script] = [STYLE, SCRIPT].map(|it| BASE64_STANDARD.encode(hash(it)));
        let head = html! {
            meta http-equiv="Content-Security-Policy" content={
                "default-src 'none'; style-src 'sha256-" (style) "'; script-src 'sha256-" (script) "'; img-src data:; base-uri 'none'; form-action 'none'"
            };
            link rel="icon" href={ "data:image/svg+xml;base64," (BASE64_STANDARD.encode(ICON)) };
            style { (PreEscaped(STYLE)) }
        };
        let bar =
            html! { span.brand { (PreEscaped(ICON)) "Untaken" } span.muted { "A saved copy" } };
        self.document(head, bar, html! { script { (PreEscaped(SCRIPT)) } })
    }

    fn document(self, head: Markup, bar: Markup, end: Markup) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · Untaken" }
                    (head)
                }
                body {
                    a.skip href="#main" { "Skip to the content" }
                    header.bar { (bar) }
                    main #main { (self.body) }
                    (end)
                }
            }
        };
        visible(page.into_string())
    }
}

/// A character that would reorder a line, or that has no shape, is written as an escape.
fn visible(page: String) -> String {
    let is_hidden = |it: char| {
        it.is_control() && !matches!(it, '\n' | '\r' | '\t')
            || matches!(it, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !page.contains(is_hidden) {
        return page;
    }
    page.chars()
        .fold(String::with_capacity(page.len()), |mut shown, it| {
            if is_hidden(it) {
                shown.extend(it.escape_unicode())
            } else {
                shown.push(it)
            }
            shown
        })
}
