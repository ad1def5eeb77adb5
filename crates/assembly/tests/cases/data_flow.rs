//! Where the arguments of a call came from, and what the agent knew when it made the call.

use std::collections::BTreeMap;

use serde_json::json;
use untaken_model::{Run, SpanId};
use untaken_testkit::import::assemble;
use untaken_testkit::rows::{select, select_sorted};
use untaken_testkit::samples::ten_thousand_calls;
use untaken_testkit::spans::{Span, agent, id, tool};

#[test]
fn every_source_is_listed_and_an_echo_is_none() {
    let order = json!({ "order_id": "W-1001", "to": "SFO" });
    let booking = json!({ "order_id": "W-1001", "legs": [{ "to": "SFO" }] });
    let run = assemble(&[
        agent(),
        tool(2, "search_orders", json!({}), json!([order])),
        // Its result repeats the id that it was given, so it is no source of that id.
        tool(3, "get_order", json!({ "order_id": "W-1001" }), order),
        tool(4, "book_flight", booking, json!("W-1001 to SFO")),
    ]);

    let of_booking = run
        .influences
        .iter()
        .filter(|influence| influence.to_span_id.to_string() == id(4));
    assert_eq!(
        select_sorted(of_booking, "argument, from_span_id, is_first"),
        [
            "legs[0].to 0000000000000002 true",
            "legs[0].to 0000000000000003 false",
            "order_id 0000000000000002 true",
        ]
    );
}

/// For each name of an argument, the most sources that it has in any one call.
fn most_sources_by_argument(run: &Run) -> BTreeMap<&str, usize> {
    let mut counts: BTreeMap<&str, BTreeMap<SpanId, usize>> = BTreeMap::new();
    for influence in &run.influences {
        let argument = influence.argument.as_deref().unwrap();
        let by_call = counts.entry(argument).or_default();
        *by_call.entry(influence.to_span_id).or_default() += 1;
    }

    let mut most = BTreeMap::new();
    for (argument, by_call) in counts {
        most.insert(argument, by_call.into_values().max().unwrap());
    }
    most
}

#[test]
fn the_sources_of_an_argument_are_bounded_in_a_long_run() {
    let run = assemble(&ten_thousand_calls());

    assert_eq!(
        most_sources_by_argument(&run),
        BTreeMap::from([("currency", 32), ("quote_id", 1)])
    );
    assert_eq!(select(&run.gaps, "kind, count"), ["sources_capped 4968"]);
}

#[test]
fn the_inferred_state_holds_only_what_had_come_back() {
    let get_order = |number, result| tool(number, "get_order", json!({}), result);
    let run = assemble(&[
        agent(),
        get_order(2, json!({ "order_id": "ORD-7777" })).during(20, 900),
        get_order(11, json!({})).during(110, 115),
        get_order(100, json!({})).during(1000, 1005),
    ]);

    assert_eq!(
        select(&run.actions, "state_summary"),
        [
            "no result yet in this run",
            "no result yet in this run",
            "get_order (order:ORD-7777); the result of get_order",
        ]
    );
}
