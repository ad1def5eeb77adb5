//! Reads the fields of JSON objects leniently.
//!
//! Converters write things that protobuf's JSON mapping allows and OTLP does not, so these are
//! accepted too: base64 ids, the names of enum values, and `snake_case` keys. A field that is null
//! counts as absent.
//!
//! The messages are not deserialised with serde, because its errors would quote the offending value.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde_json::Value as Json;
use serde_json::value::RawValue;
use untaken_codec::Rejection;
use untaken_codec::id_scan::decode_text_id;
use untaken_codec::proto::{Value, text_bytes};
use untaken_privacy::{big_int, repair_json};

use super::DecodeError;

/// Whether a key that was sent is `camel_case_key`, either exactly or in its `snake_case` spelling.
pub(crate) fn key_matches(sent_key: &str, camel_case_key: &str) -> bool {
    if sent_key == camel_case_key {
        return true;
    }
    // Underscores make the other spelling longer.
    if sent_key.len() <= camel_case_key.len() {
        return false;
    }
    let sent_letters = sent_key
        .bytes()
        .filter(|&byte| byte != b'_')
        .map(|byte| byte.to_ascii_lowercase());
    let expected_letters = camel_case_key.bytes().map(|byte| byte.to_ascii_lowercase());
    sent_letters.eq(expected_letters)
}

/// A JSON object whose values have not been parsed.
pub(crate) struct LazyObject<'a> {
    /// A null value is `None`.
    fields: BTreeMap<String, Option<&'a RawValue>>,
}

impl<'a> LazyObject<'a> {
    /// Returns `None` if the JSON is not an object.
    pub(crate) fn new(json: &'a RawValue) -> Option<Self> {
        Self::parse(json.get())
    }

    /// Returns `None` if the text is not one valid JSON object.
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let fields = serde_json::from_str(text).ok()?;
        Some(Self { fields })
    }

    pub(crate) fn get(&self, key: &str) -> Option<&'a RawValue> {
        for (sent_key, &value) in &self.fields {
            if key_matches(sent_key, key) {
                return value;
            }
        }
        None
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        self.fields.keys().map(String::as_str)
    }

    /// The field's value, if it is a string that has no escapes.
    pub(crate) fn text(&self, key: &str) -> Option<&'a str> {
        serde_json::from_str(self.get(key)?.get()).ok()
    }

    /// Returns the items of the array under the first of `keys` that is present, or no items if
    /// none is present.
    pub(crate) fn array(&self, keys: &[&'static str]) -> Result<Vec<&'a RawValue>, DecodeError> {
        for &key in keys {
            if let Some(json) = self.get(key) {
                return serde_json::from_str(json.get()).map_err(|_| DecodeError::NotAnArray(key));
            }
        }
        Ok(Vec::new())
    }
}

/// Parses JSON whose syntax has already been checked. It can still fail because of its depth or
/// because a number is out of range.
pub(crate) fn parse_json(text: &str) -> Result<Json, Rejection> {
    if let Ok(json) = serde_json::from_str(text) {
        return Ok(json);
    }
    serde_json::from_str(&repair_json(text)).map_err(|error| {
        // serde_json keeps the code of its errors private, so only the text can tell them apart.
        if error.to_string().starts_with("recursion limit") {
            Rejection::TooDeep
        } else {
            Rejection::Malformed
        }
    })
}

/// Converts ordinary JSON to an attribute's value. An array or an object becomes JSON text.
pub(crate) fn plain_value(json: &Json) -> Option<Value> {
    match json {
        Json::Null => None,
        Json::Bool(boolean) => Some(Value::Boolean(*boolean)),
        Json::Number(number) => match number.as_i64() {
            Some(integer) => Some(Value::Integer(integer)),
            None => number.as_f64().map(Value::Float),
        },
        Json::String(string) => {
            // An integer of more than 64 bits is held as a marked string, and is stored as digits.
            let text = big_int::digits(json).unwrap_or(string);
            Some(Value::Text(text_bytes(text)))
        }
        Json::Array(_) | Json::Object(_) => Some(Value::Text(big_int::to_string(json).into())),
    }
}

/// Returns the value of a field, or `None` if it is absent or if `object` is not an object.
pub(crate) fn field<'a>(object: &'a Json, key: &str) -> Option<&'a Json> {
    for (sent_key, value) in object.as_object()? {
        if key_matches(sent_key, key) && !value.is_null() {
            return Some(value);
        }
    }
    None
}

/// Converts each item of an array. An absent field is an empty array.
pub(crate) fn list_field<T>(
    object: &Json,
    key: &'static str,
    convert: impl FnMut(&Json) -> Result<T, Rejection>,
) -> Result<Vec<T>, Rejection> {
    match field(object, key) {
        None => Ok(Vec::new()),
        Some(Json::Array(items)) => items.iter().map(convert).collect(),
        Some(_) => Err(Rejection::WrongType(key)),
    }
}

/// An absent field is an empty string.
pub(crate) fn string_field(object: &Json, key: &'static str) -> Result<Bytes, Rejection> {
    match field(object, key) {
        None => Ok(Bytes::new()),
        Some(Json::String(text)) => Ok(text_bytes(text)),
        Some(_) => Err(Rejection::WrongType(key)),
    }
}

/// Reads a whole number that must fit in `N`. An absent field is zero.
pub(crate) fn number_field<N: TryFrom<i128> + Default>(
    object: &Json,
    key: &'static str,
) -> Result<N, Rejection> {
    let Some(json) = field(object, key) else {
        return Ok(N::default());
    };
    let number = match unsigned_integer(json) {
        Some(unsigned) => i128::from(unsigned),
        None => i128::from(integer(json).ok_or(Rejection::WrongType(key))?),
    };
    N::try_from(number).map_err(|_| Rejection::WrongType(key))
}

/// Reads an enum from its number or from its name. A name's index in `names` is its number, and it
/// may be sent with a prefix, as in `SPAN_KIND_SERVER`. An absent field or an unknown name is zero.
pub(crate) fn enum_field(object: &Json, key: &str, names: &[&str]) -> i32 {
    let Some(json) = field(object, key) else {
        return 0;
    };
    if let Some(number) = integer(json) {
        return number as i32;
    }
    let Some(sent_name) = json.as_str() else {
        return 0;
    };
    let sent_name = sent_name.to_ascii_uppercase();
    let index = names.iter().position(|name| sent_name.ends_with(name));
    index.unwrap_or(0) as i32
}

/// Reads an id in hex or in base64. An absent field is an empty id, and anything else is `None`.
/// The id's length is checked later, when its record is validated.
pub(super) fn id_field(object: &Json, key: &str) -> Option<Bytes> {
    match field(object, key) {
        None => Some(Bytes::new()),
        Some(Json::String(text)) => decode_text_id(text).map(Bytes::from),
        Some(_) => None,
    }
}

/// Reads an integer from a number or from a string. A float counts if it has no fraction.
pub(super) fn integer(json: &Json) -> Option<i64> {
    let exact = match json {
        Json::String(text) => text.parse().ok(),
        _ => json.as_i64(),
    };
    if exact.is_some() {
        return exact;
    }
    let float = float(json)?;
    let is_integer = float.fract() == 0.0 && float.abs() < i64::MAX as f64;
    is_integer.then_some(float as i64)
}

/// Reads a float from a number or from a string.
pub(super) fn float(json: &Json) -> Option<f64> {
    match json {
        Json::String(text) => text.parse().ok(),
        _ => json.as_f64(),
    }
}

fn unsigned_integer(json: &Json) -> Option<u64> {
    match json {
        Json::String(text) => text.parse().ok(),
        _ => json.as_u64(),
    }
}
