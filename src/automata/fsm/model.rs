//! Parses a model's declarations and transitions.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::expression::Scope;
use super::lexer::{Kind, Tokens};
use super::script::Script;
use super::strategy::{Region, RegionNames};
use crate::algebra::{Formula, Interval, Role, Symbol};
use crate::analyze::affine::{Automaton, ControlState, Transition};
use crate::ir::{IntType, VarId, Variable};
use crate::source::Source;
use crate::tokens::Result;

/// The byte offsets of the names in a model's definitions.
#[derive(Default)]
pub struct DefinitionOffsets {
    /// One offset for each of `Automaton::transitions`.
    pub transitions: Vec<usize>,
    pub initial: usize,
    /// 0 if the model has no bad region.
    pub bad: usize,
}

pub fn read_automaton(source: &Source, regions: &RegionNames) -> Result<Automaton> {
    Ok(read_automaton_with_offsets(source, regions)?.0)
}

pub fn read_automaton_with_offsets(source: &Source, regions: &RegionNames) -> Result<(Automaton, DefinitionOffsets)> {
    let mut reader = Reader {
        tokens: Tokens::new(source)?,
        automaton: Automaton::default(),
        offsets: DefinitionOffsets::default(),
        variables: SymbolTable::default(),
        states: SymbolTable::default(),
        regions: FxHashMap::default(),
        script: Script::default(),
        expanded_symbol_count: 0,
    };
    reader.parse_model()?;
    reader.parse_strategy(regions)?;
    reader.tokens.expect_end()?;
    Ok((reader.automaton, reader.offsets))
}

pub(super) struct Reader<'a> {
    pub tokens: Tokens<'a>,
    pub automaton: Automaton,
    pub offsets: DefinitionOffsets,
    pub variables: SymbolTable<'a>,
    pub states: SymbolTable<'a>,
    pub regions: FxHashMap<&'a str, Region<'a>>,
    pub script: Script<'a>,
    /// The number of symbols added so far by expanding products, conditionals and references.
    pub expanded_symbol_count: usize,
}

/// Maps the declared names of one kind (variables or states) to their indices.
#[derive(Default)]
pub(super) struct SymbolTable<'a> {
    kind: &'static str,
    indices: FxHashMap<&'a str, usize>,
}

impl<'a> SymbolTable<'a> {
    /// Parses and declares a list of names terminated by `;`, and returns them in order. Rejects duplicates and
    /// `reserved_names`.
    fn read_declarations(
        &mut self,
        tokens: &mut Tokens<'a>,
        kind: &'static str,
        reserved_names: &[&str],
    ) -> Result<Vec<&'a str>> {
        self.kind = kind;
        parse_list(tokens, |tokens| {
            let name = tokens.expect_kind(Kind::Name, &format!("the name of a {kind}"))?;
            if reserved_names.contains(&name.text) {
                return Err(
                    tokens.make_error(name, format_args!("the keyword `{}` is not a valid {kind} name", name.text))
                );
            }
            match self.indices.insert(name.text, self.indices.len()) {
                Some(_) => {
                    Err(tokens.make_error(name, format_args!("duplicate declaration of {kind} `{}`", name.text)))
                }
                None => Ok(name.text),
            }
        })
    }

    pub fn contains_name(&self, name: &str) -> bool {
        self.indices.contains_key(name)
    }

    pub fn read_index(&self, tokens: &mut Tokens) -> Result<usize> {
        let name = tokens.expect_kind(Kind::Name, &format!("a {}", self.kind))?;
        let undeclared_error = || tokens.make_error(name, format_args!("undeclared {} `{}`", self.kind, name.text));
        self.indices.get(name.text).copied().ok_or_else(undeclared_error)
    }
}

fn parse_list<'a, T>(
    tokens: &mut Tokens<'a>,
    mut parse_item: impl FnMut(&mut Tokens<'a>) -> Result<T>,
) -> Result<Vec<T>> {
    let mut items = Vec::new();
    while consume_list_separator(tokens, items.is_empty())? {
        items.push(parse_item(tokens)?);
    }
    Ok(items)
}

/// Consumes the `,` before an item and returns true, or the terminating `;` and returns false. No `,` is expected if
/// `is_first`.
fn consume_list_separator(tokens: &mut Tokens, is_first: bool) -> Result<bool> {
    if tokens.accept_token(";") {
        Ok(false)
    } else if is_first || tokens.accept_token(",") {
        Ok(true)
    } else {
        Err(tokens.make_expected_error("`,` or `;`"))
    }
}

impl Reader<'_> {
    fn parse_model(&mut self) -> Result<()> {
        self.tokens.expect_token("model")?;
        self.automaton.name = self.tokens.expect_kind(Kind::Name, "the model's name")?.text.into();
        self.tokens.expect_token("{")?;
        self.tokens.expect_token("var")?;
        for name in self.variables.read_declarations(&mut self.tokens, "variable", &["state", "true", "false"])? {
            self.automaton.program.add_variable(Variable::make_scalar(name, IntType::UNBOUNDED));
        }
        self.tokens.expect_token("states")?;
        if self.tokens.is_next_token(";") {
            return Err(self.tokens.make_expected_error("the name of a state"));
        }
        for name in self.states.read_declarations(&mut self.tokens, "state", &[])? {
            let state =
                ControlState { name: name.into(), initial: Formula::from_bool(false), bad: Formula::from_bool(false) };
            self.automaton.states.push(state);
        }
        while self.tokens.accept_token("transition") {
            self.offsets.transitions.push(self.tokens.peek_token().offset);
            let transition = self.parse_transition()?;
            self.automaton.transitions.push(transition);
        }
        if self.tokens.accept_token("}") { Ok(()) } else { Err(self.tokens.make_expected_error("`transition` or `}`")) }
    }

    fn parse_transition(&mut self) -> Result<Transition> {
        let name = self.tokens.expect_kind(Kind::Name, "the transition's name")?.text.into();
        self.expect_tokens(&[":=", "{", "from", ":="])?;
        let from = self.states.read_index(&mut self.tokens)?;
        self.expect_tokens(&[";", "to", ":="])?;
        let to = self.states.read_index(&mut self.tokens)?;
        self.expect_tokens(&[";", "guard", ":="])?;
        let guard = self.parse_formula(Scope::Transition)?.formula;
        self.expect_tokens(&[";", "action", ":="])?;
        let mut updates = BTreeMap::new();
        while consume_list_separator(&mut self.tokens, updates.is_empty())? {
            let name = self.tokens.peek_token();
            let target = VarId::from_u32(self.variables.read_index(&mut self.tokens)? as u32);
            self.expect_tokens(&["'", "="])?;
            let value = match self.tokens.accept_token("?") {
                true => Symbol::new(Role::Input, target.as_u32(), &Interval::UNBOUNDED).into(),
                false => self.parse_term()?,
            };
            if updates.insert(target, value).is_some() {
                return Err(self
                    .tokens
                    .make_error(name, format_args!("duplicate update of `{}` in one action", name.text)));
            }
        }
        self.expect_tokens(&["}", ";"])?;
        Ok(Transition { name, from, to, guard, updates })
    }

    fn expect_tokens(&mut self, texts: &[&str]) -> Result<()> {
        texts.iter().try_for_each(|text| self.tokens.expect_token(text))
    }
}
