//! Turns a statement's text into a logical plan, and refuses one that is too large or that writes.

use std::collections::HashMap;

use datafusion::execution::SessionState;
use datafusion::prelude::{DataFrame, Expr, SQLOptions};
use datafusion::sql::parser::{DFParserBuilder, Statement};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::{in_subquery, json_operators};
use crate::QueryError;

const MAX_STATEMENT_BYTES: usize = 1 << 20;

/// Each operator or keyword can deepen the plan, and DataFusion overflows its stack on a deep one.
/// Values and names cannot, so a long `IN` list is fine.
const MAX_OPERATORS: usize = 1000;

pub(super) async fn plan(state: SessionState, statement: &str) -> Result<DataFrame, QueryError> {
    let plan = state.statement_to_plan(parse(statement)?).await?;

    let read_only = SQLOptions::new()
        .with_allow_ddl(false)
        .with_allow_dml(false)
        .with_allow_statements(false);
    if read_only.verify_plan(&plan).is_err() {
        return Err(QueryError::Sql(
            "only statements that read are allowed".into(),
        ));
    }

    let plan = in_subquery::fix_null_handling(plan)?;
    with_distinct_column_names(DataFrame::new(state, plan))
}

fn parse(statement: &str) -> Result<Statement, QueryError> {
    if statement.len() > MAX_STATEMENT_BYTES {
        return Err(QueryError::Sql(
            "the statement is over the limit of 1 MiB".into(),
        ));
    }

    let tokens = Tokenizer::new(&GenericDialect, statement)
        .tokenize_with_location()
        .map_err(|error| QueryError::Sql(ParserError::from(error).to_string()))?;
    check_operator_count(&tokens)?;

    let mut parser = DFParserBuilder::new(json_operators::parenthesise(tokens)).build()?;
    let mut statements = parser.parse_statements()?;
    match statements.pop_front() {
        Some(statement) if statements.is_empty() => Ok(statement),
        Some(_) => Err(QueryError::Sql("give one statement at a time".into())),
        None => Err(QueryError::Sql("the statement is empty".into())),
    }
}

fn check_operator_count(tokens: &[TokenWithSpan]) -> Result<(), QueryError> {
    let operator_count = tokens
        .iter()
        .filter(|token| is_operator_or_keyword(&token.token))
        .count();
    if operator_count > MAX_OPERATORS {
        return Err(QueryError::Sql(format!(
            "the statement has over {MAX_OPERATORS} operators and keywords; use IN for a long list"
        )));
    }
    Ok(())
}

fn is_operator_or_keyword(token: &Token) -> bool {
    match token {
        Token::Word(word) => word.keyword != Keyword::NoKeyword,
        Token::Number(..)
        | Token::SingleQuotedString(_)
        | Token::Whitespace(_)
        | Token::Comma
        | Token::RParen => false,
        _ => true,
    }
}

/// `a.name` and `b.name` would be one key in JSON, so such columns keep their table's name.
fn with_distinct_column_names(frame: DataFrame) -> Result<DataFrame, QueryError> {
    let columns = frame.schema().columns();
    let mut count_by_name: HashMap<&str, usize> = HashMap::new();
    for column in &columns {
        *count_by_name.entry(&column.name).or_default() += 1;
    }
    if count_by_name.len() == columns.len() {
        return Ok(frame);
    }

    let mut renamed = Vec::new();
    for column in &columns {
        let name = if count_by_name[column.name.as_str()] > 1 {
            column.flat_name()
        } else {
            column.name.clone()
        };
        renamed.push(Expr::Column(column.clone()).alias(name));
    }
    Ok(frame.select(renamed)?)
}
