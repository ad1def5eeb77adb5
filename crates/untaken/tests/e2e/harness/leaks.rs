//! Checks that a secret cannot be read from a store without its key.

use std::path::Path;

use arrow::array::RecordBatch;
use arrow::util::pretty::pretty_format_batches;
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::files::files_under;
use super::folder::Folder;
use super::queries::OF_SETTLING;

const PARQUET_MAGIC: &[u8] = b"PAR1";
const ZSTD_MAGIC: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];

/// How much of the text on each side of a leaked secret a failure shows.
const CONTEXT_BYTES: usize = 80;

/// All that can be read without opening the payloads, in lower case: the files in the data folder,
/// the server's log and, if `with_tables` is set, every row that SQL returns.
pub(crate) fn everything(folder: &Folder, with_tables: bool) -> String {
    let mut text = String::new();
    for file in files_under(&folder.path("data")) {
        text += &readable_text(&file);
    }
    if with_tables {
        text.extend(folder.dump());
        for table in OF_SETTLING {
            text.extend(folder.rows(&format!("SELECT * FROM {table}")));
        }
    }
    text += &readable_text(&folder.path("server.log"));
    text.to_lowercase()
}

/// Asserts that the text holds none of the secrets, whatever the case of either.
#[track_caller]
pub(crate) fn assert_hidden(everything: &str, secrets: &[&str]) {
    let everything = everything.to_lowercase();
    for secret in secrets {
        if let Some(offset) = everything.find(&secret.to_lowercase()) {
            let start = everything.floor_char_boundary(offset.saturating_sub(CONTEXT_BYTES));
            let end = everything.ceil_char_boundary(offset + CONTEXT_BYTES);
            panic!("{secret} is readable in {:?}", &everything[start..end]);
        }
    }
}

/// A file's bytes as text, followed by whatever is encoded or compressed in them.
fn readable_text(file: &Path) -> String {
    // There may be no log, and a running server may have deleted a file since it was listed.
    let Ok(bytes) = std::fs::read(file) else {
        return String::new();
    };
    let mut text = String::from_utf8_lossy(&bytes).into_owned();

    // A server that is killed may leave half a file.
    let is_parquet = file
        .extension()
        .is_some_and(|extension| extension == "parquet");
    if is_parquet && bytes.ends_with(PARQUET_MAGIC) {
        text += &format_parquet(&bytes);
    }
    text + &decompress_zstd_frames(&bytes)
}

fn format_parquet(bytes: &[u8]) -> String {
    let builder = ParquetRecordBatchReaderBuilder::try_new(Bytes::copy_from_slice(bytes)).unwrap();
    let batches: Vec<RecordBatch> = builder.build().unwrap().map(Result::unwrap).collect();
    pretty_format_batches(&batches).unwrap().to_string()
}

/// Decompresses each zstd frame, wherever in the bytes it starts.
fn decompress_zstd_frames(bytes: &[u8]) -> String {
    let mut text = String::new();
    for start in 0..bytes.len() {
        let rest = &bytes[start..];
        if rest.starts_with(ZSTD_MAGIC) {
            let frame = zstd::Decoder::with_buffer(rest).unwrap().single_frame();
            // The magic number can occur by chance, and then nothing decompresses.
            let content = untaken_ingest::read_capped(frame, 1 << 30).unwrap_or_default();
            text += &String::from_utf8_lossy(&content);
        }
    }
    text
}

#[test]
#[should_panic(expected = "is readable in")]
fn a_secret_in_another_case_is_not_hidden() {
    assert_hidden("Sent to ADA@example.com", &["ada@EXAMPLE.com"]);
}
