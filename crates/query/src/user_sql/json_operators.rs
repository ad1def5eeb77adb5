//! Makes `->` and `->>` bind as tightly as the dot in `table.column`.
//!
//! The parser gives them a lower precedence than `=`, and would read `args->>'a' = 'x'` as
//! `args->>('a' = 'x')`. So each use is put in parentheses before the statement is parsed.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

/// A parenthesis after one of these starts an expression, and not the arguments of a function.
const KEYWORDS_BEFORE_EXPRESSION: [Keyword; 19] = [
    Keyword::ALL,
    Keyword::AND,
    Keyword::BETWEEN,
    Keyword::BY,
    Keyword::CASE,
    Keyword::DISTINCT,
    Keyword::ELSE,
    Keyword::FROM,
    Keyword::HAVING,
    Keyword::ILIKE,
    Keyword::LIKE,
    Keyword::NOT,
    Keyword::ON,
    Keyword::OR,
    Keyword::QUALIFY,
    Keyword::SELECT,
    Keyword::THEN,
    Keyword::WHEN,
    Keyword::WHERE,
];

/// Also drops the white space, which the parser ignores.
pub(super) fn parenthesise(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));

    let mut index = 0;
    while index < tokens.len() {
        if matches!(tokens[index].token, Token::Arrow | Token::LongArrow)
            && let Some(start) = operand_start(&tokens[..index])
            && let Some(key_length) = operand_length(&tokens[index + 1..])
        {
            let span = tokens[index].span;
            tokens.insert(
                index + 1 + key_length,
                TokenWithSpan::new(Token::RParen, span),
            );
            tokens.insert(start, TokenWithSpan::new(Token::LParen, span));
            index += 1;
        }
        index += 1;
    }
    tokens
}

/// Finds where the column, text, call or parenthesis that `tokens` end with begins.
fn operand_start(tokens: &[TokenWithSpan]) -> Option<usize> {
    let mut start = tokens.len().checked_sub(1)?;
    match tokens[start].token {
        Token::SingleQuotedString(_) => Some(start),
        Token::Word(_) => {
            while start >= 2 && tokens[start - 1].token == Token::Period {
                start -= 2;
            }
            Some(start)
        }
        Token::RParen => {
            let length = group_length(tokens.iter().rev(), &Token::RParen, &Token::LParen)?;
            start = tokens.len() - length;
            match tokens[..start].last().map(|before| &before.token) {
                Some(Token::Word(word)) if !KEYWORDS_BEFORE_EXPRESSION.contains(&word.keyword) => {
                    Some(start - 1)
                }
                _ => Some(start),
            }
        }
        _ => None,
    }
}

/// The number of tokens in the key that `tokens` start with, if it is a text, an index or a
/// parenthesis.
fn operand_length(tokens: &[TokenWithSpan]) -> Option<usize> {
    match tokens.first()?.token {
        Token::SingleQuotedString(_) | Token::Number(..) => Some(1),
        Token::LParen => group_length(tokens.iter(), &Token::LParen, &Token::RParen),
        _ => None,
    }
}

/// The number of tokens from a first parenthesis to the one that matches it.
fn group_length<'t>(
    tokens: impl Iterator<Item = &'t TokenWithSpan>,
    opening: &Token,
    closing: &Token,
) -> Option<usize> {
    let mut depth = 0;
    for (index, token) in tokens.enumerate() {
        if token.token == *opening {
            depth += 1;
        } else if token.token == *closing {
            depth -= 1;
        }
        if depth == 0 {
            return Some(index + 1);
        }
    }
    None
}
