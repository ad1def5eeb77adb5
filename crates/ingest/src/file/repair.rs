//! Mends the `NaN` and `Infinity` that Python writes into indented JSON, as the text is streamed.

use std::io::{self, BufRead, Cursor, Read};

use untaken_privacy::repair_json;

use super::lines::read_line_up_to;

/// A longer line is passed on in pieces, unchanged.
const MAX_LINE_BYTES: usize = 64 << 10;

/// In indented JSON a number ends its line, and no string goes on past the end of one.
pub(super) struct RepairedLines<R> {
    text: R,
    line: Cursor<Vec<u8>>,
    is_at_line_start: bool,
}

impl<R: BufRead> RepairedLines<R> {
    pub(super) fn new(text: R) -> Self {
        Self {
            text,
            line: Cursor::default(),
            is_at_line_start: true,
        }
    }

    fn read_next_line(&mut self) -> io::Result<()> {
        self.line.set_position(0);
        let line = self.line.get_mut();
        read_line_up_to(&mut self.text, MAX_LINE_BYTES, line)?;

        let is_whole = self.is_at_line_start && line.ends_with(b"\n");
        self.is_at_line_start = line.ends_with(b"\n");
        let content = line.trim_ascii_end();
        let value = content.strip_suffix(b",").unwrap_or(content);
        if is_whole && (value.ends_with(b"NaN") || value.ends_with(b"Infinity")) {
            *line = repair_json(&String::from_utf8_lossy(line))
                .as_bytes()
                .to_vec();
        }
        Ok(())
    }
}

impl<R: BufRead> Read for RepairedLines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line.position() == self.line.get_ref().len() as u64 {
            self.read_next_line()?;
        }
        self.line.read(buffer)
    }
}
