//! The key from a run's short labels, such as `<person 1>`, to the pseudonyms that the tables hold.

use maud::{Markup, html};

use super::RunView;

impl RunView<'_> {
    pub(super) fn short_labels_card(&self) -> Markup {
        let labels = self.labels.all().iter();
        let pseudonyms: Vec<_> = labels.filter(|label| label.is_pseudonym()).collect();
        html! {
            @if !pseudonyms.is_empty() {
                details.card #pseudonyms {
                    summary { "Pseudonyms, for filters and SQL" }
                    p.muted { "A label holds within this run. Its pseudonym is the same in every run." }
                    ul.lines {
                        @for pseudonym in pseudonyms {
                            li { (pseudonym.label) " is " code { (pseudonym.stored) } }
                        }
                    }
                }
            }
        }
    }
}
