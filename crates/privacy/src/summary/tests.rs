use bumpalo::Bump;
use untaken_model::Tenant;

use super::*;

const CUSTOMER: &str = r#"{"name": "Dana Whitfield", "customer_id": "C1001", "zip": 28236}"#;

/// Runs `act` on `json` in a run that has seen the customer, and blanks the hashes in what it returns.
fn check(
    rules: &str,
    json: &str,
    act: impl for<'a> Fn(&Summariser<'a>, Raw<'a>) -> Text,
) -> String {
    let (arena, keys) = (
        Bump::new(),
        Keys::new(Tenant::default(), &[1; 32], &[2; 32]),
    );
    let rules = serde_json::from_str(rules).unwrap();
    let mut summariser = Summariser::new(&keys, &rules);
    let value = Raw::from(json).unfolded(&arena);
    summariser.notice(Raw::from(CUSTOMER).json(&arena), "");
    summariser.notice(value, "");
    detect::regex(":[0-9a-f]{12}>| #[0-9a-f]{8}>")
        .replace_all(&act(&summariser, value), ">")
        .into_owned()
}

fn summary(rules: &str, context: Context<'static>, json: &str) -> String {
    check(rules, json, |summariser, value| {
        summariser.summary(value, context, (500, 8)).unwrap()
    })
}

#[test]
fn a_value_is_kept_only_if_a_rule_says_so() {
    let read = Context::default();
    let write = Context {
        keeps_numbers: true,
        ..read
    };
    let customers = Context {
        tool: "get_customer",
        ..read
    };
    for (context, raw, expected) in [
        (
            read,
            r#"{"ok":true,"n":3,"invoice":"INV-20931"}"#,
            r#"{"ok":true,"n":3,"invoice":"INV-20931"}"#,
        ),
        (
            read,
            r#"{"cents":4900,"owed":-250.5}"#,
            r#"{"cents":"<number 1000..10000>","owed":"<number -1000..-100>"}"#,
        ),
        (
            write,
            r#"{"cents":4900,"amount":"1200.50"}"#,
            r#"{"cents":4900,"amount":"1200.50"}"#,
        ),
        (
            write,
            r#"{"n":4242424242424242,"zip":10001}"#,
            r#"{"n":"<number 1e15..1e16>","zip":"<person>"}"#,
        ),
        (
            read,
            r#"{"n":999999999999999999}"#,
            r#"{"n":"<number 1e17..1e18>"}"#,
        ),
        (
            read,
            r#"{"n":25000000000000000000000001}"#,
            r#"{"n":"<number 1e25..1e26>"}"#,
        ),
        (
            read,
            r#"{"n":-1.5e300}"#,
            r#"{"n":"<number -1e301..-1e300>"}"#,
        ),
        (
            write,
            r#"{"amount":25000000000000000001}"#,
            r#"{"amount":25000000000000000001}"#,
        ),
        (
            write,
            r#"{"chat":-1001234567890}"#,
            r#"{"chat":"<number -1e13..-1e12>"}"#,
        ),
        (
            read,
            r#"{"score":0.6666666666666666}"#,
            r#"{"score":0.6666666666666666}"#,
        ),
        (
            read,
            r#"{"token":482913,"tokens":[48291377120045]}"#,
            r#"{"token":"<secret 6B>","tokens":["<secret 14B>"]}"#,
        ),
        (
            read,
            r#"{"token":{"decimals":6}}"#,
            r#"{"token":{"decimals":6}}"#,
        ),
        (
            write,
            r#"{"key":"pin","value":4821}"#,
            r#"{"key":"<text 3B>","value":"<secret 4B>"}"#,
        ),
        (
            write,
            r#"{"key":"seats","value":4821}"#,
            r#"{"key":"<text 5B>","value":4821}"#,
        ),
        (
            read,
            r#"{"user_id":"ada_byron_1815","dob":"1815-12-10"}"#,
            r#"{"user_id":"<person>","dob":"<person>"}"#,
        ),
        (
            read,
            r#"{"note":"call her back","on":"2024-05-17"}"#,
            r#"{"note":"<text 13B>","on":"<date 10B>"}"#,
        ),
        (
            read,
            r#"{"to":"ada@example.com","link":"https://x.io/?k=1"}"#,
            r#"{"to":"<email>","link":"<url 17B>"}"#,
        ),
        (
            read,
            r#"{"body":"{\"api_key\":\"A1B2C3\"}"}"#,
            r#"{"body":{"api_key":"<secret 6B>"}}"#,
        ),
        (
            read,
            r#"{"max_tokens":4096,"token":"A1B2C3"}"#,
            r#"{"max_tokens":4096,"token":"<secret 6B>"}"#,
        ),
        (
            read,
            r#"{"ada@example.com":1,"Ada Byron":2,"dana":3}"#,
            r#"{"<text 15B>":1,"<text 9B>":2,"<name>":3}"#,
        ),
        (
            read,
            r#"{"name":"rate","rate":1,"dana_pays":2}"#,
            r#"{"name":"<name>","rate":1,"dana_pays":2}"#,
        ),
        (
            read,
            r#"{"Status":1,"Byron":2,"users":{"ada":3}}"#,
            r#"{"Status":1,"<text 5B>":2,"users":{"<name>":3}}"#,
        ),
        (
            read,
            r#"{"ada_b":{"n":1},"jsmith":{"n":2}}"#,
            r#"{"<name>":{"n":1},"<name>":{"n":2}}"#,
        ),
        (
            read,
            r#"{"spend_by_user":{"jsmith":2}}"#,
            r#"{"spend_by_user":{"<name>":2}}"#,
        ),
        (
            read,
            r#"{"id":"INV-77881","email":"a@b.co"}"#,
            r#"{"id":"INV-77881","email":"<email>"}"#,
        ),
        (
            read,
            r#"{"code":"482913","sms_code":552211}"#,
            r#"{"code":"<text 6B>","sms_code":"<secret 6B>"}"#,
        ),
        (
            write,
            r#"{"geboren":19850312,"sum":20000000}"#,
            r#"{"geboren":"<number 10000000..100000000>","sum":20000000}"#,
        ),
        (
            write,
            r#"{"puhelin":491701234567}"#,
            r#"{"puhelin":"<number 100000000000..1000000000000>"}"#,
        ),
        (
            read,
            r#"{"address":{"flat":12}}"#,
            r#"{"address":{"flat":"<person>"}}"#,
        ),
        (
            read,
            r#"{"id":"C1001","order_id":"DANA84"}"#,
            r#"{"id":"<person>","order_id":"<text 6B>"}"#,
        ),
        (
            read,
            r#"{"id":"X9000","email":"a@b.co"}"#,
            r#"{"id":"<person>","email":"<email>"}"#,
        ),
        (
            customers,
            r#"{"id":"X9000","order":{"id":"W77"}}"#,
            r#"{"id":"<person>","order":{"id":"W77"}}"#,
        ),
    ] {
        assert_eq!(summary("{}", context, raw), expected);
    }
}

#[test]
fn the_configuration_adds_safe_and_sensitive_fields_but_cannot_overrule_a_detector() {
    let context = Context {
        tool: "book",
        ..Context::default()
    };
    let raw = r#"{"city":"Oslo","memo":"a@b.co","seat":12,"trip":"TR-1234","paid":true}"#;
    assert_eq!(
        summary(
            r#"{"safe": ["book.city", "memo"], "sensitive": ["se*"]}"#,
            context,
            raw
        ),
        r#"{"city":"Oslo","memo":"<text 6B>","seat":"<person>","trip":"TR-1234","paid":true}"#
    );
    assert_eq!(
        summary(r#"{"strict": true, "safe": ["seat"]}"#, context, raw),
        r#"{"city":"<person>","memo":"<text 6B>","seat":12,"trip":"<text 7B>","paid":"<boolean>"}"#
    );
}

#[test]
fn a_long_value_says_how_much_is_left_out() {
    let summary = summary(
        "{}",
        Context::default(),
        &format!("[{}1]", "1,".repeat(999)),
    );
    assert!(summary.ends_with(r#"1,"<750 more>"]"#), "{summary}");
}

#[test]
fn authored_lines_are_masked_and_bounded() {
    let line = |text: &str| {
        check("{}", text, |summariser, value| {
            summariser.line(value).unwrap().text
        })
    };
    for (text, expected) in [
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
    ] {
        assert_eq!(line(text), expected);
    }
    let long = line(&"é".repeat(300));
    assert!(long.len() <= 200 && long.ends_with('…'));
}

#[test]
fn equal_calls_have_equal_digests() {
    let digest = |json| {
        check("{}", json, |summariser, value| {
            summariser.digest(value).unwrap()
        })
    };
    assert_eq!(
        digest(r#"{"a": 49, "b": "é"}"#),
        digest(r#"{"b":"\u00e9","a":49.0}"#)
    );
    assert_ne!(digest(r#"{"a": 49}"#), digest(r#"{"a": "49"}"#));
    assert_eq!(digest("[1e19]"), digest("[10000000000000000000]"));
    assert_ne!(
        digest("[25000000000000000001]"),
        digest("[25000000000000000002]")
    );
    assert_ne!(digest("[[1], 2]"), digest("[[1, 2]]"));
}

#[test]
fn a_sensitive_number_of_any_length_is_disguised() {
    let sent = r#"{"password":98765432109876543210,"token":48291377120045,"to":4111111111111111,
                   "pin":8264519.0,"secret":7.391827364550193e+30,"cvv":737,"seats":12345}"#;
    let wrapped = serde_json::json!([sent]).to_string();
    let disguised = Disclosure::Disguised;
    for shown in [
        check("{}", sent, |it, value| {
            it.disclose(value, disguised).to_string().into()
        }),
        check("{}", sent, |it, _| {
            it.disclose_json(sent.into(), disguised).to_string().into()
        }),
        check("{}", sent, |it, _| {
            it.disclose(wrapped.as_str().into(), disguised)
                .to_string()
                .into()
        }),
    ] {
        let hidden = [
            "87654321", "48291377", "41111111", "8264519", "39182736", ":737,", "\u{fdd0}",
        ];
        assert!(hidden.iter().all(|it| !shown.contains(it)), "{shown}");
        assert!(shown.contains(":12345}"), "{shown}");
    }
}
