//! Gives a function that has a CBMC contract and no body an opaque body, so that its calls can be replaced by the contract.

use itertools::Itertools;

use super::Lowerer;
use crate::c::lower::functions::Definition;
use crate::c::lower::graph::ENTRY;
use crate::ir::{FunctionId, Opaque};

impl Lowerer<'_> {
    /// Whether declared contracts are used, and a clause follows the declarator whose name is at `name_token`.
    pub(in crate::c::lower) fn has_declared_contract(&self, name_token: u32) -> bool {
        let Some(clause) = self.item.contract_clauses.iter().find(|clause| clause.span.first > name_token) else {
            return false;
        };
        let parameter_tokens = name_token + 1..clause.span.first - 1;
        self.flags.memory_mode.is_some_and(|mode| mode.uses_declared_contracts)
            && self.names.is_file_scope()
            && self.find_enclosed_tokens(parameter_tokens.clone(), ["(", ")"]).eq(parameter_tokens)
    }

    /// Must follow all external declarations, since a definition takes precedence.
    pub(in crate::c::lower) fn define_declared_contracts(&mut self) {
        for name in self.callables.keys().filter(|name| !self.is_error_function(name)).cloned().collect_vec() {
            self.callables.entry(name).or_default().adopt_declared_contract();
        }
    }

    pub(in crate::c::lower) fn lower_declared_body(&mut self, id: FunctionId, definition: &Definition) {
        self.bind_parameters(definition);
        self.record_scope(ENTRY);
        let (function, span) = (&self.output.program.functions[id], self.item.span);
        let call = self.build_unknown_code(&format!("a call of {}", function.name), function.parameters.clone(), span);
        self.emit_opaque(Opaque { writes: function.result.into_iter().collect(), ..call }, span);
    }
}
