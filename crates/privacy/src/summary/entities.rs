//! The records that an action touches, each as `kind:id`.

use compact_str::format_compact;
use untaken_model::Text;

use super::place::{Place, Verdict};
use super::{Context, Summariser};
use crate::detect::Class;
use crate::field::Field;
use crate::raw::Node;
use crate::{Raw, field};

/// A bulk call can name thousands of records. All of them can still be searched for.
const MAX_ENTITIES: usize = 32;

impl Summariser<'_> {
    /// Adds the ids in `value`, down to `depth` objects deep, and those that the configuration names at any depth.
    pub fn entities(&self, value: Raw<'_>, tool: &str, depth: usize, found: &mut Vec<Text>) {
        self.entities_at(value, &Place::top(tool, self.rules), depth as isize, found);
    }

    fn entities_at(&self, value: Raw<'_>, place: &Place<'_>, depth: isize, found: &mut Vec<Text>) {
        match value.0 {
            Node::List(items) => items
                .iter()
                .for_each(|&item| self.entities_at(item, place, depth, found)),
            Node::Map(fields) if depth > 0 || !self.rules.entities.is_empty() => {
                let place = place.object(fields);
                for &(key, value) in fields {
                    self.entities_at(value, &place.field(key, self.rules), depth - 1, found);
                }
            }
            _ if found.len() < MAX_ENTITIES => {
                let entity = value
                    .with_text(|text| self.entity(value, text, place, depth >= 0))
                    .flatten();
                found.extend(entity.filter(|entity| !found.contains(entity)));
            }
            _ => {}
        }
    }

    fn entity(
        &self,
        value: Raw<'_>,
        text: &str,
        place: &Place<'_>,
        may_infer: bool,
    ) -> Option<Text> {
        if let Some((kind, _)) = self
            .rules
            .entities
            .iter()
            .find(|(_, fields)| fields.match_path(&place.path))
        {
            return self.entity_ref(Raw::from(format!("{kind}:{text}").as_str()));
        }
        let is_candidate = |it| {
            matches!(it, Verdict::RecordId)
                || place.field != Field::Plain && field::is_party_id(place.key)
        };
        if !may_infer
            || place.field == Field::Name
            || !place.verdict_by_name(text).is_some_and(is_candidate)
        {
            return None;
        }
        let kind = || {
            field::subject(place.key).filter(|kind| kind.len() <= 24 && !self.holds_sensitive(kind))
        };
        match self.verdict(value, text, place, Context::default()) {
            Verdict::RecordId => Some(format_compact!(
                "{}:{text}",
                kind().unwrap_or(Text::const_new("id"))
            )),
            Verdict::Hidden(Class::Person) if field::is_party_id(place.key) => {
                Some(format_compact!("{}:{}", kind()?, self.keys.pseudonym(text)))
            }
            _ => None,
        }
    }

    /// A reference as the sender wrote it, with a pseudonym in place of a person's id.
    pub fn entity_ref(&self, reference: Raw<'_>) -> Option<Text> {
        match reference.text().and_then(|text| text.split_once(':')) {
            Some((kind, id)) if field::names_a_party(kind) => Some(format_compact!(
                "{}:{}",
                self.name(kind.into())?,
                self.keys.pseudonym(id)
            )),
            _ => self.label(reference),
        }
    }

    /// Makes the run findable by a reference's id, and masks that id elsewhere if it is a person's.
    pub fn notice_entity_ref(&mut self, reference: Raw<'_>) {
        let text = reference.text().unwrap_or_default();
        match text.split_once(':').unwrap_or(("", text)) {
            (kind, id) if field::names_a_party(kind) => self.notice_person(id.into()),
            (_, "") => {}
            (_, id) => self.mention(id, true),
        }
    }
}
