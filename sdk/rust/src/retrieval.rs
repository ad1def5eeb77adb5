//! Records a search for documents: an observation that also lists what was found, kept and dropped.

mod documents;

use std::fmt::Display;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use untaken_vocabulary::{RejectionReason, attribute, payload};

use self::documents::{DocumentRecord, record_documents};
use crate::context::{run_in, run_in_async};
use crate::error::Error;
use crate::failure::{Failure, classify_error, short_type_name};
use crate::observation::{OpenObservation, Simulator};
use crate::replay::{self, ReplayAnswer};
use crate::serialize::to_json_value;
use crate::warning::warn;

/// A query may be a whole message from the user, so it gets more room than a line.
const MAX_QUERY_BYTES: usize = 64 << 10;

/// A search for documents, and the limits on which of them the agent is given.
///
/// ```no_run
/// # use untaken_sdk::{Failure, Retrieval};
/// # fn search(query: &str) -> Result<Vec<(String, f64)>, Failure> { Ok(Vec::new()) }
/// let kept = Retrieval::new("help_centre")
///     .query("refund window")
///     .threshold(0.5)
///     .top_k(3)
///     .retrieve(|| search("refund window"));
/// ```
///
/// A document is read from its JSON. That is a text, an object with fields such as `id`, `source`,
/// `text` and `score`, or a pair of one of those and its score.
#[derive(Clone)]
#[must_use]
pub struct Retrieval {
    source: String,
    query: Option<String>,
    top_k: Option<usize>,
    threshold: Option<f64>,
    simulator: Option<Simulator>,
}

type SearchResult<T, E> = Result<Vec<T>, Error<E>>;

impl Retrieval {
    /// `source` says what is searched. It is also the name to pass to [`consume`](crate::consume).
    pub fn new(source: impl Into<String>) -> Self {
        Self {
            source: source.into(),
            query: None,
            top_k: None,
            threshold: None,
            simulator: None,
        }
    }

    /// Sets what is searched for.
    pub fn query(self, text: impl Into<String>) -> Self {
        Self {
            query: Some(text.into()),
            ..self
        }
    }

    /// Keeps at most this many documents.
    pub fn top_k(self, count: usize) -> Self {
        Self {
            top_k: Some(count),
            ..self
        }
    }

    /// Drops each document whose score is under this. A document with no score passes.
    pub fn threshold(self, least_score: f64) -> Self {
        if !least_score.is_finite() {
            warn("a retrieval's threshold must be a finite number, so it is ignored");
            return self;
        }
        Self {
            threshold: Some(least_score),
            ..self
        }
    }

    /// Sets a function from which a replay may draw other documents. With it, `untaken blame` can
    /// measure how much this retrieval mattered.
    pub fn simulator<T: Serialize>(
        self,
        simulate: impl Fn() -> Vec<T> + Send + Sync + 'static,
    ) -> Self {
        Self {
            simulator: Some(Arc::new(move || to_json_value(&simulate()))),
            ..self
        }
    }

    /// Calls `search`, which returns documents with the best first. Records them all, and returns
    /// those that the threshold and `top_k` keep. A replay does not call `search`.
    pub fn retrieve<T, E>(
        &self,
        search: impl FnOnce() -> Result<Vec<T>, E>,
    ) -> Result<Vec<T>, Error<E>>
    where
        T: Serialize + DeserializeOwned,
        E: Display + 'static,
    {
        let open = OpenObservation::start(&self.source);
        if let Some(result) = self.result_from_replay(&open) {
            return self.finish(open, result);
        }
        let result = run_in(&open.scope.context, search);
        self.finish_live(open, result)
    }

    /// The async form of [`Retrieval::retrieve`].
    pub async fn retrieve_async<T, E>(
        &self,
        search: impl AsyncFnOnce() -> Result<Vec<T>, E>,
    ) -> Result<Vec<T>, Error<E>>
    where
        T: Serialize + DeserializeOwned,
        E: Display + 'static,
    {
        let open = OpenObservation::start(&self.source);
        if let Some(result) = self.result_from_replay(&open) {
            return self.finish(open, result);
        }
        let result = run_in_async(&open.scope.context, search).await;
        self.finish_live(open, result)
    }

    /// Returns the recorded or simulated result, or `None` if the app's code has to search.
    fn result_from_replay<T: DeserializeOwned, E: 'static>(
        &self,
        open: &OpenObservation,
    ) -> Option<SearchResult<T, E>> {
        let query = self.query.as_deref();
        let query = query.map(|text| &text[..text.floor_char_boundary(MAX_QUERY_BYTES)]);
        match open.ask_replay(self.simulator.as_ref(), query) {
            ReplayAnswer::Use { value } => {
                Some(Ok(replay::deserialize_or_stop(open.scope.site(), value)))
            }
            ReplayAnswer::Fail { error } => Some(Err(Error::from_replayed(error))),
            _ => None,
        }
    }

    fn finish_live<T: Serialize, E: Display + 'static>(
        &self,
        open: OpenObservation,
        result: Result<Vec<T>, E>,
    ) -> SearchResult<T, E> {
        let site = open.scope.site();
        match &result {
            Ok(found) => replay::tell_value(site, found),
            Err(error) => {
                let failure = Failure::new(classify_error(error), error.to_string());
                replay::tell_failure(site, &failure);
            }
        }
        self.finish(open, result.map_err(Error::Failed))
    }

    fn finish<T: Serialize, E: Display>(
        &self,
        mut open: OpenObservation,
        result: SearchResult<T, E>,
    ) -> SearchResult<T, E> {
        if let Some(query) = &self.query {
            open.span
                .set_payload_text(payload::QUERY, query, MAX_QUERY_BYTES);
        }
        match result {
            Ok(found) => Ok(self.record_and_cut(&mut open, found)),
            Err(error) => {
                open.record_failure(short_type_name::<E>(), &error.to_string());
                Err(error)
            }
        }
    }

    fn record_and_cut<T: Serialize>(&self, open: &mut OpenObservation, found: Vec<T>) -> Vec<T> {
        // The value is all that the search found, so that a replay applies the code's present limits.
        open.record_value(&self.source, &found);
        if let Some(top_k) = self.top_k {
            let top_k = i64::try_from(top_k).unwrap_or(i64::MAX);
            open.span.set(attribute::RETRIEVAL_TOP_K, top_k);
        }
        if let Some(threshold) = self.threshold {
            open.span.set(attribute::RETRIEVAL_THRESHOLD, threshold);
        }

        let mut records = Vec::with_capacity(found.len());
        let mut kept = Vec::new();
        for document in found {
            let mut record = DocumentRecord::read(&to_document_json(&document));
            match self.rejection_reason(record.score(), kept.len()) {
                Some(reason) => record.reject(reason),
                None => kept.push(document),
            }
            records.push(record);
        }
        record_documents(&mut open.span, records);
        kept
    }

    fn rejection_reason(&self, score: Option<f64>, kept_count: usize) -> Option<RejectionReason> {
        if let Some(score) = score
            && self.threshold.is_some_and(|threshold| score < threshold)
        {
            return Some(RejectionReason::BelowThreshold);
        }
        if self.top_k.is_some_and(|top_k| kept_count >= top_k) {
            return Some(RejectionReason::Outranked);
        }
        None
    }
}

/// Goes by way of text, so that an `f32` score of 0.7 stays 0.7. Widened to an `f64`, it would be
/// under a threshold of 0.7.
fn to_document_json(document: &impl Serialize) -> Value {
    serde_json::to_vec(document)
        .and_then(|json| serde_json::from_slice(&json))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_single_precision_score_keeps_its_decimal_value() {
        let record = DocumentRecord::read(&to_document_json(&("text", 0.7_f32)));
        assert_eq!(record.score(), Some(0.7));
    }
}
