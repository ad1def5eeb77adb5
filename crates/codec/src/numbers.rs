//! Finds the numbers that records hold in binary, which a search of their bytes would miss.

use crate::proto::{KeyValue, Value};
use crate::records::Records;

impl Records {
    /// Shows `visit` each number in an attribute or a body, in decimal digits.
    pub fn visit_numbers(&self, visit: &mut dyn FnMut(&str)) {
        for record in &self.spans {
            visit_attributes(&record.span.attributes, visit);
            for event in &record.span.events {
                visit_attributes(&event.attributes, visit);
            }
        }
        for record in &self.logs {
            visit_value(record.log.body_value(), visit);
            visit_attributes(&record.log.attributes, visit);
        }
    }
}

fn visit_attributes(attributes: &[KeyValue], visit: &mut dyn FnMut(&str)) {
    for attribute in attributes {
        visit_value(attribute.value(), visit);
    }
}

fn visit_value(value: Option<&Value>, visit: &mut dyn FnMut(&str)) {
    match value {
        Some(Value::Integer(integer)) => visit(&integer.to_string()),
        Some(Value::Float(float)) => visit(&float.to_string()),
        Some(Value::Array(array)) => {
            for item in &array.values {
                visit_value(item.value.as_ref(), visit);
            }
        }
        Some(Value::Map(map)) => visit_attributes(&map.values, visit),
        Some(Value::Text(_) | Value::Boolean(_) | Value::Binary(_)) | None => {}
    }
}
