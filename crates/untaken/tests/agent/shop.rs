//! An agent with every kind of boundary. Its arguments say how to misbehave under replay.

use std::io::Write;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};
use untaken_sdk::*;

const POLICY: &str = "version = 'v1'\n[[check]]\nname = 'large'\ntool = 'refund'\nfield = 'amount'\nmax = 100\noutcome = 'approve'";

/// Notes that the app's own code for a boundary has run.
pub(crate) fn really(what: &str) -> std::io::Result<()> {
    writeln!(
        std::fs::File::options()
            .create(true)
            .append(true)
            .open(std::env::var("REALLY").unwrap())?,
        "{what}"
    )
}

fn write(name: &str, arguments: Value) -> Result<(), Error<std::io::Error>> {
    Tool::new(name, Effect::Irreversible).call(arguments, |_| really(name))
}

/// What the model says.
fn reply(request: &Model, is_keyless: bool) -> std::io::Result<String> {
    match request
        .instructions
        .as_ref()
        .is_some_and(|it| it.contains("Never"))
    {
        _ if is_keyless => Err(std::io::Error::other("401 the key is refused")),
        true => Ok("no".into()),
        false => Ok(request.model.clone()),
    }
}

fn handle(ticket: &Value, quirks: &[&str]) -> Result<(), Error<std::io::Error>> {
    static ROLLOUTS: AtomicU32 = AtomicU32::new(0);
    let (rollout, has) = (ROLLOUTS.fetch_add(1, Ordering::Relaxed), |quirk| {
        quirks.contains(&quirk)
    });
    println!("{{\"type\": \"end\"}} noise on the standard output");
    match rollout {
        3 if has("crash") => std::process::exit(9),
        3 if has("hang") => {
            let sleeper = Command::new("sleep")
                .arg("600")
                .spawn()
                .map_err(Error::Failed)?;
            really(&format!("hanging {} {}", std::process::id(), sleeper.id()))
                .map_err(Error::Failed)?;
            std::thread::park();
        }
        _ => {}
    }
    let policy = if has("loose") {
        POLICY.replace("100", "500")
    } else {
        POLICY.into()
    };
    let workflow = Workflow::new("shop")
        .session("chat-1")
        .policy(Policy::parse(&policy).unwrap());
    workflow.ask(|_| really("ask").map(|()| Answer::granted("role:lead")).unwrap()).run(ticket, || {
        let is_loyal = Observation::new("tier").read(|| String::from("gold")) == "gold";
        if has("brittle") && !is_loyal {
            return Err(Error::Failed(std::io::Error::other("no tier")));
        }
        let lookup = |email: &Value| {
            let found = json!({ "full_name": "Dana Whitfield", "card": "4242 4242 4242 4242", "amount": 149 });
            Tool::new("lookup", Effect::Read).call(json!({ "email": email }), |_| really("lookup").map(|()| found))
        };
        if has("forgetful") {
            return Ok(());
        }
        let order = lookup(&ticket["email"])?;
        let instructions = match quirks.iter().find_map(|it| it.strip_prefix("say=")) {
            _ if has("edited") => "Be brief.",
            given => given.unwrap_or("You will be kind."),
        };
        let model =
            Model::new("small").instructions(instructions).message("user", format!("Greet {}", order["full_name"]));
        let greeting = model.call(|it| {
            really(&format!("model {}", it.model))
                .and_then(|()| reply(it, has("keyless")))
                .map(|said| Reply::new(if has("lapse") && rollout == 6 { "small".into() } else { said }))
        })?;
        let amount = match has("double") {
            true => json!(298),
            false if has("leak") => json!(149 + rollout),
            false => order["amount"].clone(),
        };
        let (_, pick) = (now(), if is_loyal && greeting == "small" { "refund" } else { "credit" });
        match Decision::new("resolve", ["refund", "credit", "search"].map(Candidate::new))
            .choose(|_| Pick::one(pick))
            .name()
        {
            Some("refund") => write("refund", json!({ "amount": amount, "card": order["card"] })),
            Some("search") => lookup(&json!("other")).map(drop),
            _ => {
                // As a framework might: catch everything, try again, and then try from another process.
                let credit = || std::panic::catch_unwind(|| write("credit", json!({}))).is_ok();
                if !credit() && !credit() {
                    _ = Command::new(std::env::current_exe().unwrap()).args(["shop", "child"]).status();
                }
                Ok(())
            }
        }
    })
}

pub(crate) fn main(quirks: &[&str]) {
    match quirks {
        ["child"] => write("credit_from_child", json!({})).unwrap(),
        _ if is_replaying() => serve_rollouts(|ticket| handle(&ticket, quirks)),
        _ => handle(&json!({ "email": "dana.whitfield@example.com" }), quirks).unwrap(),
    }
}
