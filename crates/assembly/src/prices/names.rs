//! Turns a model's name, as telemetry gives it, into the names that the table of prices may list.
//!
//! Only what is known to leave the model the same is removed: a provider's prefix, a region, and the
//! date or revision of a snapshot. So `gpt-4o-mini` never becomes `gpt-4o`, and a name with an unknown
//! prefix, such as `ollama/` or `ft:`, matches nothing.

/// No model has a longer name, even as an ARN.
const MAX_NAME_BYTES: usize = 256;

/// Prefixes that say where a model is served, for a model that has one list price everywhere.
const ROUTES: &[&str] = &[
    "anthropic",
    "aws",
    "azure",
    "azure_ai",
    "azure_openai",
    "bedrock",
    "bedrock_converse",
    "converse",
    "gemini",
    "google",
    "google-gla",
    "google-vertex",
    "google_genai",
    "google_vertexai",
    "googleai",
    "grok",
    "invoke",
    "litellm",
    "litellm_proxy",
    "models",
    "openai",
    "openai-chat",
    "openai-responses",
    "openrouter",
    "responses",
    "vertex_ai",
    "vertexai",
    "x-ai",
    "xai",
];

/// Providers that also serve models with open weights, each with the prefix that the table uses.
const HOSTS: &[(&str, &str)] = &[
    ("cohere", "cohere"),
    ("cohere_chat", "cohere"),
    ("deepseek", "deepseek"),
    ("groq", "groq"),
    ("mistral", "mistral"),
    ("moonshot", "moonshotai"),
];

/// The prefixes of Bedrock's regional profiles. `global.` has a price of its own.
const BEDROCK_REGIONS: &[&str] = &["us", "us-gov", "eu", "apac", "au", "ca", "in", "jp"];

/// The endings that name a snapshot, with `#` for any digit.
const SNAPSHOT_ENDINGS: &[&str] = &["-####-##-##", "-########", "-00#", "-latest"];
/// The endings that do so only after `-preview` or `-exp`.
const PREVIEW_ENDINGS: &[&str] = &["-##-##", "-##-####", "-####"];

/// The most specific name comes first.
pub(super) fn names_to_try(model: &str) -> Vec<String> {
    if model.len() > MAX_NAME_BYTES || !model.is_ascii() {
        return Vec::new();
    }
    let model = model.trim().to_ascii_lowercase();
    let mut name = without_resource_path(&model);
    let mut host = None;
    // What follows a host is its own name for the model, which may have a slash too.
    while host.is_none()
        && let Some((prefix, rest)) = name.split_once(['/', ':'])
    {
        host = HOSTS.iter().find(|(alias, _)| *alias == prefix);
        if host.is_none() && !ROUTES.contains(&prefix) {
            break;
        }
        name = rest;
    }

    let mut names = Vec::new();
    for name in with_shorter_forms(without_region(name)) {
        if let Some((_, host)) = host {
            names.push(format!("{host}/{name}"));
        }
        names.push(name);
    }
    names
}

/// Reduces a Bedrock ARN or a Vertex path to its model. Those of a user's own models stay whole.
fn without_resource_path(model: &str) -> &str {
    let is_public = model.contains(":foundation-model/")
        || model.contains(":inference-profile/")
        || (model.contains("publishers/") && model.contains("/models/"));
    match model.rsplit_once('/') {
        Some((_, name)) if is_public => name,
        _ => model,
    }
}

fn without_region(name: &str) -> &str {
    match name.split_once('.') {
        Some((region, rest)) if BEDROCK_REGIONS.contains(&region) => rest,
        _ => name,
    }
}

fn with_shorter_forms(name: &str) -> Vec<String> {
    // Claude Code marks the long context window with `[1m]`. Vertex puts a snapshot after `@`.
    let name = name.strip_suffix("[1m]").unwrap_or(name);
    let mut name = name.split_once('@').map_or(name, |(model, _)| model);

    let mut forms = vec![name.to_owned()];
    while let Some(shorter) = without_snapshot(name) {
        // A snapshot with a price of its own may be listed with dashes in its date.
        if strip_ending(name, "-########").is_some() {
            let (year, month_and_day) = name[shorter.len() + 1..].split_at(4);
            let (month, day) = month_and_day.split_at(2);
            forms.push(format!("{shorter}-{year}-{month}-{day}"));
        }
        forms.push(shorter.to_owned());
        name = shorter;
    }
    forms
}

fn without_snapshot(name: &str) -> Option<&str> {
    let strip_any = |endings: &[&str]| endings.iter().find_map(|ending| strip_ending(name, ending));
    if let Some(shorter) = strip_any(SNAPSHOT_ENDINGS) {
        return Some(shorter);
    }
    if let Some(shorter) = strip_any(PREVIEW_ENDINGS)
        && (shorter.ends_with("-preview") || shorter.ends_with("-exp"))
    {
        return Some(shorter);
    }
    // These are revisions on Bedrock and Vertex. In other names, `-v3` is another model.
    if name.contains("claude-") {
        return strip_any(&["-v#:#", "-v#"]);
    }
    strip_ending(name, "-v1:0")
}

fn strip_ending<'a>(name: &'a str, pattern: &str) -> Option<&'a str> {
    let (start, ending) = name.split_at_checked(name.len().checked_sub(pattern.len())?)?;
    let mut pairs = ending.bytes().zip(pattern.bytes());
    let is_match = pairs.all(|(byte, wanted)| match wanted {
        b'#' => byte.is_ascii_digit(),
        _ => byte == wanted,
    });
    is_match.then_some(start)
}
