//! Reads an image, a sound or a file among a message's blocks, in any provider's form.

use untaken_conversation::Media;
use untaken_privacy::{Raw, Revealer};

#[rustfmt::skip]
const MEDIA_TYPES: &[&str] = &[
    "audio", "blob", "computer_screenshot", "document", "file", "file-data", "file-url", "image",
    "image-data", "image-url", "image_url", "input_audio", "input_file", "input_image", "media",
    "uri", "video",
];

/// The keys that hold media in the forms that have no `type`.
#[rustfmt::skip]
const MEDIA_KEYS: &[&str] = &[
    "inline_data", "inlineData", "file_data", "fileData", "media", "image", "document", "video",
];

/// The keys that lead from a block to its bytes or its address.
#[rustfmt::skip]
const SOURCE_KEYS: &[&str] = &[
    "source", "image_url", "input_audio", "image", "audio", "file", "data", "bytes", "base64",
    "file_data", "content", "url", "uri", "file_url", "file_uri", "fileUri",
];

#[rustfmt::skip]
const MEDIA_TYPE_KEYS: &[&str] = &[
    "mime_type", "mimeType", "media_type", "mediaType", "contentType",
];

/// True if there is media among the messages, at any depth.
pub fn has_media(messages: Raw<'_>) -> bool {
    (messages.is_map() && outermost_source(messages).is_some())
        || messages.items().iter().any(|&item| has_media(item))
        || messages.entries().any(|(_, child)| has_media(child))
}

/// Returns `None` if the block is not media.
pub(super) fn read_media(block: Raw<'_>, revealer: &Revealer) -> Option<Media> {
    let mut source = outermost_source(block).some()?;
    let mut media_type = Raw::NULL;
    let mut format = Raw::NULL;
    while source.is_map() {
        // Anthropic's `document` may be plain text, which is read as a block of an unknown kind.
        if source.get("type").among(&["text", "content"]).is_some() {
            return None;
        }
        media_type.fill(source.any(MEDIA_TYPE_KEYS));
        format.fill(source.get("format"));
        source = source.any(SOURCE_KEYS);
    }

    let mut media = Media::default();
    if let Some(data_url) = source.strip_prefix("data:").some() {
        media_type = data_url.before_first(",").before_first(";").non_empty();
        media.data = revealer.base64(data_url.after_first(";base64,"));
    } else if source.contains_any_near_start(&["://"]) {
        media.url = revealer.text(source);
    } else if !source.is_redacted() {
        media.data = revealer.base64(source);
    }
    media.media_type = revealer
        .text(media_type)
        .or_else(|| media_type_of(block, revealer.text(format)));
    Some(media)
}

fn outermost_source(block: Raw<'_>) -> Raw<'_> {
    let block_type = block.get("type");
    if block_type.is_some() {
        // A tool's own result may list things that have such a type.
        let has_source = block.any(SOURCE_KEYS).is_some() || block.has("file_id");
        let is_bare = block.entries().all(|(key, _)| {
            key.among(&["type", "modality", "detail"])
                .or(key.among(MEDIA_TYPE_KEYS))
                .is_some()
        });
        let has_other_content = block.any(&["name", "path", "id", "title"]).is_some()
            && block.any(&["source", "data", "file"]).is_null()
            && block.any(MEDIA_TYPE_KEYS).is_null();
        let is_media = block_type.among(MEDIA_TYPES).is_some()
            && (has_source || is_bare)
            && !has_other_content;
        return if is_media { block } else { Raw::NULL };
    }
    let source = block.any(MEDIA_KEYS);
    let has_source = source
        .any(&["source", "data", "url", "file_uri", "fileUri"])
        .is_some()
        || source.any(MEDIA_TYPE_KEYS).is_some();
    let field_count = block.entries().filter(|(_, value)| value.is_some()).count();
    if has_source && field_count == 1 {
        source
    } else {
        Raw::NULL
    }
}

/// Works out a media type from the kind of block, and a format such as `png`.
fn media_type_of(block: Raw<'_>, format: Option<String>) -> Option<String> {
    let kind = block.any(&["modality", "type"]);
    let top_level_type = ["image", "audio", "video"]
        .into_iter()
        .find(|name| kind.contains(name) || block.get(name).is_some())?;
    Some(format!(
        "{top_level_type}/{}",
        format.as_deref().unwrap_or("*")
    ))
}
