//! Parses the `[[rule]]` tables of a TOML file into rules.

use std::ops::Range;

use serde::{Deserialize, Deserializer, de};
use toml::Spanned;
use untaken_model::RejectionReason;
use untaken_privacy::Patterns;

use super::Rule;
use crate::expression::{Expression, StepKind};
use crate::form::{
    Approved, ArgumentFrom, AtMost, Budget, Flips, Form, Must, Never, NoUnplannedWrite, OnlyAfter,
    RejectedAs, Require, TargetKey,
};
use crate::parse_error::{Mistake, ParseError};

const MAX_RULES: usize = 1000;
/// The keys that choose a form, as an error message lists them.
const FORM_KEYS: &str = "require, never, must, only_after, at_most, approved, argument, \
                         no_unplanned_write, rejected_as, budget or flips";

/// The `[[rule]]` tables of a file, deserialised but not yet checked. A file that holds other
/// settings beside its rules has a field of this type.
#[derive(Default, Deserialize)]
pub struct RuleTables(Vec<Spanned<Table>>);

/// One `[[rule]]` table. A value is `Spanned` if an error may need to underline it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    name: Option<String>,
    each: Option<Spanned<StepKind>>,
    when: Option<Spanned<String>>,
    require: Option<Spanned<String>>,
    action: Option<Globs>,
    candidate: Option<Globs>,
    never: Option<Globs>,
    must: Option<Globs>,
    only_after: Option<Globs>,
    at_most: Option<u64>,
    approved: Option<Spanned<bool>>,
    argument: Option<String>,
    from: Option<Globs>,
    no_unplanned_write: Option<Spanned<bool>>,
    rejected_as: Option<RejectionReason>,
    budget: Option<Spanned<Budget>>,
    flips: Option<bool>,
    max_rate: Option<Spanned<f64>>,
    #[serde(default)]
    confident: bool,
}

impl Rule {
    /// Parses a file that holds rules and nothing else.
    pub fn parse_all(file_text: &str) -> Result<Vec<Self>, ParseError> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct File {
            #[serde(default)]
            rule: RuleTables,
        }
        let file: File = toml::from_str(file_text)?;
        let rules = file.rule.into_rules(file_text)?;
        if rules.is_empty() {
            return Err(Mistake::NoRules.into());
        }
        Ok(rules)
    }
}

impl RuleTables {
    /// Checks the tables and builds their rules. `file_text` is the file that they were
    /// deserialised from, in which an error is located.
    pub fn into_rules(self, file_text: &str) -> Result<Vec<Rule>, ParseError> {
        if let Some(first_excess) = self.0.get(MAX_RULES) {
            let mistake = Mistake::TooManyRules { limit: MAX_RULES };
            return Err(ParseError::at(first_excess.span(), mistake));
        }
        let mut rules: Vec<Rule> = Vec::new();
        for table in self.0 {
            let source = TableSource {
                file_text,
                span: table.span(),
            };
            let rule = table.into_inner().into_rule(&source)?;
            if rules.iter().any(|earlier| earlier.name == rule.name) {
                return Err(source.error(Mistake::DuplicateRuleName(rule.name)));
            }
            rules.push(rule);
        }
        Ok(rules)
    }
}

impl Table {
    fn into_rule(mut self, source: &TableSource<'_>) -> Result<Rule, ParseError> {
        self.check_values(source)?;

        let mut forms = self.take_forms(source)?;
        if forms.len() != 1 {
            return Err(source.error(Mistake::NotExactlyOneForm {
                form_keys: FORM_KEYS,
            }));
        }
        let form = forms.remove(0);
        let properties = form.properties();
        if let Some(each) = &self.each
            && *each.get_ref() != properties.step_kind
        {
            return Err(ParseError::at(each.span(), Mistake::EachContradictsForm));
        }

        let target = self
            .take_target(properties.target_key)
            .map_err(|mistake| source.error(mistake))?;
        let when = match &self.when {
            Some(when) => Some(source.parse_expression(when, properties.step_kind)?),
            None => None,
        };
        let mut rule = Rule {
            name: String::new(),
            form,
            properties,
            target: target.map(|Globs(patterns)| patterns),
            when,
            max_rate: self.max_rate.map(Spanned::into_inner),
            needs_confidence: self.confident,
        };
        rule.name = self.name.unwrap_or_else(|| rule.describe());
        Ok(rule)
    }

    /// Checks the values that can be judged without knowing the rule's form.
    fn check_values(&self, source: &TableSource<'_>) -> Result<(), ParseError> {
        reject_false(self.approved.as_ref())?;
        reject_false(self.no_unplanned_write.as_ref())?;
        if let Some(rate) = &self.max_rate
            && !(0.0..1.0).contains(rate.get_ref())
        {
            return Err(ParseError::at(rate.span(), Mistake::RateOutOfRange));
        }
        if let Some(budget) = &self.budget
            && !budget.get_ref().is_valid()
        {
            return Err(ParseError::at(budget.span(), Mistake::BudgetWithoutLimit));
        }
        if self.argument.is_some() != self.from.is_some() {
            return Err(source.error(Mistake::UnpairedArgumentAndFrom));
        }
        if self.confident && self.max_rate.is_none() {
            return Err(source.error(Mistake::ConfidentWithoutRate));
        }
        Ok(())
    }

    /// Builds a form for each key that asks for one. A valid table has exactly one such key.
    fn take_forms(&mut self, source: &TableSource<'_>) -> Result<Vec<Box<dyn Form>>, ParseError> {
        let mut forms: Vec<Box<dyn Form>> = Vec::new();
        if let Some(require) = &self.require {
            let step_kind = match &self.each {
                Some(each) => *each.get_ref(),
                None if self.action.is_some() => StepKind::Action,
                None => return Err(source.error(Mistake::MissingEach)),
            };
            let expression = source.parse_expression(require, step_kind)?;
            forms.push(Box::new(Require {
                step_kind,
                expression,
            }));
        }
        if self.never.is_some() {
            forms.push(Box::new(Never));
        }
        if let Some(Globs(tools)) = self.must.take() {
            forms.push(Box::new(Must { tools }));
        }
        if let Some(Globs(prerequisite)) = self.only_after.take() {
            forms.push(Box::new(OnlyAfter::new(prerequisite)));
        }
        if let Some(max_calls) = self.at_most {
            forms.push(Box::new(AtMost::new(max_calls)));
        }
        if self.approved.is_some() {
            forms.push(Box::new(Approved));
        }
        if let Some(argument) = self.argument.take()
            && let Some(Globs(sources)) = self.from.take()
        {
            forms.push(Box::new(ArgumentFrom { argument, sources }));
        }
        if self.no_unplanned_write.is_some() {
            forms.push(Box::new(NoUnplannedWrite));
        }
        if let Some(reason) = self.rejected_as {
            forms.push(Box::new(RejectedAs { reason }));
        }
        if let Some(budget) = self.budget.take() {
            forms.push(Box::new(budget.into_inner()));
        }
        if let Some(must_flip) = self.flips {
            forms.push(Box::new(Flips::new(must_flip)));
        }
        Ok(forms)
    }

    /// Takes the target from the key that the form expects, and rejects the keys that it does not.
    fn take_target(&mut self, key: TargetKey) -> Result<Option<Globs>, Mistake> {
        let has_action = self.action.is_some();
        let has_candidate = self.candidate.is_some();
        match key {
            TargetKey::Candidate if has_candidate && !has_action => Ok(self.candidate.take()),
            TargetKey::Candidate => Err(Mistake::MissingCandidate),
            _ if has_candidate => Err(Mistake::UnexpectedCandidate),
            TargetKey::RequiredAction if !has_action && self.when.is_none() => {
                Err(Mistake::MissingAction)
            }
            TargetKey::RequiredAction | TargetKey::OptionalAction => Ok(self.action.take()),
            TargetKey::Never | TargetKey::None if has_action => Err(Mistake::UnexpectedAction),
            TargetKey::Never => Ok(self.never.take()),
            TargetKey::None => Ok(None),
        }
    }
}

/// A flag such as `approved = false` would look like a rule and demand nothing.
fn reject_false(flag: Option<&Spanned<bool>>) -> Result<(), ParseError> {
    match flag {
        Some(flag) if !flag.get_ref() => Err(ParseError::at(flag.span(), Mistake::FlagIsFalse)),
        _ => Ok(()),
    }
}

/// Where a table is in its file, so that errors can be underlined there.
struct TableSource<'a> {
    file_text: &'a str,
    span: Range<usize>,
}

impl TableSource<'_> {
    /// An error about the table as a whole.
    fn error(&self, mistake: Mistake) -> ParseError {
        ParseError::at(self.span.clone(), mistake)
    }

    fn parse_expression(
        &self,
        string: &Spanned<String>,
        step_kind: StepKind,
    ) -> Result<Expression, ParseError> {
        Expression::parse(string.get_ref(), step_kind).map_err(|error| ParseError {
            underline: Some(self.range_in_file(string, error.underline)),
            ..error
        })
    }

    /// Converts a range within a TOML string to a range within the file. A string with escapes
    /// differs from its text in the file, so all of it is underlined.
    fn range_in_file(&self, string: &Spanned<String>, range: Option<Range<usize>>) -> Range<usize> {
        let quoted_text = &self.file_text[string.span()];
        if let Some(range) = range
            && let Some(offset) = quoted_text.find(string.get_ref())
        {
            let start = string.span().start + offset;
            return start + range.start..start + range.end;
        }
        string.span()
    }
}

/// A glob, or a list of globs.
struct Globs(Patterns);

impl<'de> Deserialize<'de> for Globs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a name, or a list of names")]
        enum OneOrMany {
            One(String),
            Many(Vec<String>),
        }
        let names = match OneOrMany::deserialize(deserializer)? {
            OneOrMany::One(name) => vec![name],
            OneOrMany::Many(names) => names,
        };
        let names: Vec<String> = names.iter().map(|name| name.trim().to_owned()).collect();
        if names.is_empty() || names.iter().any(String::is_empty) {
            return Err(de::Error::custom(Mistake::EmptyName));
        }
        let patterns = Patterns::try_from(names).map_err(de::Error::custom)?;
        Ok(Self(patterns))
    }
}
