//! Tells whether two steps are about the same record, from their `entities`.

use foldhash::HashMap;
use untaken_model::Text;

/// An SDK may list any number of entities, and two lists are compared pair by pair.
const MAX_ENTITIES: usize = 32;
/// A shorter number, such as the 7 of `order:7`, identifies a record only together with its kind.
const MIN_DIGITS_OF_UNIQUE_ID: usize = 5;
/// Two steps about one record may each have an id of their own of these kinds.
const INCIDENTAL_KINDS: &[&str] = &["id", "request", "trace"];

#[derive(Clone, Copy)]
struct Entity<'r> {
    kind: &'r str,
    /// Equal for `order:A-1042` and `id:A-1042`.
    key: &'r str,
}

impl<'r> Entity<'r> {
    fn parse(reference: &'r Text) -> Self {
        let (kind, id) = reference.split_once(':').unwrap_or(("id", reference));
        let is_small_number =
            id.len() < MIN_DIGITS_OF_UNIQUE_ID && id.bytes().all(|byte| byte.is_ascii_digit());
        let key = if is_small_number { reference } else { id };
        Self { kind, key }
    }

    /// A person's id is stored as a pseudonym, such as `<person:0a3f>`.
    fn is_person(self) -> bool {
        self.key.starts_with('<')
    }
}

fn parse_all(entities: &[Text]) -> impl Iterator<Item = Entity<'_>> + Clone {
    entities.iter().take(MAX_ENTITIES).map(Entity::parse)
}

/// The keys of the records that a step is about. Most steps of a conversation name its customer, so
/// a person counts only for a step that names nothing else.
fn keys_of_subjects(entities: &[Text]) -> impl Iterator<Item = &str> {
    let has_only_people = parse_all(entities).all(Entity::is_person);
    parse_all(entities)
        .filter(move |entity| has_only_people || !entity.is_person())
        .map(|entity| entity.key)
}

/// True if each step names another record of one kind, as two documents of one project do.
fn name_different_records(left: &[Text], right: &[Text]) -> bool {
    let is_shared = |entity: Entity<'_>| parse_all(right).any(|other| other.key == entity.key);
    let shared_kinds: Vec<&str> = parse_all(left)
        .filter(|&entity| is_shared(entity))
        .map(|entity| entity.kind)
        .collect();
    parse_all(left).any(|entity| {
        !INCIDENTAL_KINDS.contains(&entity.kind)
            && !shared_kinds.contains(&entity.kind)
            && parse_all(right).any(|other| other.kind == entity.kind)
    })
}

/// Holds, for each record, the latest of some steps that was about it.
pub(crate) struct StepsByRecord<'r, S> {
    steps: HashMap<&'r str, Entry<'r, S>>,
}

struct Entry<'r, S> {
    step: S,
    entities: &'r [Text],
}

impl<'r, S: Copy> StepsByRecord<'r, S> {
    pub(crate) fn new() -> Self {
        Self {
            steps: HashMap::default(),
        }
    }

    pub(crate) fn insert(&mut self, entities: &'r [Text], step: S) {
        for key in keys_of_subjects(entities) {
            self.steps.insert(key, Entry { step, entities });
        }
    }

    /// For a step that has no entities, and of which only an id is known.
    pub(crate) fn insert_id(&mut self, id: &'r str, step: S) {
        let entities = &[];
        self.steps.insert(id, Entry { step, entities });
    }

    /// A step that was about one of these records.
    pub(crate) fn find(&self, entities: &[Text]) -> Option<S> {
        parse_all(entities)
            .filter_map(|entity| self.steps.get(entity.key))
            .find(|entry| !name_different_records(entry.entities, entities))
            .map(|entry| entry.step)
    }

    /// Forgets every step that was about one of these records.
    pub(crate) fn remove(&mut self, entities: &[Text]) {
        for entity in parse_all(entities) {
            let Some(entry) = self.steps.get(entity.key) else {
                continue;
            };
            if name_different_records(entry.entities, entities) {
                continue;
            }
            for key in keys_of_subjects(entry.entities) {
                self.steps.remove(key);
            }
        }
    }
}
