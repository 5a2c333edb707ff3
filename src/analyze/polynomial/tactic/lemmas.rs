//! Proves lemmas by queries that need only polynomial normalization, one nonlinear fact or linear arithmetic.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::expansion::{Expander, collect_atoms, get_constant_part, get_summands, is_product};
use super::membership::Combination;
use super::{LIMIT_FACTOR, as_wrapped, is_abstracted};
use crate::kernel::{Prover, Sequent, Theorem};
use crate::smt::plain::{Int, Interval, Operator, Term};

/// The rewriter of z3 does not expand a product to more summands.
const MAX_EXPANDED_SUMMANDS: usize = 20;
const MAX_PRODUCT_LEMMAS: usize = 300;

#[derive(Default)]
pub struct LemmaProver {
    pub expander: Expander,
    results: FxHashMap<Sequent, Option<Theorem>>,
}

impl LemmaProver {
    fn prove_lemma(
        &mut self,
        prover: &mut Prover,
        sequent: Sequent,
        lemmas: &[Theorem],
        opaque_terms: &[Term],
    ) -> Option<Theorem> {
        let prove = |sequent: &Sequent| {
            let result = prover.prove_sequents(std::slice::from_ref(sequent), lemmas, opaque_terms, LIMIT_FACTOR);
            result.ok()?.pop()
        };
        self.results.entry(sequent).or_insert_with_key(prove).clone()
    }

    /// Proves that `term`, whose expansion is zero, is zero.
    fn prove_identity(&mut self, prover: &mut Prover, term: Term) -> Option<Theorem> {
        self.prove_lemma(
            prover,
            Sequent { premises: Vec::new(), goal: term.make_equal(0) },
            &[],
            &collect_atoms([term]),
        )
    }

    /// Proves `goal`, which relates the operands of `remainder` to it.
    fn prove_division_lemma(&mut self, prover: &mut Prover, remainder: Term, goal: Term) -> Option<Theorem> {
        let operands = &remainder.get_node().operands;
        let opaque_terms = operands.iter().flat_map(|operand| get_summands(*operand)).map(|s| s.0).collect_vec();
        self.prove_lemma(prover, Sequent { premises: vec![!operands[1].make_equal(0)], goal }, &[], &opaque_terms)
    }

    /// Proves that the equations of `combination` imply that its goal is zero or at least `2^width` in absolute value.
    pub fn prove_combination(&mut self, prover: &mut Prover, combination: &Combination) -> Option<Theorem> {
        let &Combination { goal, width, shift, .. } = combination;
        let (mut premises, mut lemmas, mut sum) = (Vec::new(), Vec::new(), goal * (Int::ONE << shift as usize));
        for (equation, cofactor) in &combination.summands {
            let equality = equation.term.make_equal(0);
            match equation.division {
                Some(remainder) => {
                    let definition = self.prove_division_lemma(prover, remainder, equality)?;
                    premises.extend(&definition.get_sequent().premises);
                    lemmas.push(definition);
                }
                None => premises.push(equality),
            }
            let chunks = cofactor.chunks((MAX_EXPANDED_SUMMANDS / equation.expansion.0.len().max(1)).max(1));
            let mut factors = chunks.map(|chunk| Term::make_sum(Int::ZERO, chunk.iter().cloned())).collect_vec();
            let products = factors.iter().map(|factor| *factor * equation.term).collect_vec();
            sum = products.iter().fold(sum, |sum, product| sum + *product);
            factors.retain(|factor| factor.as_constant().is_none());
            if !factors.is_empty() {
                let goal = Term::make_conjunction(factors.iter().map(|factor| (*factor * equation.term).make_equal(0)));
                factors.extend((equality.get_node().operands == [equation.term]).then_some(equation.term));
                lemmas.push(self.prove_lemma(prover, Sequent { premises: vec![equality], goal }, &[], &factors)?);
            }
        }
        let mut quotient = (*self.expander.expand_term(sum)?).clone();
        quotient.0.values_mut().for_each(|coefficient| *coefficient >>= (shift + width) as usize);
        let quotient = quotient.to_term();
        lemmas.push(self.prove_identity(prover, sum - quotient * (Int::ONE << (shift + width) as usize))?);

        // A comparison with a conditional whose first arm is constant has been split, so that conditional stays visible.
        let is_opaque = |term: &Term| match term.get_node() {
            node if node.operator == Operator::IfThenElse => node.operands[1].as_constant().is_none(),
            node => matches!(node.operator, Operator::Multiply | Operator::Divide | Operator::Modulo),
        };
        let roots = lemmas.iter().map(super::to_formula).chain(premises.iter().copied()).chain([goal]);
        let opaque_terms = Term::collect_subterms(roots).into_iter().filter(is_opaque).collect_vec();
        let premises = premises.into_iter().filter(|premise| !premise.is_true()).unique().collect_vec();
        // The sign of `quotient` is explicit, and the negated goal has no disequality, so the solver need not branch.
        let modulus = Int::ONE << width as usize;
        let cases = [1, -1].map(|sign| {
            let (quotient, goal) = (quotient * sign, goal * sign);
            (quotient.make_at_most(0), goal.make_at_most(0), goal.make_at_least(modulus.clone()))
        });
        let bounds = Term::make_conjunction(cases.map(|(condition, small, large)| condition.select_term(small, large)));
        let sequent = Sequent { premises: premises.clone(), goal: bounds };
        let lemma = self.prove_lemma(prover, sequent, &lemmas, &opaque_terms)?;
        let large_cases = cases.iter().filter(|case| !case.0.is_true()).map(|case| case.2);
        let goal = Term::make_disjunction(large_cases.chain([goal.make_equal(0)]));
        self.prove_lemma(prover, Sequent { premises, goal }, &[lemma], &opaque_terms)
    }

    /// Proves what the linear abstraction of `assertions` loses: the expansion and the bounds of each product, and the
    /// value of each wrapped term that does not wrap around.
    pub fn prove_product_lemmas(&mut self, prover: &mut Prover, assertions: &[Term]) -> Vec<Theorem> {
        let (mut lemmas, mut expansions) = (Vec::new(), Vec::new());
        let subterms = Term::collect_subterms(assertions.iter().copied());
        for term in subterms.into_iter().filter(|term| is_abstracted(*term)).take(MAX_PRODUCT_LEMMAS) {
            if let Some((dividend, _)) = as_wrapped(term) {
                let goal =
                    dividend.make_range_test(&term.get_node().bounds).make_implication(term.make_equal(dividend));
                lemmas.extend(self.prove_division_lemma(prover, term, goal));
            } else if let Some(expanded) = self.expander.expand_term(term).map(|expansion| expansion.to_term()) {
                lemmas.extend((expanded != term).then(|| self.prove_identity(prover, term - expanded)).flatten());
                expansions.push(expanded);
            }
        }
        let mut ranges = collect_ranges(assertions);
        for product in Term::collect_subterms(expansions).into_iter().filter(|term| is_product(*term)) {
            let operands = &product.get_node().operands;
            if operands.iter().any(|operand| matches!(operand.get_node().operator, Operator::Sum(..))) {
                continue;
            }
            let get_range = |term: Term| ranges.get(&term).unwrap_or(&term.get_node().bounds).clone();
            let [left, right] = [operands[0], operands[1]].map(get_range);
            let range =
                if operands[0] == operands[1] { left.raise_to_power(2) } else { left.multiply_interval(&right) };
            let goal = product.make_range_test(&range);
            if !goal.is_true() {
                let premises = vec![operands[0].make_range_test(&left), operands[1].make_range_test(&right)];
                lemmas.extend(self.prove_lemma(prover, Sequent { premises, goal }, &[], operands));
                ranges.insert(product, range);
            }
        }
        lemmas
    }
}

/// Returns the range of each term that a conjunct of `assertions` compares with a constant.
fn collect_ranges(assertions: &[Term]) -> FxHashMap<Term, Interval> {
    let mut ranges = FxHashMap::<Term, Interval>::default();
    for literal in assertions.iter().flat_map(|assertion| assertion.collect_conjuncts()) {
        let (node, negated) = (literal.get_node(), (!literal).get_node());
        let (compared, range) = match (&node.operator, &negated.operator) {
            (Operator::IsZero, _) => (node.operands[0], Interval::from_point(Int::ZERO)),
            (Operator::IsAtMostZero, _) => (node.operands[0], Interval::from_upper_bound(0)),
            (_, Operator::IsAtMostZero) => (negated.operands[0], Interval::from_lower_bound(1)),
            _ => continue,
        };
        if let [(term, factor)] = &get_summands(compared)[..]
            && factor * factor == Int::ONE
        {
            let range = range.add_interval(&Interval::from_point(-get_constant_part(compared))).scale_bounds(factor);
            let known = ranges.entry(*term).or_insert_with(|| term.get_node().bounds.clone());
            *known = known.compute_meet(&range);
        }
    }
    ranges
}
