//! What a tool gives an assistant: plain text, of a bounded size.

use untaken_wording::number;

pub(super) const MAX_BYTES: usize = 24_000;

/// An error is a result too, which the assistant can act on.
pub(super) type Answer = Result<String, String>;

/// The whole lines that fit. A tool that takes a `from_line` gives it, and its answer says where to go on.
pub(super) fn bounded(printed: &[u8], from_line: Option<usize>) -> String {
    let text = anstream::adapter::strip_str(&String::from_utf8_lossy(printed)).to_string();
    let (mut answer, all) = (String::new(), text.lines().count());
    for (line, at) in text
        .lines()
        .zip(1..)
        .skip_while(|&(_, at)| Some(at) < from_line)
    {
        if answer.len() + line.len() >= MAX_BYTES && !answer.is_empty() {
            let way_on = from_line.map_or("Ask for less.".into(), |_| {
                format!("Pass from_line {at} for more.")
            });
            return format!(
                "{answer}Cut at the limit, after line {} of {}. {way_on}",
                number(at - 1),
                number(all)
            );
        }
        let kept = &line[..line.floor_char_boundary(MAX_BYTES)];
        answer.extend([
            kept,
            if kept.len() < line.len() {
                "…\n"
            } else {
                "\n"
            },
        ]);
    }
    answer
}
