//! A trace in which agents serve several sessions or users is several runs.

use serde_json::{Value, json};
use untaken_model::Run;
use untaken_testkit::import::Import;
use untaken_testkit::spans::{RUN, Span, id, logs, span, tool};

const CRON: u64 = 1;

fn cron() -> Value {
    span(CRON, 0, "cron", json!({})).during(0, 100_000)
}

fn agent(number: u64, parent: u64, served: Value) -> Value {
    let operation = json!({ "gen_ai.operation.name": "invoke_agent" });
    span(number, parent, "invoke_agent", operation)
        .with(served)
        .during(10 * number, 10 * number + 90)
}

fn call(number: u64, parent: u64, name: &str) -> Value {
    tool(number, name, json!({}), json!("ok")).set("parentSpanId", id(parent))
}

fn session(name: &str) -> Value {
    json!({ "session.id": name })
}

/// A call that is named for the session, and then its agent.
fn customer(number: u64, parent: u64, name: &str) -> Vec<Value> {
    vec![
        call(number + 1, number, name),
        agent(number, parent, session(name)),
    ]
}

fn three_customers() -> Vec<Value> {
    let names = [(10, "a"), (20, "b"), (30, "c")];
    let spans = names.map(|(number, name)| customer(number, CRON, name));
    spans.concat()
}

/// Settles after each batch.
fn runs_of(batches: &[&[Value]]) -> Vec<Run> {
    let mut import = Import::new();
    for batch in batches {
        import.add_spans(batch).settle();
    }
    import.runs()
}

/// Each agent run as its calls, its status and the gaps that could hide a step.
fn outline(runs: &[Run]) -> Vec<String> {
    let mut lines = Vec::new();
    for run in runs.iter().filter(|run| run.overview.is_agent) {
        let mut words: Vec<String> = Vec::new();
        words.extend(run.actions.iter().map(|action| action.name.to_string()));
        words.push(run.overview.status.to_string());
        for gap in &run.gaps {
            if gap.kind.hides().contains(&untaken_model::Aspect::Steps) {
                words.push(gap.kind.to_string());
            }
        }
        lines.push(words.join(" "));
    }
    lines.sort();
    lines
}

/// Sends the spans in many orders, in batches of several sizes, and then all of them again.
#[track_caller]
fn check_any_order(spans: &[Value], expected: &[&str]) {
    assert_eq!(outline(&runs_of(&[spans])), expected);
    let mut spans = spans.to_vec();
    let mut random: usize = 1;
    for round in 0..18 {
        let mut batches: Vec<&[Value]> = spans.chunks(1 + round % 3).collect();
        let runs = runs_of(&batches);
        let order: Vec<&Value> = spans.iter().map(|span| &span["spanId"]).collect();
        assert_eq!(outline(&runs), expected, "{order:?} in round {round}");
        assert!(runs.iter().any(|run| run.run_id.to_string() == RUN));
        let span_count: usize = runs.iter().map(|run| run.spans.len()).sum();
        assert_eq!(span_count, spans.len(), "{order:?}");

        batches.push(&spans);
        assert_eq!(runs_of(&batches), runs, "{order:?} again");
        for index in 1..spans.len() {
            random = random.wrapping_mul(1_103_515_245).wrapping_add(12_345);
            spans.swap(index, (random >> 16) % (index + 1));
        }
    }
}

#[test]
fn each_session_under_a_cron_span_is_a_run() {
    let spans = [three_customers(), vec![cron()]].concat();
    check_any_order(&spans, &["a success", "b success", "c success"]);
}

#[test]
fn each_run_is_complete_without_the_cron_span() {
    check_any_order(&three_customers(), &["a success", "b success", "c success"]);
}

#[test]
fn a_failure_stays_in_its_own_run() {
    let mut spans = three_customers();
    spans[3] = spans[3].clone().failing("no");
    spans.push(cron().failing("b failed"));
    check_any_order(&spans, &["a success", "b failed", "c success"]);
}

#[test]
fn the_invocation_that_ended_first_keeps_the_id_and_all_name_the_trace() {
    let runs = runs_of(&[&three_customers()]);
    assert_eq!(runs[0].run_id.to_string(), RUN);
    assert_eq!(runs[0].overview.session.as_deref(), Some("a"));
    for run in &runs {
        assert_eq!(run.overview.trace_id, Some(runs[0].run_id));
    }
}

#[test]
fn a_stored_run_keeps_its_id_when_an_earlier_invocation_arrives() {
    let runs = runs_of(&[&customer(20, CRON, "b"), &customer(10, CRON, "a")]);
    assert_eq!(runs[1].run_id.to_string(), RUN);
    assert_eq!(runs[1].overview.session.as_deref(), Some("b"));
}

#[test]
fn the_ids_of_split_runs_never_change() {
    let runs = runs_of(&[&three_customers()]);
    assert_eq!(
        runs[1].run_id.to_string(),
        "70409039353538f60123456759d75a04"
    );
}

#[test]
fn one_invocation_is_the_whole_trace() {
    let runs = runs_of(&[&customer(10, CRON, "a"), &[cron()]]);
    assert_eq!(runs.len(), 1);
    assert_eq!(runs[0].spans.len(), 3);
    assert_eq!(runs[0].overview.trace_id, None);
}

#[test]
fn users_of_one_session_are_apart_and_what_is_not_said_is_no_difference() {
    let served = [
        json!({ "session.id": "s", "user.id": "ann" }),
        json!({ "session.id": "s", "user.id": "bo" }),
        json!({ "user.id": "bo" }),
    ];
    let mut spans = vec![cron()];
    for (number, (name, served)) in (10..).step_by(10).zip(["a", "b", "c"].iter().zip(served)) {
        spans.extend([agent(number, CRON, served), call(number + 1, number, name)]);
    }
    check_any_order(&spans, &["a success", "b c success"]);
}

#[test]
fn agents_that_serve_one_session_are_one_run() {
    let spans = [
        customer(10, CRON, "a"),
        customer(20, CRON, "a"),
        vec![cron()],
    ];
    check_any_order(&spans.concat(), &["a a success"]);
}

#[test]
fn sub_agents_with_sessions_of_their_own_are_one_run() {
    let above = vec![agent(2, 0, session("main")), call(3, 2, "ask")];
    let spans = [above, customer(10, 3, "a"), customer(20, 2, "b")];
    check_any_order(&spans.concat(), &["ask a b success"]);
}

#[test]
fn a_span_around_one_invocation_names_its_session_and_goes_with_it() {
    let mut spans = vec![cron()];
    for (number, name) in [(10, "a"), (20, "b")] {
        spans.extend([
            span(number, CRON, "process_customer", session(name)),
            agent(number + 1, number, json!({})),
            call(number + 2, number + 1, name),
            call(number + 3, number, "email"),
        ]);
    }
    check_any_order(&spans, &["a email success", "b email success"]);
}

#[test]
fn chains_without_an_agent_span_are_apart() {
    let mut spans = vec![cron()];
    for (number, name) in [(10, "a"), (20, "b")] {
        spans.push(span(number, CRON, "chain", session(name)));
        spans.push(call(number + 1, number, name));
    }
    check_any_order(&spans, &["a success", "b success"]);
}

#[test]
fn the_crons_own_work_is_in_no_customers_run() {
    let own = vec![cron(), call(2, CRON, "list")];
    let spans = [own, customer(10, CRON, "a"), customer(20, CRON, "b")];
    check_any_order(&spans.concat(), &["a success", "b success", "list success"]);
}

#[test]
fn work_whose_parent_was_lost_casts_doubt_only_on_the_run_that_was_under_way() {
    let spans = [three_customers(), vec![cron(), call(25, 99, "stray")]];
    let expected = [
        "a success",
        "b success unplaced",
        "c success",
        "stray success parent_missing",
    ];
    check_any_order(&spans.concat(), &expected);
}

#[test]
fn a_refused_span_casts_doubt_on_every_run_until_it_arrives() {
    let late = call(22, 20, "late");
    let refused = late.clone().set("startTimeUnixNano", "soon");
    let mut import = Import::new();
    import.add_spans(&three_customers()).settle();
    import.try_add_content(untaken_testkit::spans::request(&[refused]));
    let in_doubt = outline(&import.settle().runs());
    assert_eq!(in_doubt[..2], ["a success unplaced", "b success unplaced"]);

    let runs = import.add_spans(&[late]).runs();
    assert_eq!(outline(&runs), ["a success", "b late success", "c success"]);
}

#[test]
fn a_note_goes_to_the_run_that_it_names_or_that_has_its_span() {
    let note = |run_id: String, span_id: String| {
        let label =
            json!({ "gen_ai.evaluation.name": "review", "gen_ai.evaluation.score.label": "wrong" });
        json!({
            "traceId": run_id,
            "spanId": span_id,
            "eventName": "gen_ai.evaluation.result",
            "attributes": untaken_testkit::spans::attributes(&label),
        })
    };
    let mut import = Import::new();
    let second = import.add_spans(&three_customers()).settle().runs()[1].run_id;
    let notes = [
        note(second.to_string(), String::new()),
        note(RUN.into(), id(31)),
    ];
    let runs = import.add_content(logs(&notes)).runs();
    let counts: Vec<usize> = runs.iter().map(|run| run.notes.len()).collect();
    assert_eq!(counts, [0, 1, 1]);
}
