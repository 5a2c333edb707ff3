//! The reachability query of a FAST script: its transition sets, closures and region tests.
//!
//! A closure is represented by a fresh atom in a region's formula, so Boolean operators apply to computed regions too.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::expression::{Condition, Scope, get_control_symbol};
use super::lexer::{Kind, Token};
use super::model::Reader;
use super::strategy::RegionNames;
use crate::algebra::{Formula, Interval, Role, Symbol, Syntax, Term};
use crate::tokens::Result;

/// A set of transition names. Each name selects all transitions with that name.
type TransitionSet<'a> = BTreeSet<&'a str>;

#[derive(Default)]
pub(super) struct Script<'a> {
    /// The `Transitions` definitions in source order, each with its name.
    sets: Vec<(Token<'a>, TransitionSet<'a>)>,
    /// The index into `sets` for each name.
    set_indices: FxHashMap<&'a str, usize>,
    closures: Vec<Closure<'a>>,
    /// The function token of each region test, and the region that it tests for emptiness.
    tests: Vec<(Token<'a>, Formula)>,
}

/// `post*(source, transitions)` or `pre*(source, transitions)`.
struct Closure<'a> {
    operator: Token<'a>,
    source: Formula,
    transitions: TransitionSet<'a>,
    /// The fresh atom that represents this closure in formulas.
    atom: Formula,
}

impl Closure<'_> {
    fn is_forward(&self) -> bool {
        self.operator.text == "post"
    }

    /// True if `tested_region` is empty exactly when `bad` is unreachable from `initial` via `transitions`.
    fn is_reachability_test(&self, tested_region: &Formula, initial: &Formula, bad: &Formula) -> bool {
        let (source, target) = if self.is_forward() { (initial, bad) } else { (bad, initial) };
        let expected = self.atom.and(target);
        self.source == *source
            && tested_region.remove_shared_conjuncts(&expected).is_true()
            && expected.remove_shared_conjuncts(tested_region).is_true()
    }
}

pub(super) fn contains_closure(formula: &Formula) -> bool {
    formula.collect_symbols().into_iter().any(|symbol| symbol.role == Role::Auxiliary && symbol != get_control_symbol())
}

impl<'a> Reader<'a> {
    pub(super) fn read_transition_set_definition(&mut self) -> Result<()> {
        self.tokens.expect_token("Transitions")?;
        let name = self.tokens.expect_kind(Kind::Name, "the name of the `Transitions` set")?;
        self.tokens.expect_token(":=")?;
        let set = self.read_transition_set()?;
        if !self.tokens.accept_token(";") {
            return Err(self.tokens.make_expected_error("`;` after the `Transitions` set"));
        }
        if self.script.set_indices.insert(name.text, self.script.sets.len()).is_some() {
            return Err(self
                .tokens
                .make_error(name, format_args!("the `Transitions` set `{}` is defined twice", name.text)));
        }
        self.script.sets.push((name, set));
        Ok(())
    }

    /// Reads a name, or a list of names in braces.
    fn read_transition_set(&mut self) -> Result<TransitionSet<'a>> {
        if !self.tokens.accept_token("{") {
            return self.read_transition_name(true);
        }
        let mut set = TransitionSet::new();
        while !self.tokens.accept_token("}") {
            set.extend(self.read_transition_name(false)?);
            if !self.tokens.is_next_token("}") {
                self.tokens.expect_token(",")?;
            }
        }
        Ok(set)
    }

    /// Parses the name of a transition or a set. If the name denotes both, `prefers_set` selects the set.
    fn read_transition_name(&mut self, prefers_set: bool) -> Result<TransitionSet<'a>> {
        let name = self.tokens.expect_kind(Kind::Name, "the name of a transition or a `Transitions` set")?;
        let is_transition = self.automaton.transitions.iter().any(|transition| &*transition.name == name.text);
        let set = match self.script.set_indices.get(name.text) {
            Some(index) if prefers_set || !is_transition => self.script.sets[*index].1.clone(),
            _ if is_transition => [name.text].into(),
            _ => {
                let message = format_args!("undefined transition or `Transitions` set `{}`", name.text);
                return Err(self.tokens.make_error(name, message));
            }
        };
        self.record_expansion(set.len(), name).map(|()| set)
    }

    pub(super) fn is_at_image(&self) -> bool {
        matches!(
            self.tokens.get_remaining_tokens(),
            [Token { text: "post" | "pre", .. }, Token { text: "*" | "(", .. }, ..]
        )
    }

    pub(super) fn read_closure(&mut self) -> Result<Condition> {
        let operator = self.tokens.consume_token();
        if !self.tokens.accept_token("*") {
            return Err(self
                .tokens
                .make_error(operator, format_args!("the one-step image `{}` is unsupported", operator.text)));
        }
        self.tokens.expect_token("(")?;
        self.tokens.enter_nesting_level()?;
        let source = self.parse_formula(Scope::Script)?.formula;
        self.tokens.exit_nesting_level();
        if contains_closure(&source) {
            let message = format_args!("`{}*` of a computed region is unsupported", operator.text);
            return Err(self.tokens.make_error(operator, message));
        }
        self.tokens.expect_token(",")?;
        let transitions = self.read_transition_set()?;
        if self.tokens.accept_token(",") {
            self.tokens.expect_kind(Kind::Number, "the length of the cycles to accelerate")?;
        }
        self.tokens.expect_token(")")?;
        let index = get_control_symbol().index + 1 + self.script.closures.len() as u32;
        let atom = Formula::make_equal_zero(&Term::from(Symbol::new(Role::Auxiliary, index, &Interval::UNBOUNDED)));
        self.script.closures.push(Closure { operator, source, transitions, atom: atom.clone() });
        Ok(Condition { formula: atom, size: 1 })
    }

    /// Parses a closure or a region test; otherwise skips one token.
    pub(super) fn scan_operand(&mut self) -> Result<()> {
        if self.is_at_image() {
            return self.read_closure().map(drop);
        }
        let function = self.tokens.consume_token();
        if !matches!(function.text, "isEmpty" | "subSet" | "eqSet") {
            return Ok(());
        }
        self.tokens.expect_token("(")?;
        let mut tested_region = self.parse_formula(Scope::Script)?.formula;
        if function.text != "isEmpty" {
            self.tokens.expect_token(",")?;
            let right = self.parse_formula(Scope::Script)?.formula;
            let reverse_difference =
                if function.text == "eqSet" { right.and(&tested_region.not()) } else { Formula::from_bool(false) };
            tested_region = Formula::make_disjunction([tested_region.and(&right.not()), reverse_difference]);
        }
        self.script.tests.push((function, tested_region));
        self.tokens.expect_token(")")
    }

    /// Removes the transitions that the script does not select. Fails if the script's query is not whether `initial`
    /// reaches `bad`, unless `names` overrides the query.
    pub(super) fn apply_script(&mut self, names: &RegionNames, initial: &Formula, bad: Option<&Formula>) -> Result<()> {
        let closures = self.find_relevant_closures(names, initial, bad)?;
        let candidates: Vec<_> = match closures.is_empty() {
            true => self.script.sets.iter().map(|(name, set)| (*name, set)).collect(),
            false => closures.iter().map(|closure| (closure.operator, &closure.transitions)).collect(),
        };
        let Some((_, selected)) = candidates.first() else { return Ok(()) };
        if let Some((token, _)) = candidates.iter().find(|(_, set)| set != selected) {
            return Err(self
                .tokens
                .make_error(*token, "the script selects different `Transitions` sets; only one is supported"));
        }
        let selected: FxHashSet<&str> = selected.iter().copied().collect();
        let transitions = self.automaton.transitions.drain(..).zip(self.offsets.transitions.drain(..));
        (self.automaton.transitions, self.offsets.transitions) =
            transitions.filter(|(transition, _)| selected.contains(&*transition.name)).unzip();
        Ok(())
    }

    /// Returns the closures with which the script tests whether `initial` reaches `bad`, or all closures if it has no
    /// such test.
    fn find_relevant_closures(
        &self,
        names: &RegionNames,
        initial: &Formula,
        bad: Option<&Formula>,
    ) -> Result<Vec<&Closure<'a>>> {
        let Script { closures, tests, .. } = &self.script;
        let Some(bad) = bad else { return Ok(closures.iter().collect()) };
        let is_overridden = names.initial.is_some() || names.bad.is_some();
        let (initial_name, bad_name) = (names.get_initial_name(), names.get_bad_name());
        let reject = |token: Token, cause: String| {
            Err(self.tokens.make_error(token, format_args!("{cause}: select the regions with --init and --bad")))
        };
        let mut relevant = Vec::new();
        for (function, tested_region) in tests {
            match closures.iter().find(|closure| closure.is_reachability_test(tested_region, initial, bad)) {
                Some(closure) => relevant.push(closure),
                None if is_overridden => {}
                None => {
                    let cause =
                        format!("`{}` does not test whether `{initial_name}` reaches `{bad_name}`", function.text);
                    return reject(*function, cause);
                }
            }
        }
        if !relevant.is_empty() {
            return Ok(relevant);
        }
        for closure @ Closure { operator, source, .. } in closures.iter().filter(|_| !is_overridden) {
            let (expected, name) = if closure.is_forward() { (initial, initial_name) } else { (bad, bad_name) };
            if source != expected {
                return reject(*operator, format!("`{}*` does not start from the region `{name}`", operator.text));
            }
        }
        Ok(closures.iter().collect())
    }
}
