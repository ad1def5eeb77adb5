//! The kinds of media that the APIs take.

use untaken_conversation::Media;

/// How the base64 of each kind of file begins. The bytes are believed over what the sender said.
const SIGNATURES: &[(&str, Kind, &str)] = &[
    ("iVBORw0KGg", Kind::Image, "image/png"),
    ("/9j/", Kind::Image, "image/jpeg"),
    ("R0lGOD", Kind::Image, "image/gif"),
    ("JVBERi", Kind::Pdf, "application/pdf"),
];

const DECLARED_TYPES: &[(&str, Kind)] = &[
    ("image/png", Kind::Image),
    ("image/jpeg", Kind::Image),
    ("image/gif", Kind::Image),
    ("image/webp", Kind::Image),
    ("application/pdf", Kind::Pdf),
    ("audio/wav", Kind::Audio),
    ("audio/mp3", Kind::Audio),
    ("audio/mpeg", Kind::Audio),
];

/// What stands in place of a kind of media that one API does not take.
pub(super) const UNSUPPORTED: &str = "(an attachment that this API does not take)";

/// The APIs want a name for a file, and the record has none.
pub(super) const PDF_NAME: &str = "document.pdf";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Image,
    Pdf,
    Audio,
}

pub(super) struct Attachment {
    pub(super) kind: Kind,
    pub(super) source: Source,
}

pub(super) enum Source {
    Base64 {
        media_type: &'static str,
        data: String,
    },
    Url(String),
}

impl Attachment {
    /// Returns `None` if the record lacks the content, or if no API takes its kind.
    pub(super) fn new(media: &Media) -> Option<Self> {
        let declared = media.media_type.as_deref().unwrap_or_default();
        if let Some(data) = &media.data {
            let by_signature = SIGNATURES
                .iter()
                .find(|(start, ..)| data.starts_with(start));
            let (media_type, kind) = by_signature
                .map(|&(_, kind, media_type)| (media_type, kind))
                .or_else(|| {
                    DECLARED_TYPES
                        .iter()
                        .copied()
                        .find(|&(name, _)| name == declared)
                })?;
            let source = Source::Base64 {
                media_type,
                data: data.clone(),
            };
            return Some(Self { kind, source });
        }

        let url = media
            .url
            .clone()
            .filter(|url| url.starts_with("https://") || url.starts_with("http://"))?;
        let kind = if declared.starts_with("image/") {
            Kind::Image
        } else if declared == "application/pdf" || url.ends_with(".pdf") {
            Kind::Pdf
        } else {
            return None;
        };
        Some(Self {
            kind,
            source: Source::Url(url),
        })
    }

    /// The address of the content, or a `data:` URL that holds it.
    pub(super) fn url(&self) -> String {
        match &self.source {
            Source::Base64 { media_type, data } => format!("data:{media_type};base64,{data}"),
            Source::Url(url) => url.clone(),
        }
    }
}
