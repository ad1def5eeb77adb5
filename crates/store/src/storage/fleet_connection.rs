//! Connects to a fleet's catalog and buckets, and checks that they belong together.
//!
//! A sweep deletes the objects that its catalog does not list, so two catalogs must never share a
//! folder in a bucket. Each catalog has a random id, and each of its folders has a marker object
//! that holds that id.

use std::path::Path;
use std::sync::Arc;

use crate::catalog::postgres::{FLEET_ID_SETTING, Postgres};
use crate::catalog::{Catalog, settings, tenants};
use crate::error::{Error, Refusal, Result};
use crate::fleet::Fleet;
use crate::objects::{self, ByteRange, Objects, ReadPattern};
use crate::random;

const MARKER_OBJECT: &str = "fleet";

pub(crate) struct FleetConnection {
    pub(crate) catalog: Arc<dyn Catalog>,
    pub(crate) objects: Objects,
}

pub(crate) fn connect_to_fleet(fleet: &Fleet) -> Result<FleetConnection> {
    match connect(fleet) {
        // When a service refuses the very first request, the configuration is at fault.
        Err(Error::Service {
            service,
            reason,
            is_permanent: true,
        }) => Err(Refusal::ServiceMisconfigured { service, reason }.into()),
        result => result,
    }
}

fn connect(fleet: &Fleet) -> Result<FleetConnection> {
    let objects = Objects::in_buckets(fleet)?;
    let catalog = Postgres::open(&fleet.catalog, fleet.lease_duration())?;
    check_markers(&catalog, &objects)?;
    Ok(FleetConnection { catalog, objects })
}

/// For a new fleet, this writes the markers that are missing.
fn check_markers(catalog: &Arc<dyn Catalog>, objects: &Objects) -> Result<()> {
    let has_data = catalog.read(tenants::any_exist)?;
    let fleet_id = get_or_create_fleet_id(catalog)?;

    let mut missing_markers = Vec::new();
    for name in [objects::HOT, objects::PAYLOADS, objects::COLD] {
        let folder = objects.folder(name);
        let marker = folder.join(MARKER_OBJECT);
        match read_marker(objects, &marker, fleet_id.len())? {
            Some(found) if found == fleet_id.as_bytes() => {}
            Some(_) => return Err(Refusal::BucketOfAnotherCatalog(folder).into()),
            None if has_data => return Err(Refusal::BucketLacksObjects(folder).into()),
            None => missing_markers.push((marker, fleet_id.clone().into())),
        }
    }
    objects.backend.put(missing_markers)
}

fn get_or_create_fleet_id(catalog: &Arc<dyn Catalog>) -> Result<String> {
    if let Some(id) = catalog.read(|tx| settings::get(tx, FLEET_ID_SETTING))? {
        return Ok(id);
    }
    catalog.write(|tx| {
        // Another node may have created it meanwhile.
        if let Some(id) = settings::get(tx, FLEET_ID_SETTING)? {
            return Ok(id);
        }
        let id = random::object_name()?;
        settings::set(tx, FLEET_ID_SETTING, &id)?;
        Ok(id)
    })
}

/// Returns `None` if the marker is missing or too short.
fn read_marker(objects: &Objects, path: &Path, length: usize) -> Result<Option<Vec<u8>>> {
    let mut reader = objects.backend.open_ranges(path, ReadPattern::AFewRanges)?;
    match reader.read(ByteRange {
        offset: 0,
        length: length as u64,
    }) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(Error::Damaged { .. }) => Ok(None),
        Err(error) => Err(error),
    }
}
