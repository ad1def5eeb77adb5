//! Works out what was typed into the one search box: an id, a record, a whole value or words.

use untaken_model::RunId;
use untaken_pages::QueryParams;
use untaken_reports::RunFilter;
use untaken_service::{Failure, FindRun, ListRuns, Service};
use untaken_store::Scope;
use untaken_wording::lists::describe_ignored_kind;

use crate::web::form::parse_fields;

/// Anything shorter is more likely an order's number than the start of an id.
const MIN_ID_PREFIX_LENGTH: usize = 8;

/// The page's own fields, besides those of a text search. All others are those of a [`RunFilter`].
const PAGE_FIELDS: [&str; 4] = ["q", "page", "live", "view"];

/// The filter that a list's fields stand for.
pub(in crate::web) struct Lookup {
    pub(in crate::web) filter: RunFilter,
    /// Says how the search was read, if that was not as it was typed.
    pub(super) remark: Option<String>,
    /// No reading of the search finds a run.
    found_nothing: bool,
}

impl Lookup {
    fn of(filter: RunFilter) -> Self {
        Self {
            filter,
            remark: None,
            found_nothing: false,
        }
    }
}

/// The one run whose id starts with `search`, if there is one.
pub(super) async fn run_with_id(service: &Service, search: &str) -> Option<RunId> {
    if search.trim().len() < MIN_ID_PREFIX_LENGTH {
        return None;
    }
    let id = search.parse().ok()?;
    service.execute(FindRun { id }).await.ok()
}

/// The search is read as the first of its readings that finds a run.
pub(in crate::web) async fn look_up(
    service: &Service,
    fields: &QueryParams,
) -> Result<Lookup, Failure> {
    let mut filter_fields = fields.without_text_search();
    for name in PAGE_FIELDS {
        filter_fields = filter_fields.without(name);
    }
    let filter: RunFilter = parse_fields(&filter_fields)?;
    let Some(search) = fields.get("q").map(str::trim) else {
        return Ok(Lookup::of(filter));
    };

    let readings = readings(&filter, search);
    for reading in &readings {
        if matches_any_run(service, reading).await? {
            return Ok(Lookup::of(reading.clone()));
        }
    }
    for reading in &readings {
        if let Some(any_kind) = reading.without_record_kind()
            && matches_any_run(service, &any_kind).await?
        {
            return Ok(Lookup {
                remark: Some(describe_ignored_kind(reading)),
                ..Lookup::of(any_kind)
            });
        }
    }
    Ok(Lookup {
        found_nothing: true,
        ..Lookup::of(by_value(&filter, search))
    })
}

/// The words to look for in the text instead, if the visitor may. Plain words go there even if they
/// are some run's whole value, since other runs may have them in a sentence.
pub(super) fn wants_text_search<'f>(
    service: &Service,
    fields: &'f QueryParams,
    lookup: &Lookup,
) -> Option<&'f str> {
    let search = fields.get("q")?.trim();
    // Such a list is asked for again and again, or is not one of runs.
    let keeps_to_values = fields.get("live").is_some() || fields.get("view").is_some();
    if keeps_to_values || !service.caller().allows(Scope::Raw) {
        return None;
    }
    let is_identifier_mark = |letter: char| letter.is_ascii_digit() || "@:_".contains(letter);
    let is_plain_words = !search.contains(is_identifier_mark);
    let has_word = search.contains(|letter: char| letter != '"' && !letter.is_whitespace());
    (has_word && (lookup.found_nothing || is_plain_words)).then_some(search)
}

fn by_value(filter: &RunFilter, search: &str) -> RunFilter {
    RunFilter {
        find: Some(search.to_owned()),
        ..filter.clone()
    }
}

/// As a value, as an entity, and as a part of a trace's or a run's id.
fn readings(filter: &RunFilter, search: &str) -> Vec<RunFilter> {
    let by_entity = RunFilter {
        entity: Some(search.to_owned()),
        ..filter.clone()
    };
    // An entity is written as `kind:id`.
    let mut readings = if search.contains(':') {
        vec![by_entity, by_value(filter, search)]
    } else {
        vec![by_value(filter, search), by_entity]
    };

    let is_in_id = |letter: char| letter.is_ascii_hexdigit() || letter == '…';
    if search.len() >= MIN_ID_PREFIX_LENGTH && search.chars().all(is_in_id) {
        readings.push(RunFilter {
            trace: Some(search.to_owned()),
            ..filter.clone()
        });
        readings.push(RunFilter {
            id: Some(search.to_lowercase()),
            ..filter.clone()
        });
    }
    readings
}

async fn matches_any_run(service: &Service, filter: &RunFilter) -> Result<bool, Failure> {
    let first_only = RunFilter {
        limit: Some(1),
        offset: None,
        ..filter.clone()
    };
    let runs = service.execute(ListRuns(first_only)).await?;
    Ok(!runs.is_empty())
}
