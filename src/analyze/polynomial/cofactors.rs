//! Records how a polynomial was derived from generators. The cofactors are computed only for a successful proof.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::ring::{Monomial, Polynomial};

/// The factor of each generator, by its index.
pub type Cofactors = BTreeMap<usize, Polynomial>;

/// A combination of generators.
#[derive(Debug)]
pub enum Derivation {
    Generator(usize),
    /// The sum of each derivation times its factor. A factor has no derivation.
    Combination(Vec<(Polynomial, Rc<Derivation>)>),
}

impl Derivation {
    /// Returns `None` if a cofactor exceeds the limits of [`Polynomial::multiply_polynomial`].
    pub fn compute_cofactors(&self) -> Option<Cofactors> {
        self.compute_with_cache(&mut FxHashMap::default())
    }

    fn compute_with_cache(&self, cache: &mut FxHashMap<*const Self, Cofactors>) -> Option<Cofactors> {
        let parts = match self {
            Self::Generator(index) => return Some([(*index, Polynomial::from_monomial(Monomial::ONE, 1))].into()),
            Self::Combination(parts) => parts,
        };
        let mut cofactors = Cofactors::new();
        for (factor, part) in parts {
            if !cache.contains_key(&Rc::as_ptr(part)) {
                let computed = part.compute_with_cache(cache)?;
                cache.insert(Rc::as_ptr(part), computed);
            }
            for (index, cofactor) in &cache[&Rc::as_ptr(part)] {
                let sum = cofactors.entry(*index).or_default();
                *sum = sum.add_scaled(1, &factor.multiply_polynomial(cofactor)?);
            }
        }
        Some(cofactors)
    }
}
