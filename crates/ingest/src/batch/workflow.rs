//! Names the workflow of a batch's runs, for `untaken import --workflow`.

use bytes::Bytes;
use untaken_codec::proto::{KeyValue, Resource, Value, encode, text_bytes};
use untaken_vocabulary::attribute;

use super::Batch;

impl Batch {
    /// Puts the name on every resource, where it overrides any that the spans give. The records
    /// themselves do not change, so the runs keep their ids.
    pub fn set_workflow(&mut self, name: &str) {
        let attribute = KeyValue::new(attribute::WORKFLOW, Some(Value::Text(text_bytes(name))));
        let addition = encode(&Resource {
            attributes: vec![attribute],
        });
        for entry in self.runs.values_mut() {
            for group in &mut entry.bundle.groups {
                // In protobuf, joining two messages joins their lists.
                group.resource = Bytes::from([&group.resource[..], &addition[..]].concat());
            }
        }
    }
}
