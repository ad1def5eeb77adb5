//! A `[[dialect]]` table as it is written. The store remembers it as JSON, which is a stored format.

use serde::{Deserialize, Serialize};
use untaken_model::Role;

use super::conditions::Conditions;
use super::source::{Source, Sources};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct MappingTable {
    /// Which spans the table is for. With no condition, it is for every span.
    pub(super) when: Conditions,
    pub(super) role: Option<MappedRole>,
    /// The name of the tool, the model, the agent or the retriever, according to `role`.
    pub(super) name: Sources,
    pub(super) call_id: Sources,
    /// For an agent, this is its input.
    pub(super) arguments: Sources,
    pub(super) result: Sources,
    /// Unless there is a `failed_when`, a span that has an error has failed.
    pub(super) error: Sources,
    pub(super) error_type: Sources,
    pub(super) failed_when: Conditions,
    /// A tool that fails may leave a successful span, so only its result can show how it ended.
    pub(super) hides_failure: bool,
    pub(super) model: Sources,
    pub(super) response_id: Sources,
    pub(super) messages: MessageSources,
    /// The definitions of the tools that a model was offered.
    pub(super) tools: Sources,
    pub(super) tokens: TokenSources,
    pub(super) cost: Sources,
    pub(super) agent: Sources,
    pub(super) workflow: Sources,
    pub(super) session: Sources,
    pub(super) user: Sources,
    /// Attributes that are understood and not needed.
    pub(super) ignore: Sources,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum MappedRole {
    Agent,
    Model,
    Tool,
    #[serde(alias = "retrieval")]
    Observation,
    Other,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table such as { input = \"KEY\", output = \"KEY\" }"
)]
pub(super) struct MessageSources {
    pub(super) instructions: Sources,
    pub(super) input: Sources,
    pub(super) output: Sources,
    /// The reply's tool calls, if `output` is only its text.
    pub(super) calls: Sources,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table such as { input = \"KEY\", output = \"KEY\" }"
)]
pub(super) struct TokenSources {
    pub(super) input: Sources,
    pub(super) output: Sources,
    pub(super) cached: Sources,
    pub(super) cache_written: Sources,
    pub(super) reasoning: Sources,
    pub(super) total: Sources,
}

impl From<MappedRole> for Role {
    fn from(role: MappedRole) -> Self {
        match role {
            MappedRole::Agent => Self::Agent,
            MappedRole::Model => Self::Model,
            MappedRole::Tool => Self::Tool,
            MappedRole::Observation => Self::Observation,
            MappedRole::Other => Self::Other,
        }
    }
}

impl MappingTable {
    /// Every place in a span that the table names.
    pub(super) fn all_sources(&self) -> impl Iterator<Item = &Source> {
        let facts = [
            &self.name,
            &self.call_id,
            &self.arguments,
            &self.result,
            &self.error,
            &self.error_type,
            &self.model,
            &self.response_id,
            &self.messages.instructions,
            &self.messages.input,
            &self.messages.output,
            &self.messages.calls,
            &self.tools,
            &self.tokens.input,
            &self.tokens.output,
            &self.tokens.cached,
            &self.tokens.cache_written,
            &self.tokens.reasoning,
            &self.tokens.total,
            &self.cost,
            &self.agent,
            &self.workflow,
            &self.session,
            &self.user,
            &self.ignore,
        ];
        let conditions = self.when.sources().chain(self.failed_when.sources());
        facts.into_iter().flat_map(Sources::iter).chain(conditions)
    }
}
