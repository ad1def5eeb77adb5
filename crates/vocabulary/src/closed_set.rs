//! The trait and the macro for enums that have a fixed set of spellings.

/// An enum whose values have fixed spellings on the wire and in SQL.
pub trait ClosedSet: Copy + 'static {
    /// Every value, in the order that the documentation lists them.
    const ALL: &'static [Self];

    /// The spellings of the values, in the same order as [`Self::ALL`].
    const NAMES: &'static [&'static str];

    /// Returns the value's spelling.
    fn as_str(self) -> &'static str;

    /// Returns the value that has this spelling.
    fn parse(text: &str) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|value| value.as_str() == text)
    }
}

/// Declares an enum that implements [`ClosedSet`], `Display` and serde's traits. Each value is
/// written as `Variant = "spelling",`.
#[doc(hidden)]
#[macro_export]
macro_rules! closed_set {
    (
        $(#[$meta:meta])*
        $name:ident {
            $($(#[$value_meta:meta])* $value:ident = $text:literal,)+
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$value_meta])* #[serde(rename = $text)] $value,)+
        }

        impl $crate::ClosedSet for $name {
            const ALL: &'static [Self] = &[$(Self::$value),+];
            const NAMES: &'static [&'static str] = &[$($text),+];

            fn as_str(self) -> &'static str {
                match self {
                    $(Self::$value => $text,)+
                }
            }
        }

        $crate::closed_set_schema!($name);

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad($crate::ClosedSet::as_str(*self))
            }
        }
    };
}

/// Implements `JsonSchema` for a closed set. This is a separate macro so that the `cfg` tests this
/// crate's features, and not those of the crate that calls `closed_set!`.
#[cfg(feature = "schemars")]
#[doc(hidden)]
#[macro_export]
macro_rules! closed_set_schema {
    ($name:ident) => {
        impl $crate::schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema(_: &mut $crate::schemars::SchemaGenerator) -> $crate::schemars::Schema {
                $crate::schemars::json_schema!({
                    "type": "string",
                    "enum": <Self as $crate::ClosedSet>::NAMES,
                })
            }
        }
    };
}

#[cfg(not(feature = "schemars"))]
#[doc(hidden)]
#[macro_export]
macro_rules! closed_set_schema {
    ($name:ident) => {};
}
