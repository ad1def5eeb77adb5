//! Routes records to the tenant that their resource names in its `untaken.tenant` attribute.

use std::collections::BTreeMap;

use bytes::Bytes;
use memchr::memmem::Finder;
use prost::Message;
use untaken_codec::proto::{KeyValue, RecordKind, Resource, Value, encode};
use untaken_codec::{Group, Rejection};
use untaken_model::Tenant;
use untaken_vocabulary::attribute;

use super::{Batch, Origin};

impl Batch {
    /// Splits the batch into one batch for each tenant.
    ///
    /// The result always has a batch for `default_tenant`. It gets the records that name no tenant,
    /// and all the rejections. A record is rejected if `may_write` is false for its tenant.
    pub fn split_by_tenant(
        self,
        default_tenant: &Tenant,
        may_write: impl Fn(&Tenant) -> bool,
    ) -> BTreeMap<Tenant, Self> {
        if !self.may_name_a_tenant() {
            return BTreeMap::from([(default_tenant.clone(), self)]);
        }

        let limits = self.limits;
        let mut default_batch = Self {
            rejections: self.rejections,
            reported_rejections: self.reported_rejections,
            ..Self::new(limits)
        };
        let mut batches = BTreeMap::new();
        for (run_id, entry) in self.runs {
            for group in entry.bundle.groups {
                let tenant = tenant_of_resource(&group.resource, default_tenant);
                let Some(tenant) = tenant.filter(&may_write) else {
                    default_batch.reject_forbidden_group(&group);
                    continue;
                };
                let batch = if tenant == *default_tenant {
                    &mut default_batch
                } else {
                    batches.entry(tenant).or_insert_with(|| Self::new(limits))
                };
                batch.add_group(Some(run_id), group);
            }
        }
        batches.insert(default_tenant.clone(), default_batch);
        batches
    }

    /// Removes `untaken.tenant` from every resource, so that all the records go to the tenant that
    /// the batch is sent to.
    pub fn remove_tenant_attributes(&mut self) {
        for entry in self.runs.values_mut() {
            for group in &mut entry.bundle.groups {
                if let Ok(mut resource) = Resource::decode(group.resource.clone())
                    && resource.attributes.iter().any(is_tenant_attribute)
                {
                    resource
                        .attributes
                        .retain(|attribute| !is_tenant_attribute(attribute));
                    group.resource = encode(&resource);
                }
            }
        }
    }

    /// Searches the encoded resources for the attribute's name. Most batches name no tenant, and
    /// this saves decoding them. There can be false positives, but no false negatives.
    fn may_name_a_tenant(&self) -> bool {
        let finder = Finder::new(attribute::TENANT);
        self.groups()
            .any(|group| finder.find(&group.resource).is_some())
    }

    fn reject_forbidden_group(&mut self, group: &Group) {
        let origin = Origin::default();
        for span in &group.spans {
            self.reject_record(RecordKind::Span, &origin, span, Rejection::ForbiddenTenant);
        }
        for log in &group.logs {
            self.reject_record(RecordKind::Log, &origin, log, Rejection::ForbiddenTenant);
        }
    }
}

/// Returns the tenant that an encoded resource names, or `default_tenant` if it names none. Returns
/// `None` if the attribute is present but is not a valid tenant name.
fn tenant_of_resource(encoded_resource: &Bytes, default_tenant: &Tenant) -> Option<Tenant> {
    let resource = Resource::decode(encoded_resource.clone()).unwrap_or_default();
    let Some(attribute) = resource.attributes.into_iter().find(is_tenant_attribute) else {
        return Some(default_tenant.clone());
    };
    match attribute.value() {
        Some(Value::Text(name)) => String::from_utf8_lossy(name).parse().ok(),
        _ => None,
    }
}

fn is_tenant_attribute(attribute: &KeyValue) -> bool {
    attribute.key == attribute::TENANT.as_bytes()
}
