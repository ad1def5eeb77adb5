//! A fixture, indexed so that a rollout can find the recorded step for each question.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::Deserialize;
use serde_json::Value;
use untaken_assembly::fixture::{
    Fixture, FixtureTurn, ProseArguments, RecordedPrompts, RecordedStep, StepRequest,
    restore_repeats,
};
use untaken_conversation::Exchange;
use untaken_model::{RunId, SpanId};

use crate::error::{InputError, ReplayError, SiteList};
use crate::site::{Site, SiteKind, ancestor_paths, bare_name, call_signature, split_path};

/// The name of the step in which a run passes into another process.
const PROCESS_HOP: &str = "hop";

pub struct Recording {
    /// The fixture's turns. Their steps have been moved to `sites`.
    pub turns: Vec<FixtureTurn>,
    /// The sites of all the turns, in order. Elsewhere in this crate, a site is an index into this.
    pub sites: Vec<Site>,
    /// The first site with each turn and [`lookup_path`].
    sites_by_path: HashMap<(usize, String), usize>,
    /// The tool calls and approvals with each turn and [`call_signature`].
    sites_by_signature: HashMap<(usize, String), Vec<usize>>,
    prose: ProseArguments,
    /// False if the rollouts are played without the agent's code.
    pub(crate) has_code: bool,
    pub(crate) prompts: RecordedPrompts,
    /// The index in `prompts` of the model call with each run and span.
    prompts_by_span: HashMap<(RunId, SpanId), usize>,
}

impl Recording {
    /// `prose` names the arguments whose wording may change. Two calls that differ only in those
    /// arguments count as the same call.
    pub fn new(mut fixture: Fixture, prose: ProseArguments) -> Result<Self, ReplayError> {
        restore_repeats(&mut fixture.turns)
            .map_err(|broken| InputError::BrokenRepeat { turn: broken.turn })?;
        let mut recording = Self {
            turns: fixture.turns,
            sites: Vec::new(),
            sites_by_path: HashMap::new(),
            sites_by_signature: HashMap::new(),
            prose,
            has_code: true,
            prompts_by_span: fixture.prompts.call_ids().zip(0..).collect(),
            prompts: fixture.prompts,
        };
        for turn in 0..recording.turns.len() {
            recording.add_sites_of_turn(turn)?;
        }
        // Nesting needs a second pass, because an outer site can come after the sites inside it: an
        // interrupted tool call is recorded only when it is made again.
        for index in 0..recording.sites.len() {
            recording.sites[index].outer = recording.find_outer_site(index);
        }
        Ok(recording)
    }

    fn add_sites_of_turn(&mut self, turn: usize) -> Result<(), InputError> {
        let steps = std::mem::take(&mut self.turns[turn].steps);
        let paths_without_result: HashSet<&String> = self.turns[turn].lacking.iter().collect();
        for step in steps {
            let kind = SiteKind::of(&step);
            if kind == SiteKind::Decision && Vec::<String>::deserialize(&step.value).is_err() {
                return Err(InputError::MalformedDecision { site: step.site });
            }

            let index = self.sites.len();
            let name = bare_name(&step.site).to_owned();
            self.sites_by_path
                .entry((turn, lookup_path(&step.site)))
                .or_insert(index);
            if let Some(signature) = self.signature_of(&name, &step) {
                self.sites_by_signature
                    .entry((turn, signature))
                    .or_default()
                    .push(index);
            }
            let site = Site {
                turn,
                name,
                key: self.site_key(turn, &step.site),
                kind,
                outer: None,
                is_remote: is_in_other_process(&step.site),
                lacks_result: paths_without_result.contains(&step.site),
                step,
            };
            self.sites.push(site);
        }
        Ok(())
    }

    /// The signature of a tool call or of a request for approval. An approval is for the exact
    /// arguments, so its prose is not masked.
    fn signature_of(&self, name: &str, step: &RecordedStep) -> Option<String> {
        match &step.asked {
            StepRequest::Tool { arguments, .. } => Some(self.tool_signature(name, arguments)),
            StepRequest::Approval { arguments, .. } => Some(call_signature(name, arguments)),
            _ => None,
        }
    }

    pub(crate) fn tool_signature(&self, tool: &str, arguments: &Value) -> String {
        call_signature(tool, &self.prose.mask(tool, arguments))
    }

    fn find_outer_site(&self, index: usize) -> Option<usize> {
        let site = &self.sites[index];
        for path in ancestor_paths(&site.step.site) {
            if let Some(&outer) = self.sites_by_path.get(&(site.turn, lookup_path(path)))
                && outer != index
                && !self.sites[outer].is_model_decision()
            {
                return Some(outer);
            }
        }
        None
    }

    /// What the model call at this site was sent and what it answered, if the fixture has that.
    pub fn exchange(&self, site: usize) -> Option<Exchange> {
        self.prompts.exchange(self.prompt_index(site)?)
    }

    pub(crate) fn prompt_index(&self, site: usize) -> Option<usize> {
        let site = self.sites.get(site)?;
        let id = (self.turns[site.turn].run_id, site.step.span_id?);
        self.prompts_by_span.get(&id).copied()
    }

    /// The last decision or model call before this tool call that chose its tool.
    pub(crate) fn site_that_chose(&self, call_index: usize) -> Option<usize> {
        let call = &self.sites[call_index];
        let chose_the_tool = |site: &Site| {
            site.kind != SiteKind::Tool
                && !site.is_model_decision()
                && site
                    .recorded_result()
                    .chosen_names()
                    .contains(&call.name.as_str())
        };
        self.sites[..call_index].iter().rposition(chose_the_tool)
    }

    /// The span at which the run shows the choice that is made at this site. It is the decision's,
    /// which an adapter records around the model call. A run that does not list the tools on offer
    /// has no decisions, and then it is the span of the first call that was chosen.
    pub(crate) fn span_of_choice(&self, index: usize) -> Option<SpanId> {
        let site = &self.sites[index];
        if let Some(around) = self.site_at(site.turn, site.parent_path(), SiteKind::Decision)
            && self.sites[around].is_model_decision()
        {
            return self.sites[around].step.span_id;
        }
        let mut decisions = self.turns[site.turn]
            .rows
            .iter()
            .flat_map(|run| &run.decisions);
        if decisions.any(|decision| Some(decision.decision_id) == site.step.span_id) {
            return site.step.span_id;
        }
        let next_call =
            (index..self.sites.len()).find(|&next| self.sites[next].kind == SiteKind::Tool);
        match next_call.filter(|&call| self.site_that_chose(call) == Some(index)) {
            Some(call) => self.sites[call].step.span_id,
            None => site.step.span_id,
        }
    }

    pub fn tool_call_at(&self, span: SpanId) -> Option<usize> {
        let mut sites = self.sites.iter();
        sites.position(|site| site.kind == SiteKind::Tool && site.step.span_id == Some(span))
    }

    /// The model call that has this span, or that chose the tool call which has it.
    pub fn model_call_behind(&self, span: SpanId) -> Option<usize> {
        let is_model_call = |site: &Site| site.kind == SiteKind::Model;
        if let Some(call) = self.tool_call_at(span) {
            return self
                .site_that_chose(call)
                .filter(|&chooser| is_model_call(&self.sites[chooser]));
        }
        let mut sites = self.sites.iter();
        sites.position(|site| is_model_call(site) && site.step.span_id == Some(span))
    }

    pub fn first_call_chosen_at(&self, chooser: usize) -> Option<usize> {
        let call =
            (chooser..self.sites.len()).find(|&next| self.sites[next].kind == SiteKind::Tool)?;
        (self.site_that_chose(call) == Some(chooser)).then_some(call)
    }

    fn is_commitment(&self, site: &Site) -> bool {
        self.turns[site.turn].commitment.as_ref() == Some(&site.step.site)
    }

    /// True if the point of commitment is a call that nothing in the recording chose.
    pub fn commits_without_choice(&self) -> bool {
        let is_committing_call =
            |site: &Site| site.kind == SiteKind::Tool && self.is_commitment(site);
        let call = self.sites.iter().rposition(is_committing_call);
        call.is_some_and(|call| self.site_that_chose(call).is_none())
    }

    /// The model call that chose the point of commitment. Failing that, it is the one that chose the
    /// last write or else the last tool call, or the last model call of all.
    pub fn consequential_model_call(&self) -> Option<usize> {
        let is_commitment = |site: &Site| self.is_commitment(site);
        let is_tool_call = |site: &Site| site.kind == SiteKind::Tool;
        let tests: [&dyn Fn(&Site) -> bool; 3] = [&is_commitment, &Site::is_write, &is_tool_call];
        for test in tests {
            if let Some(call) = self.sites.iter().rposition(test)
                && let Some(chooser) = self.site_that_chose(call)
                && self.sites[chooser].kind == SiteKind::Model
            {
                return Some(chooser);
            }
        }
        let is_model_call = |site: &Site| site.kind == SiteKind::Model;
        self.sites.iter().rposition(is_model_call)
    }

    /// A path as reports show it. In a conversation, the turn's number comes first.
    pub(crate) fn site_key(&self, turn: usize, path: &str) -> String {
        if self.turns.len() > 1 {
            format!("{}:{path}", turn + 1)
        } else {
            path.into()
        }
    }

    /// The site at this path, if it is of this kind.
    pub(crate) fn site_at(&self, turn: usize, path: &str, kind: SiteKind) -> Option<usize> {
        let index = *self.sites_by_path.get(&(turn, lookup_path(path)))?;
        (self.sites[index].kind == kind).then_some(index)
    }

    /// The turn's calls of this tool with these arguments, apart from prose.
    pub(crate) fn tool_calls(&self, turn: usize, tool: &str, arguments: &Value) -> &[usize] {
        self.sites_with_signature(turn, self.tool_signature(tool, arguments))
    }

    /// The turn's requests for approval with this name and exactly these arguments.
    pub(crate) fn approval_requests(&self, turn: usize, name: &str, arguments: &Value) -> &[usize] {
        self.sites_with_signature(turn, call_signature(name, arguments))
    }

    fn sites_with_signature(&self, turn: usize, signature: String) -> &[usize] {
        match self.sites_by_signature.get(&(turn, signature)) {
            Some(indexes) => indexes,
            None => &[],
        }
    }

    /// The index of the site that a user means by `resolve`, `resolve#2`, `2:resolve` or a whole
    /// key. If there is not exactly one such site, the error lists the choices.
    pub fn find_site(&self, typed: &str) -> Result<usize, ReplayError> {
        let query = SiteQuery::parse(typed);
        let mut matching = Vec::new();
        for (index, site) in self.sites.iter().enumerate() {
            if !site.is_model_decision() && query.matches(site) {
                matching.push(index);
            }
        }
        let error = match matching.as_slice() {
            [index] => return Ok(*index),
            [] => InputError::UnknownSite {
                typed: typed.into(),
                sites: self.list_sites(),
            },
            _ => InputError::AmbiguousSite {
                typed: typed.into(),
                sites: matching.iter().map(|&index| &self.sites[index]).collect(),
            },
        };
        Err(error.into())
    }

    /// All that a user can name, which includes the retrieved documents.
    fn list_sites(&self) -> SiteList {
        let sites = self.sites.iter().filter(|site| !site.is_model_decision());
        let mut list: SiteList = sites.collect();
        let calls = (0..self.sites.len()).filter_map(|site| self.prompt_index(site));
        let documents = calls.flat_map(|call| self.prompts.documents(call));
        for name in BTreeSet::from_iter(documents.map(|document| &document.name)) {
            list.add_document(name);
        }
        list
    }
}

/// A path without the workflow's name. That name may differ between a recording and its replay, for
/// example after an adapter has been added.
fn lookup_path(path: &str) -> String {
    match path.split_once('/') {
        Some((_workflow, rest)) => rest.into(),
        None => path.into(),
    }
}

fn is_in_other_process(path: &str) -> bool {
    ancestor_paths(path).any(|ancestor| {
        let (_, name) = split_path(ancestor);
        name == PROCESS_HOP
    })
}

/// A site as a user names it.
struct SiteQuery<'a> {
    /// Counts from 1.
    turn_number: Option<usize>,
    /// A name, or the end of a path.
    text: &'a str,
}

impl<'a> SiteQuery<'a> {
    fn parse(typed: &'a str) -> Self {
        if let Some((prefix, rest)) = typed.split_once(':')
            && let Ok(turn_number) = prefix.parse()
        {
            return Self {
                turn_number: Some(turn_number),
                text: rest.trim(),
            };
        }
        Self {
            turn_number: None,
            text: typed.trim(),
        }
    }

    fn matches(&self, site: &Site) -> bool {
        if self
            .turn_number
            .is_some_and(|number| number != site.turn + 1)
        {
            return false;
        }
        let path = site.step.site.as_str();
        let (parent, own_name) = split_path(path);
        let is_named_after_parent = own_name != site.name;
        site.name == self.text
            || own_name == self.text
            || self.is_end_of(path)
            || (is_named_after_parent && self.is_end_of(parent))
    }

    /// True if the text is the path's last part, or its last few parts.
    fn is_end_of(&self, path: &str) -> bool {
        path.strip_suffix(self.text)
            .is_some_and(|start| start.is_empty() || start.ends_with('/'))
    }
}
