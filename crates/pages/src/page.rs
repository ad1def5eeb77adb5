//! Wraps the body of a page in a complete document, either to serve or to save as a single file.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use untaken_findings::Finding;

use crate::assets::{ASSETS, ICON, SCRIPT, STYLE, hash_source};
use crate::browsing::Browsing;
use crate::urls::FINDINGS_PATH;

/// The policy for served pages. A saved file carries a policy of its own.
pub const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; \
    style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; \
    frame-ancestors 'none'";

/// The path and the label of each link in the navigation bar.
const SECTIONS: [(&str, &str); 7] = [
    (FINDINGS_PATH, "Findings"),
    ("/runs", "Runs"),
    ("/overview", "Overview"),
    ("/compare", "Compare"),
    ("/whatif", "What-if"),
    ("/sql", "SQL"),
    ("/evidence", "Evidence"),
];

/// The person to whom a page is served.
#[derive(Clone, Default)]
pub struct Viewer {
    /// The names of the tenant and the token, if the viewer has signed in.
    pub account: Option<String>,
    pub may_add_notes: bool,
    pub may_open_payloads: bool,
    pub browsing: Browsing,
    /// On a run's page, the findings that the run belongs to.
    pub findings_of_run: Vec<Finding>,
}

pub struct Page {
    pub(crate) title: String,
    /// The path of the link to highlight in the navigation bar.
    pub(crate) section: Option<&'static str>,
    pub(crate) body: Markup,
}

impl Page {
    /// Renders the page with the navigation bar, and with links to the server's assets.
    pub fn render_for_server(self, viewer: &Viewer) -> String {
        let [style, script, icon] = &*ASSETS;
        let head = html! {
            link rel="stylesheet" href=(style.path);
            link rel="icon" href=(icon.path);
            script defer src=(script.path) {}
        };
        let top_bar = self.navigation_bar(viewer);
        self.render_document(head, top_bar, Markup::default())
    }

    /// Renders the page as a single file that loads nothing else.
    pub fn render_standalone(self) -> String {
        let style_source = hash_source(STYLE);
        let script_source = hash_source(SCRIPT);
        let security_policy = format!(
            "default-src 'none'; style-src {style_source}; script-src {script_source}; \
             img-src data:; base-uri 'none'; form-action 'none'"
        );
        let icon_url = format!("data:image/svg+xml;base64,{}", BASE64_STANDARD.encode(ICON));
        let head = html! {
            meta http-equiv="Content-Security-Policy" content=(security_policy);
            link rel="icon" href=(icon_url);
            style { (PreEscaped(STYLE)) }
        };
        let top_bar = html! {
            span.brand { (PreEscaped(ICON)) "Untaken" }
            span.muted { "A saved copy" }
        };
        let script = html! { script { (PreEscaped(SCRIPT)) } };
        self.render_document(head, top_bar, script)
    }

    fn navigation_bar(&self, viewer: &Viewer) -> Markup {
        let search_hint = if viewer.may_open_payloads {
            "Words, run id, record or email"
        } else {
            "Run id, record or email"
        };
        html! {
            a.brand href=(FINDINGS_PATH) { (PreEscaped(ICON)) "Untaken" }
            nav aria-label="Sections" {
                @for (path, label) in SECTIONS {
                    @let is_current = self.section == Some(path);
                    a href=(path) aria-current=[is_current.then_some("page")] { (label) }
                }
            }
            form.find action="/runs" role="search" {
                input #search type="search" name="q" aria-label="Search runs" aria-keyshortcuts="/"
                    autocomplete="off" placeholder=(search_hint);
                kbd aria-hidden="true" { "/" }
            }
            @if let Some(account) = &viewer.account {
                form.account method="post" action="/sign-out" {
                    span { (account) }
                    button.quiet { "Sign out" }
                }
            }
        }
    }

    fn render_document(self, head: Markup, top_bar: Markup, end_of_body: Markup) -> String {
        let document = html! {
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
                    header.bar { (top_bar) }
                    main #main { (self.body) }
                    (end_of_body)
                }
            }
        };
        escape_invisible_characters(document.into_string())
    }
}

/// Writes each invisible character as an escape such as `\u{202e}`, so that data cannot use such
/// characters to hide or reorder text.
pub(crate) fn escape_invisible_characters(document: String) -> String {
    if !document.contains(is_invisible) {
        return document;
    }
    let mut escaped = String::with_capacity(document.len());
    for character in document.chars() {
        if is_invisible(character) {
            escaped.extend(character.escape_unicode());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

fn is_invisible(character: char) -> bool {
    match character {
        '\n' | '\r' | '\t' => false,
        // These change the direction of the text.
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => true,
        // These spell out a text that a model can read and a person cannot see.
        '\u{e0000}'..='\u{e007f}' => true,
        _ => character.is_control(),
    }
}
