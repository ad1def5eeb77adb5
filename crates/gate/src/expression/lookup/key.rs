//! One side of an equality, in a form that a hash table can look up.

use cel::Value;
use untaken_privacy::described_size;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Null,
    Boolean(bool),
    Integer(i128),
    /// The bits of a float that is not whole.
    Float(u64),
    /// A number that is neither of those. See [`crate::numbers`].
    Digits(Vec<u8>),
    Text(String),
    /// Any text of this size, or any summary of one. Only an outline has these.
    TextOfSize(usize),
    List(Vec<Key>),
    /// Sorted by name.
    Map(Vec<(String, Key)>),
}

impl Key {
    /// Two values are equal in CEL if and only if their keys are. `None` for a value of which that
    /// cannot be promised, such as a NaN.
    pub(super) fn of(value: &Value) -> Option<Self> {
        Some(match value {
            Value::Null => Self::Null,
            Value::Bool(boolean) => Self::Boolean(*boolean),
            Value::Int(integer) => Self::Integer((*integer).into()),
            Value::UInt(integer) => Self::Integer((*integer).into()),
            Value::Float(float) if float.is_finite() && float.fract() != 0.0 => {
                Self::Float(float.to_bits())
            }
            Value::Bytes(digits) => Self::Digits(digits.to_vec()),
            Value::String(text) => Self::Text(text.to_string()),
            Value::List(items) => Self::List(items.iter().map(Self::of).collect::<Option<_>>()?),
            Value::Map(map) => {
                let mut fields = Vec::new();
                for (name, field) in map.map.iter() {
                    fields.push((name.to_string(), Self::of(field)?));
                }
                fields.sort_unstable_by(|left, right| left.0.cmp(&right.0));
                Self::Map(fields)
            }
            _ => return None,
        })
    }

    /// The key with each text reduced to its size. Values whose outlines differ are unequal,
    /// whatever their summaries stand for.
    pub(super) fn outline(&self) -> Self {
        match self {
            Self::Text(text) => Self::TextOfSize(described_size(text).unwrap_or(text.len())),
            Self::List(items) => Self::List(items.iter().map(Self::outline).collect()),
            Self::Map(fields) => {
                let outlines = fields
                    .iter()
                    .map(|(name, field)| (name.clone(), field.outline()));
                Self::Map(outlines.collect())
            }
            _ => self.clone(),
        }
    }

    /// Numbers the texts in the key, and returns the numbers of those that describe another text.
    /// Between keys that have the same ones, a summary is only ever compared with a summary.
    pub(super) fn summary_places(&self) -> Vec<usize> {
        let mut texts = Vec::new();
        self.collect_texts(&mut texts);
        (0..texts.len())
            .filter(|&place| described_size(texts[place]).is_some())
            .collect()
    }

    fn collect_texts<'a>(&'a self, texts: &mut Vec<&'a str>) {
        match self {
            Self::Text(text) => texts.push(text),
            Self::List(items) => {
                for item in items {
                    item.collect_texts(texts);
                }
            }
            Self::Map(fields) => {
                for (_, field) in fields {
                    field.collect_texts(texts);
                }
            }
            _ => {}
        }
    }
}
