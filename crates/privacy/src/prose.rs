//! Finds people's names, street addresses and birth dates in free text.

mod birth_dates;
mod full_names;
mod names;
mod streets;

use std::ops::Range;

pub(crate) use self::birth_dates::find_birth_dates;
pub(crate) use self::full_names::{find_full_names, find_known_full_names};
pub(crate) use self::names::{find_capitalised_words, find_introduced_people, find_names};
pub(crate) use self::streets::find_streets;

/// Finds what is surely a person in a name from code. The ranges of bytes are in order, and do not
/// overlap.
pub fn find_people_in_name(text: &str) -> Vec<Range<usize>> {
    let mut people = find_introduced_people(text);
    people.extend(find_known_full_names(text));
    people.sort_by_key(|span| span.start);
    people.dedup_by(|later, earlier| {
        let overlaps = later.start < earlier.end;
        if overlaps {
            earlier.end = earlier.end.max(later.end);
        }
        overlaps
    });
    people
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the personal details in `text`, joined by `|`. The developer's product is `Zendra`.
    fn personal_details(text: &str) -> String {
        let mut spans: Vec<_> = find_streets(text).collect();
        spans.extend(find_birth_dates(text));
        for name in find_names(text, |word| word == "Zendra") {
            spans.push(name.span);
        }
        spans.sort_by_key(|span| span.start);
        spans.dedup_by(|later, earlier| later.end <= earlier.end);
        let details: Vec<_> = spans.into_iter().map(|span| &text[span]).collect();
        details.join("|")
    }

    #[test]
    fn names_streets_and_birth_dates_are_found() {
        let cases = [
            (
                "I'm Margarethe Oyelaran, 14 Elm Street, born 2 March 1984",
                "Margarethe Oyelaran|14 Elm Street|2 March 1984",
            ),
            (
                "Mark Oyelaran asked; refunded to Grace, told Mr. Baker",
                "Mark Oyelaran|Grace|Baker",
            ),
            (
                "Ticket for MARGARETHE OYELARAN and Siobhán McAllister",
                "MARGARETHE OYELARAN|Siobhán McAllister",
            ),
            (
                "Ships to 901 Pine Lane, Suite 426; DOB: 2015-04-05",
                "901 Pine Lane, Suite 426|2015-04-05",
            ),
            (
                "ship to Hauptstraße 12, it is 03/02/1984",
                "Hauptstraße 12|03/02/1984",
            ),
        ];
        for (text, expected) in cases {
            assert_eq!(personal_details(text), expected);
        }
    }

    #[test]
    fn ordinary_wording_has_no_personal_details() {
        let texts = [
            "Matched on VAT number",
            "Will retry in May. Mark as paid; Price Match applies",
            "Cancelled UHDAHF on 2026-05-17, as Zendra's Basic Economy rules allow",
            "Reviewing unshipped orders. Retried ChatOpenAI after a ValueError",
        ];
        for text in texts {
            assert_eq!(personal_details(text), "", "{text}");
        }
    }
}
