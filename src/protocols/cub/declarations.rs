//! Parses the declarations at the start of a file: the process count, the types and the variables.

use rustc_hash::FxHashMap;

use super::lexer::{Kind, Token, Tokens, split_decimal};
use crate::protocols::model::{
    Condition, Enumeration, MAX_CONSTRUCTOR_COUNT, MAX_PROCESS_COUNT, Protocol, Region, Sort, StateVar, StateVariable,
};
use crate::tokens::Result;

const MAX_VARIABLE_COUNT: usize = 8000;
const MAX_DECIMAL_DIGITS: usize = 9;

/// The declaration that a capitalized identifier refers to.
#[derive(Clone, Copy)]
pub enum Symbol {
    Constructor(Sort, usize),
    Variable(StateVar),
    Constant(StateVar),
}

pub struct Declarations<'a> {
    /// The partial protocol; its regions and transitions are empty.
    pub protocol: Protocol,
    pub symbols: FxHashMap<&'a str, Symbol>,
    sorts: FxHashMap<&'a str, Sort>,
}

impl<'a> Declarations<'a> {
    pub fn from_tokens(tokens: &mut Tokens<'a>) -> Result<Self> {
        let boolean = Sort::Enumeration(0);
        let protocol = Protocol {
            scale: compute_scale(tokens)?,
            fixed_process_count: read_fixed_process_count(tokens)?,
            enumerations: vec![Enumeration { name: "bool".into(), constructors: vec!["False".into(), "True".into()] }],
            abstract_types: Vec::new(),
            variables: Vec::new(),
            initial: Region { parameter_count: 0, condition: Condition::All(Vec::new()), line: 0 },
            unsafe_regions: Vec::new(),
            invariants: Vec::new(),
            transitions: Vec::new(),
        };
        let symbols = [("False", Symbol::Constructor(boolean, 0)), ("True", Symbol::Constructor(boolean, 1))];
        let sorts = [("bool", boolean), ("int", Sort::Int), ("real", Sort::Real), ("proc", Sort::Proc)];
        let mut declarations =
            Self { protocol, symbols: symbols.into_iter().collect(), sorts: sorts.into_iter().collect() };
        loop {
            match tokens.peek_token().text {
                "type" => declarations.read_type(tokens)?,
                "var" | "const" | "array" => declarations.read_variable(tokens)?,
                _ => return Ok(declarations),
            }
        }
    }

    pub fn get_sort_name(&self, sort: Sort) -> &str {
        match sort {
            Sort::Enumeration(index) => &self.protocol.enumerations[index].name,
            Sort::Abstract(index) => &self.protocol.abstract_types[index],
            Sort::Proc => "proc",
            Sort::Int => "int",
            Sort::Real => "real",
        }
    }

    fn read_type(&mut self, tokens: &mut Tokens<'a>) -> Result<()> {
        tokens.consume_token();
        let name = tokens.expect_kind(Kind::Lower, "a type name that starts with a lowercase letter")?;
        let sort = if tokens.accept_token("=") {
            self.read_constructors(tokens, name.text)?
        } else {
            self.protocol.abstract_types.push(name.text.into());
            Sort::Abstract(self.protocol.abstract_types.len() - 1)
        };
        declare_name(tokens, &mut self.sorts, name, sort)
    }

    fn read_constructors(&mut self, tokens: &mut Tokens<'a>, name: &str) -> Result<Sort> {
        let sort = Sort::Enumeration(self.protocol.enumerations.len());
        let mut constructors = Vec::new();
        while tokens.accept_token("|") || constructors.is_empty() {
            let constructor =
                tokens.expect_kind(Kind::Upper, "a constructor name that starts with an uppercase letter")?;
            if constructors.len() == MAX_CONSTRUCTOR_COUNT {
                return Err(tokens.make_error(
                    constructor,
                    format!("the constructor count exceeds the limit of {MAX_CONSTRUCTOR_COUNT}"),
                ));
            }
            declare_name(tokens, &mut self.symbols, constructor, Symbol::Constructor(sort, constructors.len()))?;
            constructors.push(constructor.text.into());
        }
        self.protocol.enumerations.push(Enumeration { name: name.into(), constructors });
        Ok(sort)
    }

    fn read_variable(&mut self, tokens: &mut Tokens<'a>) -> Result<()> {
        let keyword = tokens.consume_token().text;
        let name = tokens.expect_kind(Kind::Upper, "a name that starts with an uppercase letter")?;
        let mut arity = 0;
        if keyword == "array" {
            tokens.expect_token("[")?;
            while arity == 0 || arity == 1 && tokens.accept_token(",") {
                tokens.expect_token("proc")?;
                arity += 1;
            }
            tokens.expect_token("]")?;
        }
        tokens.expect_token(":")?;
        let sort = tokens.expect_kind(Kind::Lower, "a type")?;
        let undeclared_error = || tokens.make_error(sort, format_args!("the type `{}` is not declared", sort.text));
        let sort = *self.sorts.get(sort.text).ok_or_else(undeclared_error)?;
        let index = self.protocol.variables.len();
        if index == MAX_VARIABLE_COUNT {
            return Err(
                tokens.make_error(name, format_args!("the variable count exceeds the limit of {MAX_VARIABLE_COUNT}"))
            );
        }
        self.protocol.variables.push(StateVariable { name: name.text.into(), sort, arity });
        let symbol = if keyword == "const" { Symbol::Constant(index) } else { Symbol::Variable(index) };
        declare_name(tokens, &mut self.symbols, name, symbol)
    }
}

pub fn declare_name<'a, T>(
    tokens: &Tokens,
    table: &mut FxHashMap<&'a str, T>,
    name: Token<'a>,
    value: T,
) -> Result<()> {
    match table.insert(name.text, value) {
        Some(_) => Err(tokens.make_error(name, format_args!("`{}` is already declared", name.text))),
        None => Ok(()),
    }
}

fn read_fixed_process_count(tokens: &mut Tokens) -> Result<Option<usize>> {
    if !tokens.accept_token("number_procs") {
        return Ok(None);
    }
    let number = tokens.expect_kind(Kind::Number, "the number of processes")?;
    match number.text.parse() {
        Ok(count @ 1..=MAX_PROCESS_COUNT) => Ok(Some(count)),
        _ => {
            Err(tokens
                .make_error(number, format_args!("the number of processes must be from 1 to {MAX_PROCESS_COUNT}")))
        }
    }
}

/// Returns the smallest power of ten that scales every numeric literal in `tokens` to an integer.
fn compute_scale(tokens: &Tokens) -> Result<i64> {
    let mut max_digits = 0;
    for number in tokens.get_remaining_tokens().iter().filter(|token| token.kind == Some(Kind::Number)) {
        max_digits = max_digits.max(split_decimal(number.text).1.map_or(0, str::len));
        if max_digits > MAX_DECIMAL_DIGITS {
            return Err(tokens.make_error(
                *number,
                format_args!("the number of fractional digits exceeds the limit of {MAX_DECIMAL_DIGITS}"),
            ));
        }
    }
    Ok(10_i64.pow(max_digits as u32))
}
