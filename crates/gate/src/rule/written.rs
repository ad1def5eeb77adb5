//! A rule as it stands in a file.

use serde::{Deserialize, Deserializer, de};
use toml::Spanned;
use untaken_model::RejectionReason;
use untaken_privacy::Patterns;

use super::{Budget, Form, Rule};
use crate::Invalid;
use crate::expression::{Each, Expression};

const MAX_RULES: usize = 1000;
const FORMS: &str = "require, never, must, only_after, at_most, approved, argument, no_unplanned_write, rejected_as or budget";

/// The `[[rule]]` tables of a file.
#[derive(Default, Deserialize)]
pub struct Written(Vec<Spanned<Table>>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    name: Option<String>,
    each: Option<Spanned<Each>>,
    when: Option<Spanned<String>>,
    require: Option<Spanned<String>>,
    action: Option<Names>,
    candidate: Option<Names>,
    never: Option<Names>,
    must: Option<Names>,
    only_after: Option<Names>,
    at_most: Option<u64>,
    approved: Option<Spanned<bool>>,
    argument: Option<String>,
    from: Option<Names>,
    no_unplanned_write: Option<Spanned<bool>>,
    rejected_as: Option<RejectionReason>,
    budget: Option<Spanned<Budget>>,
    max_rate: Option<Spanned<f64>>,
    #[serde(default)]
    confident: bool,
}

/// A glob, or a list of them.
struct Names(Patterns);

impl<'de> Deserialize<'de> for Names {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a name, or a list of names")]
        enum Given {
            One(String),
            Many(Vec<String>),
        }
        let names = match Given::deserialize(deserializer)? {
            Given::One(name) => vec![name],
            Given::Many(names) => names,
        };
        let names: Vec<_> = names.iter().map(|name| name.trim().to_owned()).collect();
        if names.is_empty() || names.iter().any(String::is_empty) {
            return Err(de::Error::custom("this names nothing"));
        }
        Patterns::try_from(names)
            .map(Self)
            .map_err(de::Error::custom)
    }
}

impl Rule {
    /// Reads a file that holds rules and nothing else.
    pub fn parse_all(text: &str) -> Result<Vec<Self>, Invalid> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct File {
            #[serde(default)]
            rule: Written,
        }
        let rules = toml::from_str::<File>(text)?.rule.read(text)?;
        if rules.is_empty() {
            let help = Some("each begins with a line `[[rule]]`".into());
            return Err(Invalid {
                message: "it has no rule".into(),
                place: None,
                help,
            });
        }
        Ok(rules)
    }
}

impl Written {
    /// `text` is the file that they were deserialised from.
    pub fn read(self, text: &str) -> Result<Vec<Rule>, Invalid> {
        if let Some(extra) = self.0.get(MAX_RULES) {
            return Err(Invalid::at(
                extra.span(),
                format!("a file may have {MAX_RULES} rules"),
            ));
        }
        let mut rules: Vec<Rule> = Vec::new();
        for table in self.0 {
            let place = table.span();
            let rule = table
                .into_inner()
                .read(text, &|message| Invalid::at(place.clone(), message))?;
            if rules.iter().any(|it| it.name == rule.name) {
                return Err(Invalid::at(
                    place,
                    format!("two rules are named `{}`", rule.name),
                ));
            }
            rules.push(rule);
        }
        Ok(rules)
    }
}

fn expression(text: &str, written: &Spanned<String>, each: Each) -> Result<Expression, Invalid> {
    Expression::parse(written.get_ref(), each).map_err(|invalid| {
        // A string with escapes is not in the file as it is parsed, and is underlined whole.
        let start = text[written.span()]
            .find(written.get_ref())
            .map(|at| written.span().start + at);
        let within = invalid
            .place
            .clone()
            .zip(start)
            .map(|(place, start)| start + place.start..start + place.end);
        Invalid {
            place: within.or(Some(written.span())),
            ..invalid
        }
    })
}

impl Table {
    fn read(self, text: &str, invalid: &dyn Fn(&str) -> Invalid) -> Result<Rule, Invalid> {
        if let Some(off) = [&self.approved, &self.no_unplanned_write]
            .into_iter()
            .flatten()
            .find(|it| !it.get_ref())
        {
            return Err(Invalid::at(off.span(), "this can only be `true`")
                .help("to switch a rule off, remove it"));
        }
        if let Some(rate) = self
            .max_rate
            .as_ref()
            .filter(|it| !(0.0..1.0).contains(it.get_ref()))
        {
            return Err(Invalid::at(rate.span(), "a rate is from 0.0 up to 1.0")
                .help("one run in twenty is 0.05"));
        }
        let is_limit = |it: &Budget| {
            it.limits(&Default::default())
                .map(|it| it.1)
                .reduce(|a, b| a + b)
                .is_some_and(f64::is_finite)
        };
        if let Some(budget) = self.budget.as_ref().filter(|it| !is_limit(it.get_ref())) {
            return Err(Invalid::at(budget.span(), "this limits nothing"));
        }
        if self.argument.is_some() != self.from.is_some() {
            return Err(invalid("`argument` and `from` go together"));
        }
        if self.confident && self.max_rate.is_none() {
            return Err(invalid("`confident` needs a `max_rate`"));
        }
        let given = self.each.as_ref().map(|it| *it.get_ref());
        let require = match (
            &self.require,
            given.or(self.action.as_ref().map(|_| Each::Action)),
        ) {
            (Some(require), Some(each)) => {
                Some((Form::Require(expression(text, require, each)?), each))
            }
            (Some(_), None) => {
                return Err(invalid("this rule needs `each`")
                    .help("give \"action\", \"decision\" or \"run\""));
            }
            (None, _) => None,
        };
        let of_actions = [
            self.never.as_ref().map(|_| Form::Never),
            self.only_after.map(|names| Form::OnlyAfter(names.0)),
            self.at_most.map(Form::AtMost),
            self.approved.map(|_| Form::Approved),
            self.argument
                .zip(self.from)
                .map(|(argument, from)| Form::ArgumentFrom(argument, from.0)),
            self.no_unplanned_write.map(|_| Form::NoUnplannedWrite),
        ];
        let others = [
            require,
            self.rejected_as
                .map(|reason| (Form::RejectedAs(reason), Each::Decision)),
            self.must.map(|names| (Form::Must(names.0), Each::Run)),
            self.budget
                .map(|budget| (Form::Budget(budget.into_inner()), Each::Run)),
        ];
        let forms = of_actions
            .into_iter()
            .flatten()
            .map(|form| (form, Each::Action))
            .chain(others.into_iter().flatten());
        let Ok([(form, each)]) = <[_; 1]>::try_from(forms.collect::<Vec<_>>()) else {
            return Err(
                invalid("a rule makes exactly one demand").help(format!("give one of {FORMS}"))
            );
        };
        if let Some(other) = self.each.filter(|it| *it.get_ref() != each) {
            return Err(
                Invalid::at(other.span(), "this short form is not about that")
                    .help("remove `each`"),
            );
        }
        let about = match (&form, self.action, self.candidate) {
            (Form::Never, None, None) => self.never,
            (Form::RejectedAs(_), None, Some(candidate)) => Some(candidate),
            (Form::RejectedAs(_), ..) => {
                return Err(invalid(
                    "`rejected_as` needs a `candidate`, and no `action`",
                ));
            }
            (_, _, Some(_)) => return Err(invalid("`candidate` goes with `rejected_as`")),
            (
                Form::Require(_) | Form::NoUnplannedWrite | Form::Must(_) | Form::Budget(_),
                None,
                _,
            ) => None,
            (_, None, _) if self.when.is_some() => None,
            (_, None, _) => {
                return Err(
                    invalid("this rule needs an `action`").help("`action = \"*\"` is every action")
                );
            }
            (_, action, _) if each == Each::Action && !matches!(form, Form::Never) => action,
            _ => return Err(invalid("this rule takes no `action`")),
        };
        let when = self
            .when
            .map(|when| expression(text, &when, each))
            .transpose()?;
        let (about, max_rate) = (
            about.map(|names| names.0),
            self.max_rate.map(Spanned::into_inner),
        );
        let rule = Rule {
            name: String::new(),
            each,
            about,
            when,
            form,
            max_rate,
            confident: self.confident,
        };
        Ok(Rule {
            name: self.name.unwrap_or_else(|| rule.requirement()),
            ..rule
        })
    }
}
