//! Opens a fleet's catalog and buckets, and makes sure that they belong together.

use std::path::Path;

use crate::archive::Extent;
use crate::catalog::postgres::Postgres;
use crate::catalog::{self, Catalog, exists};
use crate::error::{Error, Result};
use crate::fleet::Fleet;
use crate::objects::Objects;

/// The setting, and the object in each part's folder, that holds the fleet's random id.
pub(crate) const ID: &str = "fleet";

/// `folder` is the node's own. Here, and not later, a service that refuses is the configuration's fault.
pub(crate) fn join(folder: &Path, fleet: &Fleet) -> Result<(Catalog, Objects)> {
    let open = || {
        let objects = Objects::of_fleet(folder, fleet)?;
        let catalog = Catalog::Postgres(Postgres::open(&fleet.catalog, fleet.lease())?.into());
        mark(&catalog, &objects).map(|()| (catalog, objects))
    };
    open().map_err(|error| match error {
        Error::Service {
            is_refusal: true, ..
        } => Error::Refused(error.to_string()),
        error => error,
    })
}

pub(crate) fn is_empty(catalog: &catalog::Connection) -> Result<bool> {
    exists(catalog, "SELECT tenant FROM tenants LIMIT 1", ()).map(|any| !any)
}

/// A sweep deletes what the catalog does not name, so no two catalogs may share a folder.
fn mark(catalog: &Catalog, objects: &Objects) -> Result<()> {
    let (id, is_empty) =
        catalog.read(|it| Ok((catalog::setting::<String>(it, ID)?, is_empty(it)?)))?;
    let make = |it: &catalog::Connection| {
        let id = catalog::setting(it, ID)?.map_or_else(|| objects.new_name(), Ok)?;
        catalog::set(it, ID, &id).map(|()| id)
    };
    let id = id.map_or_else(|| catalog.write(make), Ok)?;
    let mut unmarked = Vec::new();
    for folder in ["hot", "payloads", "cold"].map(|name| objects.folder(name)) {
        let why = match objects.parts(folder.join(ID)).and_then(|mut it| {
            it.read(Extent {
                offset: 0,
                length: id.len() as u64,
            })
        }) {
            Ok(found) if found == id.as_bytes() => continue,
            Ok(_) => "belongs to another catalog; give that catalog, or another place",
            Err(Error::Damaged { .. }) if is_empty => {
                unmarked.push((folder.join(ID), id.clone().into()));
                continue;
            }
            Err(Error::Damaged { .. }) => {
                "is not where this catalog's objects are; to move a tier, copy it there first"
            }
            Err(error) => return Err(error),
        };
        return Err(Error::Refused(format!("{} {why}", folder.display())));
    }
    objects
        .buckets()
        .map_or(Ok(()), |buckets| buckets.put(unmarked))
}
