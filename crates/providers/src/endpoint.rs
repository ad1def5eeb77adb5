//! Works out where to post a request from the URL that the user gave.

use ureq::http::Uri;

use crate::api::Api;
use crate::error::ConfigError;

/// `given` is a host alone, a base URL or the API's whole URL. Its query is kept, since Azure has
/// the API's version there.
pub(crate) fn url_of_api(given: &str, api: Api) -> Result<Uri, ConfigError> {
    let url: Uri = given.trim().parse().map_err(|_| ConfigError::InvalidUrl)?;
    let (Some(scheme @ ("http" | "https")), Some(authority)) = (url.scheme_str(), url.authority())
    else {
        return Err(ConfigError::InvalidUrl);
    };
    if authority.host().is_empty() {
        return Err(ConfigError::InvalidUrl);
    }

    let mut base = url.path().trim_end_matches('/');
    let mut version = "";
    match Api::ALL
        .into_iter()
        .find(|other| base.ends_with(other.path()))
    {
        Some(found) if found != api => return Err(ConfigError::OtherApi { found, chosen: api }),
        Some(_) => base = base.trim_end_matches(api.path()),
        // Anthropic's clients add the version to any base URL, and OpenAI's take it as part of one.
        None if base.is_empty() || (api == Api::Anthropic && !base.ends_with("/v1")) => {
            version = "/v1"
        }
        None => {}
    }
    let query = url
        .query()
        .map_or(String::new(), |query| format!("?{query}"));
    let whole = format!("{scheme}://{authority}{base}{version}{}{query}", api.path());
    whole.parse().map_err(|_| ConfigError::InvalidUrl)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_url_and_a_whole_url_lead_to_the_same_place() {
        let cases = [
            (Api::Chat, "", "/v1/chat/completions"),
            (Api::Chat, "/v1", "/v1/chat/completions"),
            (Api::Chat, "/v1/", "/v1/chat/completions"),
            (Api::Chat, "/v1/chat/completions/", "/v1/chat/completions"),
            (Api::Chat, "/chat/completions", "/chat/completions"),
            (
                Api::Chat,
                "/openai/?api-version=1",
                "/openai/chat/completions?api-version=1",
            ),
            (Api::Responses, "/v1", "/v1/responses"),
            (Api::Anthropic, "/", "/v1/messages"),
            (Api::Anthropic, "/v1", "/v1/messages"),
            (Api::Anthropic, "/gateway", "/gateway/v1/messages"),
            (Api::Anthropic, "/v1/messages", "/v1/messages"),
        ];
        for (api, given, expected) in cases {
            let url = url_of_api(&format!("https://models.example{given}"), api).unwrap();
            assert_eq!(url.to_string(), format!("https://models.example{expected}"));
        }
    }

    #[test]
    fn a_url_that_cannot_be_meant_is_refused() {
        for given in [
            "",
            "models.example/v1",
            "ftp://models.example",
            "http://:80",
            "http://models.example/v1/responses",
        ] {
            assert!(url_of_api(given, Api::Chat).is_err(), "{given}");
        }
    }
}
