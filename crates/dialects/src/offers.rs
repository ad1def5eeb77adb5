//! Tool definitions, in every provider's form.

use bumpalo::Bump;
use bumpalo::collections::Vec;
use untaken_model::Effect;
use untaken_privacy::Raw;

use crate::Offer;

pub(super) fn read<'a>(definitions: Raw<'a>, arena: &'a Bump) -> &'a [Offer<'a>] {
    let mut offers = Vec::new_in(arena);
    for definition in definitions
        .json(arena)
        .items()
        .iter()
        .map(|it| it.json(arena))
    {
        match definition
            .any(&["function_declarations", "functionDeclarations"])
            .some()
        {
            Some(declarations) => offers.extend(
                declarations
                    .items()
                    .iter()
                    .filter_map(|&it| offer(it, arena)),
            ),
            None => offers.extend(offer(definition, arena)),
        }
    }
    offers.into_bump_slice()
}

fn offer<'a>(definition: Raw<'a>, arena: &'a Bump) -> Option<Offer<'a>> {
    if definition.is_text() {
        // A bare name, unless it is a definition that the sender cut short.
        return (!definition.starts_with("{")).then_some(Offer {
            name: definition,
            schema: Raw::NULL,
            effect: None,
        });
    }
    let tool = definition
        .any(&["function", "custom", "toolSpec"])
        .or(definition);
    let annotations = tool
        .get("annotations")
        .or(tool.get("metadata").get("annotations"));
    let hint = |name| annotations.get(name).boolean();
    Some(Offer {
        name: tool.get("name").some()?,
        schema: tool
            .any(&[
                "parameters",
                "input_schema",
                "inputSchema",
                "parameters_json_schema",
            ])
            .json(arena),
        // MCP's defaults are "not read-only" and "destructive", but a server that says nothing has declared nothing.
        effect: match (hint("readOnlyHint"), hint("destructiveHint")) {
            (Some(true), _) => Some(Effect::Read),
            (_, Some(true)) | (Some(false), None) => Some(Effect::Irreversible),
            (_, Some(false)) => Some(Effect::Reversible),
            (None, None) => None,
        },
    })
}
