//! `untaken show --content`: prints what was said and done in a run or in its whole session.

use std::io::Write;

use serde_json::json;
use untaken_conversation::Conversation;
use untaken_model::RunPrefix;
use untaken_service::{ConversationOptions, GetRun};

use crate::backend::Backend;
use crate::conversation::load_runs;
use crate::error::Result;
use crate::story::write_conversation;
use crate::terminal::{print_note, print_untrusted_json, stdout};

pub(super) fn print_text(
    backend: &Backend,
    id: &RunPrefix,
    options: ConversationOptions,
) -> Result {
    let mut out = stdout();
    let mut has_content = false;
    let mut next = Some(options);
    while let Some(options) = next {
        let loaded = load_runs(backend, id, options)?;
        write_conversation(&loaded.runs, &loaded.conversation, &mut out)?;
        has_content |= loaded.conversation.has_content();
        next = loaded.later;
        if next.is_some() {
            writeln!(
                out,
                "\nThe session goes on. The numbers start again from 0.\n"
            )?;
        }
    }
    out.flush()?;
    if !has_content {
        print_note("no content was recorded. `untaken doctor` names the setting that records it");
    }
    Ok(())
}

/// Prints the run's rows, as `--json` alone does, with the conversation beside them.
pub(super) fn print_as_json(
    backend: &Backend,
    id: &RunPrefix,
    options: ConversationOptions,
) -> Result {
    let mut whole = Conversation::default();
    let mut run_ids = Vec::new();
    let mut next = Some(options);
    while let Some(options) = next {
        let loaded = load_runs(backend, id, options)?;
        run_ids.extend(loaded.runs.iter().map(|run| run.run_id));
        whole.append(loaded.conversation);
        next = loaded.later;
    }

    let mut output = json!(backend.execute(GetRun { id: id.clone() })?);
    output["conversation"] = json!(whole);
    output["conversation"]["runs"] = json!(run_ids);
    Ok(print_untrusted_json(&output)?)
}
