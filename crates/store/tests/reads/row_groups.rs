//! Segments whose tables are too large for one row group.

use std::fs::{self, File};

use parquet::file::metadata::ParquetMetaDataReader;
use untaken_store::ScanOptions;
use untaken_testkit::spans::calls;

use crate::test_store::{TestStore, run_id};

#[test]
fn runs_read_the_same_from_several_row_groups_as_before_they_settled() {
    let store = TestStore::new();
    let tools = ["get_order", "issue_refund", "send_email!"].repeat(40);
    for number in 1..100 {
        store.append(&calls(number, &tools[number as usize % 7..]));
    }
    let unsettled = store.read_runs(1..100);
    store.settle();

    let mut segments = fs::read_dir(store.folder.path().join("hot")).unwrap();
    let segment = segments.next().unwrap().unwrap().path();
    let actions = File::open(segment.join("actions.parquet")).unwrap();
    let footer = ParquetMetaDataReader::new().parse_and_finish(&actions);
    assert!(footer.unwrap().num_row_groups() > 1);

    let run_ids = Vec::from_iter((1..100).map(run_id));
    let together = store.store.engine.read_runs(&store.tenant, &run_ids);
    assert_eq!(together.unwrap(), unsettled);
    assert_eq!(store.read_runs(1..100), unsettled);
    assert_eq!(store.scan(&ScanOptions::default()), unsettled);
}
