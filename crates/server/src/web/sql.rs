//! The page that runs a visitor's own SQL, and its download as CSV.

use axum::http::header;
use axum::response::IntoResponse;
use axum::{Extension, Form};
use untaken_pages::sql;
use untaken_reports::{Sheet, SheetLimit};
use untaken_service::{Failure, FailureKind, SqlSheet};

use super::PageResult;
use super::form::FormResult;
use super::visitor::{Visitor, attachment_header};

const PAGE_LIMIT: SheetLimit = SheetLimit {
    rows: 1000,
    bytes: 2 << 20,
};
const CSV_LIMIT: SheetLimit = SheetLimit {
    rows: 100_000,
    bytes: 64 << 20,
};

/// Tells a spreadsheet that the file is UTF-8.
const BYTE_ORDER_MARK: &str = "\u{feff}";

pub(super) async fn page(Extension(visitor): Extension<Visitor>, form: FormResult) -> PageResult {
    let Form(fields) = form?;
    let Some(statement) = fields.get("q").map(String::from) else {
        return visitor.render(|_viewer| sql::start_page()).await;
    };

    let request = SqlSheet {
        sql: statement.clone(),
        limit: PAGE_LIMIT,
    };
    let result = visitor.service.execute(request).await;
    visitor
        .render_result(result, move |result| sql::result_page(&statement, result))
        .await
}

/// A file cannot say that it was truncated, so a result that is over the limit is refused.
pub(super) async fn export_csv(
    Extension(visitor): Extension<Visitor>,
    form: FormResult,
) -> PageResult {
    let Form(fields) = form?;
    let request = SqlSheet {
        sql: fields.get("q").unwrap_or_default().into(),
        limit: CSV_LIMIT,
    };
    let sheet = visitor.service.execute(request).await?;
    if sheet.is_truncated {
        let message = "the answer is over 100,000 rows or 64 MiB; `untaken sql --format csv` gives any number";
        return Err(Failure::new(FailureKind::TooLarge, message).into());
    }

    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8".into()),
        attachment_header("untaken.csv"),
    ];
    Ok((headers, to_csv(sheet)?).into_response())
}

fn to_csv(mut sheet: Sheet) -> Result<Vec<u8>, Failure> {
    let mut writer = csv::Writer::from_writer(Vec::from(BYTE_ORDER_MARK));
    writer
        .write_record(sheet.spreadsheet_header())
        .map_err(Failure::invalid)?;
    for row in sheet.drain_spreadsheet_rows() {
        writer.write_record(row).map_err(Failure::invalid)?;
    }
    writer.into_inner().map_err(Failure::invalid)
}
