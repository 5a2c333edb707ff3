//! The syntax tree and parser for terms and formulas. They share one node type, since a predicate argument may be
//! either.

use super::lexer::{Kind, Token, Tokens};
use crate::tokens::Result;

/// The maximum number of names in one parameter or binder list.
const MAX_LIST_LENGTH: usize = 64;

pub struct Expression<'a> {
    /// The node's identifier, number, operator or keyword token.
    pub token: Token<'a>,
    pub kind: ExpressionKind<'a>,
}

pub enum ExpressionKind<'a> {
    Number,
    /// An identifier, with its indices if it is an array element.
    Name(Vec<Expression<'a>>),
    /// The summands, each with its sign (1 or -1).
    Sum(Vec<(i64, Expression<'a>)>),
    Product(Box<[Expression<'a>; 2]>),
    Boolean(bool),
    Call(Vec<Expression<'a>>),
    Compare(Box<[Expression<'a>; 2]>),
    Not(Box<Expression<'a>>),
    And(Vec<Expression<'a>>),
    Or(Vec<Expression<'a>>),
    Implies(Box<[Expression<'a>; 2]>),
    Equivalent(Box<[Expression<'a>; 2]>),
    If(Box<[Expression<'a>; 3]>),
    Quantified(Box<Binder<'a>>),
}

pub struct Binder<'a> {
    pub is_universal: bool,
    /// True if the range excludes the item's parameters, as in `forall_other` and `exists_other`.
    pub excludes_parameters: bool,
    pub distinct: bool,
    pub names: Vec<Token<'a>>,
    pub body: Expression<'a>,
}

pub fn parse_expression<'a>(tokens: &mut Tokens<'a>) -> Result<Expression<'a>> {
    parse_nested(tokens, |tokens| {
        let left = parse_chain(tokens, "||", ExpressionKind::Or, |tokens| {
            parse_chain(tokens, "&&", ExpressionKind::And, parse_literal)
        })?;
        let kind = match tokens.peek_token().text {
            "=>" => ExpressionKind::Implies,
            "<=>" => ExpressionKind::Equivalent,
            _ => return Ok(left),
        };
        Ok(Expression { token: tokens.consume_token(), kind: kind(Box::new([left, parse_expression(tokens)?])) })
    })
}

pub fn parse_braced_expression<'a>(tokens: &mut Tokens<'a>) -> Result<Expression<'a>> {
    tokens.expect_token("{")?;
    let inner = parse_expression(tokens)?;
    tokens.expect_token("}")?;
    Ok(inner)
}

pub fn parse_term<'a>(tokens: &mut Tokens<'a>) -> Result<Expression<'a>> {
    let token = tokens.peek_token();
    let mut terms = Vec::new();
    while terms.is_empty() || tokens.is_next_token("-") || tokens.accept_token("+") {
        let mut sign = 1;
        while tokens.accept_token("-") {
            sign = -sign;
        }
        terms.push((sign, parse_product(tokens)?));
    }
    Ok(if let [(1, _)] = terms[..] {
        terms.remove(0).1
    } else {
        Expression { token, kind: ExpressionKind::Sum(terms) }
    })
}

/// Parses a parenthesized list of names with optional commas. Returns an empty list if the next token is not `(`.
pub fn parse_parameters<'a>(tokens: &mut Tokens<'a>) -> Result<Vec<Token<'a>>> {
    let mut names = Vec::new();
    if tokens.accept_token("(") {
        while !tokens.accept_token(")") {
            parse_unique_name(tokens, &mut names)?;
            tokens.accept_token(",");
        }
    }
    Ok(names)
}

/// Parses array indices in square brackets. Returns an empty list if the next token is not `[`.
pub fn parse_indices<'a>(tokens: &mut Tokens<'a>) -> Result<Vec<Expression<'a>>> {
    if !tokens.accept_token("[") {
        return Ok(Vec::new());
    }
    parse_list(tokens, "]", |tokens| match tokens.peek_token().kind {
        Some(Kind::Lower | Kind::FixedProcess) => {
            Ok(Expression { token: tokens.consume_token(), kind: ExpressionKind::Name(Vec::new()) })
        }
        _ => Err(tokens.make_expected_error("a process variable as the index")),
    })
}

fn parse_unique_name<'a>(tokens: &mut Tokens<'a>, names: &mut Vec<Token<'a>>) -> Result<()> {
    let name = tokens.expect_kind(Kind::Lower, "a name that starts with a lowercase letter")?;
    if names.iter().any(|existing| existing.text == name.text) {
        return Err(tokens.make_error(name, format_args!("duplicate name `{}` in this list", name.text)));
    }
    if names.len() == MAX_LIST_LENGTH {
        return Err(tokens.make_error(name, format_args!("the name count exceeds the limit of {MAX_LIST_LENGTH}")));
    }
    names.push(name);
    Ok(())
}

type Parser<'a> = fn(&mut Tokens<'a>) -> Result<Expression<'a>>;

fn parse_nested<'a>(tokens: &mut Tokens<'a>, parse: Parser<'a>) -> Result<Expression<'a>> {
    tokens.enter_nesting_level()?;
    let inner = parse(tokens)?;
    tokens.exit_nesting_level();
    Ok(inner)
}

fn parse_separated<'a>(tokens: &mut Tokens<'a>, separator: &str, parse: Parser<'a>) -> Result<Vec<Expression<'a>>> {
    let mut parts = vec![parse(tokens)?];
    while tokens.accept_token(separator) {
        parts.push(parse(tokens)?);
    }
    Ok(parts)
}

fn parse_list<'a>(tokens: &mut Tokens<'a>, end: &str, parse: Parser<'a>) -> Result<Vec<Expression<'a>>> {
    let parts = parse_separated(tokens, ",", parse)?;
    tokens.expect_token(end)?;
    Ok(parts)
}

fn parse_chain<'a>(
    tokens: &mut Tokens<'a>,
    operator: &str,
    kind: fn(Vec<Expression<'a>>) -> ExpressionKind<'a>,
    parse: Parser<'a>,
) -> Result<Expression<'a>> {
    let mut parts = parse_separated(tokens, operator, parse)?;
    Ok(if parts.len() == 1 { parts.remove(0) } else { Expression { token: parts[0].token, kind: kind(parts) } })
}

fn parse_literal<'a>(tokens: &mut Tokens<'a>) -> Result<Expression<'a>> {
    let token = tokens.peek_token();
    let kind = if tokens.accept_token("not") {
        ExpressionKind::Not(Box::new(parse_nested(tokens, parse_literal)?))
    } else if tokens.accept_token("if") {
        let condition = parse_expression(tokens)?;
        tokens.expect_token("then")?;
        let then = parse_expression(tokens)?;
        tokens.expect_token("else")?;
        ExpressionKind::If(Box::new([condition, then, parse_nested(tokens, parse_literal)?]))
    } else if matches!(token.text, "forall" | "exists" | "forall_other" | "exists_other") {
        ExpressionKind::Quantified(Box::new(parse_binder(tokens)?))
    } else {
        let left = parse_term(tokens)?;
        if !matches!(tokens.peek_token().text, "=" | "<>" | "<" | "<=" | ">" | ">=") {
            return Ok(left);
        }
        return Ok(Expression {
            token: tokens.consume_token(),
            kind: ExpressionKind::Compare(Box::new([left, parse_term(tokens)?])),
        });
    };
    Ok(Expression { token, kind })
}

fn parse_binder<'a>(tokens: &mut Tokens<'a>) -> Result<Binder<'a>> {
    let keyword = tokens.consume_token().text;
    let mut names = Vec::new();
    parse_unique_name(tokens, &mut names)?;
    let distinct = tokens.is_next_token("<>");
    while if distinct { tokens.accept_token("<>") } else { tokens.peek_token().kind == Some(Kind::Lower) } {
        parse_unique_name(tokens, &mut names)?;
    }
    tokens.expect_token(".")?;
    let (is_universal, excludes_parameters) = (keyword.starts_with("forall"), keyword.ends_with("_other"));
    Ok(Binder { is_universal, excludes_parameters, distinct, names, body: parse_expression(tokens)? })
}

fn parse_product<'a>(tokens: &mut Tokens<'a>) -> Result<Expression<'a>> {
    let left = parse_primary(tokens)?;
    if !tokens.is_next_token("*") {
        return Ok(left);
    }
    Ok(Expression {
        token: tokens.consume_token(),
        kind: ExpressionKind::Product(Box::new([left, parse_primary(tokens)?])),
    })
}

fn parse_primary<'a>(tokens: &mut Tokens<'a>) -> Result<Expression<'a>> {
    if tokens.accept_token("(") {
        let inner = parse_expression(tokens)?;
        tokens.expect_token(")")?;
        return Ok(inner);
    }
    if matches!(tokens.peek_token().kind, None | Some(Kind::Symbol | Kind::Keyword))
        && !matches!(tokens.peek_token().text, "true" | "false")
    {
        return Err(tokens.make_expected_error("a term or a formula"));
    }
    let token = tokens.consume_token();
    let kind = match token.kind {
        Some(Kind::Keyword) => ExpressionKind::Boolean(token.text == "true"),
        Some(Kind::Number) => ExpressionKind::Number,
        Some(Kind::Upper) => ExpressionKind::Name(parse_indices(tokens)?),
        Some(Kind::Lower) if tokens.accept_token("(") => ExpressionKind::Call(if tokens.accept_token(")") {
            Vec::new()
        } else {
            parse_list(tokens, ")", parse_expression)?
        }),
        _ => ExpressionKind::Name(Vec::new()),
    };
    Ok(Expression { token, kind })
}
