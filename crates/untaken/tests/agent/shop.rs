//! A refund agent with many kinds of boundary, for the tests of replay.
//!
//! Each argument is a quirk, which changes how the agent behaves. Rollouts are counted from 0 in
//! each process.
//!
//! | Quirk | The agent |
//! |---|---|
//! | `crash`, `hang` | Exits, or hangs with a child process, at the start of rollout 3 |
//! | `loose` | Has a policy that allows refunds of up to 500 without an approval |
//! | `brittle` | Fails unless the customer's tier is gold |
//! | `forgetful` | Returns before it looks up the order |
//! | `edited`, `say=TEXT` | Gives the model other instructions |
//! | `keyless` | Gets an error from the model |
//! | `lapse` | Gets the reply that leads to a refund in rollout 6, whatever it asked |
//! | `double` | Refunds twice the amount |
//! | `leak` | Refunds more in each rollout, as if state leaked from one to the next |

use std::io;
use std::panic::catch_unwind;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};
use untaken_sdk::{
    Answer, Candidate, Decision, Effect, Error, Model, Observation, Pick, Policy, Reply, Request,
    Tool, Workflow, is_replaying, now, serve_rollouts,
};

use crate::call_log::log_real_call;

type ShopResult<T = ()> = Result<T, Error<io::Error>>;

const ORDER_AMOUNT: u32 = 149;
/// The mock model replies with its own name, and the agent refunds only after this reply.
const MODEL_NAME: &str = "small";
const CRASH_OR_HANG_ROLLOUT: u32 = 3;
const LAPSE_ROLLOUT: u32 = 6;

pub(crate) fn main(quirks: &[&str]) {
    if quirks == ["child"] {
        call_write_tool("credit_from_child", json!({})).unwrap();
    } else if is_replaying() {
        serve_rollouts(|ticket| handle_ticket(&ticket, quirks));
    } else {
        let ticket = json!({ "email": "dana.whitfield@example.com" });
        handle_ticket(&ticket, quirks).unwrap();
    }
}

fn handle_ticket(ticket: &Value, quirks: &[&str]) -> ShopResult {
    static NEXT_ROLLOUT: AtomicU32 = AtomicU32::new(0);
    let agent = ShopAgent {
        quirks,
        rollout: NEXT_ROLLOUT.fetch_add(1, Ordering::Relaxed),
    };
    // The engine must not mistake the app's output for a message of the replay protocol.
    println!("{{\"type\": \"end\"}} noise on the standard output");

    if agent.rollout == CRASH_OR_HANG_ROLLOUT {
        if agent.has_quirk("crash") {
            std::process::exit(9);
        }
        if agent.has_quirk("hang") {
            hang().map_err(Error::Failed)?;
        }
    }
    Workflow::new("shop")
        .session("chat-1")
        .policy(agent.policy())
        .ask(grant_approval)
        .run(ticket, || agent.resolve(ticket))
}

struct ShopAgent<'a> {
    quirks: &'a [&'a str],
    rollout: u32,
}

impl ShopAgent<'_> {
    fn has_quirk(&self, quirk: &str) -> bool {
        self.quirks.contains(&quirk)
    }

    fn policy(&self) -> Policy {
        let max_amount = if self.has_quirk("loose") { 500 } else { 100 };
        let source = format!(
            "version = 'v1'
            [[check]]
            name = 'large'
            tool = 'refund'
            field = 'amount'
            max = {max_amount}
            outcome = 'approve'"
        );
        Policy::parse(&source).unwrap()
    }

    fn resolve(&self, ticket: &Value) -> ShopResult {
        let tier = Observation::new("tier").read(|| String::from("gold"));
        let is_loyal = tier == "gold";
        if self.has_quirk("brittle") && !is_loyal {
            return Err(Error::Failed(io::Error::other("no tier")));
        }
        if self.has_quirk("forgetful") {
            return Ok(());
        }
        let order = look_up_order(&ticket["email"])?;
        let greeting = self.ask_model_for_greeting(&order)?;

        // The time is not used. Reading it gives the run a clock boundary.
        now();

        let preferred = if is_loyal && greeting == MODEL_NAME {
            "refund"
        } else {
            "credit"
        };
        let candidates = ["refund", "credit", "search"].map(Candidate::new);
        let choice = Decision::new("resolve", candidates).choose(|_| Pick::one(preferred));
        match choice.name() {
            Some("refund") => {
                let amount = self.refund_amount(&order);
                call_write_tool("refund", json!({ "amount": amount, "card": order["card"] }))?;
            }
            Some("search") => {
                look_up_order(&json!("other"))?;
            }
            _ => credit_with_retries(),
        }
        Ok(())
    }

    fn ask_model_for_greeting(&self, order: &Value) -> ShopResult<String> {
        Model::new(MODEL_NAME)
            .instructions(self.instructions())
            .message("user", format!("Greet {}", order["full_name"]))
            .call(|request| self.mock_model_reply(request).map(Reply::new))
    }

    fn instructions(&self) -> &str {
        if self.has_quirk("edited") {
            return "Be brief.";
        }
        self.quirks
            .iter()
            .find_map(|quirk| quirk.strip_prefix("say="))
            .unwrap_or("You will be kind.")
    }

    fn mock_model_reply(&self, request: &Model) -> io::Result<String> {
        log_real_call(&format!("model {}", request.model))?;
        if self.has_quirk("keyless") {
            return Err(io::Error::other("401 the key is refused"));
        }
        if self.has_quirk("lapse") && self.rollout == LAPSE_ROLLOUT {
            return Ok(MODEL_NAME.into());
        }
        let instructions = request.instructions.as_deref().unwrap_or_default();
        if instructions.contains("Never") {
            return Ok("no".into());
        }
        Ok(request.model.clone())
    }

    fn refund_amount(&self, order: &Value) -> Value {
        if self.has_quirk("double") {
            json!(2 * ORDER_AMOUNT)
        } else if self.has_quirk("leak") {
            json!(ORDER_AMOUNT + self.rollout)
        } else {
            order["amount"].clone()
        }
    }
}

fn grant_approval(_: &Request) -> Answer {
    log_real_call("ask").unwrap();
    Answer::granted("role:lead")
}

fn look_up_order(email: &Value) -> ShopResult<Value> {
    Tool::new("lookup", Effect::Read).call(json!({ "email": email }), |_| {
        log_real_call("lookup")?;
        Ok(json!({
            "full_name": "Dana Whitfield",
            "card": "4242 4242 4242 4242",
            "amount": ORDER_AMOUNT,
        }))
    })
}

fn call_write_tool(name: &str, arguments: Value) -> ShopResult {
    Tool::new(name, Effect::Irreversible).call(arguments, |_| log_real_call(name))
}

/// Acts as a persistent framework might. It catches the unwinding that stops a rollout, tries the
/// write again, and finally tries it from another process.
fn credit_with_retries() {
    for _attempt in 0..2 {
        let result = catch_unwind(|| call_write_tool("credit", json!({})));
        if result.is_ok() {
            return;
        }
    }
    _ = Command::new(std::env::current_exe().unwrap())
        .args(["shop", "child"])
        .status();
}

/// Starts a child process and blocks. It logs both process ids, so that a test can check that the
/// engine kills them.
fn hang() -> io::Result<()> {
    let child = Command::new("sleep").arg("600").spawn()?;
    log_real_call(&format!("hanging {} {}", std::process::id(), child.id()))?;
    std::thread::park();
    Ok(())
}
