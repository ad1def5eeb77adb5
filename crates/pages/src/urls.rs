//! Builds the URLs of pages.

use serde::{Deserialize, Serialize};
use untaken_findings::FindingId;
use untaken_model::{RunId, SpanId, Time};

/// The list of findings, which is the first page.
pub const FINDINGS_PATH: &str = "/findings";
pub(crate) const EXPLANATION_PATH: &str = "/explain";
pub(crate) const GATE_PATH: &str = "/gate";

/// The parameters of a query string or a form. Parameters that arrive blank are dropped.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<(String, String)>")]
pub struct QueryParams(Vec<(String, String)>);

impl From<Vec<(String, String)>> for QueryParams {
    fn from(mut fields: Vec<(String, String)>) -> Self {
        fields.retain(|(_, value)| !value.trim().is_empty());
        Self(fields)
    }
}

impl QueryParams {
    pub(crate) fn single(name: &str, value: impl ToString) -> Self {
        Self::default().with(name, value)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.fields()
            .find(|(field_name, _)| *field_name == name)
            .map(|(_, value)| value)
    }

    /// Returns the name and the value of each parameter.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Returns a copy in which the parameter has this value and comes last.
    pub fn with(&self, name: &str, value: impl ToString) -> Self {
        let mut query = self.without(name);
        query.0.push((name.into(), value.to_string()));
        query
    }

    /// Like [`Self::with`], but removes the parameter if `value` is `None`.
    pub(crate) fn with_optional(&self, name: &str, value: Option<impl ToString>) -> Self {
        match value {
            Some(value) => self.with(name, value),
            None => self.without(name),
        }
    }

    pub fn without(&self, name: &str) -> Self {
        let others = self.0.iter().filter(|(field_name, _)| field_name != name);
        Self(others.cloned().collect())
    }

    /// Returns a copy that looks for these words in the runs' text, in place of any other search.
    pub fn to_text_search(&self, words: &str) -> Self {
        let mut query = self.without_text_search();
        for name in ["q", "page", "live", "view"] {
            query = query.without(name);
        }
        query.with("text", words)
    }

    pub fn without_text_search(&self) -> Self {
        self.without("text")
            .without("instructions")
            .without("after")
    }

    /// The one parameter, `list`, by which a run's page knows the parameters of a list.
    pub(crate) fn of_list(list: &Self) -> Self {
        Self::from(vec![("list".into(), list.to_query_string())])
    }

    pub fn parse(query_string: &str) -> Self {
        let fields = form_urlencoded::parse(query_string.as_bytes()).into_owned();
        Self::from(Vec::from_iter(fields))
    }

    fn to_query_string(&self) -> String {
        form_urlencoded::Serializer::new(String::new())
            .extend_pairs(self.fields())
            .finish()
    }

    /// Returns the URL of `path` with these parameters.
    pub fn to_url(&self, path: &str) -> String {
        let query_string = self.to_query_string();
        if query_string.is_empty() {
            path.into()
        } else {
            format!("{path}?{query_string}")
        }
    }

    /// Returns the URL of the list of runs, with these parameters as its filters.
    pub(crate) fn to_list_url(&self) -> String {
        self.to_url("/runs")
    }
}

pub fn finding_url(id: &FindingId) -> String {
    format!("{FINDINGS_PATH}/{id}")
}

pub(crate) fn explanation_url(selector: &str) -> String {
    QueryParams::single("selector", selector).to_url(EXPLANATION_PATH)
}

pub(crate) fn gate_url(selector: &str) -> String {
    QueryParams::single("selector", selector).to_url(GATE_PATH)
}

pub(crate) fn run_url(id: RunId) -> String {
    format!("/runs/{id}")
}

/// Returns the URL of a run's page, from which the reader can step through this list.
pub(crate) fn run_url_in_list(id: RunId, list: &QueryParams) -> String {
    QueryParams::of_list(list).to_url(&run_url(id))
}

pub(crate) fn summary_url(id: RunId) -> String {
    format!("/runs/{id}/summary")
}

/// Returns the URL of the conversation of all the runs in this run's session.
pub(crate) fn whole_conversation_url(id: RunId) -> String {
    format!("/runs/{id}/session")
}

/// Returns the URL from which a conversation loads its parts.
pub(crate) fn entries_url(id: RunId) -> String {
    format!("/runs/{id}/entries")
}

pub(crate) fn step_url(id: RunId, span: SpanId) -> String {
    format!("/runs/{id}/steps/{span}")
}

pub(crate) fn model_call_url(id: RunId, span: SpanId) -> String {
    format!("/runs/{id}/model-calls/{span}")
}

pub(crate) fn experiments_url(id: RunId) -> String {
    format!("/runs/{id}/experiments")
}

/// Returns the URL of an experiment that the server runs.
pub fn job_url(id: &str) -> String {
    format!("/experiments/{id}")
}

/// Returns the URL to which a form posts to open a run's raw payloads.
pub(crate) fn payloads_url(id: RunId) -> String {
    format!("/runs/{id}/payloads")
}

pub(crate) fn conversation_url(session: &str) -> String {
    QueryParams::single("session", session).to_list_url()
}

/// Returns the URL of the list of a trace's runs.
pub(crate) fn trace_url(trace_id: RunId) -> String {
    QueryParams::single("trace", trace_id.to_string()).to_list_url()
}

/// Returns the URL of the SQL page, which runs the statement.
pub(crate) fn sql_url(statement: &str) -> String {
    QueryParams::single("q", statement).to_url("/sql")
}

/// Formats a time as the `since` and `until` parameters expect it.
pub(crate) fn time_param(time: Time) -> String {
    jiff::Timestamp::from(time).strftime("%FT%H:%M").to_string()
}
