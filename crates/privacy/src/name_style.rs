//! Splits the names that programmers write into words.

use untaken_model::Text;

/// Splits a name in `snake_case`, `camelCase` or any similar style into lower-case words.
///
/// Digits separate words and are dropped. For example, `user_id`, `UserID` and `user2id` all give
/// `["user", "id"]`.
pub fn name_words(name: &str) -> Vec<Text> {
    let mut words: Vec<Text> = Vec::new();
    let mut previous = ' ';
    let mut characters = name.chars().peekable();
    while let Some(character) = characters.next() {
        if character.is_alphabetic() {
            let next = characters.peek().copied();
            if starts_new_word(previous, character, next) {
                words.push(Text::default());
            }
            if let Some(word) = words.last_mut() {
                word.push(character.to_ascii_lowercase());
            }
        }
        previous = character;
    }
    words
}

/// The word in lower case. For ASCII this is several times faster than the general method.
pub(crate) fn lowercase(word: &str) -> Text {
    if !word.is_ascii() {
        return Text::from_str_to_lowercase(word);
    }
    let mut lowercase = Text::new(word);
    lowercase.make_ascii_lowercase();
    lowercase
}

fn starts_new_word(previous: char, letter: char, next: Option<char>) -> bool {
    if !previous.is_alphabetic() {
        return true;
    }
    // In `HTTPStatus`, the `S` starts a word because a lower-case letter follows it. A following
    // `s` does not count, so that the plural `IDs` stays one word.
    let precedes_lowercase = next.is_some_and(|next| next.is_lowercase() && next != 's');
    letter.is_uppercase() && (previous.is_lowercase() || precedes_lowercase)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_in_any_style_are_split_into_words() {
        let names = [
            "user_id", "userId", "UserID", "user.id", "USER-ID", "user2id",
        ];
        for name in names {
            assert_eq!(name_words(name), ["user", "id"], "{name}");
        }
        assert_eq!(
            name_words("getHTTPStatusOfIDs"),
            ["get", "http", "status", "of", "ids"]
        );
    }
}
