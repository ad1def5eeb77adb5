//! Checks the types of operators and function calls. CEL parses an operator as a call.

use std::ops::Range;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr, LiteralValue, operators};

use super::TypeChecker;
use crate::expression::guards::{Guard, INTERNAL_PREFIX};
use crate::expression::rewrite::{guard_equality, guard_text_search, insert_guard, path_text};
use crate::expression::types::Type;
use crate::parse_error::{Hint, Mistake, ParseError};

/// The functions and macros that a user can call, as an error message lists them.
const FUNCTION_NAMES: &[&str] = &[
    "all",
    "contains",
    "double",
    "endsWith",
    "exists",
    "exists_one",
    "filter",
    "has",
    "int",
    "map",
    "matches",
    "size",
    "startsWith",
    "string",
];

/// An operand whose type has been checked.
#[derive(Clone, Copy)]
struct Operand<'a> {
    tree: &'a IdedExpr,
    value_type: &'a Type,
}

impl TypeChecker<'_> {
    pub(super) fn check_call(
        &mut self,
        node_id: u64,
        call: &mut CallExpr,
    ) -> Result<Type, ParseError> {
        let function = call.func_name.as_str();
        // The target of a method call counts as the first operand.
        let mut trees: Vec<&mut IdedExpr> = Vec::new();
        trees.extend(call.target.as_deref_mut());
        trees.extend(&mut call.args);

        // These calls do not need all of their operands' values, so they choose their own guards.
        match (function, trees.as_mut_slice()) {
            (operators::EQUALS, [left, right]) => {
                self.record_tool_name(left, right);
                let result_type = self.check_equality(node_id, left, right)?;
                guard_equality(call);
                return Ok(result_type);
            }
            (operators::NOT_EQUALS, [left, right]) => {
                let result_type = self.check_equality(node_id, left, right)?;
                guard_equality(call);
                return Ok(result_type);
            }
            (operators::INDEX, [container, key]) => {
                return self.check_index(node_id, container, key);
            }
            ("size", [container]) => return self.check_size(node_id, container),
            _ => {}
        }

        let mut types = Vec::new();
        for tree in &mut trees {
            types.push(self.check_guarded(tree)?);
        }
        let operands: Vec<Operand<'_>> = trees
            .iter()
            .zip(&types)
            .map(|(tree, value_type)| Operand { tree, value_type })
            .collect();
        let result_type = self.result_type(node_id, function, &operands)?;
        guard_text_search(call);
        Ok(result_type)
    }

    /// Remembers the name in `action.name == "NAME"`, so that the gate can notice a misspelling.
    fn record_tool_name(&mut self, left: &IdedExpr, right: &IdedExpr) {
        if path_text(left).as_deref() == Some("action.name")
            && let Some(name) = string_literal(right)
        {
            self.references.tool_names.push(name.into());
        }
    }

    fn check_equality(
        &mut self,
        node_id: u64,
        left: &mut IdedExpr,
        right: &mut IdedExpr,
    ) -> Result<Type, ParseError> {
        let left_type = self.check_unguarded(left)?;
        let right_type = self.check_unguarded(right)?;
        self.check_closed_set(&left_type, right)?;
        self.check_same_type(node_id, &left_type, &right_type)?;
        self.check_closed_set(&right_type, left)?;

        let is_left_json = matches!(left_type, Type::Json);
        let is_right_json = matches!(right_type, Type::Json);
        let guard = if is_null(left) || is_null(right) {
            Guard::PresenceKnown
        } else if is_left_json && is_right_json {
            Guard::Comparable
        } else {
            Guard::FullyKnown
        };
        if is_left_json {
            insert_guard(left, guard);
        }
        if is_right_json {
            insert_guard(right, guard);
        }
        Ok(Type::Boolean)
    }

    /// Checks `container[key]`.
    fn check_index(
        &mut self,
        node_id: u64,
        container: &mut IdedExpr,
        key: &mut IdedExpr,
    ) -> Result<Type, ParseError> {
        let container_type = self.check_container(container)?;
        self.check_guarded(key)?;
        match (container_type, string_literal(key)) {
            (Type::List(item_type), _) => Ok(*item_type),
            (row_type @ Type::Row(_), Some(field)) => self.check_field(node_id, &row_type, field),
            (Type::Json | Type::Any, _) => Ok(Type::Json),
            _ => Err(self.error_at(node_id, "[", Mistake::NotIndexable)),
        }
    }

    fn check_size(&mut self, node_id: u64, container: &mut IdedExpr) -> Result<Type, ParseError> {
        match self.check_container(container)? {
            Type::Json => insert_guard(container, Guard::MembersKnown),
            Type::Number => return Err(self.error_at(node_id, "size", Mistake::SizeOfNumber)),
            _ => {}
        }
        Ok(Type::Number)
    }

    /// The type of a call whose operands have been checked.
    fn result_type(
        &self,
        node_id: u64,
        function: &str,
        operands: &[Operand<'_>],
    ) -> Result<Type, ParseError> {
        match (function, operands) {
            (operators::IN, &[item, list]) => {
                self.check_membership(node_id, item, list)?;
                Ok(Type::Boolean)
            }
            (
                operators::LESS
                | operators::LESS_EQUALS
                | operators::GREATER
                | operators::GREATER_EQUALS,
                [left, right],
            ) => {
                self.check_same_type(node_id, left.value_type, right.value_type)?;
                Ok(Type::Boolean)
            }
            (operators::CONDITIONAL, [_, if_true, if_false]) => {
                Ok(more_specific(if_true.value_type, if_false.value_type).clone())
            }
            (operators::ADD, &[left, right]) => self.sum_type(node_id, left, right),
            (
                operators::SUBSTRACT
                | operators::MULTIPLY
                | operators::DIVIDE
                | operators::MODULO
                | operators::NEGATE
                | "int"
                | "double",
                _,
            ) => Ok(Type::Number),
            (
                operators::LOGICAL_AND
                | operators::LOGICAL_OR
                | operators::LOGICAL_NOT
                | operators::NOT_STRICTLY_FALSE
                | "contains"
                | "startsWith"
                | "endsWith"
                | "matches",
                _,
            ) => Ok(Type::Boolean),
            ("string", _) => Ok(Type::FREE_TEXT),
            _ => {
                let mistake = Mistake::UnknownFunction(function.into());
                let hint = Hint::for_unknown_name(function, FUNCTION_NAMES.iter().copied());
                Err(ParseError::at(self.find_word(function, 0), mistake).with_hint(hint))
            }
        }
    }

    /// Checks `item in list` like a test of equality between the item and each member of the list.
    fn check_membership(
        &self,
        node_id: u64,
        item: Operand<'_>,
        list: Operand<'_>,
    ) -> Result<(), ParseError> {
        let Type::List(member_type) = list.value_type else {
            return Ok(());
        };
        if let Expr::List(literal) = &list.tree.expr {
            for member in &literal.elements {
                self.check_closed_set(item.value_type, member)?;
                self.check_same_type(node_id, item.value_type, member_type)?;
            }
        }
        self.check_closed_set(member_type, item.tree)?;
        self.check_same_type(node_id, member_type, item.value_type)
    }

    /// The type of `left + right`. A user may add only numbers. The `map` and `filter` macros also
    /// use `+`, to append to the list in their accumulator.
    fn sum_type(
        &self,
        node_id: u64,
        left: Operand<'_>,
        right: Operand<'_>,
    ) -> Result<Type, ParseError> {
        let is_accumulator =
            matches!(&left.tree.expr, Expr::Ident(name) if name.starts_with(INTERNAL_PREFIX));
        match (left.value_type, right.value_type) {
            (_, Type::List(_)) if is_accumulator => Ok(right.value_type.clone()),
            (Type::Text { .. } | Type::List(_), _) | (_, Type::Text { .. } | Type::List(_)) => {
                Err(self.error_at(node_id, "+", Mistake::AddsNonNumbers))
            }
            _ => Ok(Type::Number),
        }
    }

    /// Rejects a comparison between a member of a closed set and a text that is not in the set.
    /// Otherwise a misspelling such as `status != "grantd"` would always be true.
    fn check_closed_set(
        &self,
        value_type: &Type,
        compared_with: &IdedExpr,
    ) -> Result<(), ParseError> {
        if let Type::Text { closed_set } = value_type
            && !closed_set.is_empty()
            && let Some(text) = string_literal(compared_with)
            && !closed_set.contains(&text)
        {
            let error = self.error_at(compared_with.id, text, Mistake::NotInClosedSet(text.into()));
            return Err(error.with_hint(Hint::for_unknown_name(text, closed_set.iter().copied())));
        }
        Ok(())
    }

    /// Rejects a comparison between different types. CEL would just call the values unequal.
    fn check_same_type(&self, node_id: u64, left: &Type, right: &Type) -> Result<(), ParseError> {
        if let Some(left) = left.description()
            && let Some(right) = right.description()
            && left != right
        {
            let mistake = Mistake::MismatchedTypes { left, right };
            return Err(ParseError::at(self.node_range(node_id), mistake));
        }
        Ok(())
    }

    /// The node's range in the source, or the whole source if the parser gave no valid range.
    fn node_range(&self, node_id: u64) -> Range<usize> {
        if let Some((first, last)) = self.source_info.offset_for(node_id) {
            let range = first as usize..last as usize + 1;
            if self.source.get(range.clone()).is_some() {
                return range;
            }
        }
        0..self.source.len()
    }
}

/// The first type, unless only the second is known before evaluation.
fn more_specific<'a>(first: &'a Type, second: &'a Type) -> &'a Type {
    if first.description().is_none() && second.description().is_some() {
        second
    } else {
        first
    }
}

fn string_literal(tree: &IdedExpr) -> Option<&str> {
    match &tree.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

fn is_null(tree: &IdedExpr) -> bool {
    matches!(tree.expr, Expr::Literal(LiteralValue::Null))
}
