//! What a reader of the content sees, and what stays masked.

use std::time::{Duration, Instant};

use bumpalo::Bump;
use serde_json::json;

use super::*;

fn reveal(text: &str) -> String {
    Revealer::default().text(text.into()).unwrap()
}

#[test]
fn credentials_in_text_are_masked() {
    // Each credential is between the bars.
    let cases = [
        "use |sk-proj-abcdefghijklmnop1234| for it",
        "curl -H 'Authorization: Bearer |abc123def456ghi|' https://a.example",
        "My password is |hunter2|.",
        "My API key is |f00dfeed|, thanks",
        "**Password:** |hunter2|",
        "export DB_PASSWORD=|p4ss| && run",
        "postgres://app:|s3cr@t|@db.example/orders",
        "https://a.example/v1?q=1&access_token=|abc|&page=2",
        "https://a.example/f?key=|a1b2c3d4|&X-Amz-Signature=|0f0f0f0f|",
        r#"{"user": "ada", "password": "|two \"words\"|", "pin": |1234|}"#,
        r#"{"body": "{\"client_secret\": \"|abc|\", \"id\": 1}"}"#,
        r#""first\npassword: |hunter2|\nthird""#,
        "deploy --password |CliPw8899x| --token=|a1b2c3d4| --api-key '|two words|' --verbose",
        "curl -s -H 'Accept: a/b' \\\n  -u bob:|CurlPw77x| https://a.example",
        "curl --user \"bob:|Curl Pw|\" https://a.example",
        "mysql -h mysql -u root -p|S3cretMy9| shop && mkdir -p dir",
        "sshpass -p |Pw12x| ssh -p22 host",
        "<a><password>|XmlPw4455x|</password><w:Passwort t=\"x\">|geheim|</w:Passwort></a>",
        r#"env: [{"name":"DB_PASSWORD","value":"|K8sPw3344x|"},{"name":"PORT","value":"80"}]"#,
        r#"{"b": "{\"value\": \"|K8sPw|\", \"name\": \"DB_PASSWORD\"}"}"#,
        "- name: DB_PASSWORD\n  value: |K8sPw3344x|\n- name: HOST\n  value: db1",
        "Mein Passwort ist |Sommer2024!x|",
        "Mon mot de passe est |Ete2024x|, mi contraseña es |Verano24|.",
        "My password for the shop is |Hunter22x|. Meine PIN lautet |4821|.",
        "我的密码是|abc12345|谢谢",
        r#"{"senha": "|segredo|"}"#,
        "{'token': '|a1b2c3d4e5|'}",
        "|-----BEGIN RSA PRIVATE KEY-----\nMIIE\n-----END RSA PRIVATE KEY-----| is mine",
    ];
    for case in cases {
        let mut expected = String::new();
        for (index, piece) in case.split('|').enumerate() {
            expected += if index % 2 == 0 {
                piece
            } else {
                CREDENTIAL_MASK
            };
        }
        assert_eq!(reveal(&case.replace('|', "")), expected);
        assert_eq!(reveal(&expected), expected);
    }
}

#[test]
fn other_text_is_given_as_sent() {
    let cases = [
        "Dana Whitfield, dana@example.com, +1-202-555-0143, https://a.example/o?id=7",
        "Your password is incorrect. The PIN is required. The secret is that it works.",
        "Try basic troubleshooting/diagnostics first",
        "def login(password: str): token = make_token(user); secret = env['X']",
        r#"{"token": "ETH", "next_page_token": "a1b2c3d4e5", "max_tokens": 400000}"#,
        r#"{"authorization": "approved", "zip_code": "94110", "key": "PROJ-1234"}"#,
        "my password is not working. Use the --password option, or --password $PW",
        "mkdir -p dir; ssh -p22 host; mysql -u root -p shop; docker run -u 1000:1000 image",
        "Mein Passwort ist abgelaufen. Mon mot de passe est oublié! La clave es importante.",
        "login <password> <b>now</b>, then psql --no-password shop1",
        "the spin: 12345, pwd: /home/ada, naïve key: é",
    ];
    for case in cases {
        assert_eq!(reveal(case), case);
    }
}

#[test]
fn a_key_masks_its_value() {
    let sent = json!({
        "password": "open sesame",
        "cvv": 123,
        "env": [{ "name": "DB_PASSWORD", "value": "K8sPw" }, { "name": "PORT", "value": "80" }],
        "argv": ["mysql", "-pS3cret", "--token", "a1b2c3d4", "shop"],
        "password_is_set": true,
        "auth": { "user": "ada", "pass": "x9y8z7w6" },
        "authorization": { "id": "auth_123456", "amount": 123456, "status": "approved" },
        "headers": { "X-Api-Key": "abc", "Accept": "text/html" },
    });
    let expected = json!({
        "password": "<credential>",
        "cvv": "<credential>",
        "env": [{ "name": "DB_PASSWORD", "value": "<credential>" }, { "name": "PORT", "value": "80" }],
        "argv": ["mysql", "-p<credential>", "--token", "<credential>", "shop"],
        "password_is_set": true,
        "auth": { "user": "ada", "pass": "<credential>" },
        "authorization": { "id": "auth_123456", "amount": 123456, "status": "approved" },
        "headers": { "X-Api-Key": "<credential>", "Accept": "text/html" },
    });
    let arena = Bump::new();
    let text = sent.to_string();
    let revealed = Revealer::default().value(Raw::from(&*text).json(&arena));
    assert_eq!(revealed, expected);
}

#[test]
fn a_credential_that_was_noticed_is_masked_without_its_label() {
    let arena = Bump::new();
    let mut revealer = Revealer::default();
    revealer.notice(Raw::from(r#"{"password": "tr0ub4dor", "secret": "order"}"#).json(&arena));
    let text = revealer.text("Try tr0ub4dor for the order".into());
    assert_eq!(text.unwrap(), "Try <credential> for the order");
}

#[test]
fn a_schema_keeps_the_description_of_a_password() {
    let arena = Bump::new();
    let schema = json!({ "properties": { "password": { "pattern": "^[a-z0-9]{8,}$" } } });
    let text = schema.to_string();
    let revealed = Revealer::default().schema(Raw::from(&*text).json(&arena));
    assert_eq!(revealed, schema);
}

#[test]
fn the_work_grows_no_faster_than_the_text() {
    for unit in [
        "token=",
        "pin:\"",
        "pin:\\",
        "key",
        "://a:",
        "-----BEGIN ",
        "curl -u ",
        "<password>",
        "plain words, ",
    ] {
        let text = unit.repeat((1 << 20) / unit.len());
        let start = Instant::now();
        reveal(&text);
        assert!(start.elapsed() < Duration::from_secs(60), "{unit}");
    }
}
