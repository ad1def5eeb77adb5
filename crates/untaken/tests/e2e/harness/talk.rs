//! A run with content, of which no summary may keep a word.

use serde_json::{Value, json};
use untaken_testkit::spans::{Span, agent, chat, tool};

/// Each is in one part of the content: the instructions, the user's message, an argument, a result and
/// a reply.
pub(crate) const PRIVATE_WORDS: [&str; 5] = [
    "marmalade",
    "zeppelin",
    "harpsichord",
    "porcupine",
    "quicksand",
];

/// One turn of the session `talk`, in which the user says `message`. Its spans are in run 1.
pub(crate) fn talk(message: &str) -> Vec<Value> {
    let prompt = json!([
        { "role": "system", "content": "Never speak of the marmalade in the cellar." },
        { "role": "user", "content": format!("My zeppelin has a hole in it. {message}") },
    ]);
    let arguments =
        json!({ "message": "The one that carried my aunt and her harpsichord over the sea." });
    let call =
        json!({ "type": "tool_call", "id": "c1", "name": "send_message", "arguments": arguments });
    let reply = json!([{ "role": "assistant", "content": "Keep it away from the quicksand." }]);
    vec![
        agent().with(json!({ "gen_ai.conversation.id": "talk" })),
        chat(
            2,
            json!({ "gen_ai.input.messages": prompt, "gen_ai.output.messages": [{ "role": "assistant", "parts": [call] }] }),
        ),
        tool(
            3,
            "send_message",
            arguments,
            json!("It seems that a porcupine was seen near it that night."),
        ),
        chat(
            4,
            json!({ "gen_ai.input.messages": prompt, "gen_ai.output.messages": reply }),
        ),
    ]
}
