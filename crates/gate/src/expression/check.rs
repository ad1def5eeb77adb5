//! The type checker. It finds misspelt names and tests that could never be true. In the same pass,
//! it collects what the expression refers to and makes the changes in [`super::rewrite`].

mod calls;

use std::ops::Range;

use cel::IdedExpr;
use cel::common::ast::{ComprehensionExpr, Expr, ListExpr, LiteralValue, SelectExpr, SourceInfo};

use super::guards::{Guard, INTERNAL_PREFIX};
use super::rewrite::{EARLIER, UNCOUNTED_EARLIER, count_iterations, insert_guard, path_text};
use super::types::{self, StepKind, Type};
use super::{FieldPath, ReferencedNames};
use crate::numbers;
use crate::parse_error::{Hint, Mistake, ParseError};

/// What an expression refers to. See the fields of [`super::Expression`].
#[derive(Default)]
pub(super) struct References {
    pub(super) paths: Vec<FieldPath>,
    pub(super) names: ReferencedNames,
    pub(super) tool_names: Vec<String>,
    pub(super) string_literals: Vec<String>,
}

/// Checks that the tree is a well-typed condition, and rewrites it for evaluation.
pub(super) fn check_condition(
    tree: &mut IdedExpr,
    source: &str,
    source_info: &SourceInfo,
    step_kind: StepKind,
) -> Result<References, ParseError> {
    let mut checker = TypeChecker {
        source,
        source_info,
        globals: types::variables(step_kind),
        loop_variables: Vec::new(),
        references: References::default(),
    };
    let result_type = checker.check_guarded(tree)?;
    if !matches!(result_type, Type::Boolean)
        && let Some(actual) = result_type.description()
    {
        return Err(ParseError::at(
            0..source.len(),
            Mistake::NotACondition { actual },
        ));
    }
    Ok(checker.references)
}

struct TypeChecker<'a> {
    source: &'a str,
    source_info: &'a SourceInfo,
    globals: Vec<(&'static str, Type)>,
    /// The variables of the loops around the current node, with the innermost last.
    loop_variables: Vec<(String, Type)>,
    references: References,
}

impl TypeChecker<'_> {
    /// Checks a value that the expression needs in full, and guards it if it may be a summary.
    fn check_guarded(&mut self, tree: &mut IdedExpr) -> Result<Type, ParseError> {
        let value_type = self.check_unguarded(tree)?;
        if matches!(value_type, Type::Json) {
            insert_guard(tree, Guard::FullyKnown);
        }
        Ok(value_type)
    }

    /// Checks a value for which the caller chooses the guard, because less of it may be needed.
    fn check_unguarded(&mut self, tree: &mut IdedExpr) -> Result<Type, ParseError> {
        self.record_path(tree);
        self.check_node(tree)
    }

    /// Checks a value that is only measured, indexed or looped over, which takes no uncounted time.
    fn check_container(&mut self, tree: &mut IdedExpr) -> Result<Type, ParseError> {
        let container_type = self.check_unguarded(tree)?;
        if let Expr::Ident(name) = &mut tree.expr
            && name == EARLIER
            && !self.is_loop_variable(name)
        {
            *name = UNCOUNTED_EARLIER.into();
        }
        Ok(container_type)
    }

    fn is_loop_variable(&self, variable: &str) -> bool {
        self.loop_variables.iter().any(|(name, _)| name == variable)
    }

    /// Remembers the tree if it is a path that can be evaluated outside any loop.
    fn record_path(&mut self, tree: &IdedExpr) {
        let Some(text) = path_text(tree) else {
            return;
        };
        let variable = text.split('.').next().unwrap_or_default();
        let is_recorded = self.references.paths.iter().any(|path| path.text == text);
        if !self.is_loop_variable(variable) && !is_recorded {
            let tree = tree.clone();
            self.references.paths.push(FieldPath { text, tree });
        }
    }

    fn check_node(&mut self, tree: &mut IdedExpr) -> Result<Type, ParseError> {
        let node_id = tree.id;
        match &mut tree.expr {
            Expr::Literal(LiteralValue::Boolean(_)) => Ok(Type::Boolean),
            Expr::Literal(
                LiteralValue::Int(_) | LiteralValue::UInt(_) | LiteralValue::Double(_),
            ) => Ok(Type::Number),
            Expr::Literal(LiteralValue::Bytes(bytes)) if numbers::spells_number(bytes.inner()) => {
                Ok(Type::Number)
            }
            Expr::Literal(LiteralValue::String(text)) => {
                self.references.string_literals.push(text.inner().into());
                Ok(Type::FREE_TEXT)
            }
            Expr::Literal(LiteralValue::Null) => Ok(Type::Any),
            Expr::Ident(name) => self.check_variable(node_id, name),
            Expr::Select(select) => self.check_select(node_id, select),
            Expr::List(list) => self.check_list(node_id, list),
            Expr::Call(call) => self.check_call(node_id, call),
            Expr::Comprehension(comprehension) => self.check_loop(node_id, comprehension),
            _ => Err(self.error_at(node_id, "{", Mistake::UnsupportedLiteral)),
        }
    }

    /// The variables that the current node can use, with the innermost first.
    fn visible_variables(&self) -> impl Iterator<Item = (&str, &Type)> {
        let in_loops = self
            .loop_variables
            .iter()
            .rev()
            .map(|(name, variable_type)| (name.as_str(), variable_type));
        let globals = self
            .globals
            .iter()
            .map(|(name, variable_type)| (*name, variable_type));
        in_loops.chain(globals)
    }

    fn check_variable(&mut self, node_id: u64, name: &str) -> Result<Type, ParseError> {
        let Some((_, variable_type)) = self
            .visible_variables()
            .find(|(visible, _)| *visible == name)
        else {
            let error = self.error_at(node_id, name, Mistake::UnknownVariable(name.into()));
            return Err(error.with_hint(self.hint_for_unknown_variable(name)));
        };
        let variable_type = variable_type.clone();
        self.references.names.insert(name.into());
        Ok(variable_type)
    }

    fn hint_for_unknown_variable(&self, name: &str) -> Hint {
        // The user may have written `status` for `action.status`.
        for (variable, variable_type) in self.visible_variables() {
            if let Type::Row(table) = variable_type
                && types::fields(table).iter().any(|(field, _)| *field == name)
            {
                return Hint::DidYouMean(format!("{variable}.{name}"));
            }
        }
        if matches!(name, "action" | "decision") {
            return Hint::NeedsEach(name.into());
        }
        let known_names = self
            .visible_variables()
            .map(|(variable, _)| variable)
            .filter(|variable| !variable.starts_with(INTERNAL_PREFIX));
        Hint::for_unknown_name(name, known_names)
    }

    /// Checks `operand.field`, or `has(operand.field)`.
    fn check_select(&mut self, node_id: u64, select: &mut SelectExpr) -> Result<Type, ParseError> {
        let operand_type = self.check_node(&mut select.operand)?;
        let field_type = self.check_field(node_id, &operand_type, &select.field)?;
        let is_has_macro = select.test;
        if !is_has_macro {
            return Ok(field_type);
        }
        if matches!(operand_type, Type::Row(_)) {
            return Err(self.error_at(node_id, &select.field, Mistake::HasOnRow));
        }
        insert_guard(&mut select.operand, Guard::MembersKnown);
        Ok(Type::Boolean)
    }

    fn check_field(
        &mut self,
        node_id: u64,
        operand_type: &Type,
        name: &str,
    ) -> Result<Type, ParseError> {
        let Type::Row(table) = operand_type else {
            return match operand_type.description() {
                Some(actual) => Err(self.error_at(node_id, name, Mistake::HasNoFields { actual })),
                None => Ok(Type::Json),
            };
        };
        self.references.names.insert(format!(".{name}"));
        let fields = types::fields(table);
        if let Some((_, field_type)) = fields.iter().find(|(field, _)| *field == name) {
            return Ok(field_type.clone());
        }
        let mistake = Mistake::UnknownField {
            table: table.name,
            field: name.into(),
        };
        let hint = Hint::for_unknown_name(name, fields.iter().map(|(field, _)| *field));
        Err(self.error_at(node_id, name, mistake).with_hint(hint))
    }

    /// Checks a list literal. Its last item gives the type of all its items.
    fn check_list(&mut self, node_id: u64, list: &mut ListExpr) -> Result<Type, ParseError> {
        let is_in_loop = !self.loop_variables.is_empty();
        let mut item_type = Type::Any;
        for item in &mut list.elements {
            item_type = self.check_guarded(item)?;
            // With nested lists, each loop in a chain of loops could double the size of the value.
            if is_in_loop && matches!(item_type, Type::List(_) | Type::Json) {
                return Err(self.error_at(node_id, "[", Mistake::NestedListInLoop));
            }
        }
        Ok(Type::list_of(item_type))
    }

    /// Checks the loop that the parser makes of `all`, `exists`, `exists_one`, `filter` or `map`.
    fn check_loop(
        &mut self,
        node_id: u64,
        comprehension: &mut ComprehensionExpr,
    ) -> Result<Type, ParseError> {
        let item_type = match self.check_container(&mut comprehension.iter_range)? {
            Type::List(item_type) => *item_type,
            Type::Json | Type::Any => {
                insert_guard(&mut comprehension.iter_range, Guard::MembersKnown);
                Type::Json
            }
            _ => return Err(self.error_at(node_id, &comprehension.iter_var, Mistake::NotAList)),
        };
        let accumulator_type = self.check_node(&mut comprehension.accu_init)?;

        let outer_variable_count = self.loop_variables.len();
        self.loop_variables
            .push((comprehension.accu_var.clone(), accumulator_type));
        self.loop_variables
            .push((comprehension.iter_var.clone(), item_type));
        let step_type = self.check_guarded(&mut comprehension.loop_step)?;
        self.loop_variables.truncate(outer_variable_count);

        count_iterations(comprehension);
        // `filter` and `map` give a list. The other macros give true or false.
        match step_type {
            Type::List(_) => Ok(step_type),
            _ => Ok(Type::Boolean),
        }
    }

    /// An error that underlines `word`, which is a part of this node's source.
    fn error_at(&self, node_id: u64, word: &str, mistake: Mistake) -> ParseError {
        let node_start = match self.source_info.offset_for(node_id) {
            Some((start, _)) => start as usize,
            None => 0,
        };
        ParseError::at(self.find_word(word, node_start), mistake)
    }

    /// The range of the first occurrence of `word` at or after `from`. It falls back to the first
    /// occurrence anywhere, and then to the whole source.
    fn find_word(&self, word: &str, from: usize) -> Range<usize> {
        if let Some(rest) = self.source.get(from..)
            && let Some(offset) = rest.find(word)
        {
            let start = from + offset;
            return start..start + word.len();
        }
        match self.source.find(word) {
            Some(start) => start..start + word.len(),
            None => 0..self.source.len(),
        }
    }
}
