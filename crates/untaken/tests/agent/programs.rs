//! One small program for each promise about context and delivery.

use std::collections::HashMap;
use std::process::Command;
use std::time::Duration;

use opentelemetry::trace::{TraceContextExt, Tracer, TracerProvider};
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider};
use serde_json::{Value, json};
use untaken_sdk::*;

fn call(name: &str, effect: Effect) {
    Tool::new(name, effect)
        .call((), |()| Ok::<_, Failure>(1))
        .unwrap();
}

fn workflow(name: &str, work: impl FnOnce()) {
    let work = || {
        work();
        Ok::<_, Failure>(())
    };
    Workflow::new(name).run(&(), work).unwrap();
}

pub(crate) fn run(name: &str) {
    match name {
        "interleaved" => tokio::runtime::Runtime::new()
            .unwrap()
            .block_on(interleaved()),
        "hops" => workflow("hops", hops),
        "child" => call("in_child", Effect::Read),
        "sampled" => sampled(),
        "flood" => flood(),
        "faults" => workflow("faults", faults),
        _ => panic!("no such program"),
    }
}

async fn echo(name: &str, number: u32) -> Result<Value, Error<Failure>> {
    let tool = Tool::new(name, Effect::Reversible).safe(["number"]);
    tool.call_async(json!({ "number": number }), async |it| {
        tokio::time::sleep(Duration::from_millis(u64::from(number % 7))).await;
        Ok(it)
    })
    .await
}

async fn interleaved() {
    let run = async |number: u32| {
        let work = async || {
            let spawned = tokio::spawn(Context::current().bind(echo("spawned", number)));
            echo("awaited", number).await.and(spawned.await.unwrap())
        };
        Workflow::new("echo")
            .session(number.to_string())
            .run_async(&number, work)
            .await
            .unwrap();
    };
    futures::future::join_all((0..1000).map(run)).await;
}

fn hops() {
    let context = Context::current();
    std::thread::spawn(move || context.run(|| call("in_thread", Effect::Read)))
        .join()
        .unwrap();
    let child = Command::new(std::env::current_exe().unwrap())
        .arg("child")
        .envs(Carrier::current().environment())
        .status();
    assert!(child.unwrap().success());
    let headers: HashMap<_, _> = Carrier::current()
        .iter()
        .map(|(name, value)| (name.to_uppercase(), value.to_owned()))
        .collect();
    assert!(headers["BAGGAGE"].contains(&run_id().unwrap()));
    std::thread::spawn(move || {
        Carrier::from_iter(headers)
            .context()
            .run(|| call("behind_http", Effect::Read))
    })
    .join()
    .unwrap();
    Carrier::from_iter([("traceparent", "00-broken")])
        .context()
        .run(|| call("apart", Effect::Read));
}

/// Prints the trace of an app's span that is sampled.
fn sampled() {
    for (name, ratio) in [("unsampled", 0.0), ("sampled", 1.0)] {
        let provider = SdkTracerProvider::builder()
            .with_sampler(Sampler::TraceIdRatioBased(ratio))
            .build();
        provider.tracer("app").in_span("request", |context| {
            print!("{} ", context.span().span_context().trace_id());
            workflow(name, || call("first", Effect::Read));
            workflow(name, || call("second", Effect::Read));
        });
    }
}

/// Records more than the queue holds, and then waits for a line.
fn flood() {
    let large = "x".repeat(1 << 20);
    workflow("flood", || {
        Decision::new("settle", [Candidate::new("pay")]).decide();
        call("pay", Effect::Irreversible);
        (0..100).for_each(|_| {
            _ = Tool::new("read", Effect::Read).call((), |()| Ok::<_, Failure>(large.clone()))
        });
    });
    println!("recorded");
    std::io::stdin().lines().next();
    flush(Duration::from_secs(100));
}

fn faults() {
    let tool = |name| Tool::new(name, Effect::Irreversible);
    let timed_out = tool("times_out").call((), |()| {
        Err::<(), _>(std::io::Error::from(std::io::ErrorKind::TimedOut))
    });
    assert!(
        matches!(timed_out, Err(Error::Failed(error)) if error.kind() == std::io::ErrorKind::TimedOut)
    );
    let by_pair = HashMap::from([((1, 2), 3)]);
    assert_eq!(
        tool("unserialisable")
            .call((), |()| Ok::<_, Failure>(by_pair.clone()))
            .unwrap(),
        by_pair
    );
    let panics = || {
        tool("panics").call((), |()| -> Result<(), Failure> {
            std::panic::resume_unwind(Box::new(7))
        })
    };
    assert_eq!(
        std::panic::catch_unwind(panics).unwrap_err().downcast_ref(),
        Some(&7)
    );
    let cancelled = tool("cancelled");
    futures::FutureExt::now_or_never(cancelled.call_async((), async |()| {
        std::future::pending::<Result<(), Failure>>().await
    }));
    let verdict = Verdict::new(PolicyOutcome::Deny)
        .version("opa-3")
        .record("PDP-100001");
    assert!(matches!(
        tool("judged")
            .judged(verdict)
            .call((), |()| Ok::<_, Failure>(())),
        Err(Error::Denied { .. })
    ));
    let partly = |()| {
        annotate(|note| {
            (note.status, note.mutation_id) = (Some(Status::Partial), Some("RE-50001".into()))
        });
        Ok::<_, Failure>(())
    };
    tool("annotated").call((), partly).unwrap();
}
