//! What a reader must know about an experiment that ran without the agent's code.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use untaken_stats::{Estimate, Tally, Z_95};

use super::ModelRecording;
use super::endpoint::ModelEndpoint;
use super::tools::ToolOrigin;

#[derive(Default)]
pub(super) struct Observations {
    /// By the model call's site.
    pub(super) unchanged: BTreeMap<usize, UnchangedCounts>,
    pub(super) replies_in_place_of_write: u32,
}

#[derive(Clone, Copy, Default)]
pub(super) struct UnchangedCounts {
    pub(super) asked: u32,
    pub(super) same_choice: u32,
    pub(super) same_arguments: u32,
}

#[derive(Clone, Serialize)]
pub struct ModelReport {
    /// The endpoint's host and port.
    pub host: String,
    /// Always false. It is here so that a program which reads the report need not know that.
    pub code_tested: bool,
    pub tools: ToolOrigin,
    /// The tools that the provider ran in the recorded run. The model is never offered these.
    pub hosted_tools: BTreeSet<String>,
    /// The recorded parameters that were left out, because the API does not take them.
    pub omitted_parameters: BTreeSet<String>,
    /// The choice that made the run bad comes first, or else the consequential one. Then come those
    /// that were asked most often.
    pub unchanged: Vec<UnchangedRequests>,
    /// How many rollouts ended with a reply in words where the record went on to a write. Such a
    /// reply may be a question, and what would have followed its answer is not known.
    pub replies_in_place_of_write: u32,
    /// As the provider counted them, over all the calls to the endpoint so far.
    pub input_tokens: u64,
    pub output_tokens: u64,
}

/// How the model answered when it was sent one recorded prompt as it was.
#[derive(Clone, Serialize)]
pub struct UnchangedRequests {
    pub site: String,
    /// The calls that were answered.
    pub asked: u32,
    /// How many of them called the recorded tools, or no tool if the recorded reply called none.
    pub same_choice: u32,
    /// How many of those also gave the recorded arguments.
    pub same_arguments: u32,
    /// The chance of the same choice.
    pub share: Estimate,
}

impl ModelReport {
    pub(super) fn new(
        prepared: &ModelRecording,
        endpoint: &ModelEndpoint,
        observations: &Observations,
        main_site: Option<usize>,
    ) -> Self {
        let recording = &prepared.recording;
        let mut by_site = Vec::from_iter(&observations.unchanged);
        by_site.sort_by_key(|(site, counts)| (Some(**site) != main_site, Reverse(counts.asked)));

        let mut unchanged = Vec::new();
        for (&site, counts) in by_site {
            // The statistics estimate the share of a tally that is "bad".
            let tally = Tally {
                bad: counts.same_choice,
                good: counts.asked - counts.same_choice,
                undecided: 0,
            };
            unchanged.push(UnchangedRequests {
                site: recording.sites[site].key.clone(),
                asked: counts.asked,
                same_choice: counts.same_choice,
                same_arguments: counts.same_arguments,
                share: tally.risk(Z_95),
            });
        }
        let tokens = endpoint.tokens_used();
        Self {
            host: endpoint.host().into(),
            code_tested: false,
            tools: prepared.tool_origin,
            hosted_tools: prepared.hosted_tools.clone(),
            omitted_parameters: endpoint.omitted_parameters(),
            unchanged,
            replies_in_place_of_write: observations.replies_in_place_of_write,
            input_tokens: tokens.input,
            output_tokens: tokens.output,
        }
    }
}
