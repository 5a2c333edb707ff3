//! Proposes the clauses of a function contract: comparisons between the integers and pointer offsets that the function
//! can name.

use itertools::Itertools;

use super::instrument::{UsedStatics, list_constants};
use crate::algebra::{Formula, Syntax, Term};
use crate::ir::contract::{FrameItem, Location, LvalueKind, Measure, Moment, Operand, Quantity};
use crate::ir::function_contract::{Buffer, FunctionContract, PointerRange};
use crate::ir::{Expr, IntType, MemoryProgram, Op, Pointer};

const MAX_INTEGER_COUNT: usize = 6;
const MAX_POINTER_COUNT: usize = 4;
const MAX_CONSTANT_COUNT: usize = 4;

pub struct Templates {
    /// Indices of lvalues.
    integers: Vec<usize>,
    pointers: Vec<usize>,
    /// The constants in the conditions of the function and of the entry function.
    constants: Vec<i128>,
    /// Whether the verifier can check limits and pointer ranges.
    relates_pointers: bool,
}

fn make_term(contract: &FunctionContract, lvalue: usize, moment: Moment) -> Term {
    Quantity { operand: Operand { lvalue, moment }, measure: Measure::Value }.to_term(&contract.scope)
}

/// In order of preference, since a later one is dropped if the others imply it.
fn list_comparisons(left: &Term, right: &Term) -> [Formula; 5] {
    let (at_most, at_least) = (left.make_less_equal(right), right.make_less_equal(left));
    [left.make_equality(right), at_least.not(), at_most.not(), at_most, at_least]
}

fn collect_nontrivial(formulas: impl IntoIterator<Item = Formula>) -> Vec<Formula> {
    formulas.into_iter().filter(|formula| formula.as_bool().is_none()).unique().collect()
}

impl Templates {
    pub fn new(memory: &MemoryProgram, contract: &FunctionContract, relates_pointers: bool) -> Self {
        let (function, lvalues) = (&memory.program.functions[contract.scope.function], &contract.scope.lvalues);
        let (statics, mut is_used) = (UsedStatics::new(memory, contract.scope.function), Vec::new());
        for lvalue in lvalues {
            is_used.push(match lvalue.location {
                Location::Variable(id) => function.parameters.contains(&id) || statics.variables.contains(&id),
                Location::Object(Expr::Constant(address, _), _) => {
                    statics.objects.contains(&Pointer::from_value(address).object)
                }
                Location::Object(..) => false,
                Location::Pointee(pointer, _) => {
                    is_used[pointer] && lvalues[pointer].kind != LvalueKind::Pointer { element_size: Some(1) }
                }
            });
        }
        let select_lvalues = |is_selected: fn(LvalueKind) -> bool, count| {
            (0..lvalues.len())
                .filter(|index| is_used[*index] && is_selected(lvalues[*index].kind))
                .take(count)
                .collect()
        };
        let functions = [function].into_iter().chain(memory.program.entry.map(|id| &memory.program.functions[id]));
        let edges = functions.flat_map(|function| function.edges.values().flatten());
        let conditions =
            edges.filter(|edge| matches!(edge.op, Op::Branch(..))).flat_map(|edge| edge.op.get_expressions());
        let constants = conditions.flat_map(list_constants).filter(|(value, ty)| *ty != IntType::POINTER && *value > 1);
        Self {
            integers: select_lvalues(|kind| matches!(kind, LvalueKind::Integer(_)), MAX_INTEGER_COUNT),
            pointers: select_lvalues(|kind| matches!(kind, LvalueKind::Pointer { .. }), MAX_POINTER_COUNT),
            constants: constants.map(|(value, _)| value).unique().take(MAX_CONSTANT_COUNT).collect(),
            relates_pointers,
        }
    }

    /// CBMC's `pointer_in_range_dfcc` has no alignment, so only pointers to bytes are related to other pointers.
    fn can_relate_pointer(&self, contract: &FunctionContract, pointer: usize) -> bool {
        self.relates_pointers && contract.get_element_size(pointer) == Some(1)
    }

    fn list_limited_buffers(&self, contract: &FunctionContract) -> Vec<Buffer> {
        let pointers = self.pointers.iter().copied().filter(|pointer| self.can_relate_pointer(contract, *pointer));
        pointers.permutations(2).map(|pair| contract.make_limited_buffer(pair[0], pair[1])).collect()
    }

    /// Returns the ranges for `pointer`, with that of its own buffer first. `contract` must have its buffers.
    pub fn list_pointer_ranges(&self, contract: &FunctionContract, pointer: usize) -> Vec<PointerRange> {
        let get_base = |buffer: &usize| contract.buffers[*buffer].pointer;
        let buffers = (0..contract.buffers.len()).filter(|buffer| self.can_relate_pointer(contract, get_base(buffer)));
        buffers
            .sorted_by_key(|buffer| get_base(buffer) != pointer)
            .map(|buffer| PointerRange { pointer, buffer })
            .collect()
    }

    /// Returns several sizes for each pointer, in order of preference.
    pub fn list_buffers(&self, contract: &FunctionContract) -> Vec<Buffer> {
        let is_pointee = |index: usize| matches!(contract.scope.lvalues[index].location, Location::Pointee(..));
        let list_sizes = |&pointer: &usize| {
            let element_size = contract.get_element_size(pointer).unwrap_or(1);
            let nearest = self.integers.iter().sorted_by_key(|index| {
                (is_pointee(**index) != is_pointee(pointer), index.abs_diff(pointer), **index < pointer)
            });
            let mut counts = nearest.map(|index| make_term(contract, *index, Moment::Current)).collect_vec();
            counts.extend(self.constants.iter().map(|value| Term::from_constant(*value)));
            counts.insert(if element_size == 1 { counts.len() } else { 0 }, Term::from_constant(1));
            counts.into_iter().map(move |count| Buffer {
                pointer,
                size: count * Term::from_constant(element_size),
                limit: None,
            })
        };
        self.list_limited_buffers(contract).into_iter().chain(self.pointers.iter().flat_map(list_sizes)).collect()
    }

    pub fn list_preconditions(&self, contract: &FunctionContract) -> Vec<Formula> {
        let terms = self.integers.iter().map(|index| make_term(contract, *index, Moment::Current)).collect_vec();
        let relations = terms.iter().array_combinations().flat_map(|[left, right]| list_comparisons(left, right));
        let list_bounds = |term: &Term| {
            let upper_bounds = self.constants.iter().map(|value| term.make_less_equal(&Term::from_constant(*value)));
            upper_bounds.chain([0, 1].map(|value| term.make_greater_equal(&Term::from_constant(value)))).collect_vec()
        };
        let buffers = self.list_limited_buffers(contract).into_iter();
        let size_bounds = buffers.map(|buffer| buffer.size.make_greater_equal(&Term::from_constant(1)));
        collect_nontrivial(relations.chain(terms.iter().flat_map(list_bounds)).chain(size_bounds))
    }

    /// `contract` must have its buffers, its frame and its pointer ranges.
    pub fn list_postconditions(&self, contract: &FunctionContract) -> Vec<Formula> {
        let is_readable = |index: &usize| is_lvalue_valid(contract, *index);
        let (assigned, fixed): (Vec<_>, Vec<_>) = (self.integers.iter().copied().filter(is_readable))
            .partition(|index| contract.frame.contains(&FrameItem::Lvalue(*index)));
        let [make_new, make_old] =
            [Moment::Current, Moment::LoopEntry].map(|moment| move |index: &usize| make_term(contract, *index, moment));
        let result = contract.result.as_ref().filter(|result| !contract.is_pointer(**result)).map(make_new);
        let (mut formulas, mut effects) = (Vec::new(), Vec::new());
        for index in &assigned {
            let (new, old) = (make_new(index), make_old(index));
            let others = fixed.iter().chain(assigned.iter().filter(|other| *other > index)).map(make_new);
            effects.extend([1, -1].map(|step| new.make_equality(&(&old + step))));
            effects.extend([old].into_iter().chain(others).flat_map(|other| list_comparisons(&new, &other)));
            formulas.push(new.make_greater_equal(&Term::make_zero()));
        }
        for range in &contract.pointer_ranges {
            let (buffer, new) = (&contract.buffers[range.buffer], contract.make_offset(range.pointer));
            let [start, end] = contract.compute_entry_bounds(buffer);
            // A cursor's length is the remaining size of its buffer.
            if buffer.limit.is_none() && contract.express_at_entry(&buffer.size) != buffer.size {
                effects
                    .extend([(&new + &buffer.size).make_equality(&end), (&new + &buffer.size).make_less_equal(&end)]);
            }
            let has_advanced = start.make_less_than(&new);
            effects.extend([
                new.make_equality(&start),
                new.make_equality(&(&start + 1)),
                new.make_less_than(&end),
                has_advanced.clone(),
            ]);
            formulas.push(start.make_less_than(&end).make_implication(&has_advanced));
        }
        formulas.extend(effects.iter().cloned());
        if let Some(result) = result {
            let others = fixed.iter().chain(&assigned).map(make_new).chain([-1, 0, 1].map(Term::from_constant));
            let is_flag = result.compute_bounds().is_at_most(1);
            formulas.extend(others.filter(|_| !is_flag).flat_map(|other| list_comparisons(&result, &other)));
            let cases = [result.make_nonzero_test(), result.make_nonzero_test().not()];
            formulas
                .extend(cases.iter().cartesian_product(&effects).map(|(case, effect)| case.make_implication(effect)));
        }
        collect_nontrivial(formulas)
    }
}

/// Whether each pointer through which the lvalue `index` is reached has a buffer of constant size.
pub fn is_lvalue_valid(contract: &FunctionContract, index: usize) -> bool {
    let Location::Pointee(pointer, _) = contract.scope.lvalues[index].location else { return true };
    contract.buffers.iter().any(|buffer| buffer.pointer == pointer && buffer.size.as_constant().is_some())
        && is_lvalue_valid(contract, pointer)
}

pub fn are_lvalues_valid(contract: &FunctionContract, syntax: &impl Syntax) -> bool {
    syntax
        .collect_symbols()
        .into_iter()
        .all(|symbol| is_lvalue_valid(contract, Quantity::from_symbol(symbol).operand.lvalue))
}
