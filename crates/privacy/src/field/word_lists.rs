//! The words by which the keys of fields are classified. All of them are in lower case.

/// A key with any of these words holds a credential.
#[rustfmt::skip]
pub(super) const SECRETS: &[&str] = &[
    "apikey", "auth", "authorization", "bearer", "cookie", "cookies", "credential", "credentials",
    "cvc", "cvv", "jwt", "otp", "passcode", "passphrase", "passwd", "password", "pin", "pwd",
    "secret", "signature",
];

/// In front of `key`, these words mean a credential: `api_key`, but not `idempotency_key`.
#[rustfmt::skip]
pub(super) const SECRET_KEY_QUALIFIERS: &[&str] = &[
    "access", "api", "encryption", "license", "private", "session", "signing", "ssh",
];

/// In front of `code`, these words mean a credential: `sms_code`, but not `product_code`.
#[rustfmt::skip]
pub(super) const SECRET_CODE_QUALIFIERS: &[&str] = &[
    "access", "activation", "backup", "login", "mfa", "recovery", "reset", "security", "sms",
    "verification",
];

/// Together with `token`, these words mean a count or a rate: `time_to_first_token`.
#[rustfmt::skip]
pub(super) const TOKEN_COUNT_QUALIFIERS: &[&str] = &[
    "cached", "completion", "first", "input", "max", "num", "output", "per", "prompt", "reasoning",
    "total",
];

/// A key that ends with one of these words holds a sum of money or a quantity.
#[rustfmt::skip]
pub(super) const AMOUNTS: &[&str] = &[
    "amount", "balance", "cents", "cost", "fee", "price", "quantity", "total",
];

/// A key with any of these words holds a personal detail.
#[rustfmt::skip]
pub(super) const PERSONAL_DETAILS: &[&str] = &[
    "addr", "address", "addresses", "age", "bic", "birth", "birthdate", "birthday", "born", "card",
    "cell", "city", "coordinates", "coords", "dob", "email", "emails", "fax", "gender",
    "geolocation", "gps", "iban", "iccid", "imei", "imsi", "ip", "lat", "latitude", "licence",
    "license", "lng", "lon", "longitude", "mail", "mobile", "mrn", "msisdn", "national", "nhs",
    "nino", "pan", "passport", "phone", "phones", "plate", "postal", "postcode", "routing", "ssn",
    "street", "tel", "telephone", "wa", "whatsapp", "zip", "zipcode",
];

/// The commonest personal fields in German, French, Spanish and Portuguese.
#[rustfmt::skip]
pub(super) const FOREIGN_PERSONAL_DETAILS: &[&str] = &[
    "adresse", "apellido", "cliente", "correo", "cpf", "direccion", "dni", "endereco",
    "geburtsdatum", "kunde", "kunden", "kundennummer", "nachname", "nacimiento", "naissance",
    "nom", "nombre", "nome", "plz", "prenom", "strasse", "telefon", "telefone", "telefono",
    "usuario", "utilisateur", "vorname",
];

/// Words for a person's name in other languages. They count only if no other rule fits the key.
#[rustfmt::skip]
pub(super) const FALLBACK_NAMES: &[&str] = &[
    "achternaam", "cognome", "efternamn", "etunimi", "imie", "naam", "namn", "navn", "nazwisko",
    "sukunimi", "voornaam", "имя", "фамилия",
];

/// Words for personal details in other languages. They count only if no other rule fits the key.
#[rustfmt::skip]
pub(super) const FALLBACK_PERSONAL_DETAILS: &[&str] = &[
    "aadhaar", "adres", "adress", "bsn", "curp", "geboortedatum", "geboortejaar", "geburtsjahr",
    "indirizzo", "nascimento", "nascita", "osoite", "personnummer", "pesel", "rua", "straat",
    "straße", "telefoon", "ulica", "urodzenia", "адрес", "телефон",
];

/// Chinese, Japanese and Korean words for a person's name. Keys in these languages have no breaks
/// between their words, so these are matched as substrings.
#[rustfmt::skip]
pub(super) const CJK_NAMES: &[&str] = &[
    "姓名", "名字", "名前", "氏名", "이름", "성명",
];

/// Chinese, Japanese and Korean words for an address, a birth date, a phone number and an identity
/// document. They too are matched as substrings.
#[rustfmt::skip]
pub(super) const CJK_PERSONAL_DETAILS: &[&str] = &[
    "地址", "住址", "住所", "주소", "生日", "出生", "生年月日", "생년월일", "电话",
    "電話", "手机", "전화", "身份证", "证件",
];

/// A key with any of these words holds a person's name.
#[rustfmt::skip]
pub(super) const NAMES: &[&str] = &[
    "firstname", "forename", "fullname", "lastname", "nickname", "surname", "username",
];

/// In front of `name`, these words mean a person's name: `first_name`, but not `tool_name`.
#[rustfmt::skip]
pub(super) const NAME_QUALIFIERS: &[&str] = &[
    "display", "family", "first", "full", "given", "last", "legal", "maiden", "middle",
];

/// Words that refer to a person. Their plurals with `s` count too.
#[rustfmt::skip]
pub(super) const PERSON_ROLES: &[&str] = &[
    "account", "acct", "applicant", "approver", "assignee", "attendee", "author", "beneficiary",
    "borrower", "buyer", "caller", "cardholder", "claimant", "client", "contact", "cust",
    "customer", "customerid", "driver", "employee", "enduser", "guest", "holder", "member",
    "owner", "passenger", "patient", "payee", "payer", "people", "person", "principal", "profile",
    "recipient", "requester", "seller", "sender", "student", "subscriber", "traveler", "traveller",
    "uid", "user", "userid",
];

/// A key that ends with one of these words holds an id.
#[rustfmt::skip]
pub(super) const IDS: &[&str] = &[
    "code", "id", "ids", "no", "num", "number", "numbers", "ref", "reference", "sku", "skus",
    "uuid",
];

/// Kinds of record, in the singular. None of them is a personal document such as a passport.
#[rustfmt::skip]
pub(super) const RECORD_KINDS: &[&str] = &[
    "appointment", "article", "asin", "asset", "barcode", "batch", "bill", "booking", "build",
    "call", "campaign", "cart", "case", "channel", "charge", "chunk", "claim", "comment", "commit",
    "confirmation", "contract", "conversation", "coupon", "delivery", "deployment", "dispute",
    "doc", "ean", "entry", "event", "file", "flight", "folder", "gtin", "incident", "invoice",
    "isbn", "issue", "item", "job", "listing", "meeting", "message", "model", "mutation", "note",
    "offer", "order", "package", "page", "parcel", "part", "payment", "payout", "plan", "pnr",
    "post", "product", "project", "purchase", "quote", "receipt", "record", "refund", "report",
    "request", "reservation", "response", "return", "room", "row", "run", "sha", "shipment", "sku",
    "span", "store", "subscription", "task", "thread", "ticket", "trace", "tracking",
    "transaction", "transfer", "trip", "txn", "upc", "variant", "version", "voucher", "warehouse",
];

/// Personal details that many people have in common.
#[rustfmt::skip]
pub(super) const SHARED_DETAILS: &[&str] = &[
    "age", "city", "country", "county", "gender", "nationality", "postal", "postcode", "province",
    "region", "state", "town", "zip", "zipcode",
];

/// Other words that programmers often use in keys.
#[rustfmt::skip]
pub(super) const COMMON_KEY_WORDS: &[&str] = &[
    "action", "after", "arn", "at", "before", "body", "category", "content", "count", "created",
    "currency", "data", "date", "description", "destination", "details", "end", "error", "errors",
    "from", "input", "invoice", "is", "item", "items", "key", "kind", "label", "limit", "list",
    "message", "metadata", "name", "new", "next", "old", "order", "orders", "origin", "output",
    "page", "path", "payment", "product", "query", "reason", "records", "region", "request",
    "response", "result", "results", "size", "source", "start", "state", "status", "subject",
    "success", "tags", "target", "text", "time", "title", "to", "type", "updated", "url", "value",
    "values", "version",
];
