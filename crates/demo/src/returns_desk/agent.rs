//! The returns desk's loop: it calls the model and then its tools, until the model replies in words.

use serde_json::{Value, json};

use super::model::{ScriptedModel, UnknownModel};
use super::shop::{self, Order};
use super::trace::Trace;

const INSTRUCTIONS: &str = "You work at the returns desk of an online shop.

Look up the order and search the help centre before you decide. Follow what the help centre says.

Keep your replies short and friendly.";

/// Two copies of the model. Each call draws random numbers, so a call that follows an error goes to
/// a copy of its own, and leaves the other runs' choices as the docs show them.
pub(super) struct Models {
    pub(super) usual: ScriptedModel,
    pub(super) after_error: ScriptedModel,
}

/// Returns true if the order was refunded.
pub(super) fn handle(
    order: &Order,
    models: &Models,
    trace: &mut Trace,
) -> Result<bool, UnknownModel> {
    let definitions = shop::tools();
    let tools = definitions
        .iter()
        .map(|tool| json!({ "type": "function", "function": tool }));
    let tools = Value::from_iter(tools);
    let mut messages = vec![
        json!({ "role": "system", "content": INSTRUCTIONS }),
        json!({ "role": "user", "content": order.request() }),
    ];
    let mut has_refunded = false;
    let mut model = &models.usual;
    loop {
        let request =
            json!({ "model": ScriptedModel::SMALL, "messages": messages, "tools": tools });
        let response = model.complete(&request)?;
        trace.add_model_call(&messages, &definitions, &response);
        let reply = &response["choices"][0]["message"];
        messages.push(reply.clone());
        let Some(calls) = reply["tool_calls"].as_array() else {
            return Ok(has_refunded);
        };
        for call in calls {
            let is_refund = call["function"]["name"] == "issue_refund";
            let result = if is_refund && order.has_slow_refund && !has_refunded {
                model = &models.after_error;
                trace.add_failed_tool_call(call, shop::GATEWAY_TIMEOUT)
            } else {
                model = &models.usual;
                run_tool(order, call, trace)
            };
            has_refunded |= is_refund;
            let result = result.to_string();
            messages.push(json!({ "role": "tool", "tool_call_id": call["id"], "content": result }));
        }
    }
}

fn run_tool(order: &Order, call: &Value, trace: &mut Trace) -> Value {
    let result = match call["function"]["name"].as_str() {
        Some("get_order") => order.record(),
        Some("search_help") => {
            let pages = shop::search(&order.request());
            trace.add_search(call, &order.request(), &pages);
            return pages;
        }
        _ => json!({ "status": "done" }),
    };
    trace.add_tool_call(call, &result);
    result
}
