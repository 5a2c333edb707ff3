//! Writes implications between formulas as one section of an SMT-LIB certificate.

use crate::algebra::{Formula, Symbol};
use crate::ir::{Program, VarId};
use crate::smt::plain::{Importer, Script, Term};

type SymbolNamer<'a> = Box<dyn FnMut(Symbol) -> Option<Term> + 'a>;

pub struct ImplicationScript<'a> {
    importer: Importer<SymbolNamer<'a>>,
    script: Script,
}

impl<'a> ImplicationScript<'a> {
    /// Symbols are named after the variables of `program`.
    pub fn new(program: &'a Program) -> Self {
        let name_symbol = |symbol: Symbol| {
            let variable = program.variables.get(VarId::from_symbol(symbol)?)?;
            // The index distinguishes variables with the same name.
            Some(Term::make_symbol(&format!("{} {}", variable.name, symbol.index), symbol.get_range()))
        };
        Self { importer: Importer::new(Box::new(name_symbol)), script: Script::default() }
    }

    /// Adds the obligation that the conjunction of `premises` implies `goal`.
    pub fn add_implication(&mut self, comment: String, premises: &[&Formula], goal: &Formula) {
        let mut assertions: Vec<_> = premises.iter().map(|premise| self.importer.import_formula(premise)).collect();
        assertions.push(!self.importer.import_formula(goal));
        assertions.retain(|assertion| !assertion.is_true());
        self.script.add_obligation(comment, &assertions);
    }

    pub fn into_section(self, title: &str) -> String {
        self.script.into_section(title)
    }
}
