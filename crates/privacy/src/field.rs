//! Works out what a field holds from its key.
//!
//! The key matters because many personal values cannot be recognised by their shape. Nothing about
//! `C1001` is personal until it appears under `customer_id`.

pub(crate) mod credential_words;
mod word_lists;

use untaken_model::Text;

use self::word_lists::*;
use crate::memo::Memo;
use crate::name_style::name_words;

/// What the key of a field says about the field's value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FieldKind {
    /// The key says nothing about the value: `status`.
    Plain,
    /// The id of a record: `invoice_id`.
    RecordId,
    /// An id whose key does not say what it identifies: `id`.
    BareId,
    /// A bare id in an object that describes a person, or in a tool that deals with people.
    LikelyPersonId,
    /// A sum of money or a quantity: `price`.
    Amount,
    /// A count of a model's tokens: `max_tokens`. Text under such a key is treated as a credential.
    TokenCount,
    /// A single token: `access_token`. A scalar is a credential. An object is not, because it may
    /// describe something else, such as a cryptocurrency.
    Token,
    /// A person: `customer`. A scalar identifies the person, and an object describes them.
    Person,
    /// A person's name: `surname`. Each word of the name is masked wherever it appears in the run.
    Name,
    /// Any other personal detail: `email`.
    PersonalDetail,
    /// A credential: `password`.
    Secret,
}

impl FieldKind {
    pub(crate) fn of(key: &str) -> Self {
        thread_local!(static CACHE: Memo<FieldKind> = Memo::default());
        CACHE.with(|cache| cache.get(key, classify_key_in_any_language))
    }

    /// Leaves out [`credential_words`], so that adding a word there does not change the cold tier.
    fn as_stored(key: &str) -> Self {
        thread_local!(static CACHE: Memo<FieldKind> = Memo::default());
        CACHE.with(|cache| cache.get(key, classify_key))
    }

    /// True if everything nested in such a field is as sensitive as the field itself. For example,
    /// `address.flat` is personal because `address` is.
    pub(crate) fn applies_to_children(self) -> bool {
        matches!(self, Self::Name | Self::PersonalDetail | Self::Secret)
    }
}

fn classify_key_in_any_language(key: &str) -> FieldKind {
    let kind = classify_key(key);
    // A token's key has rules of its own, for objects and counts.
    let is_token = matches!(kind, FieldKind::Token | FieldKind::TokenCount);
    if !is_token && credential_words::find_mention(key).is_some() {
        return FieldKind::Secret;
    }
    kind
}

/// Applies the rules in order. The first rule that fits decides.
fn classify_key(key: &str) -> FieldKind {
    let words = name_words(key);
    let key = KeyWords::new(key, &words);

    if key.is_secret() {
        return FieldKind::Secret;
    }
    // `product_code` is an id, but a bare `code` may be anything, such as a one-time password.
    if key.is_single_word() && key.last == "code" {
        return FieldKind::Plain;
    }
    if key.has_any(&["token", "tokens"]) {
        return key.kind_of_token();
    }
    if AMOUNTS.contains(&key.last) {
        return FieldKind::Amount;
    }
    if key.is_age_of_thing() {
        return FieldKind::Plain;
    }
    if key.is_person_name() {
        return FieldKind::Name;
    }
    if key.is_personal_detail() {
        return FieldKind::PersonalDetail;
    }
    if is_person_role(key.last) {
        return FieldKind::Person;
    }
    if IDS.contains(&key.last) {
        return key.kind_of_id();
    }
    if key.has_any(&["amount", "wei"]) {
        return FieldKind::Amount;
    }
    if key.has_any(FALLBACK_NAMES) || key.has_any_substring(CJK_NAMES) {
        return FieldKind::Name;
    }
    if key.has_any(FALLBACK_PERSONAL_DETAILS) || key.has_any_substring(CJK_PERSONAL_DETAILS) {
        return FieldKind::PersonalDetail;
    }
    FieldKind::Plain
}

/// A key that has been split into lower-case words.
struct KeyWords<'k> {
    key: &'k str,
    words: &'k [Text],
    /// The last word, which is usually the noun: `id` in `invoice_id`.
    last: &'k str,
    /// The word before the last: `invoice` in `invoice_id`. It is empty if the key has one word.
    qualifier: &'k str,
}

impl<'k> KeyWords<'k> {
    fn new(key: &'k str, words: &'k [Text]) -> Self {
        let mut from_end = words.iter().rev().map(Text::as_str);
        let last = from_end.next().unwrap_or_default();
        let qualifier = from_end.next().unwrap_or_default();
        Self {
            key,
            words,
            last,
            qualifier,
        }
    }

    fn is_single_word(&self) -> bool {
        self.qualifier.is_empty()
    }

    fn has_any(&self, list: &[&str]) -> bool {
        self.words.iter().any(|word| list.contains(&word.as_str()))
    }

    fn has_any_substring(&self, list: &[&str]) -> bool {
        list.iter().any(|substring| self.key.contains(substring))
    }

    fn is_secret(&self) -> bool {
        self.has_any(SECRETS)
            || is_secret_key_or_code(self.qualifier, self.last)
            || (self.is_single_word() && matches!(self.last, "session" | "sid"))
    }

    /// Tells apart `token_balance` (an amount), `refresh_tokens` and `card_token` (credentials),
    /// and `max_tokens` (a count).
    fn kind_of_token(&self) -> FieldKind {
        if self.has_any(&["amount", "balance", "price"]) {
            return FieldKind::Amount;
        }
        if self.has_any(&["access", "refresh"]) {
            return FieldKind::Token;
        }
        if matches!(self.last, "token" | "value") && !self.has_any(TOKEN_COUNT_QUALIFIERS) {
            return FieldKind::Token;
        }
        FieldKind::TokenCount
    }

    /// True for `age_days` or `cache_age_ms`. A person's age is not given in such short units.
    fn is_age_of_thing(&self) -> bool {
        const SHORT_UNITS: &[&str] = &["days", "hours", "minutes", "seconds", "s", "ms"];
        self.qualifier == "age" && SHORT_UNITS.contains(&self.last) && self.words.len() <= 3
    }

    /// True for `surname`, `name`, `customer_name` or `first_name`.
    fn is_person_name(&self) -> bool {
        if self.has_any(NAMES) {
            return true;
        }
        if !matches!(self.last, "name" | "names") {
            return false;
        }
        self.is_single_word()
            || is_person_role(self.qualifier)
            || NAME_QUALIFIERS.contains(&self.qualifier)
    }

    fn is_personal_detail(&self) -> bool {
        let is_last_digits_of_card =
            self.key.contains("last4") || (self.qualifier == "last" && self.last == "four");
        self.has_any(PERSONAL_DETAILS)
            || self.has_any(FOREIGN_PERSONAL_DETAILS)
            || is_last_digits_of_card
    }

    /// Tells apart `customer_id` and `tax_number` (personal), `id` (bare), and `invoice_id`.
    fn kind_of_id(&self) -> FieldKind {
        const PERSONAL_NUMBERS: &[&str] = &["tax", "security", "sort", "insurance"];
        if is_person_role(self.qualifier) || PERSONAL_NUMBERS.contains(&self.qualifier) {
            return FieldKind::PersonalDetail;
        }
        if self.is_single_word() && matches!(self.last, "id" | "ids" | "uuid") {
            return FieldKind::BareId;
        }
        FieldKind::RecordId
    }
}

/// True for the words of `api_key` or `sms_code`, and not for those of `product_code`.
pub(crate) fn is_secret_key_or_code(qualifier: &str, last: &str) -> bool {
    match last {
        "key" => SECRET_KEY_QUALIFIERS.contains(&qualifier),
        "code" => SECRET_CODE_QUALIFIERS.contains(&qualifier),
        _ => false,
    }
}

fn without_plural_s(word: &str) -> &str {
    word.strip_suffix('s').unwrap_or(word)
}

fn is_person_role(word: &str) -> bool {
    PERSON_ROLES.contains(&without_plural_s(word))
}

/// What the words of a key say. Splitting a key is costly, and the same keys recur in every run.
#[derive(Clone, Copy)]
struct KeyTraits {
    refers_to_person: bool,
    refers_to_record: bool,
    is_shared_detail: bool,
    is_keyed_by_people: bool,
    has_common_word: bool,
}

impl KeyTraits {
    fn of(key: &str) -> Self {
        thread_local!(static CACHE: Memo<KeyTraits> = Memo::default());
        CACHE.with(|cache| cache.get(key, Self::of_uncached))
    }

    fn of_uncached(key: &str) -> Self {
        let words = name_words(key);
        let key = KeyWords::new(key, &words);
        let is_record_kind = |word: &Text| RECORD_KINDS.contains(&without_plural_s(word));
        let is_grouping = matches!(key.qualifier, "by" | "per");
        let is_plural = key.last.ends_with('s');
        Self {
            refers_to_person: words.iter().any(|word| is_person_role(word)),
            refers_to_record: words.iter().any(is_record_kind),
            is_shared_detail: key.has_any(SHARED_DETAILS),
            is_keyed_by_people: (is_grouping || is_plural) && is_person_role(key.last),
            has_common_word: key.has_any(COMMON_KEY_WORDS),
        }
    }
}

fn has_word_in(key: &str, list: &[&str]) -> bool {
    let words = name_words(key);
    words.iter().any(|word| list.contains(&word.as_str()))
}

/// True if a number under this key is a sum of money or a quantity. The key `value` does not count,
/// because it holds an amount only when it is nested in a field that does.
///
/// Files in the cold tier are verified with this function and with [`names_an_id`], so the results
/// of both are part of the stored format and must not change.
pub fn names_an_amount(key: &str) -> bool {
    FieldKind::as_stored(key) == FieldKind::Amount
}

/// True for keys such as `id` and `invoice_id`, but not for a person's id such as `customer_id`.
pub fn names_an_id(key: &str) -> bool {
    matches!(
        FieldKind::as_stored(key),
        FieldKind::RecordId | FieldKind::BareId
    )
}

/// True for three letters, such as `EUR`, under a key that has the word `currency`.
pub fn is_currency(key: &str, text: &str) -> bool {
    text.len() == 3
        && text.bytes().all(|byte| byte.is_ascii_alphabetic())
        && has_word_in(key, &["currency"])
}

/// True if a name has a word for a person, as the tool name `get_customer` does.
pub fn refers_to_person(name: &str) -> bool {
    KeyTraits::of(name).refers_to_person
}

/// True if a key has a word for a kind of record, as `order_number` does.
pub(crate) fn refers_to_record(key: &str) -> bool {
    KeyTraits::of(key).refers_to_record
}

/// True if a key ends with a kind of record, as `source_file` does.
pub(crate) fn names_a_record(key: &str) -> bool {
    entity_kind(key).is_some_and(|kind| RECORD_KINDS.contains(&without_plural_s(&kind)))
}

/// True for a key such as `city`, whose value is shared by too many people to identify any of them.
pub(crate) fn is_shared_detail(key: &str) -> bool {
    KeyTraits::of(key).is_shared_detail
}

/// True if the keys of a map under this key are people, as for `users` or `spend_by_customer`.
pub(crate) fn is_keyed_by_people(key: &str) -> bool {
    KeyTraits::of(key).is_keyed_by_people
}

/// True if a key has a word that programmers commonly use in keys. Such a key is part of a schema,
/// and is not data such as a user name.
pub(crate) fn is_common_key(key: &str) -> bool {
    FieldKind::of(key) != FieldKind::Plain || KeyTraits::of(key).has_common_word
}

/// True if a key holds the id of a person. `customer_id` does, and `email` does not.
pub(crate) fn is_person_id_key(key: &str) -> bool {
    entity_kind(key).is_some_and(|kind| is_person_role(&kind))
}

/// Returns the kind of thing that a key refers to, such as `invoice` for `latest_invoice_id`.
pub(crate) fn entity_kind(key: &str) -> Option<Text> {
    thread_local!(static CACHE: Memo<Option<Text>> = Memo::default());
    CACHE.with(|cache| cache.get(key, entity_kind_uncached))
}

fn entity_kind_uncached(key: &str) -> Option<Text> {
    let mut words = name_words(key).into_iter();
    let noun = words.rfind(|word| !IDS.contains(&word.as_str()))?;
    // `orders` becomes `order`. Removing the `s` would spoil words such as `address`, `status`,
    // `analysis` and `batches`, so a word with one of those endings is left as it is.
    if let Some(singular) = noun.strip_suffix('s')
        && singular.len() > 2
        && !singular.ends_with(['s', 'u', 'i', 'e'])
    {
        return Some(singular.into());
    }
    Some(noun)
}

#[cfg(test)]
mod tests {
    use super::FieldKind;

    /// `keys` is a list that is separated by whitespace.
    fn check(expected: FieldKind, keys: &str) {
        for key in keys.split_whitespace() {
            assert_eq!(FieldKind::of(key), expected, "{key}");
        }
    }

    #[test]
    fn credentials_are_known_in_other_languages() {
        check(
            FieldKind::Secret,
            "passwort Benutzerpasswort contraseña CONTRASEÑA contrasena contrasen\u{303}a
             nuevaContraseña mot_de_passe motDePasse MOTDEPASSE senha senha_atual hasło HASLO
             ŞİFRE Пароль 用户密码 パスワード 비밀번호 clé_api cleApi apiSchlüssel geheimzahl jeton
             mat_khau PGPASSWORD db_pass",
        );
        check(
            FieldKind::Plain,
            "resenha palabra_clave clave_producto cycle pass bypass",
        );
    }

    #[test]
    fn fields_are_classified_by_key() {
        check(
            FieldKind::Secret,
            "password X-Api-Key http.request.header.authorization client_secret",
        );
        check(
            FieldKind::TokenCount,
            "max_tokens llm.token_count.total time_to_first_token max_new_token",
        );
        check(
            FieldKind::Token,
            "token access_token card_token refresh_tokens tokenValue",
        );
        check(FieldKind::Name, "name firstName customer_name surname");
        check(
            FieldKind::PersonalDetail,
            "user_id kagent.user_id customerId account_number address1 zip date_of_birth last_four
             card_last4 wa_id kunden_id age age_years coordinates nhs_number insurance_number",
        );
        check(FieldKind::Person, "customer passengers userid");
        check(
            FieldKind::Amount,
            "amount amount_cents gift_card_balance token_amount amount_in_token amountIn value_wei",
        );
        check(FieldKind::RecordId, "invoice_id item_ids flight_number");
        check(FieldKind::BareId, "id");
        check(
            FieldKind::Plain,
            "status tool_name query idempotency_key age_days cache_age_ms",
        );
    }
}
