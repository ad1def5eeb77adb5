//! Tests of the summariser as a whole, from raw JSON to what would be stored.

use bumpalo::Bump;
use untaken_model::Tenant;

use super::*;
use crate::pattern::constant_regex;

/// Every run in these tests has already seen this customer.
const CUSTOMER: &str = r#"{"name": "Dana Whitfield", "customer_id": "C1001", "zip": 28236}"#;
const DEFAULT_RULES: &str = "{}";
const LIMITS: SummaryLimits = SummaryLimits {
    max_bytes: 500,
    max_depth: 8,
};

/// Lets a summariser notice the customer and `json`, and then calls `produce` with the parsed
/// `json`. Returns the output without its hashes, so that `<email:8c1d40aa91f2>` reads `<email>`.
fn run_summariser(
    rules: &str,
    json: &str,
    produce: impl for<'a> Fn(&Summariser<'a>, Raw<'a>) -> Text,
) -> String {
    let arena = Bump::new();
    let keys = Keys::new(Tenant::default(), &[1; 32], &[2; 32]);
    let rules = serde_json::from_str(rules).unwrap();
    let value = Raw::from(json).parse_nested_json(&arena);

    let mut summariser = Summariser::new(&keys, &rules);
    summariser.notice(Raw::from(CUSTOMER).json(&arena), "");
    summariser.notice(value, "");
    let output = produce(&summariser, value);

    let hash_pattern = constant_regex(":[0-9a-f]{12}>| #[0-9a-f]{8}>");
    hash_pattern.replace_all(&output, ">").into_owned()
}

fn summary(rules: &str, context: Context<'static>, json: &str) -> String {
    run_summariser(rules, json, |summariser, value| {
        summariser.summary(value, context, LIMITS).unwrap()
    })
}

fn masked_line(text: &str) -> String {
    run_summariser(DEFAULT_RULES, text, |summariser, value| {
        summariser.line(value).unwrap().text
    })
}

fn digest(json: &str) -> String {
    run_summariser(DEFAULT_RULES, json, |summariser, value| {
        summariser.digest(value).unwrap()
    })
}

fn read() -> Context<'static> {
    Context::default()
}

fn write() -> Context<'static> {
    Context {
        keeps_numbers: true,
        ..Context::default()
    }
}

fn call_of(tool: &'static str) -> Context<'static> {
    Context {
        tool,
        ..Context::default()
    }
}

#[track_caller]
fn check_summary(context: Context<'static>, json: &str, expected: &str) {
    assert_eq!(summary(DEFAULT_RULES, context, json), expected);
}

#[test]
fn booleans_small_numbers_and_record_ids_are_kept() {
    check_summary(
        read(),
        r#"{"ok":true,"n":3,"invoice":"INV-20931"}"#,
        r#"{"ok":true,"n":3,"invoice":"INV-20931"}"#,
    );
    check_summary(
        read(),
        r#"{"score":0.6666666666666666}"#,
        r#"{"score":0.6666666666666666}"#,
    );
}

#[test]
fn a_large_number_in_a_read_is_replaced_by_its_range() {
    check_summary(
        read(),
        r#"{"cents":4900,"owed":-250.5}"#,
        r#"{"cents":"<number 1000..10000>","owed":"<number -1000..-100>"}"#,
    );
    check_summary(
        read(),
        r#"{"n":999999999999999999}"#,
        r#"{"n":"<number 1e17..1e18>"}"#,
    );
    check_summary(
        read(),
        r#"{"n":25000000000000000000000001}"#,
        r#"{"n":"<number 1e25..1e26>"}"#,
    );
    check_summary(
        read(),
        r#"{"n":-1.5e300}"#,
        r#"{"n":"<number -1e301..-1e300>"}"#,
    );
}

#[test]
fn the_amounts_of_a_write_are_kept() {
    check_summary(
        write(),
        r#"{"cents":4900,"amount":"1200.50"}"#,
        r#"{"cents":4900,"amount":"1200.50"}"#,
    );
    check_summary(
        write(),
        r#"{"amount":25000000000000000001}"#,
        r#"{"amount":25000000000000000001}"#,
    );
}

#[test]
fn a_number_that_may_identify_a_person_is_not_kept_even_in_a_write() {
    check_summary(
        write(),
        r#"{"n":4242424242424242,"zip":10001}"#,
        r#"{"n":"<number 1e15..1e16>","zip":"<person>"}"#,
    );
    check_summary(
        write(),
        r#"{"chat":-1001234567890}"#,
        r#"{"chat":"<number -1e13..-1e12>"}"#,
    );
    check_summary(
        write(),
        r#"{"geboren":19850312,"sum":20000000}"#,
        r#"{"geboren":"<number 10000000..100000000>","sum":20000000}"#,
    );
    check_summary(
        write(),
        r#"{"puhelin":491701234567}"#,
        r#"{"puhelin":"<number 100000000000..1000000000000>"}"#,
    );
}

#[test]
fn a_token_is_a_secret_unless_it_is_a_count_or_an_object() {
    check_summary(
        read(),
        r#"{"token":482913,"tokens":[48291377120045]}"#,
        r#"{"token":"<secret 6B>","tokens":["<secret 14B>"]}"#,
    );
    check_summary(
        read(),
        r#"{"token":{"decimals":6}}"#,
        r#"{"token":{"decimals":6}}"#,
    );
    check_summary(
        read(),
        r#"{"max_tokens":4096,"token":"A1B2C3"}"#,
        r#"{"max_tokens":4096,"token":"<secret 6B>"}"#,
    );
}

#[test]
fn a_value_field_is_judged_by_the_field_that_names_it() {
    check_summary(
        write(),
        r#"{"key":"pin","value":4821}"#,
        r#"{"key":"<text 3B>","value":"<secret 4B>"}"#,
    );
    check_summary(
        write(),
        r#"{"key":"seats","value":4821}"#,
        r#"{"key":"<text 5B>","value":4821}"#,
    );
}

#[test]
fn personal_values_are_replaced_by_pseudonyms() {
    check_summary(
        read(),
        r#"{"user_id":"ada_byron_1815","dob":"1815-12-10"}"#,
        r#"{"user_id":"<person>","dob":"<person>"}"#,
    );
    check_summary(
        read(),
        r#"{"to":"ada@example.com","link":"https://x.io/?k=1"}"#,
        r#"{"to":"<email>","link":"<url 17B>"}"#,
    );
    check_summary(
        read(),
        r#"{"address":{"flat":12}}"#,
        r#"{"address":{"flat":"<person>"}}"#,
    );
}

#[test]
fn other_text_is_replaced_by_its_description() {
    check_summary(
        read(),
        r#"{"note":"call her back","on":"2024-05-17"}"#,
        r#"{"note":"<text 13B>","on":"<date 10B>"}"#,
    );
}

#[test]
fn a_secret_is_found_in_json_inside_a_string() {
    check_summary(
        read(),
        r#"{"body":"{\"api_key\":\"A1B2C3\"}"}"#,
        r#"{"body":{"api_key":"<secret 6B>"}}"#,
    );
}

#[test]
fn a_code_is_never_kept() {
    check_summary(
        read(),
        r#"{"code":"482913","sms_code":552211}"#,
        r#"{"code":"<text 6B>","sms_code":"<secret 6B>"}"#,
    );
}

#[test]
fn a_key_that_is_data_is_masked() {
    check_summary(
        read(),
        r#"{"ada@example.com":1,"Ada Byron":2,"dana":3}"#,
        r#"{"<text 15B>":1,"<text 9B>":2,"<name>":3}"#,
    );
    check_summary(
        read(),
        r#"{"name":"rate","rate":1,"dana_pays":2}"#,
        r#"{"name":"<name>","rate":1,"dana_pays":2}"#,
    );
    check_summary(
        read(),
        r#"{"Status":1,"Byron":2,"users":{"ada":3}}"#,
        r#"{"Status":1,"<text 5B>":2,"users":{"<name>":3}}"#,
    );
    check_summary(
        read(),
        r#"{"ada_b":{"n":1},"jsmith":{"n":2}}"#,
        r#"{"<name>":{"n":1},"<name>":{"n":2}}"#,
    );
    check_summary(
        read(),
        r#"{"spend_by_user":{"jsmith":2}}"#,
        r#"{"spend_by_user":{"<name>":2}}"#,
    );
}

#[test]
fn a_value_that_is_sensitive_elsewhere_in_the_run_is_not_kept() {
    check_summary(
        read(),
        r#"{"id":"C1001","order_id":"DANA84"}"#,
        r#"{"id":"<person>","order_id":"<text 6B>"}"#,
    );
}

#[test]
fn the_id_of_a_person_is_hidden_unless_its_prefix_names_a_record() {
    check_summary(
        read(),
        r#"{"id":"INV-77881","email":"a@b.co"}"#,
        r#"{"id":"INV-77881","email":"<email>"}"#,
    );
    check_summary(
        read(),
        r#"{"id":"X9000","email":"a@b.co"}"#,
        r#"{"id":"<person>","email":"<email>"}"#,
    );
    check_summary(
        call_of("get_customer"),
        r#"{"id":"X9000","order":{"id":"W77"}}"#,
        r#"{"id":"<person>","order":{"id":"W77"}}"#,
    );
}

const BOOKING: &str = r#"{"city":"Oslo","memo":"a@b.co","seat":12,"trip":"TR-1234","paid":true}"#;

#[test]
fn the_configuration_adds_safe_and_sensitive_fields_but_cannot_overrule_a_detector() {
    let rules = r#"{"safe": ["book.city", "memo"], "sensitive": ["se*"]}"#;
    assert_eq!(
        summary(rules, call_of("book"), BOOKING),
        r#"{"city":"Oslo","memo":"<text 6B>","seat":"<person>","trip":"TR-1234","paid":true}"#
    );
}

#[test]
fn strict_rules_keep_only_the_safe_fields() {
    let rules = r#"{"strict": true, "safe": ["seat"]}"#;
    assert_eq!(
        summary(rules, call_of("book"), BOOKING),
        r#"{"city":"<person>","memo":"<text 6B>","seat":12,"trip":"<text 7B>","paid":"<boolean>"}"#
    );
}

#[test]
fn a_long_value_says_how_much_is_left_out() {
    let thousand_items = format!("[{}1]", "1,".repeat(999));
    let summary = summary(DEFAULT_RULES, read(), &thousand_items);
    assert!(summary.ends_with(r#"1,"<750 more>"]"#), "{summary}");
}

#[test]
fn only_the_sensitive_parts_of_a_line_are_masked() {
    let cases = [
        (
            "Warehouse takes 8000 ms; INV-20931 is a duplicate",
            "Warehouse takes 8000 ms; INV-20931 is a duplicate",
        ),
        (
            "DANA WHITFIELD (c1001) asked; Ms whitfield's in 28236",
            "<name> (<person>) asked; Ms <name>'s in <person>",
        ),
        (
            "mail ada@example.com\nor ring 2025550143",
            "mail <email> or ring <person>",
        ),
        (
            "GET /users/ada/orders/7?dob=1984-03-12",
            "GET /users/<person>/orders/7?<url 14B>",
        ),
        (
            "GET /users/{id} with max_tokens=50 token=abc1 limit=5",
            "GET /users/{id} with max_tokens=50 token=<secret 4B> limit=5",
        ),
        (
            "cus_8842QK used password: hunter2",
            "<person> used <secret 17B>",
        ),
    ];
    for (text, expected) in cases {
        assert_eq!(masked_line(text), expected);
    }
}

#[test]
fn a_long_line_is_cut_and_ends_with_an_ellipsis() {
    let line = masked_line(&"é".repeat(300));
    assert!(line.len() <= 200);
    assert!(line.ends_with('…'));
}

#[test]
fn equal_values_have_equal_digests() {
    assert_eq!(
        digest(r#"{"a": 49, "b": "é"}"#),
        digest(r#"{"b":"\u00e9","a":49.0}"#)
    );
    assert_eq!(digest("[1e19]"), digest("[10000000000000000000]"));
}

#[test]
fn different_values_have_different_digests() {
    assert_ne!(digest(r#"{"a": 49}"#), digest(r#"{"a": "49"}"#));
    assert_ne!(
        digest("[25000000000000000001]"),
        digest("[25000000000000000002]")
    );
    assert_ne!(digest("[[1], 2]"), digest("[[1, 2]]"));
}

/// Every number here is sensitive, except the number of seats.
const SENSITIVE_NUMBERS: &str = r#"{"password":98765432109876543210,"token":48291377120045,"to":4111111111111111,
                   "pin":8264519.0,"secret":7.391827364550193e+30,"cvv":737,"seats":12345}"#;

/// `disclose` is given a summariser that has noticed [`SENSITIVE_NUMBERS`], and their parsed value.
#[track_caller]
fn check_numbers_are_disguised(
    disclose: impl for<'a> Fn(&Summariser<'a>, Raw<'a>) -> serde_json::Value,
) {
    const BIG_INTEGER_MARKER: &str = "\u{fdd0}";
    let disclosed = run_summariser(DEFAULT_RULES, SENSITIVE_NUMBERS, |summariser, value| {
        disclose(summariser, value).to_string().into()
    });

    let hidden_parts = [
        "87654321",
        "48291377",
        "41111111",
        "8264519",
        "39182736",
        ":737,",
        BIG_INTEGER_MARKER,
    ];
    for part in hidden_parts {
        assert!(!disclosed.contains(part), "{disclosed}");
    }
    assert!(disclosed.contains(":12345}"), "{disclosed}");
}

#[test]
fn a_sensitive_number_of_any_length_is_disguised_in_a_parsed_value() {
    check_numbers_are_disguised(|summariser, value| {
        summariser.disclose(value, Disclosure::Disguised)
    });
}

#[test]
fn a_sensitive_number_of_any_length_is_disguised_in_json_text() {
    check_numbers_are_disguised(|summariser, _| {
        summariser.disclose_json(SENSITIVE_NUMBERS.into(), Disclosure::Disguised)
    });
}

#[test]
fn a_sensitive_number_of_any_length_is_disguised_in_json_inside_a_string() {
    let wrapped = serde_json::json!([SENSITIVE_NUMBERS]).to_string();
    check_numbers_are_disguised(|summariser, _| {
        summariser.disclose(wrapped.as_str().into(), Disclosure::Disguised)
    });
}

#[test]
fn a_password_under_a_foreign_key_is_a_secret() {
    check_summary(
        write(),
        r#"{"passwort":"GermanPw11x","geheimzahl":4821}"#,
        r#"{"passwort":"<secret 11B>","geheimzahl":"<secret 4B>"}"#,
    );
}

#[test]
fn a_possible_password_is_kept_only_under_the_key_of_a_record() {
    for value in [
        "GermanPw11x",
        "Xk9mP2qL",
        "s3cr3t",
        "SUMMER24X",
        "my_Secret12x",
    ] {
        let unknown = summary(DEFAULT_RULES, read(), &format!(r#"{{"zugang":"{value}"}}"#));
        assert!(!unknown.contains(value), "{unknown}");
    }
    let ids = r#"{"file_id":"Xk9mP2qL","order":"Yk9mP2qL","a":"ch_3PqB94zDup","b":"H8Q05L","c":"9fceb0d"}"#;
    check_summary(read(), ids, ids);
}

#[test]
fn a_rationale_loses_the_password_in_a_command() {
    assert_eq!(
        masked_line("ran mysql -pS3cretMy9"),
        "ran mysql -p<secret 9B>"
    );
}

fn disguised(json: &str) -> String {
    run_summariser(DEFAULT_RULES, json, |summariser, value| {
        summariser
            .disclose(value, Disclosure::Disguised)
            .to_string()
            .into()
    })
}

#[test]
fn a_fixture_disguises_credentials_in_text() {
    let cases = [
        "run --password Qw8899x",
        "curl -u bob:Qw8899x",
        "mysql -pQw8899x",
        "<password>Qw8899x</password>",
        "Mein Passwort ist Qw8899x",
        r#"see {"name":"DB_PASSWORD","value":"Qw8899x"}"#,
        r#"{"Name":"API_TOKEN","Value":"Qw8899x"}"#,
        r#"["mysql","-pQw8899x"]"#,
    ];
    for case in cases {
        assert!(!disguised(case).contains("8899"), "{case}");
    }
}

#[test]
fn a_fixture_keeps_a_complaint_about_a_password() {
    let text = "my password is not working after mkdir -p dir";
    assert_eq!(disguised(text), format!("\"{text}\""));
}

/// Disguises `json` as a fixture does, which also looks for people in free text.
fn disguised_with_prose(json: &str) -> serde_json::Value {
    let arena = Bump::new();
    let keys = Keys::new(Tenant::default(), &[1; 32], &[2; 32]);
    let rules = serde_json::from_str(DEFAULT_RULES).unwrap();
    let value = Raw::from(json).parse_nested_json(&arena);

    let mut summariser = Summariser::new(&keys, &rules);
    summariser.notice(value, "");
    summariser.notice_prose(value, ProseAuthor::External);
    summariser.disclose(value, Disclosure::Disguised)
}

#[test]
fn a_fixture_disguises_a_person_who_appears_only_in_a_key() {
    let cases = [
        r#"{"id": "S-1", "Marisol Quennell": "thawed", "Tobias Wren": "fine"}"#,
        r#"[{"visits": {"Marisol Quennell": {}}}]"#,
        r#"{"notes on Marisol Quennell": 1}"#,
        r#"{"Marisol Price": 1}"#,
        r#"{"owner <marisol@example.org>": 1}"#,
        r#"{"text": "{\"Marisol Quennell\":1}"}"#,
        r#"{"text": "Result: {\"Marisol Quennell\":1}"}"#,
    ];
    for case in cases {
        let text = disguised_with_prose(case).to_string().to_lowercase();
        for word in ["marisol", "quennell", "tobias", "wren"] {
            assert!(!text.contains(word), "{text}");
        }
    }
}

#[test]
fn a_name_gets_the_same_look_alike_in_a_key_as_in_a_value() {
    let disguised = disguised_with_prose(
        r#"{"name": "Dana Price", "Dana Price": 1, "for Dana Price": 2, "dana_price_notes": 3}"#,
    );
    let name = disguised["name"].as_str().unwrap();
    let in_snake_case = name.to_lowercase().replace(' ', "_");

    assert_ne!(name, "Dana Price");
    assert_eq!(disguised[name], 1);
    assert_eq!(disguised[format!("for {name}")], 2);
    assert_eq!(disguised[format!("{in_snake_case}_notes")], 3);
}

#[test]
fn a_fixture_keeps_the_keys_that_code_reads() {
    let disguised = disguised_with_prose(
        r#"{"name": "Dana Price", "price": 1, "unit_price": 1, "Unit Price": 1, "Order Date": 1}"#,
    );
    for key in ["price", "unit_price", "Unit Price", "Order Date"] {
        assert_eq!(disguised[key], 1, "{disguised}");
    }
}

#[test]
fn a_fixture_disguises_a_key_that_is_a_name_of_one_word() {
    let cases = [
        r#"{"balances": {"Oyelaran": 3, "Quennell": 4.5}}"#,
        r#"{"owed": {"priya": {"n": 1}}}"#,
        r#"{"id": "S-1", "Rose": 2}"#,
        r#"{"Priya": 1, "Baker": "away", "Total": 1}"#,
    ];
    for case in cases {
        let text = disguised_with_prose(case).to_string().to_lowercase();
        for word in ["oyelaran", "quennell", "priya", "rose", "baker"] {
            assert!(!text.contains(word), "{text}");
        }
    }
}

#[test]
fn a_fixture_keeps_the_capitalised_keys_of_a_record() {
    for case in [
        r#"{"Betrag":5,"Waehrung":"EUR"}"#,
        r#"{"Status":"open","Lager":"A"}"#,
        r#"{"Max":5,"Min":1,"Qty":2}"#,
    ] {
        let expected: serde_json::Value = serde_json::from_str(case).unwrap();
        assert_eq!(disguised_with_prose(case), expected);
    }
}
