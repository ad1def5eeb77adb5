//! The columns of a file of notes, and how a header names them.

use super::NoteFileError;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Column {
    Run,
    Session,
    Step,
    Name,
    Label,
    Score,
    Text,
}

const COLUMNS: [Column; 7] = [
    Column::Run,
    Column::Session,
    Column::Step,
    Column::Name,
    Column::Label,
    Column::Score,
    Column::Text,
];

impl Column {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Session => "session",
            Self::Step => "step",
            Self::Name => "name",
            Self::Label => "label",
            Self::Score => "score",
            Self::Text => "text",
        }
    }

    /// What our own tables call the column, without the underscore. It counts if the file has no
    /// column of the usual name.
    fn other_name(self) -> Option<&'static str> {
        match self {
            Self::Run => Some("runid"),
            Self::Session => Some("sessionid"),
            Self::Step => Some("spanid"),
            Self::Name | Self::Label | Self::Score | Self::Text => None,
        }
    }
}

/// Where each column is in a row.
pub(super) struct Header(Vec<HeaderColumn>);

struct HeaderColumn {
    column: Column,
    index: usize,
}

impl Header {
    /// Ignores case, spaces and punctuation in the titles, and any title that it does not know.
    pub(super) fn new<'t>(titles: impl Iterator<Item = &'t str>) -> Result<Self, NoteFileError> {
        let titles: Vec<String> = titles.map(plain_title).collect();
        let position = |name: &str| titles.iter().position(|title| title == name);

        let mut columns = Vec::new();
        for column in COLUMNS {
            let Some(index) = position(column.name()).or_else(|| position(column.other_name()?))
            else {
                continue;
            };
            if titles[index + 1..].contains(&titles[index]) {
                return Err(NoteFileError::RepeatedColumn(column.name()));
            }
            columns.push(HeaderColumn { column, index });
        }
        Ok(Self(columns))
    }

    pub(super) fn names_a_run(&self) -> bool {
        self.has_any(&[Column::Run, Column::Session])
    }

    pub(super) fn has_content(&self) -> bool {
        self.has_any(&[Column::Label, Column::Score, Column::Text])
    }

    fn has_any(&self, wanted: &[Column]) -> bool {
        self.0.iter().any(|found| wanted.contains(&found.column))
    }

    /// Builds a row from the cell that `cell_at` gives for each column and its index.
    pub(super) fn pick_cells(
        &self,
        mut cell_at: impl FnMut(Column, usize) -> Result<String, NoteFileError>,
    ) -> Result<Cells, NoteFileError> {
        let mut cells = Cells::default();
        for &HeaderColumn { column, index } in &self.0 {
            let cell = cell_at(column, index)?;
            let cell = cell.trim_matches(is_invisible);
            if !cell.is_empty() {
                cells.0[column as usize] = Some(cell.to_owned());
            }
        }
        Ok(cells)
    }
}

fn plain_title(title: &str) -> String {
    let letters = title.chars().filter(|letter| letter.is_alphanumeric());
    letters.flat_map(char::to_lowercase).collect()
}

/// Text that is pasted from a page often brings a space of no width with it.
fn is_invisible(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{200b}' | '\u{feff}')
}

/// The cells of one row, trimmed. A blank cell is `None`.
#[derive(Default)]
pub(super) struct Cells([Option<String>; COLUMNS.len()]);

impl Cells {
    pub(super) fn get(&self, column: Column) -> Option<&str> {
        self.0[column as usize].as_deref()
    }

    pub(super) fn take(&mut self, column: Column) -> Option<String> {
        self.0[column as usize].take()
    }
}
