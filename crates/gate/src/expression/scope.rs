//! The values that an expression sees.

use std::collections::HashMap;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, OnceLock};

use cel::common::types::{CelBool, CelList};
use cel::common::value::{CowVal, Val};
use cel::context::VariableResolver;
use cel::objects::Key;
use cel::{Context, ExecutionError, IdedExpr, Value};
use untaken_model::table::{self, Cell, Kind, Row, Sink};
use untaken_model::{Action, ActionKind, Aspect, Decision, Identity, Index, Influence, Run, Time};
use untaken_privacy::{is_redaction, is_summary, long};

use super::shape::JSON;
use super::{Expression, Names};
use crate::numbers;

/// The turns of loops that the rules may take on one run.
const MAX_WORK: i64 = 1_000_000;
/// How many earlier actions of a session are kept.
const MAX_EARLIER: usize = 20_000;

/// A variable that is true until the work is used up.
pub(super) const TICK: &str = "@tick";
/// Each gives its argument back, unless it holds a summary: anywhere; that is no hash; that hides its members; or
/// that may stand for nothing.
pub(super) const KNOWN: &str = "@known";
pub(super) const COMPARABLE: &str = "@comparable";
pub(super) const VISIBLE: &str = "@visible";
pub(super) const RECORDED: &str = "@recorded";
/// What stands for the arguments of a call in a run whose content is incomplete, if it has none.
const NOT_RECORDED: &str = "<not recorded>";
/// False, unless a part of its text is a summary.
pub(super) const MASKED: &str = "@masked";

static FUNCTIONS: LazyLock<Context<'static, 'static>> = LazyLock::new(|| {
    fn holds(value: &Value, depth: u32, is_bad: fn(&str) -> bool) -> bool {
        match value {
            Value::String(text) => {
                (is_summary(text) || is_redaction(text) || text.starts_with(Identity::SEALED))
                    && is_bad(text)
            }
            Value::List(items) => depth > 0 && items.iter().any(|it| holds(it, depth - 1, is_bad)),
            Value::Map(fields) => {
                fields
                    .map
                    .keys()
                    .any(|key| matches!(key, Key::String(key) if is_summary(key)))
                    || fields
                        .map
                        .values()
                        .any(|it| depth > 1 && holds(it, depth - 1, is_bad))
            }
            _ => false,
        }
    }
    let mut context = Context::default();
    let guards = [
        (
            KNOWN,
            (|it| holds(it, u32::MAX, |_| true)) as fn(&Value) -> bool,
        ),
        (COMPARABLE, |it| {
            holds(it, u32::MAX, |text| !text.contains(['#', ':']))
        }),
        (VISIBLE, |it| {
            holds(it, 0, |_| true) || holds(it, 1, |text| text.ends_with(" more>"))
        }),
        (RECORDED, |value| {
            holds(value, 0, |text| {
                text == NOT_RECORDED || text.starts_with('<') && text.ends_with(" more>")
            })
        }),
    ];
    for (name, is_hidden) in guards {
        _ = context.add_function(name, move |value: Value| match is_hidden(&value) {
            true => Err(ExecutionError::function_error(name, shown(&value))),
            false => Ok(value),
        });
    }
    let is_stand_in = |it: &str| {
        it.starts_with(char::is_alphanumeric) && (it.contains([' ', ':']) || it == "more")
    };
    _ = context.add_function(MASKED, move |value: Value| match &value {
        Value::String(text)
            if text
                .split('<')
                .skip(1)
                .filter_map(|it| it.split_once('>'))
                .any(|it| is_stand_in(it.0)) =>
        {
            Err(ExecutionError::function_error(MASKED, shown(&value)))
        }
        _ => Ok(Value::Bool(false)),
    });
    numbers::add_functions(&mut context);
    context
});

/// A row goes by its name, and a long list by its start.
fn shown(value: &Value) -> serde_json::Value {
    const LISTED: usize = 12;
    match value {
        Value::Bool(it) => (*it).into(),
        Value::Int(it) => (*it).into(),
        Value::Float(it) => (*it).into(),
        Value::String(it) => it.as_str().into(),
        Value::Bytes(number) => String::from_utf8_lossy(number).into(),
        Value::List(items) => {
            let more = items
                .len()
                .checked_sub(LISTED + 1)
                .map(|more| format!("and {} more", more + 1).into());
            items.iter().take(LISTED).map(shown).chain(more).collect()
        }
        Value::Map(fields) => {
            let mut fields: serde_json::Map<_, _> = fields
                .map
                .iter()
                .map(|(key, it)| (key.to_string(), shown(it)))
                .collect();
            let is_row = fields
                .shift_remove("span_id")
                .or(fields.shift_remove("decision_id"))
                .is_some();
            fields.sort_keys();
            match fields.get("name") {
                Some(name) if is_row && fields.len() == 1 => name.clone(),
                _ => fields.into(),
            }
        }
        _ => serde_json::Value::Null,
    }
}

fn boxed(value: Value) -> Box<dyn Val> {
    // Only a function has no such form.
    <Box<dyn Val>>::try_from(value).unwrap_or_else(|_| Box::new(CelBool::FALSE))
}

type Fields = HashMap<&'static str, Value>;

/// Takes the cells of a row that some expression names, and those that tell it from another.
struct Projection<'p> {
    columns: std::slice::Iter<'static, table::Column>,
    names: &'p Names,
    fields: Fields,
}

fn is_named(names: &Names, field: &str) -> bool {
    names
        .iter()
        .any(|name| name.strip_prefix('.') == Some(field))
}

impl Sink for Projection<'_> {
    fn put(&mut self, cell: &impl Cell) {
        let is_wanted =
            |name| matches!(name, "name" | "span_id" | "decision_id") || is_named(self.names, name);
        let Some(column) = self.columns.next().filter(|column| is_wanted(column.name)) else {
            return;
        };
        cell.write(|value| {
            let value = match value {
                table::Value::Null => Value::Null,
                table::Value::Text(text) if JSON.contains(&column.name) => {
                    long::parse(text).map_or(text.into(), numbers::from_json)
                }
                table::Value::Text(text) => text.into(),
                table::Value::Texts(texts) => Vec::from_iter(texts).into(),
                table::Value::Integer(time) if column.kind == Kind::Time => {
                    format!("{:.9}", jiff::Timestamp::from(Time(time))).into()
                }
                table::Value::Integer(it) => it.into(),
                table::Value::Integers(all) => all.to_vec().into(),

                table::Value::Float(float) if column.name == "cost" => {
                    numbers::of_float(crate::rule::rounded(float))
                }
                table::Value::Float(float) => numbers::of_float(float),
                table::Value::Boolean(it) => it.into(),
            };
            self.fields.insert(column.name, value);
        });
    }
}

/// The actions of a session so far.
#[derive(Default)]
pub(crate) struct Session {
    earlier: CelList<'static>,
    has_overflowed: bool,
}

pub(crate) struct Scope<'s> {
    run: &'s Run,
    index: &'s Index<'s>,
    names: &'s Names,
    session: &'s mut Session,
    step: Option<(&'static str, Box<dyn Val>)>,
    /// By name, the run and its tables, each made when it is first read.
    wholes: [(&'static str, OnceLock<Box<dyn Val>>); 10],
    work: AtomicI64,
    lacks_content: bool,
}

impl<'s> Scope<'s> {
    pub(crate) fn new(
        run: &'s Run,
        index: &'s Index<'s>,
        names: &'s Names,
        session: &'s mut Session,
    ) -> Self {
        let wholes = [
            "run",
            "actions",
            "decisions",
            "candidates",
            "approvals",
            "observations",
            "influences",
            "commitments",
            "gaps",
            "notes",
        ];
        Self {
            run,
            index,
            names,
            session,
            step: None,
            wholes: wholes.map(|it| (it, OnceLock::new())),
            work: MAX_WORK.into(),
            lacks_content: run
                .gaps
                .iter()
                .any(|gap| gap.kind.hides().contains(&Aspect::Content)),
        }
    }

    fn row<R: Row>(&self, row: &R) -> Fields {
        let mut projection = Projection {
            columns: R::TABLE.columns.iter(),
            names: self.names,
            fields: Fields::new(),
        };
        row.write(&mut projection);
        self.relate(&mut projection.fields, "run_id", || {
            self.run.run_id.to_string().into()
        });
        projection.fields
    }

    fn rows<'r, R: Row + 'r>(&self, rows: impl IntoIterator<Item = &'r R>) -> Value {
        Vec::from_iter(rows.into_iter().map(|row| self.row(row))).into()
    }

    fn relate(&self, fields: &mut Fields, name: &'static str, value: impl FnOnce() -> Value) {
        fields.extend(is_named(self.names, name).then(|| (name, value())));
    }

    fn influences(&self, influences: impl IntoIterator<Item = &'s Influence>) -> Value {
        let named = |it| {
            self.row(&Influence {
                from_name: self.index.source_of(it).map(Into::into),
                ..Influence::clone(it)
            })
        };
        Vec::from_iter(influences.into_iter().map(named)).into()
    }

    fn decision(&self, decision: &Decision) -> Value {
        let (mut fields, id) = (self.row(decision), decision.decision_id);
        self.relate(&mut fields, "candidates", || {
            self.rows(self.index.candidates(Some(id)).iter().copied())
        });
        self.relate(&mut fields, "influences", || {
            self.influences(self.index.influences(id).iter().copied())
        });
        fields.into()
    }

    fn action(&self, action: &Action) -> Value {
        let (mut fields, id, index) = (self.row(action), action.span_id, self.index);
        if action.args.is_none() && action.kind == ActionKind::Tool && self.lacks_content {
            self.relate(&mut fields, "args", || NOT_RECORDED.into());
        }
        self.relate(&mut fields, "decision", || {
            index.decision_of(action).map(|it| self.decision(it)).into()
        });
        self.relate(&mut fields, "candidates", || {
            self.rows(index.candidates(action.decision_id).iter().copied())
        });
        self.relate(&mut fields, "influences", || {
            self.influences(index.influences(id).iter().copied())
        });
        self.relate(&mut fields, "commitments", || {
            self.rows(index.commitments(id).iter().copied())
        });
        fields.into()
    }

    fn whole(&self, name: &str) -> Value {
        let run = self.run;
        match name {
            "actions" => Vec::from_iter(run.actions.iter().map(|it| self.action(it))).into(),
            "decisions" => Vec::from_iter(run.decisions.iter().map(|it| self.decision(it))).into(),
            "candidates" => self.rows(&run.candidates),
            "approvals" => self.rows(&run.approvals),
            "observations" => self.rows(&run.observations),
            "influences" => self.influences(&run.influences),
            "commitments" => self.rows(&run.commitments),
            "notes" => self.rows(&run.notes),
            "gaps" => self.rows(&run.gaps),
            _ => self.row(&run.overview).into(),
        }
    }

    pub(crate) fn enter_decision(&mut self, decision: &Decision) {
        self.step = self
            .names
            .contains("decision")
            .then(|| ("decision", boxed(self.decision(decision))));
    }

    pub(crate) fn enter_action(&mut self, action: &Action) {
        self.step = self
            .names
            .contains("action")
            .then(|| ("action", boxed(self.action(action))));
    }

    /// The action is an earlier one from now on.
    pub(crate) fn leave_action(&mut self, action: &Action) {
        self.session.has_overflowed |= self.session.earlier.len() == MAX_EARLIER;
        if self.names.contains("earlier") && !self.session.has_overflowed {
            let mut earlier = std::mem::take(&mut self.session.earlier).into_inner();
            earlier.push(boxed(self.action(action)));
            self.session.earlier = earlier.into();
        }
    }

    fn evaluate(&self, tree: &IdedExpr) -> Result<Value, ExecutionError> {
        let mut context = FUNCTIONS.new_inner_scope();
        context.set_variable_resolver(self);
        context.resolve(tree)
    }

    /// An error says why it could not be told.
    pub(crate) fn holds(&self, expression: &Expression) -> Result<bool, String> {
        if self.session.has_overflowed && expression.names.contains("earlier") {
            return Err(format!(
                "its session has over {MAX_EARLIER} earlier actions"
            ));
        }
        let before = self.work.load(Relaxed);
        match self.evaluate(&expression.tree) {
            _ if self.work.load(Relaxed) < before.min(0) => {
                Err(format!("the rules take over {MAX_WORK} turns of a loop on this run"))
            }
            Ok(Value::Bool(holds)) => Ok(holds),
            Ok(_) => Err("it does not give true or false".into()),
            Err(ExecutionError::FunctionError { message, .. }) if message.contains(NOT_RECORDED) => Err("it reads arguments that were not recorded".into()),
Err(ExecutionError::FunctionError { message, .. }) if message.contains("<look-alike") => {
    Err("it reads a look-alike, which is not the value that was sent; gate a fixture made with --keep-sensitive".into())
}
Err(ExecutionError::FunctionError { function, message }) if function.starts_with('@') => Err(format!(
                "it reads a value that is stored only as the summary {message}; declare the field safe, or gate a fixture made with --keep-sensitive"
            )),
            Err(_) if self.values(expression).any(|(_, value)| value == NOT_RECORDED) => Err("it reads arguments that were not recorded".into()),
Err(ExecutionError::NoSuchKey(key)) => {
                Err(format!("there is no `{key}`; test for it with has(), or for null"))
            }
            Err(error) => {
                let values: Vec<_> = self.values(expression).map(|(path, value)| format!("{path} = {value}")).collect();
                Err(format!("{error}, where {}", values.join(", ")))
            }
        }
    }

    /// What the expression reads.
    pub(crate) fn values(
        &self,
        expression: &Expression,
    ) -> impl Iterator<Item = (String, serde_json::Value)> {
        // A list is as long as its run, so showing one for each step is work too.
        expression
            .paths
            .iter()
            .filter(|_| self.work.load(Relaxed) > 0)
            .filter_map(|(path, tree)| {
                let value = self.evaluate(tree).ok()?;
                self.work.fetch_sub(
                    if let Value::List(items) = &value {
                        items.len() as i64 / 8
                    } else {
                        0
                    },
                    Relaxed,
                );
                Some((path.clone(), shown(&value)))
            })
    }
}

impl VariableResolver for Scope<'_> {
    fn resolve<'b>(&'b self, variable: &str) -> Option<CowVal<'b, 'b>> {
        Some(CowVal::Borrowed(match (variable, &self.step) {
            (TICK, _) if self.work.fetch_sub(1, Relaxed) > 0 => &CelBool::TRUE,
            (TICK, _) => &CelBool::FALSE,
            ("earlier", _) => &self.session.earlier,
            (_, Some((name, step))) if *name == variable => step.as_ref(),
            _ => {
                let (name, whole) = self.wholes.iter().find(|(name, _)| *name == variable)?;
                whole.get_or_init(|| boxed(self.whole(name))).as_ref()
            }
        }))
    }
}
