//! Has the kernel check the input's proof, on which each trusted statement of an abstraction rests.

use std::collections::BTreeSet;

use crate::analyze::entry_invariants::EntryInvariants;
use crate::analyze::prove::Proof;
use crate::analyze::tactic::SplittingTactic;
use crate::analyze::templates::make_induction_certificate;
use crate::ir::{Context, Graph};
use crate::kernel::{self, Obligations, Rejection};
use crate::rewrite::round::Rewriter;
use crate::rewrite::validate::coverage::AbstractionHint;

impl Rewriter {
    /// Checks that `graph` cannot fail, by `full_proof` or else by `hint.invariants`, and that these invariants hold
    /// if the coverage depends on them. Returns the certificate section, if one is requested.
    pub(super) fn certify_input(
        &self,
        context: &Context,
        graph: &Graph,
        hint: &AbstractionHint,
        full_proof: Option<&Proof>,
    ) -> Result<Option<String>, Rejection> {
        let mut certificates = full_proof.map_or(Vec::new(), |proof| proof.certificates.clone());
        if full_proof.is_none() || hint.loops.iter().any(|loop_hint| loop_hint.trusted.invariant) {
            let other_checks = full_proof.iter().flat_map(|proof| &proof.checks).map(|(node, kind, _)| (*node, *kind));
            certificates.push(make_induction_certificate(&hint.invariants, BTreeSet::from_iter(other_checks)));
        }
        let mut tactic = SplittingTactic { deadline: self.deadline };
        let mut obligations = Obligations::new(&mut tactic);
        kernel::check_safety(&EntryInvariants::new(context).build_subject(graph), &certificates, &mut obligations)?;
        Ok(self.format_kernel_section("the program cannot fail before its loops are abstracted", &obligations))
    }
}
