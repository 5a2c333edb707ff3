//! Parses the regions and statements of a `strategy` block.

use super::expression::{Condition, Scope, compute_term_size, get_control_symbol};
use super::lexer::{Kind, Token};
use super::model::Reader;
use super::script::contains_closure;
use crate::algebra::{Formula, FormulaKind, Syntax, Term};
use crate::tokens::Result;

const COMMANDS: [&str; 4] = ["setMaxState", "setMaxAcc", "boolean", "print"];

/// Overrides for the names of the initial and bad regions; `None` selects `init` and `bad`.
#[derive(Clone, Debug, Default)]
pub struct RegionNames {
    pub initial: Option<String>,
    pub bad: Option<String>,
}

impl RegionNames {
    pub(super) fn get_initial_name(&self) -> &str {
        self.initial.as_deref().unwrap_or("init")
    }

    pub(super) fn get_bad_name(&self) -> &str {
        self.bad.as_deref().unwrap_or("bad")
    }
}

pub(super) struct Region<'a> {
    name: Token<'a>,
    /// The region's condition, or the reason why it is unusable, phrased as a clause.
    value: std::result::Result<Condition, &'static str>,
}

impl<'a> Reader<'a> {
    pub(super) fn parse_strategy(&mut self, names: &RegionNames) -> Result<()> {
        let start = self.tokens.peek_token();
        self.tokens.expect_token("strategy")?;
        self.tokens.expect_kind(Kind::Name, "the strategy's name")?;
        self.tokens.expect_token("{")?;
        while !self.tokens.accept_token("}") {
            self.parse_command()?;
        }
        let (initial, bad) = (names.get_initial_name(), names.get_bad_name());
        for (state, formula) in self.split_by_state(initial, start)?.into_iter().enumerate() {
            self.automaton.states[state].initial = formula;
        }
        self.automaton.has_property = names.bad.is_some() || self.regions.contains_key(bad);
        if self.automaton.has_property {
            for (state, formula) in self.split_by_state(bad, start)?.into_iter().enumerate() {
                self.automaton.states[state].bad = formula;
            }
        }
        let (initial_name, Condition { formula: initial, .. }) = self.look_up_region(initial, start)?;
        let bad = self.automaton.has_property.then(|| self.look_up_region(bad, start)).transpose()?;
        self.offsets.initial = initial_name.offset;
        self.offsets.bad = bad.as_ref().map_or(0, |(name, _)| name.offset);
        self.apply_script(names, &initial, bad.map(|(_, region)| region.formula).as_ref())
    }

    fn parse_command(&mut self) -> Result<()> {
        match self.tokens.peek_token().text {
            "Region" => self.parse_region(),
            "Transitions" => self.read_transition_set_definition(),
            "if" => self.scan_branches(),
            keyword if COMMANDS.contains(&keyword) => self.scan_statement(),
            _ => Err(self.tokens.make_expected_error("`Region`, a command or `}`")),
        }
    }

    fn parse_region(&mut self) -> Result<()> {
        let name = self.parse_region_name()?;
        self.tokens.expect_token(":=")?;
        let value = self.parse_formula(Scope::Script)?;
        self.tokens.expect_token(";")?;
        self.define_region(name, Ok(value));
        Ok(())
    }

    fn parse_region_name(&mut self) -> Result<Token<'a>> {
        self.tokens.expect_token("Region")?;
        self.tokens.expect_kind(Kind::Name, "the region's name")
    }

    fn define_region(&mut self, name: Token<'a>, value: std::result::Result<Condition, &'static str>) {
        let value = if self.regions.contains_key(name.text) { Err("it is defined twice") } else { value };
        self.regions.insert(name.text, Region { name, value });
    }

    pub(super) fn parse_region_operand(&mut self) -> Result<Condition> {
        if self.tokens.accept_token("{") {
            let condition = self.parse_formula(Scope::Region)?;
            return self.tokens.expect_token("}").map(|()| condition);
        }
        if self.is_at_image() {
            return self.read_closure();
        }
        let name = self.tokens.expect_kind(Kind::Name, "`{` or the name of a region")?;
        let (_, condition) = self.look_up_region(name.text, name)?;
        self.record_expansion(condition.size, name).map(|()| condition)
    }

    /// Returns the definition token and condition of the region `name`. An undefined name is reported at `use_site`.
    fn look_up_region(&self, name: &str, use_site: Token) -> Result<(Token<'a>, Condition)> {
        let Some(region) = self.regions.get(name) else {
            return Err(self.tokens.make_error(use_site, format_args!("undefined region `{name}`")));
        };
        let build_error =
            |cause| self.tokens.make_error(region.name, format_args!("cannot use the region `{name}`: {cause}"));
        Ok((region.name, region.value.clone().map_err(build_error)?))
    }

    /// Parses the region tests of a statement and skips its other tokens. Fails at `Region` or `Transitions`, so that a
    /// missing `;` cannot skip a definition.
    fn scan_statement(&mut self) -> Result<()> {
        while !self.tokens.accept_token(";") {
            if self.tokens.peek_token().kind.is_none()
                || matches!(self.tokens.peek_token().text, "Region" | "Transitions")
            {
                return Err(self.tokens.make_expected_error("`;`"));
            }
            self.scan_operand()?;
        }
        Ok(())
    }

    fn scan_branches(&mut self) -> Result<()> {
        self.tokens.expect_token("if")?;
        self.tokens.enter_nesting_level()?;
        while !self.tokens.accept_token("endif") {
            match self.tokens.peek_token() {
                Token { kind: None, .. } => return Err(self.tokens.make_expected_error("`endif`")),
                Token { text: "if", .. } => self.scan_branches()?,
                Token { text: "Region", .. } => {
                    let name = self.parse_region_name()?;
                    self.define_region(name, Err("it is defined inside an `if`"));
                }
                keyword @ Token { text: "Transitions", .. } => {
                    return Err(self.tokens.make_error(keyword, "`Transitions` inside an `if` is unsupported"));
                }
                _ => self.scan_operand()?,
            }
        }
        self.tokens.exit_nesting_level();
        self.tokens.accept_token(";");
        Ok(())
    }

    /// Returns the formula of the region `name` specialized to each control state.
    fn split_by_state(&mut self, name: &str, use_site: Token) -> Result<Vec<Formula>> {
        let (definition_token, region) = self.look_up_region(name, use_site)?;
        if contains_closure(&region.formula) {
            return Err(self.tokens.make_error(
                definition_token,
                format_args!("cannot use the region `{name}`: it depends on `post*` or `pre*`"),
            ));
        }
        let mut parts = vec![Vec::new(); self.automaton.states.len()];
        for part in region.formula.get_disjuncts() {
            let states =
                part.get_conjuncts().iter().find_map(get_tested_state).map_or(0..parts.len(), |state| state..state + 1);
            self.record_expansion(compute_tree_size(part).saturating_mul(states.len() - 1), definition_token)?;
            for state in states {
                parts[state].push(
                    part.substitute_symbols(|symbol| {
                        (symbol == get_control_symbol()).then(|| Term::from_constant(state))
                    }),
                );
            }
        }
        Ok(parts.into_iter().map(Formula::make_disjunction).collect())
    }
}

/// Returns the index of `q` if `formula` is `state = q`.
fn get_tested_state(formula: &Formula) -> Option<usize> {
    let FormulaKind::Zero(term) = formula.get_kind() else { return None };
    usize::try_from((Term::from(get_control_symbol()) - term).as_constant()?).ok()
}

fn compute_tree_size(formula: &Formula) -> usize {
    match formula.get_kind() {
        FormulaKind::And(parts) | FormulaKind::Or(parts) => parts.iter().map(compute_tree_size).sum(),
        _ => formula.get_compared_term().map_or(1, compute_term_size),
    }
}
