//! The addresses of pages.

use serde::{Deserialize, Serialize};
use untaken_model::{RunId, Time};

/// The fields of an address or a form that have values.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<(String, String)>")]
pub struct Query(Vec<(String, String)>);

impl From<Vec<(String, String)>> for Query {
    fn from(fields: Vec<(String, String)>) -> Self {
        Self(
            fields
                .into_iter()
                .filter(|(_, value)| !value.trim().is_empty())
                .collect(),
        )
    }
}

impl Query {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.fields()
            .find(|(it, _)| *it == name)
            .map(|(_, value)| value)
    }

    pub fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn with(&self, name: &str, value: impl ToString) -> Self {
        self.with_some(name, Some(value))
    }

    pub fn without(&self, name: &str) -> Self {
        Self(
            self.0
                .iter()
                .filter(|(it, _)| it != name)
                .cloned()
                .collect(),
        )
    }

    pub fn with_some(&self, name: &str, value: Option<impl ToString>) -> Self {
        let mut query = self.without(name);
        query
            .0
            .extend(value.map(|value| (name.into(), value.to_string())));
        query
    }

    pub fn at(&self, path: &str) -> String {
        match form_urlencoded::Serializer::new(String::new())
            .extend_pairs(self.fields())
            .finish()
        {
            fields if fields.is_empty() => path.into(),
            fields => format!("{path}?{fields}"),
        }
    }

    pub(crate) fn runs(&self) -> String {
        self.at("/runs")
    }
}

pub(crate) fn by(name: &str, value: impl ToString) -> Query {
    Query::default().with(name, value)
}

pub(crate) fn run(id: RunId) -> String {
    format!("/runs/{id}")
}

/// As `since` and `until` take it.
pub(crate) fn moment(time: Time) -> String {
    jiff::Timestamp::from(time).strftime("%FT%H:%M").to_string()
}
