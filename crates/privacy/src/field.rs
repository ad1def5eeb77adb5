//! What a field's name says about its value. Real ids such as `ada_byron_1815` give nothing away by their shape.

use untaken_model::Text;

use crate::memo::Memo;
use crate::words::name_words;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Field {
    #[default]
    Plain,
    /// The id of a record.
    Id,
    /// Just `id`.
    BareId,
    /// An `id` where the object or the tool is about a person.
    LikelyPerson,
    Amount,
    /// A number here is a count of tokens; text here is a credential.
    Tokens,
    /// One token. It is a credential, unless it is an object, as a coin is.
    Token,
    /// A person, such as `customer`: a scalar identifies them, and an object describes them.
    Party,
    /// A person's name, each word of which is masked wherever it appears.
    Name,
    /// Any other personal detail.
    Detail,
    Secret,
}

const SECRETS: &[&str] = &[
    "apikey",
    "auth",
    "authorization",
    "bearer",
    "cookie",
    "cookies",
    "credential",
    "credentials",
    "cvc",
    "cvv",
    "jwt",
    "otp",
    "passcode",
    "passphrase",
    "passwd",
    "password",
    "pin",
    "pwd",
    "secret",
    "signature",
];
const KINDS_OF_KEY: &[&str] = &[
    "access",
    "api",
    "encryption",
    "license",
    "private",
    "session",
    "signing",
    "ssh",
];
const KINDS_OF_CODE: &[&str] = &[
    "access",
    "activation",
    "backup",
    "login",
    "mfa",
    "recovery",
    "reset",
    "security",
    "sms",
    "verification",
];
/// Beside `token`, these make it a count or a rate.
const MEASURES: &[&str] = &[
    "cached",
    "completion",
    "first",
    "input",
    "max",
    "num",
    "output",
    "per",
    "prompt",
    "reasoning",
    "total",
];
const AMOUNTS: &[&str] = &[
    "amount", "balance", "cents", "cost", "fee", "price", "quantity", "total",
];
const DETAILS: &[&str] = &[
    "addr",
    "address",
    "addresses",
    "age",
    "bic",
    "birth",
    "birthdate",
    "birthday",
    "born",
    "card",
    "cell",
    "city",
    "coordinates",
    "coords",
    "dob",
    "email",
    "emails",
    "fax",
    "gender",
    "geolocation",
    "gps",
    "iban",
    "iccid",
    "imei",
    "imsi",
    "ip",
    "lat",
    "latitude",
    "licence",
    "license",
    "lng",
    "lon",
    "longitude",
    "mail",
    "mobile",
    "mrn",
    "msisdn",
    "national",
    "nhs",
    "nino",
    "pan",
    "passport",
    "phone",
    "phones",
    "plate",
    "postal",
    "postcode",
    "routing",
    "ssn",
    "street",
    "tel",
    "telephone",
    "wa",
    "whatsapp",
    "zip",
    "zipcode",
];
/// The commonest personal fields in German, French, Spanish and Portuguese.
const DETAILS_ABROAD: &[&str] = &[
    "adresse",
    "apellido",
    "cliente",
    "correo",
    "cpf",
    "direccion",
    "dni",
    "endereco",
    "geburtsdatum",
    "kunde",
    "kunden",
    "kundennummer",
    "nachname",
    "nacimiento",
    "naissance",
    "nom",
    "nombre",
    "nome",
    "plz",
    "prenom",
    "strasse",
    "telefon",
    "telefone",
    "telefono",
    "usuario",
    "utilisateur",
    "vorname",
];
/// More of them, which count only in a key that says nothing else.
const NAMES_ABROAD: &[&str] = &[
    "achternaam",
    "cognome",
    "efternamn",
    "etunimi",
    "imie",
    "naam",
    "namn",
    "navn",
    "nazwisko",
    "sukunimi",
    "voornaam",
    "имя",
    "фамилия",
];
const MORE_DETAILS_ABROAD: &[&str] = &[
    "aadhaar",
    "adres",
    "adress",
    "bsn",
    "curp",
    "geboortedatum",
    "geboortejaar",
    "geburtsjahr",
    "indirizzo",
    "nascimento",
    "nascita",
    "osoite",
    "personnummer",
    "pesel",
    "rua",
    "straat",
    "straße",
    "telefoon",
    "ulica",
    "urodzenia",
    "адрес",
    "телефон",
];
/// In scripts that have no spaces.
const UNSPACED_NAMES: &[&str] = &["姓名", "名字", "名前", "氏名", "이름", "성명"];
const UNSPACED_DETAILS: &[&str] = &[
    "地址",
    "住址",
    "住所",
    "주소",
    "生日",
    "出生",
    "生年月日",
    "생년월일",
    "电话",
    "電話",
    "手机",
    "전화",
    "身份证",
    "证件",
];
const NAMES: &[&str] = &[
    "firstname",
    "forename",
    "fullname",
    "lastname",
    "nickname",
    "surname",
    "username",
];
const KINDS_OF_NAME: &[&str] = &[
    "display", "family", "first", "full", "given", "last", "legal", "maiden", "middle",
];
const PARTIES: &[&str] = &[
    "account",
    "acct",
    "applicant",
    "approver",
    "assignee",
    "attendee",
    "author",
    "beneficiary",
    "borrower",
    "buyer",
    "caller",
    "cardholder",
    "claimant",
    "client",
    "contact",
    "cust",
    "customer",
    "customerid",
    "driver",
    "employee",
    "enduser",
    "guest",
    "holder",
    "member",
    "owner",
    "passenger",
    "patient",
    "payee",
    "payer",
    "people",
    "person",
    "principal",
    "profile",
    "recipient",
    "requester",
    "seller",
    "sender",
    "student",
    "subscriber",
    "traveler",
    "traveller",
    "uid",
    "user",
    "userid",
];
const IDS: &[&str] = &[
    "code",
    "id",
    "ids",
    "no",
    "num",
    "number",
    "numbers",
    "ref",
    "reference",
    "sku",
    "skus",
    "uuid",
];

fn is_party(word: &str) -> bool {
    PARTIES.contains(&word.strip_suffix('s').unwrap_or(word))
}

/// Whether a tool's name, such as `get_customer`, says that it deals in people.
pub(crate) fn names_a_party(name: &str) -> bool {
    name_words(name).iter().any(|word| is_party(word))
}

impl Field {
    pub(crate) fn of(key: &str) -> Self {
        thread_local!(static FIELDS: Memo<Field> = Memo::default());
        FIELDS.with(|fields| fields.get(key, Self::by_its_words))
    }

    fn by_its_words(key: &str) -> Self {
        let words = name_words(key);
        let has = |list: &[&str]| words.iter().any(|word| list.contains(&word.as_str()));
        let mut from_end = words.iter().rev().map(|word| word.as_str());
        let (last, before) = (
            from_end.next().unwrap_or_default(),
            from_end.next().unwrap_or_default(),
        );
        match last {
            _ if has(SECRETS) || last == "key" && KINDS_OF_KEY.contains(&before) => Self::Secret,
            "code" if KINDS_OF_CODE.contains(&before) => Self::Secret,
            "session" | "sid" if before.is_empty() => Self::Secret,
            "code" if before.is_empty() => Self::Plain,
            _ if has(&["token", "tokens"]) => match last {
                _ if has(&["amount", "balance", "price"]) => Self::Amount,
                _ if has(&["access", "refresh"]) => Self::Token,
                "token" | "value" if !has(MEASURES) => Self::Token,
                _ => Self::Tokens,
            },
            _ if AMOUNTS.contains(&last) => Self::Amount,
            // The age of a thing.
            "days" | "hours" | "minutes" | "seconds" | "s" | "ms"
                if before == "age" && words.len() <= 3 =>
            {
                Self::Plain
            }
            _ if has(NAMES) => Self::Name,
            "name" | "names"
                if before.is_empty() || is_party(before) || KINDS_OF_NAME.contains(&before) =>
            {
                Self::Name
            }
            _ if has(DETAILS)
                || has(DETAILS_ABROAD)
                || key.contains("last4")
                || (before, last) == ("last", "four") =>
            {
                Self::Detail
            }
            _ if is_party(last) => Self::Party,
            _ if IDS.contains(&last)
                && (is_party(before)
                    || matches!(before, "tax" | "security" | "sort" | "insurance")) =>
            {
                Self::Detail
            }
            "id" | "ids" | "uuid" if before.is_empty() => Self::BareId,
            _ if IDS.contains(&last) => Self::Id,
            _ if has(&["amount", "wei"]) => Self::Amount,
            _ if has(NAMES_ABROAD) || UNSPACED_NAMES.iter().any(|name| key.contains(name)) => {
                Self::Name
            }
            _ if has(MORE_DETAILS_ABROAD)
                || UNSPACED_DETAILS.iter().any(|name| key.contains(name)) =>
            {
                Self::Detail
            }
            _ => Self::Plain,
        }
    }

    /// Whether everything beneath such a field is as sensitive as the field.
    pub(crate) fn is_inherited(self) -> bool {
        matches!(self, Self::Name | Self::Detail | Self::Secret)
    }
}

/// Whether a key says which kind of record its value is the id of, and that is no person's document.
pub(crate) fn names_a_record(key: &str) -> bool {
    const RECORDS: &[&str] = &[
        "appointment",
        "article",
        "asin",
        "asset",
        "barcode",
        "batch",
        "bill",
        "booking",
        "build",
        "call",
        "campaign",
        "cart",
        "case",
        "channel",
        "charge",
        "chunk",
        "claim",
        "comment",
        "commit",
        "confirmation",
        "contract",
        "conversation",
        "coupon",
        "delivery",
        "deployment",
        "dispute",
        "doc",
        "ean",
        "entry",
        "event",
        "file",
        "flight",
        "folder",
        "gtin",
        "incident",
        "invoice",
        "isbn",
        "issue",
        "item",
        "job",
        "listing",
        "meeting",
        "message",
        "model",
        "mutation",
        "note",
        "offer",
        "order",
        "package",
        "page",
        "parcel",
        "part",
        "payment",
        "payout",
        "plan",
        "pnr",
        "post",
        "product",
        "project",
        "purchase",
        "quote",
        "receipt",
        "record",
        "refund",
        "report",
        "request",
        "reservation",
        "response",
        "return",
        "room",
        "row",
        "run",
        "sha",
        "shipment",
        "sku",
        "span",
        "store",
        "subscription",
        "task",
        "thread",
        "ticket",
        "trace",
        "tracking",
        "transaction",
        "transfer",
        "trip",
        "txn",
        "upc",
        "variant",
        "version",
        "voucher",
        "warehouse",
    ];
    name_words(key)
        .iter()
        .any(|word| RECORDS.contains(&word.strip_suffix('s').unwrap_or(word)))
}

/// Whether many people have the same value under this key, so that it identifies none of them.
pub(crate) fn is_shared_detail(key: &str) -> bool {
    const SHARED: &[&str] = &[
        "age",
        "city",
        "country",
        "county",
        "gender",
        "nationality",
        "postal",
        "postcode",
        "province",
        "region",
        "state",
        "town",
        "zip",
        "zipcode",
    ];
    name_words(key)
        .iter()
        .any(|word| SHARED.contains(&word.as_str()))
}

/// Whether a number under this key is a sum or a quantity. `value` is one only inside such a field.
/// Cold files are checked with this and [`names_an_id`], so the answers of both are a stored format.
pub fn names_an_amount(key: &str) -> bool {
    Field::of(key) == Field::Amount
}

pub fn names_an_id(key: &str) -> bool {
    matches!(Field::of(key), Field::Id | Field::BareId)
}

/// Whether this could be a currency's code.
pub fn is_currency(key: &str, text: &str) -> bool {
    text.len() == 3
        && text.bytes().all(|it| it.is_ascii_alphabetic())
        && name_words(key).iter().any(|it| it == "currency")
}

/// Whether a map under this key is keyed by people, as `users` and `spend_by_customer` are.
pub(crate) fn is_keyed_by_people(key: &str) -> bool {
    match &name_words(key)[..] {
        [.., by, party] if by == "by" || by == "per" => is_party(party),
        [.., parties] => parties.ends_with('s') && is_party(parties),
        [] => false,
    }
}

/// Whether a key has a word that fields are commonly named with.
pub(crate) fn is_familiar(key: &str) -> bool {
    const COMMON: &[&str] = &[
        "action",
        "after",
        "before",
        "destination",
        "end",
        "from",
        "input",
        "new",
        "old",
        "origin",
        "output",
        "start",
        "to",
        "arn",
        "at",
        "body",
        "category",
        "content",
        "count",
        "created",
        "currency",
        "data",
        "date",
        "description",
        "details",
        "error",
        "errors",
        "invoice",
        "is",
        "item",
        "items",
        "key",
        "kind",
        "label",
        "limit",
        "list",
        "message",
        "metadata",
        "name",
        "next",
        "order",
        "orders",
        "page",
        "path",
        "payment",
        "product",
        "query",
        "reason",
        "records",
        "region",
        "request",
        "response",
        "result",
        "results",
        "size",
        "source",
        "state",
        "status",
        "subject",
        "success",
        "tags",
        "target",
        "text",
        "time",
        "title",
        "type",
        "updated",
        "url",
        "value",
        "values",
        "version",
    ];
    Field::of(key) != Field::Plain
        || name_words(key)
            .iter()
            .any(|word| COMMON.contains(&word.as_str()))
}

/// The kind of record that a key names: `invoice` for `latest_invoice_id`.
pub(crate) fn subject(key: &str) -> Option<Text> {
    thread_local!(static SUBJECTS: Memo<Option<Text>> = Memo::default());
    SUBJECTS.with(|subjects| {
        subjects.get(key, |key| {
            let word = name_words(key)
                .into_iter()
                .rfind(|word| !IDS.contains(&word.as_str()))?;
            Some(
                word.strip_suffix('s')
                    .filter(|one| one.len() > 2 && !one.ends_with(['s', 'u', 'i', 'e']))
                    .map_or(word.clone(), Text::from),
            )
        })
    })
}

/// Whether a key names a person by an id, as `customer_id` does and `email` does not.
pub(crate) fn is_party_id(key: &str) -> bool {
    subject(key).is_some_and(|subject| is_party(&subject))
}

#[cfg(test)]
mod tests {
    use super::Field::{self, *};

    #[test]
    fn fields_are_classified_by_name() {
        for (expected, keys) in [
            (
                Secret,
                "password X-Api-Key http.request.header.authorization client_secret",
            ),
            (
                Tokens,
                "max_tokens llm.token_count.total time_to_first_token max_new_token",
            ),
            (
                Token,
                "token access_token card_token refresh_tokens tokenValue",
            ),
            (Name, "name firstName customer_name surname"),
            (
                Detail,
                "user_id kagent.user_id customerId account_number address1 zip date_of_birth last_four card_last4 wa_id kunden_id age age_years coordinates nhs_number insurance_number",
            ),
            (Party, "customer passengers userid"),
            (
                Amount,
                "amount amount_cents gift_card_balance token_amount amount_in_token amountIn value_wei",
            ),
            (Id, "invoice_id item_ids flight_number"),
            (BareId, "id"),
            (
                Plain,
                "status tool_name query idempotency_key age_days cache_age_ms",
            ),
        ] {
            keys.split(' ')
                .for_each(|key| assert_eq!(Field::of(key), expected, "{key}"));
        }
    }
}
