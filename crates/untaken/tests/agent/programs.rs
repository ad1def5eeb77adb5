//! Small programs that each exercise one of the SDK's promises about context and delivery.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::panic::{catch_unwind, resume_unwind};
use std::process::Command;
use std::thread;
use std::time::Duration;

use futures::FutureExt;
use opentelemetry::trace::{TraceContextExt, Tracer, TracerProvider};
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider};
use serde_json::{Value, json};
use untaken_sdk::{
    Candidate, Carrier, Context, Decision, Effect, Error, Failure, PolicyOutcome, Status, Tool,
    Verdict, Workflow, annotate, flush, run_id,
};

pub(crate) fn main(program: &str) {
    match program {
        "interleaved" => {
            let runtime = tokio::runtime::Runtime::new().unwrap();
            runtime.block_on(interleave_runs());
        }
        "hops" => run_workflow("hops", cross_threads_and_processes),
        "child" => call_tool("in_child", Effect::Read),
        "sampled" => run_inside_app_spans(),
        "flood" => overflow_the_queue(),
        "faults" => run_workflow("faults", call_tools_that_end_badly),
        _ => panic!("no such program"),
    }
}

fn call_tool(name: &str, effect: Effect) {
    let tool = Tool::new(name, effect);
    tool.call((), |()| Ok::<_, Failure>(1)).unwrap();
}

fn run_workflow(name: &str, work: impl FnOnce()) {
    let result = Workflow::new(name).run(&(), || {
        work();
        Ok::<_, Failure>(())
    });
    result.unwrap();
}

/// Starts 1,000 runs at once. Each passes its own number to its tools, so that a test can tell if
/// a call was recorded in the wrong run.
async fn interleave_runs() {
    futures::future::join_all((0..1000).map(run_echo_workflow)).await;
}

async fn run_echo_workflow(number: u32) {
    let work = async || {
        let task = tokio::spawn(Context::current().bind(call_echo_tool("spawned", number)));
        call_echo_tool("awaited", number).await?;
        task.await.unwrap()
    };
    let workflow = Workflow::new("echo").session(number.to_string());
    workflow.run_async(&number, work).await.unwrap();
}

async fn call_echo_tool(name: &str, number: u32) -> Result<Value, Error<Failure>> {
    let tool = Tool::new(name, Effect::Reversible).safe(["number"]);
    // The delays differ so that the runs finish out of order.
    let delay = Duration::from_millis(u64::from(number % 7));
    let echo = async |arguments| {
        tokio::time::sleep(delay).await;
        Ok(arguments)
    };
    tool.call_async(json!({ "number": number }), echo).await
}

fn cross_threads_and_processes() {
    let context = Context::current();
    let worker = thread::spawn(move || context.run(|| call_tool("in_thread", Effect::Read)));
    worker.join().unwrap();

    let child_status = Command::new(std::env::current_exe().unwrap())
        .arg("child")
        .envs(Carrier::current().environment())
        .status()
        .unwrap();
    assert!(child_status.success());

    // A thread that is given only headers stands in for an HTTP server.
    let headers: HashMap<String, String> = Carrier::current()
        .iter()
        .map(|(name, value)| (name.to_uppercase(), value.to_owned()))
        .collect();
    assert!(headers["BAGGAGE"].contains(&run_id().unwrap()));
    let server = thread::spawn(move || {
        let context = Carrier::from_iter(headers).context();
        context.run(|| call_tool("behind_http", Effect::Read));
    });
    server.join().unwrap();

    // A broken carrier is in no run, so this call gets a run of its own.
    let broken_context = Carrier::from_iter([("traceparent", "00-broken")]).context();
    broken_context.run(|| call_tool("apart", Effect::Read));
}

/// Runs two workflows inside an unsampled span of the app's, and two inside a sampled one. Prints
/// the trace id of each of those spans.
fn run_inside_app_spans() {
    for (workflow_name, sampling_ratio) in [("unsampled", 0.0), ("sampled", 1.0)] {
        let provider = SdkTracerProvider::builder()
            .with_sampler(Sampler::TraceIdRatioBased(sampling_ratio))
            .build();
        provider.tracer("app").in_span("request", |context| {
            print!("{} ", context.span().span_context().trace_id());
            run_workflow(workflow_name, || call_tool("first", Effect::Read));
            run_workflow(workflow_name, || call_tool("second", Effect::Read));
        });
    }
}

/// Records a write and then 100 MiB of reads, which is more than the export queue holds. It then
/// waits for a line on standard input before it flushes.
fn overflow_the_queue() {
    let one_mebibyte = "x".repeat(1 << 20);
    run_workflow("flood", || {
        Decision::new("settle", [Candidate::new("pay")]).decide();
        call_tool("pay", Effect::Irreversible);
        let read = Tool::new("read", Effect::Read);
        for _ in 0..100 {
            _ = read.call((), |()| Ok::<_, Failure>(one_mebibyte.clone()));
        }
    });
    println!("recorded");
    io::stdin().lines().next();
    flush(Duration::from_secs(100));
}

fn call_tools_that_end_badly() {
    error_reaches_the_caller_unchanged();
    unserialisable_result_reaches_the_caller();
    panic_reaches_the_caller_unchanged();
    cancel_a_call();
    denial_by_the_apps_check_stops_the_call();
    annotate_a_call_as_partial();
}

fn write_tool(name: &str) -> Tool {
    Tool::new(name, Effect::Irreversible)
}

fn error_reaches_the_caller_unchanged() {
    let time_out = |()| Err::<(), _>(io::Error::from(ErrorKind::TimedOut));
    let Err(Error::Failed(error)) = write_tool("times_out").call((), time_out) else {
        panic!("the call should have failed with its own error");
    };
    assert_eq!(error.kind(), ErrorKind::TimedOut);
}

fn unserialisable_result_reaches_the_caller() {
    // JSON cannot have a pair as a key.
    let map = HashMap::from([((1, 2), 3)]);
    let result = write_tool("unserialisable").call((), |()| Ok::<_, Failure>(map.clone()));
    assert_eq!(result.unwrap(), map);
}

fn panic_reaches_the_caller_unchanged() {
    let panic_with_seven = |()| -> Result<(), Failure> { resume_unwind(Box::new(7)) };
    let result = catch_unwind(|| write_tool("panics").call((), panic_with_seven));
    assert_eq!(result.unwrap_err().downcast_ref(), Some(&7));
}

fn cancel_a_call() {
    let tool = write_tool("cancelled");
    let never_finish = async |()| std::future::pending::<Result<(), Failure>>().await;
    // This polls the call once and then drops it.
    tool.call_async((), never_finish).now_or_never();
}

fn denial_by_the_apps_check_stops_the_call() {
    let verdict = Verdict::new(PolicyOutcome::Deny)
        .version("opa-3")
        .record("PDP-100001");
    let tool = write_tool("judged").judged(verdict);
    let result = tool.call((), |()| Ok::<_, Failure>(()));
    assert!(matches!(result, Err(Error::Denied { .. })));
}

fn annotate_a_call_as_partial() {
    let result = write_tool("annotated").call((), |()| {
        annotate(|note| {
            note.status = Some(Status::Partial);
            note.mutation_id = Some("RE-50001".into());
        });
        Ok::<_, Failure>(())
    });
    result.unwrap();
}
