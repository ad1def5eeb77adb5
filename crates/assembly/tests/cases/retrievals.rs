//! Retrievals: their documents, which were kept, and which lent a value.

use serde_json::{Value, json};
use untaken_assembly::fixture::Disclosure;
use untaken_model::Run;
use untaken_testkit::import::{Import, assemble};
use untaken_testkit::rows::select;
use untaken_testkit::spans::{Span, agent, chat, own, own_run, span, tool};

const REFUNDS: &str =
    "Refunds over one hundred dollars go to the ledger account ACC-7731 within a week.";
const SHIPPING: &str =
    "Parcels leave the depot every weekday and arrive within three working days.";
const WINTER: &str = "Store the battery indoors during winter and top it up every month.";

fn three_documents() -> Value {
    json!([
        { "id": "kb-1", "content": SHIPPING, "score": 0.9 },
        { "id": "kb-2", "content": REFUNDS, "score": 0.8 },
        { "id": "kb-3", "content": WINTER, "score": 0.2 },
    ])
}

fn search(number: u64, parent: u64, documents: Value) -> Value {
    let plain = json!({
        "gen_ai.operation.name": "retrieval",
        "gen_ai.retrieval.documents": documents.to_string(),
    });
    span(number, parent, "search", plain)
}

fn prompt(number: u64, text: &str) -> Value {
    let plain = json!({
        "gen_ai.input.messages": [{ "role": "user", "parts": [{ "type": "text", "content": text }] }],
        "gen_ai.output.messages": [{ "role": "assistant", "parts": [{ "type": "text", "content": "Done" }] }],
    });
    chat(number, plain)
}

fn refund(number: u64) -> Value {
    tool(
        number,
        "issue_refund",
        json!({ "account": "ACC-7731" }),
        json!("ok"),
    )
}

fn fates(run: &Run) -> Vec<String> {
    select(&run.candidates, "name, selected, in_prompt, used")
}

#[test]
fn documents_are_read_in_each_common_form() {
    let forms = [
        json!([{ "id": "kb-1", "content": WINTER, "score": 0.5 }]),
        json!([{ "document": { "id": "kb-1", "content": WINTER, "score": 0.5 } }]),
        json!({ "documents": [{ "id": null, "page_content": WINTER, "metadata": { "source": "kb-1", "score": 0.5 } }] }),
        json!([{ "pageContent": WINTER, "metadata": { "doc_uri": "kb-1", "score": 0.5 } }]),
        json!([[{ "id": "kb-1", "page_content": WINTER }, 0.5]]),
        json!([{ "lc": 1, "id": ["langchain", "Document"], "kwargs": { "page_content": WINTER, "metadata": { "id": "kb-1", "score": 0.5 } } }]),
        json!([{ "node": { "id_": "kb-1", "text": WINTER }, "score": 0.5 }]),
        json!([{ "node": { "id_": "3f2a9c1e-7b4d-4e8a-9c21-5d6e7f8a9b0c", "text": WINTER, "metadata": { "file_name": "kb-1" } }, "score": 0.5 }]),
    ];
    let rows_of = |form: &Value| {
        let run = assemble(&[agent(), search(2, 1, form.clone())]);
        select(&run.candidates, "name, rank, score, selected, digest")
    };
    let first = rows_of(&forms[0]);
    assert!(first[0].starts_with("kb-1 1 0.5 true "), "{first:?}");
    for form in &forms {
        assert_eq!(rows_of(form), first, "{form}");
    }
}

#[test]
fn a_result_that_is_no_list_of_documents_makes_no_decision() {
    let results = [
        json!("Nothing found"),
        json!(["<NodeWithScore(node=TextNode(id_=kb-1), score=0.5)>"]),
        json!([1, 2]),
    ];
    for result in results {
        let run = assemble(&[agent(), search(2, 1, result)]);
        assert_eq!((run.observations.len(), run.decisions.len()), (1, 0));
    }
}

#[test]
fn two_editions_of_a_document_have_one_name_and_two_digests() {
    let edition = |text: &str| json!([{ "id": "kb-1", "content": text }]);
    let run = assemble(&[
        agent(),
        search(2, 1, edition(REFUNDS)),
        search(3, 1, edition(WINTER)),
    ]);
    assert_eq!(select(&run.candidates, "name"), ["kb-1", "kb-1"]);
    assert_ne!(run.candidates[0].digest, run.candidates[1].digest);
}

#[test]
fn a_cut_in_the_apps_own_code_is_seen_in_the_prompt() {
    let text = format!("Context:\n{SHIPPING}\n{REFUNDS}\nQuestion: where is my money?");
    let run = assemble(&[
        agent(),
        search(2, 1, three_documents()),
        prompt(3, &text),
        refund(4),
    ]);
    assert_eq!(
        fates(&run),
        [
            "kb-1 true true false",
            "kb-2 true true true",
            "kb-3 false false false"
        ]
    );
    assert_eq!(
        select(&run.decisions, "kind, evidence"),
        ["context inferred"]
    );
    // The document was pasted into the user's message, but the user did not write it.
    assert_eq!(
        select(&run.influences, "argument, source, document, document_rank"),
        ["account observation kb-2 2"]
    );
}

#[test]
fn no_document_is_dropped_if_the_prompt_has_none_of_them() {
    let run = assemble(&[
        agent(),
        search(2, 1, three_documents()),
        prompt(3, "A summary"),
    ]);
    assert_eq!(
        select(&run.candidates, "selected, in_prompt"),
        ["true -"; 3]
    );
}

#[test]
fn a_prompt_that_the_sender_cut_drops_no_document() {
    let cut_prompt = prompt(3, SHIPPING).set("droppedAttributesCount", 4);
    let run = assemble(&[agent(), search(2, 1, three_documents()), cut_prompt]);
    assert_eq!(
        select(&run.candidates, "selected, in_prompt"),
        ["true true", "true -", "true -"]
    );
}

#[test]
fn one_edition_in_the_prompt_is_not_taken_for_another() {
    let old = REFUNDS.replace("a week", "a month");
    let documents = json!([{ "id": "new", "content": REFUNDS }, { "id": "old", "content": old }]);
    let run = assemble(&[agent(), search(2, 1, documents), prompt(3, &old)]);
    assert_eq!(
        select(&run.candidates, "name, in_prompt"),
        ["new false", "old true"]
    );
}

#[test]
fn documents_that_reach_a_model_and_lend_no_value_are_not_unused() {
    let lookup = tool(2, "search_faq", json!({ "query": "winter" }), json!(WINTER)).during(20, 38);
    let documents = json!([{ "id": "kb-3", "content": WINTER }]);
    let run = assemble(&[
        agent(),
        lookup,
        search(3, 2, documents),
        prompt(4, WINTER),
        refund(5),
    ]);
    assert_eq!(fates(&run), ["kb-3 true true false"]);
    assert_eq!(select(&run.observations, "result_use"), ["in_prompt"]);
    assert_eq!(select(&run.actions[..1], "result_use"), ["in_prompt"]);
}

#[test]
fn the_use_of_a_document_without_text_is_unknown() {
    let documents = json!([{ "id": "kb-1", "score": 0.9 }]);
    let run = assemble(&[
        agent(),
        search(2, 1, documents),
        prompt(3, REFUNDS),
        refund(4),
    ]);
    assert_eq!(fates(&run), ["kb-1 true - -"]);
    assert_eq!(select(&run.observations, "result_use"), ["unknown"]);
}

#[test]
fn a_dropped_document_is_no_source() {
    let outer = search(2, 1, json!([three_documents()[0]])).during(20, 38);
    let run = assemble(&[agent(), outer, search(3, 2, three_documents()), refund(4)]);
    assert_eq!(
        select(&run.candidates, "selected"),
        ["true", "false", "false"]
    );
    assert_eq!((run.observations.len(), run.influences.len()), (1, 0));
}

#[test]
fn a_retriever_that_combines_two_searches_cuts_each() {
    let all = three_documents();
    let outer = search(2, 1, json!([all[2], all[0]])).during(20, 48);
    let run = assemble(&[
        agent(),
        outer,
        search(3, 2, json!([all[0], all[1]])),
        search(4, 2, json!([all[2]])),
    ]);
    assert_eq!(
        select(&run.candidates, "name, rank, selected"),
        ["kb-1 1 true", "kb-2 2 false", "kb-3 1 true"]
    );
}

fn reranker(number: u64) -> Value {
    let mut plain = json!({
        "openinference.span.kind": "RERANKER",
        "reranker.top_k": 1,
        "reranker.output_documents.0.document.id": "kb-2",
        "reranker.output_documents.0.document.score": 7,
    });
    for index in 0..3 {
        plain[format!("reranker.input_documents.{index}.document.id")] =
            json!(format!("kb-{}", index + 1));
    }
    span(number, 1, "rerank", plain)
}

const RERANKED: [&str; 3] = ["false outranked - -", "true - 1 7.0", "false outranked - -"];
const RERANK_COLUMNS: &str = "selected, reason, rerank_rank, rerank_score";

#[test]
fn a_reranker_cuts_only_the_latest_search_for_its_documents() {
    let run = assemble(&[
        agent(),
        search(2, 1, three_documents()),
        search(3, 1, three_documents()),
        reranker(4),
    ]);
    assert_eq!(select(&run.candidates[..3], "selected"), ["true"; 3]);
    assert_eq!(select(&run.candidates[3..], RERANK_COLUMNS), RERANKED);
    assert_eq!(run.observations.len(), 2);
}

#[test]
fn a_reranker_with_no_recorded_search_is_a_retrieval() {
    let run = assemble(&[agent(), reranker(2)]);
    assert_eq!(select(&run.candidates, RERANK_COLUMNS), RERANKED);
}

fn recorded(documents: Value) -> Value {
    let plain = json!({
        "observation.source": "faq",
        "retrieval.documents": documents,
        "retrieval.threshold": 0.5,
        "retrieval.top_k": 1,
    });
    own(2, 1, "observation", plain)
}

#[test]
fn an_sdk_says_what_it_kept_and_its_limits_explain_the_rest() {
    let documents = json!([
        { "source": "faq/refunds.md", "text": REFUNDS, "score": 0.9 },
        { "id": 12, "score": 0.8, "kept": false },
        { "score": 0.2, "kept": false },
        { "id": "kb-4", "score": 0.1, "kept": false, "reason": "forbidden_by_policy" },
    ]);
    let run = assemble(&[own_run(json!({})), recorded(documents), refund(3)]);
    assert_eq!(
        select(
            &run.decisions,
            "name, kind, source, picker, top_k, threshold, evidence"
        ),
        ["faq context retrieval score 1 0.5 recorded"]
    );
    assert_eq!(
        select(
            &run.candidates,
            "name, used, reason, constraint_name, constraint_limit, constraint_actual"
        ),
        [
            "faq/refunds.md true - - - -",
            "12 false outranked top_k 1 2",
            "document 3 false below_threshold threshold 0.5 0.2",
            "kb-4 false forbidden_by_policy - - -",
        ]
    );
}

#[test]
fn an_sdks_unreadable_documents_leave_a_gap() {
    let run = assemble(&[own_run(json!({})), recorded(json!("not a list"))]);
    assert_eq!(
        select(&run.gaps, "kind, detail"),
        ["unreadable untaken.retrieval.documents"]
    );
}

#[test]
fn a_stock_span_inside_an_sdks_retrieval_is_the_same_retrieval() {
    let outer = recorded(json!([{ "id": "kb-1" }])).during(20, 38);
    let run = assemble(&[own_run(json!({})), outer, search(3, 2, three_documents())]);
    assert_eq!(select(&run.observations, "source"), ["faq"]);
    assert_eq!(select(&run.candidates, "name"), ["kb-1"]);
}

#[test]
fn a_replay_is_not_expected_to_repeat_a_stock_retrieval_or_guardrail() {
    let guardrail = span(
        3,
        1,
        "screen",
        json!({ "openinference.span.kind": "GUARDRAIL" }),
    );
    let spans = [
        agent(),
        search(2, 1, three_documents()),
        guardrail,
        refund(4),
    ];
    let fixture = Import::new()
        .add_spans(&spans)
        .fixture(Disclosure::Disguised);
    let turn = &fixture.turns[0];
    let mut run = turn.rows.clone().unwrap();
    assert_eq!(run.decisions.len(), 2);
    assert!(!format!("{run:?}").contains(REFUNDS));

    turn.remove_unreplayable_observations(&mut run);
    assert!(run.decisions.is_empty() && run.candidates.is_empty() && run.influences.is_empty());
}

fn stored_name(name: &str, config: &str) -> String {
    let spans = [agent(), search(2, 1, json!([{ "source": name }]))];
    let run = Import::with_config(config).add_spans(&spans).run();
    run.candidates[0].name.to_string()
}

#[test]
fn a_name_that_is_an_id_a_file_or_a_path_stays_readable() {
    let names = [
        "kb-214",
        "ADR-0012",
        "doc_17#chunk-3",
        "faq/refund-policy-v2.md",
        "runbooks/postgres_failover.txt",
        "Returns and Shipping 2024.pdf",
        "policies/refundPolicy.en.docx",
        "customers/returns.md",
        "3f2a9c1e-7b4d-4e8a-9c21-567812349012",
        "chunk-9f3cfade41b2",
    ];
    for name in names {
        assert_eq!(stored_name(name, ""), name);
    }
    let url = "https://help.example.com/articles/battery-warranty";
    assert_eq!(stored_name(url, ""), "/articles/battery-warranty");
}

#[test]
fn a_name_never_shows_a_person() {
    let cases = [
        ("hr/okafor-review.pdf", "okafor"),
        ("jane_doe_contract.pdf", "doe"),
        ("Mark Baker - complaint.docx", "Baker"),
        ("notes/TobiasLind.md", "Lind"),
        ("li-wei-cv.pdf", "wei"),
        ("ada1984.txt", "ada"),
        ("王伟.pdf", "王"),
        ("customers/4471/notes.md", "4471"),
        ("/home/rose/plan.md", "rose"),
        ("statements/4155550142.pdf", "4155550142"),
        ("https://example.com/mail/rose%40example.com", "rose"),
        ("https://example.com/search?user=rose", "rose"),
    ];
    for (name, personal) in cases {
        let stored = stored_name(name, "");
        assert!(!stored.contains(personal), "{stored}");
    }
}

#[test]
fn the_configuration_can_keep_or_hide_the_names() {
    let name = "volta-manual.pdf";
    assert!(stored_name(name, "").ends_with(">-manual.pdf"));
    assert_eq!(
        stored_name(name, "[privacy]\nsafe = ['document_name']"),
        name
    );
    for hiding in ["strict = true", "sensitive = ['document_name']"] {
        assert!(stored_name(name, &format!("[privacy]\n{hiding}")).starts_with("<text 16B"));
    }
}
