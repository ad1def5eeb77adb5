//! Lists the entities that an action touches. An entity is a record or a person, written as
//! `kind:id`, such as `invoice:INV-20931`.

use compact_str::format_compact;
use untaken_model::Text;

use super::location::Location;
use super::treatment::{Treatment, treatment_by_key_and_shape};
use super::{Context, Summariser};
use crate::detect::SensitiveKind;
use crate::field::{self, FieldKind};
use crate::raw::{Node, Raw};

/// A bulk call can name thousands of records. A search still finds those that are not listed.
const MAX_ENTITIES: usize = 32;
const MAX_KIND_BYTES: usize = 24;

impl Summariser<'_> {
    /// Adds the entities in `value` to `entities`, without duplicates.
    ///
    /// Entities are inferred from ids that are nested in at most `max_depth` maps. The fields that
    /// the configuration lists under `entities` count at any depth.
    pub fn entities(&self, value: Raw<'_>, tool: &str, max_depth: usize, entities: &mut Vec<Text>) {
        let location = Location::root(tool, self.rules);
        self.entities_at(value, &location, max_depth as isize, entities);
    }

    /// `depth_left` is negative where the value is too deep for entities to be inferred.
    fn entities_at(
        &self,
        value: Raw<'_>,
        location: &Location<'_>,
        depth_left: isize,
        entities: &mut Vec<Text>,
    ) {
        match value.0 {
            Node::List(items) => {
                for &item in items {
                    self.entities_at(item, location, depth_left, entities);
                }
            }
            Node::Map(fields) => {
                if depth_left <= 0 && self.rules.entities.is_empty() {
                    return;
                }
                let map_location = location.enter_map(fields);
                for &(key, child) in fields {
                    let field_location = map_location.enter_field(key, self.rules);
                    self.entities_at(child, &field_location, depth_left - 1, entities);
                }
            }
            _ => {
                if entities.len() < MAX_ENTITIES
                    && let Some(entity) = self.entity_of_scalar(value, location, depth_left)
                    && !entities.contains(&entity)
                {
                    entities.push(entity);
                }
            }
        }
    }

    fn entity_of_scalar(
        &self,
        value: Raw<'_>,
        location: &Location<'_>,
        depth_left: isize,
    ) -> Option<Text> {
        if let Some(kind) = self.configured_entity_kind(location) {
            let reference = value.with_text(|id| format!("{kind}:{id}"))?;
            return self.entity_ref(reference.as_str().into());
        }
        if depth_left < 0 {
            return None;
        }
        value.with_text(|text| self.infer_entity(value, text, location))?
    }

    fn configured_entity_kind(&self, location: &Location<'_>) -> Option<&str> {
        for (kind, fields) in &self.rules.entities {
            if fields.matches_path(&location.path) {
                return Some(kind);
            }
        }
        None
    }

    /// Returns an entity such as `invoice:INV-20931` for a record's id, or `customer:<person:…>`
    /// for a person's id. `text` is `value` written as text.
    fn infer_entity(&self, value: Raw<'_>, text: &str, location: &Location<'_>) -> Option<Text> {
        if !may_be_entity(text, location) {
            return None;
        }
        match self.choose_treatment(value, text, location, Context::default()) {
            Treatment::KeepRecordId => {
                let kind = self.storable_entity_kind(location.key);
                let kind = kind.as_deref().unwrap_or("id");
                Some(format_compact!("{kind}:{text}"))
            }
            Treatment::Hide(SensitiveKind::Person) if field::is_person_id_key(location.key) => {
                let kind = self.storable_entity_kind(location.key)?;
                Some(format_compact!("{kind}:{}", self.keys.pseudonym(text)))
            }
            _ => None,
        }
    }

    /// Returns the kind of entity that a key refers to, unless that word is long or sensitive.
    fn storable_entity_kind(&self, key: &str) -> Option<Text> {
        let kind = field::entity_kind(key)?;
        if kind.len() > MAX_KIND_BYTES || self.contains_sensitive_value(&kind) {
            return None;
        }
        Some(kind)
    }

    /// Masks a `kind:id` reference that the sender wrote. A person's id becomes a pseudonym.
    pub fn entity_ref(&self, reference: Raw<'_>) -> Option<Text> {
        if let Some(text) = reference.text()
            && let Some((kind, id)) = text.split_once(':')
            && field::refers_to_person(kind)
        {
            let kind = self.name(kind.into())?;
            return Some(format_compact!("{kind}:{}", self.keys.pseudonym(id)));
        }
        self.label(reference)
    }

    /// Adds the id in a `kind:id` reference to the search index. If it is a person's id, it will
    /// also be masked throughout the run.
    pub fn notice_entity_ref(&mut self, reference: Raw<'_>) {
        let text = reference.text().unwrap_or_default();
        let (kind, id) = text.split_once(':').unwrap_or(("", text));
        if field::refers_to_person(kind) {
            self.notice_person(id.into());
        } else if !id.is_empty() {
            self.add_identifier_to_index(id);
        }
    }
}

/// True if the value has the shape of a record's id, or if its key says that it is a person's id.
fn may_be_entity(text: &str, location: &Location<'_>) -> bool {
    if location.field_kind == FieldKind::Name {
        return false;
    }
    match treatment_by_key_and_shape(text, location) {
        None => false,
        Some(Treatment::KeepRecordId) => true,
        Some(_) => location.field_kind != FieldKind::Plain && field::is_person_id_key(location.key),
    }
}
