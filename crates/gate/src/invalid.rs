use std::ops::Range;

/// A fault in a text that a user wrote.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Invalid {
    pub message: String,
    /// The bytes to underline.
    pub place: Option<Range<usize>>,
    pub help: Option<String>,
}

impl Invalid {
    pub(crate) fn at(place: Range<usize>, message: impl ToString) -> Self {
        Self {
            message: message.to_string(),
            place: Some(place),
            help: None,
        }
    }

    pub(crate) fn help(self, help: impl ToString) -> Self {
        Self {
            help: Some(help.to_string()),
            ..self
        }
    }

    /// Names the nearest of the known words, or else all of them.
    pub(crate) fn among<'k>(self, typed: &str, known: impl IntoIterator<Item = &'k str>) -> Self {
        let known: Vec<_> = known.into_iter().collect();
        match nearest(typed, known.iter().copied()) {
            Some(nearest) => self.help(format!("did you mean `{nearest}`?")),
            None => self.help(format!("there are: {}", known.join(", "))),
        }
    }
}

/// Whether this is all but certainly the other, mistyped.
pub(crate) fn is_slip(typed: &str, known: &str) -> bool {
    let [typed, known] = [typed, known].map(|it| it.to_lowercase().replace(['_', '-', ' '], ""));
    typed
        .split(',')
        .any(|typed| strsim::osa_distance(typed, &known) <= usize::from(known.len() >= 5))
}

pub fn nearest<'k>(typed: &str, known: impl IntoIterator<Item = &'k str>) -> Option<&'k str> {
    let typed = typed.to_lowercase();
    let scored = known
        .into_iter()
        .map(|known| (strsim::normalized_damerau_levenshtein(&typed, known), known));
    scored
        .filter(|(score, _)| *score >= 0.4)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, nearest)| nearest)
}

impl From<toml::de::Error> for Invalid {
    fn from(error: toml::de::Error) -> Self {
        // serde words it as "unknown field `x`, expected one of `a`, `b`".
        let mut names = error
            .message()
            .strip_prefix("unknown ")
            .unwrap_or_default()
            .split('`')
            .skip(1)
            .step_by(2);
        let help = names
            .next()
            .and_then(|typed| nearest(typed, names))
            .map(|it| format!("did you mean `{it}`?"));
        Self {
            message: error.message().into(),
            place: error.span(),
            help,
        }
    }
}
