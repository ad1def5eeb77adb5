//! Recognises ISO 8601 dates, whose digits would otherwise be mistaken for an id or a phone number.

/// The most bytes that may follow the date, which is enough for a time and an offset from UTC.
const MAX_TIME_BYTES: usize = 22;
const TIME_CHARACTERS: &[u8] = b"0123456789T :.+-Z";

/// True if the text has the shape of `2024-05-17` or `2024-05-17T10:00:00Z`.
///
/// In the date, this checks only the two dashes and the first digit of the year, month and day.
pub(crate) fn is_iso_date(text: &str) -> bool {
    let Some((date, time)) = text.as_bytes().split_first_chunk::<10>() else {
        return false;
    };
    let has_date_shape = matches!(date[0], b'1' | b'2')
        && date[4] == b'-'
        && matches!(date[5], b'0' | b'1')
        && date[7] == b'-'
        && matches!(date[8], b'0'..=b'3');
    has_date_shape
        && time.len() <= MAX_TIME_BYTES
        && time.iter().all(|byte| TIME_CHARACTERS.contains(byte))
}

/// Returns the year if the text is an ISO date, with a digit in every place that needs one.
pub(crate) fn year_of_iso_date(text: &str) -> Option<u32> {
    let is_exact = is_iso_date(text)
        && [6, 9]
            .iter()
            .all(|&index| text.as_bytes()[index].is_ascii_digit())
        && matches!(text.as_bytes().get(10), None | Some(b'T' | b' '));
    if !is_exact {
        return None;
    }
    text[..4].parse().ok()
}
