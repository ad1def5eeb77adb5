//! Finds what is misspelt in an expression or could never be true, and rewrites it so that its work is counted and no
//! summary is taken for a value.

use std::mem::take;
use std::ops::Range;

use cel::IdedExpr;
use cel::common::ast::{
    CallExpr, ComprehensionExpr, Expr, LiteralValue, SourceInfo, operators as op,
};

use super::Names;
use super::scope::{COMPARABLE, KNOWN, MASKED, RECORDED, TICK, VISIBLE};
use super::shape::{self, Each, Shape};
use crate::Invalid;

const FUNCTIONS: &[&str] = &[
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

#[derive(Default)]
pub(super) struct Found {
    pub(super) paths: Vec<(String, IdedExpr)>,
    pub(super) names: Names,
    pub(super) tools: Vec<String>,
    pub(super) texts: Vec<String>,
}

struct Checker<'c> {
    source: &'c str,
    places: &'c SourceInfo,
    globals: Vec<(&'static str, Shape)>,
    /// The variables of the loops that the checker is inside.
    locals: Vec<(String, Shape)>,
    found: Found,
}

type Checked = Result<Shape, Invalid>;

pub(super) fn condition(
    tree: &mut IdedExpr,
    source: &str,
    places: &SourceInfo,
    each: Each,
) -> Result<Found, Invalid> {
    let globals = shape::variables(each);
    let mut checker = Checker {
        source,
        places,
        globals,
        locals: Vec::new(),
        found: Found::default(),
    };
    match checker.value(tree)? {
        Shape::Boolean | Shape::Json | Shape::Any => Ok(checker.found),
        other => Err(Invalid::at(
            0..source.len(),
            format!("this is {}, not true or false", other.noun().unwrap_or("?")),
        )),
    }
}

fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

fn call(function: &str, args: Vec<IdedExpr>) -> IdedExpr {
    node(Expr::Call(CallExpr {
        func_name: function.into(),
        target: None,
        args,
    }))
}

fn wrap(tree: &mut IdedExpr, function: &str) {
    *tree = call(function, vec![take(tree)]);
}

/// What a search does not find in a summary or a line may be in a part that was masked.
fn doubt_search(search: &mut CallExpr) {
    const LINES: [&str; 7] = [
        ".result_summary",
        ".rationale",
        ".state_summary",
        ".text",
        ".session",
        ".thread",
        ".user_id",
    ];
    let is_search = matches!(
        search.func_name.as_str(),
        "contains" | "matches" | "startsWith" | "endsWith"
    );
    let is_line = |it: &&IdedExpr| {
        path(it).is_some_and(|path| LINES.iter().any(|column| path.ends_with(column)))
    };
    if let Some(line) = search
        .target
        .as_deref()
        .filter(|it| is_search && is_line(it))
        .cloned()
    {
        let args = vec![node(Expr::Call(search.clone())), call(MASKED, vec![line])];
        *search = CallExpr {
            func_name: op::LOGICAL_OR.into(),
            target: None,
            args,
        };
    }
}

/// Once the work is used up this is false, and goes no deeper.
fn meter(tree: &mut IdedExpr) {
    let spent = node(Expr::Literal(LiteralValue::Boolean(false.into())));
    *tree = call(
        op::CONDITIONAL,
        vec![node(Expr::Ident(TICK.into())), take(tree), spent],
    );
}

/// `action.args.amount`, for a chain of fields.
fn path(tree: &IdedExpr) -> Option<String> {
    match &tree.expr {
        Expr::Ident(name) => Some(name.clone()),
        Expr::Select(select) if !select.test => {
            Some(format!("{}.{}", path(&select.operand)?, select.field))
        }
        _ => None,
    }
}

impl Checker<'_> {
    /// The word, where it first stands at or after the node.
    fn place(&self, id: u64, word: &str) -> Range<usize> {
        let from = self
            .places
            .offset_for(id)
            .map_or(0, |(start, _)| start as usize);
        let after = self
            .source
            .get(from..)
            .and_then(|rest| Some(from + rest.find(word)?));
        after
            .or(self.source.find(word))
            .map_or(0..self.source.len(), |start| start..start + word.len())
    }

    /// A value that is used whole.
    fn value(&mut self, tree: &mut IdedExpr) -> Checked {
        let shape = self.unread(tree)?;
        if matches!(shape, Shape::Json) {
            wrap(tree, KNOWN);
        }
        Ok(shape)
    }

    /// A value whose user decides how much of it must be known.
    fn unread(&mut self, tree: &mut IdedExpr) -> Checked {
        let is_global = |path: &String| {
            self.locals
                .iter()
                .all(|(name, _)| path.split('.').next() != Some(name))
        };
        if let Some(path) = path(tree).filter(is_global)
            && self.found.paths.iter().all(|(seen, _)| *seen != path)
        {
            self.found.paths.push((path, tree.clone()));
        }
        self.shape(tree)
    }

    fn shape(&mut self, tree: &mut IdedExpr) -> Checked {
        let id = tree.id;
        match &mut tree.expr {
            Expr::Literal(LiteralValue::Boolean(_)) => Ok(Shape::Boolean),
            Expr::Literal(
                LiteralValue::Int(_) | LiteralValue::UInt(_) | LiteralValue::Double(_),
            ) => Ok(Shape::Number),
            Expr::Literal(LiteralValue::Bytes(digits))
                if crate::numbers::is_literal(digits.inner()) =>
            {
                Ok(Shape::Number)
            }
            Expr::Literal(LiteralValue::String(text)) => {
                self.found.texts.push(text.inner().into());
                Ok(Shape::Text(&[]))
            }
            Expr::Literal(LiteralValue::Null) => Ok(Shape::Any),
            Expr::Ident(name) => self.variable(id, name),
            Expr::Select(select) => {
                let operand = self.shape(&mut select.operand)?;
                let field = self.field(id, &operand, &select.field)?;
                match operand {
                    _ if !select.test => Ok(field),
                    Shape::Row(_) => Err(Invalid::at(
                        self.place(id, &select.field),
                        "a row has all of its columns",
                    )
                    .help("compare it with `null`")),
                    _ => {
                        wrap(&mut select.operand, VISIBLE);
                        Ok(Shape::Boolean)
                    }
                }
            }
            Expr::List(list) => {
                let mut item = Shape::Any;
                for element in &mut list.elements {
                    item = self.value(element)?;
                    // Lists of lists can double at each step of a chain of loops.
                    if matches!(item, Shape::List(_) | Shape::Json) && !self.locals.is_empty() {
                        return Err(Invalid::at(
                            self.place(id, "["),
                            "a loop cannot build a list of lists or of arguments",
                        )
                        .help("use `exists` or `all`"));
                    }
                }
                Ok(Shape::List(Box::new(item)))
            }
            Expr::Call(call) => self.call(id, call),
            Expr::Comprehension(each) => self.repetition(id, each),
            _ => Err(Invalid::at(
                self.place(id, "{"),
                "a rule cannot build a map, a message or bytes",
            )),
        }
    }

    fn variable(&mut self, id: u64, name: &str) -> Checked {
        let locals = self
            .locals
            .iter()
            .rev()
            .map(|(name, shape)| (name.as_str(), shape));
        let mut known = locals.chain(self.globals.iter().map(|(name, shape)| (*name, shape)));
        let Some((_, shape)) = known.clone().find(|(known, _)| *known == name) else {
            let invalid = Invalid::at(self.place(id, name), format!("there is no `{name}` here"));
            let has_field = |(_, shape): &(_, &Shape)| matches!(shape, Shape::Row(table) if shape::fields(table).iter().any(|(field, _)| *field == name));
            return Err(match (name, known.clone().find(has_field)) {
                (_, Some((row, _))) => invalid.help(format!("did you mean `{row}.{name}`?")),
                ("action" | "decision", _) => {
                    invalid.help(format!("a rule with `each = \"{name}\"` has it"))
                }
                _ => invalid.among(
                    name,
                    known
                        .by_ref()
                        .map(|(name, _)| name)
                        .filter(|name| !name.starts_with('@')),
                ),
            });
        };
        self.found.names.insert(name.into());
        Ok(shape.clone())
    }

    fn field(&mut self, id: u64, operand: &Shape, name: &str) -> Checked {
        let (place, Shape::Row(table)) = (self.place(id, name), operand) else {
            return match operand.noun() {
                Some(noun) => Err(Invalid::at(
                    self.place(id, name),
                    format!("{noun} has no fields"),
                )),
                None => Ok(Shape::Json),
            };
        };
        let fields = shape::fields(table);
        self.found.names.insert(format!(".{name}"));
        fields
            .iter()
            .find(|(field, _)| *field == name)
            .map(|(_, shape)| shape.clone())
            .ok_or_else(|| {
                Invalid::at(place, format!("{} have no field `{name}`", table.name))
                    .among(name, fields.iter().map(|it| it.0))
            })
    }

    fn call(&mut self, id: u64, call: &mut CallExpr) -> Checked {
        let function = call.func_name.as_str();
        let mut operands: Vec<_> = call
            .target
            .as_deref_mut()
            .into_iter()
            .chain(&mut call.args)
            .collect();
        match (function, &mut operands[..]) {
            (op::EQUALS | op::NOT_EQUALS, [left, right]) => {
                if let (
                    op::EQUALS,
                    Some("action.name"),
                    Expr::Literal(LiteralValue::String(name)),
                ) = (function, path(left).as_deref(), &right.expr)
                {
                    self.found.tools.push(name.inner().into());
                }
                let shapes = [self.unread(left)?, self.unread(right)?];
                self.comparable(id, &shapes[0], right, &shapes[1])?;
                self.comparable(id, &shapes[1], left, &shapes[0])?;
                // Equal values have equal hashes, and a summary is no null.
                let is_null = [&left, &right]
                    .iter()
                    .any(|it| it.expr == Expr::Literal(LiteralValue::Null));
                let guard = match shapes {
                    _ if is_null => RECORDED,
                    [Shape::Json, Shape::Json] => COMPARABLE,
                    _ => KNOWN,
                };
                let sides = [left, right].into_iter().zip(&shapes);
                sides
                    .filter(|(_, shape)| matches!(shape, Shape::Json))
                    .for_each(|(side, _)| wrap(side, guard));
                Ok(Shape::Boolean)
            }
            (op::INDEX, [operand, key]) => {
                match (self.unread(operand)?, self.value(key)?, &key.expr) {
                    (Shape::List(item), ..) => Ok(*item),
                    (row @ Shape::Row(_), _, Expr::Literal(LiteralValue::String(name))) => {
                        self.field(id, &row, name.inner())
                    }
                    (Shape::Json | Shape::Any, ..) => Ok(Shape::Json),
                    _ => Err(Invalid::at(
                        self.place(id, "["),
                        "this cannot be indexed so",
                    )),
                }
            }
            ("size", [operand]) => {
                match self.unread(operand)? {
                    Shape::Json => wrap(operand, VISIBLE),
                    Shape::Number => {
                        return Err(Invalid::at(
                            self.place(id, "size"),
                            "this is a number already",
                        ));
                    }
                    _ => {}
                }
                Ok(Shape::Number)
            }
            _ => {
                let shapes = operands
                    .iter_mut()
                    .map(|it| self.value(it))
                    .collect::<Result<Vec<_>, _>>()?;
                let shape = self.result(id, function, &operands, &shapes)?;
                doubt_search(call);
                Ok(shape)
            }
        }
    }

    fn result(
        &self,
        id: u64,
        function: &str,
        operands: &[&mut IdedExpr],
        shapes: &[Shape],
    ) -> Checked {
        let is_accumulator =
            |tree: &IdedExpr| matches!(&tree.expr, Expr::Ident(name) if name.starts_with('@'));
        match (function, operands, shapes) {
            (op::IN, [item, list], [shape, Shape::List(listed)]) => {
                let elements = if let Expr::List(list) = &list.expr {
                    &list.elements[..]
                } else {
                    &[]
                };
                elements
                    .iter()
                    .try_for_each(|element| self.comparable(id, shape, element, listed))?;
                self.comparable(id, listed, item, shape)
                    .map(|()| Shape::Boolean)
            }
            (op::LESS | op::LESS_EQUALS | op::GREATER | op::GREATER_EQUALS, _, [left, right]) => {
                self.comparable(id, left, &IdedExpr::default(), right)
                    .map(|()| Shape::Boolean)
            }
            (op::CONDITIONAL, _, [_, then, otherwise]) => {
                Ok(if then.noun().is_none() && otherwise.noun().is_some() {
                    otherwise
                } else {
                    then
                }
                .clone())
            }
            (op::ADD, [left, _], [_, list @ Shape::List(_)]) if is_accumulator(left) => {
                Ok(list.clone())
            }
            (
                op::ADD,
                _,
                [Shape::Text(_) | Shape::List(_), _] | [_, Shape::Text(_) | Shape::List(_)],
            ) => Err(Invalid::at(
                self.place(id, "+"),
                "only numbers can be added",
            )),
            (
                op::ADD
                | op::SUBSTRACT
                | op::MULTIPLY
                | op::DIVIDE
                | op::MODULO
                | op::NEGATE
                | "int"
                | "double",
                ..,
            ) => Ok(Shape::Number),
            (
                op::LOGICAL_AND
                | op::LOGICAL_OR
                | op::LOGICAL_NOT
                | op::NOT_STRICTLY_FALSE
                | op::IN,
                ..,
            )
            | ("contains" | "startsWith" | "endsWith" | "matches", ..) => Ok(Shape::Boolean),
            ("string", ..) => Ok(Shape::Text(&[])),
            _ => {
                let place = self
                    .source
                    .find(function)
                    .map_or(0..self.source.len(), |at| at..at + function.len());
                Err(Invalid::at(
                    place,
                    format!("there is no function `{function}` with these arguments"),
                )
                .among(function, FUNCTIONS.iter().copied()))
            }
        }
    }

    /// CEL calls values of different types unequal, so `status != "grantd"` would always hold.
    fn comparable(
        &self,
        id: u64,
        shape: &Shape,
        other: &IdedExpr,
        other_shape: &Shape,
    ) -> Result<(), Invalid> {
        match (shape, &other.expr, shape.noun().zip(other_shape.noun())) {
            (Shape::Text(values @ [_, ..]), Expr::Literal(LiteralValue::String(text)), _)
                if !values.contains(&text.inner()) =>
            {
                Err(Invalid::at(
                    self.place(other.id, text.inner()),
                    format!("this is never `{}`", text.inner()),
                )
                .among(text.inner(), values.iter().copied()))
            }
            (.., Some((one, another))) if one != another => {
                let place = self
                    .places
                    .offset_for(id)
                    .map(|(start, stop)| start as usize..stop as usize + 1);
                let place = place
                    .filter(|it| self.source.get(it.clone()).is_some())
                    .unwrap_or(0..self.source.len());
                Err(Invalid::at(
                    place,
                    format!("this compares {one} with {another}"),
                ))
            }
            _ => Ok(()),
        }
    }

    /// What `all`, `exists`, `exists_one`, `filter` and `map` expand to.
    fn repetition(&mut self, id: u64, each: &mut ComprehensionExpr) -> Checked {
        let item = match self.unread(&mut each.iter_range)? {
            Shape::List(item) => *item,
            Shape::Json | Shape::Any => {
                wrap(&mut each.iter_range, VISIBLE);
                Shape::Json
            }
            _ => {
                return Err(Invalid::at(
                    self.place(id, &each.iter_var),
                    "only a list can be looped over",
                ));
            }
        };
        let start = self.shape(&mut each.accu_init)?;
        self.locals.extend([
            (each.accu_var.clone(), start),
            (each.iter_var.clone(), item),
        ]);
        let step = self.value(&mut each.loop_step)?;
        self.locals.truncate(self.locals.len() - 2);
        // The evaluator builds a list in linear time only while its loop keeps the form that the macro gave it.
        match &mut each.loop_step.expr {
            Expr::Call(CallExpr {
                func_name, args, ..
            }) => match (func_name.as_str(), &mut args[..]) {
                (op::CONDITIONAL, [condition, ..]) => meter(condition),
                (
                    op::ADD,
                    [
                        _,
                        IdedExpr {
                            expr: Expr::List(list),
                            ..
                        },
                    ],
                ) => list.elements.iter_mut().for_each(meter),
                _ => meter(&mut each.loop_cond),
            },
            _ => meter(&mut each.loop_cond),
        }
        Ok(if matches!(step, Shape::List(_)) {
            step
        } else {
            Shape::Boolean
        })
    }
}
