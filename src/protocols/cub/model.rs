//! Reads a `.cub` file. All items are parsed before type checking, since a predicate may be defined after its use.

use rustc_hash::FxHashMap;

use super::declarations::{Declarations, declare_name};
use super::lexer::{Kind, Token, Tokens};
use super::scope::{Context, ItemKind, Predicate, Scope};
use super::syntax::{Expression, parse_braced_expression, parse_parameters};
use super::transition::TransitionSyntax;
use crate::protocols::model::{Protocol, Region};
use crate::source::Source;
use crate::tokens::Result;

pub fn read_protocol(source: &Source) -> Result<Protocol> {
    let mut tokens = Tokens::new(source)?;
    let declarations = Declarations::from_tokens(&mut tokens)?;
    let items = Items::from_tokens(&mut tokens, source)?;
    let context = Context {
        tokens: &tokens,
        declarations: &declarations,
        predicates: &items.predicates,
        expanded_count: 0.into(),
    };
    let initial = items.initial.as_ref().ok_or_else(|| tokens.make_expected_error("an `init`"))?;
    let lower_region = |region| RegionSyntax::lower_to_region(region, &context, ItemKind::Region);
    Ok(Protocol {
        initial: initial.lower_to_region(&context, ItemKind::Init)?,
        unsafe_regions: items.unsafe_regions.iter().map(lower_region).collect::<Result<_>>()?,
        invariants: items.invariants.iter().map(lower_region).collect::<Result<_>>()?,
        transitions: items
            .transitions
            .iter()
            .map(|transition| transition.lower_to_transition(&context))
            .collect::<Result<_>>()?,
        ..declarations.protocol.clone()
    })
}

#[derive(Default)]
struct Items<'a> {
    initial: Option<RegionSyntax<'a>>,
    unsafe_regions: Vec<RegionSyntax<'a>>,
    invariants: Vec<RegionSyntax<'a>>,
    predicates: FxHashMap<&'a str, Predicate<'a>>,
    transitions: Vec<TransitionSyntax<'a>>,
}

impl<'a> Items<'a> {
    fn from_tokens(tokens: &mut Tokens<'a>, source: &Source) -> Result<Self> {
        let mut items = Self::default();
        let (mut line, mut scanned_offset) = (1, 0);
        while let keyword @ Token { kind: Some(_), offset, .. } = tokens.peek_token() {
            line += memchr::memchr_iter(b'\n', &source.text[scanned_offset..offset]).count() as u32;
            scanned_offset = offset;
            if tokens.accept_token("init") {
                if items.initial.replace(RegionSyntax::from_tokens(tokens, line)?).is_some() {
                    return Err(tokens.make_error(keyword, "duplicate declaration: a protocol has only one `init`"));
                }
            } else if tokens.accept_token("unsafe") {
                items.unsafe_regions.push(RegionSyntax::from_tokens(tokens, line)?);
            } else if tokens.accept_token("invariant") {
                items.invariants.push(RegionSyntax::from_tokens(tokens, line)?);
            } else if tokens.accept_token("transition") {
                items.transitions.push(TransitionSyntax::from_tokens(tokens, line)?);
            } else if tokens.accept_token("predicate") {
                let name = tokens.expect_kind(Kind::Lower, "a name that starts with a lowercase letter")?;
                let predicate =
                    Predicate { parameters: parse_parameters(tokens)?, body: parse_braced_expression(tokens)? };
                declare_name(tokens, &mut items.predicates, name, predicate)?;
            } else {
                return Err(tokens.make_expected_error("`init`, `unsafe`, `invariant`, `predicate` or `transition`"));
            }
        }
        Ok(items)
    }
}

struct RegionSyntax<'a> {
    line: u32,
    parameters: Vec<Token<'a>>,
    formula: Expression<'a>,
}

impl<'a> RegionSyntax<'a> {
    fn from_tokens(tokens: &mut Tokens<'a>, line: u32) -> Result<Self> {
        Ok(Self { line, parameters: parse_parameters(tokens)?, formula: parse_braced_expression(tokens)? })
    }

    fn lower_to_region(&'a self, context: &'a Context<'a>, kind: ItemKind) -> Result<Region> {
        let condition = Scope::from_item(context, kind, &self.parameters)?.lower_condition(&self.formula)?;
        Ok(Region { parameter_count: self.parameters.len(), condition, line: self.line })
    }
}
