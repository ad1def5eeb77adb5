//! Finds street addresses in free text.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::pattern::constant_regex;

const STREET_PATTERNS: [&str; 5] = [
    // A house number and a capitalised name: `14 Elm Street`, `350 5th Ave`.
    r"(?-u:\b)[0-9]{1,5}[A-Za-z]?,? (?:(?:\p{Lu}[\p{L}'.-]*|[0-9]+(?:st|nd|rd|th)) ){1,3}(?:Street|St|Avenue|Ave|Road|Rd|Drive|Dr|Lane|Ln|Boulevard|Blvd|Way|Court|Ct|Place|Pl|Terrace|Square|Highway|Hwy|Parkway|Circle|Close|Crescent|Gardens|Row)(?-u:\b)",
    // The same in any case, but only with the least ambiguous endings: `14 elm street`.
    r"(?i-u:\b[0-9]{1,5}[a-z]? (?:[a-z]+ ){1,2}(?:street|avenue|road|boulevard)\b)",
    // A street with no house number: `Elm Street`.
    r"\p{Lu}\p{Ll}+ (?:Street|Avenue|Road|Boulevard|Lane)(?-u:\b)",
    // German, Dutch and Scandinavian streets: `Hauptstraße 12`.
    r"\p{Lu}[\p{L}-]+ ?(?i:straße|strasse|str\.|weg|gasse|platz|allee|straat|laan|gatan|vej) [0-9]{1,4}[a-z]?",
    // French, Spanish, Portuguese and Italian streets: `12 rue de Rivoli`, `Calle Mayor 5`.
    r"(?:[0-9]{1,4},? )?(?-u:\b)(?:[Rr]ue|Calle|Avenida|Rua|Piazza|Viale|Corso) (?:(?:de|du|des|la|del|da|do|di) )*\p{Lu}\p{L}+(?: \p{Lu}\p{L}+)*(?:,? [0-9]{1,4})?",
];

/// An optional ending such as `, Suite 426`.
const APARTMENT_PATTERN: &str = r"(?:,? (?:Suite|Apt\.?|Apartment|Unit|Flat) #?[0-9A-Za-z]+)?";

static STREET: LazyLock<Regex> = LazyLock::new(|| {
    let any_street = STREET_PATTERNS.join("|");
    constant_regex(&format!("(?:{any_street}){APARTMENT_PATTERN}"))
});

/// Returns the range of bytes of each street address in `text`.
pub(crate) fn find_streets(text: &str) -> impl Iterator<Item = Range<usize>> {
    STREET.find_iter(text).map(|street| street.range())
}
