//! Prints the stub and the harness of one function contract, on one line.
//!
//! Both evaluate the same text for each size and clause, and measure a pointer's offset from the start of its buffer. So
//! what a stub assumes is what the harness has asserted. An uninitialized variable has an arbitrary value.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::Range;

use itertools::Itertools;

use super::super::names::make_fresh_name;
use super::{Callee, ContractCheck};
use crate::algebra::{Formula, Int, Interval, Symbol, Syntax, Term};
use crate::c::TranslationUnit;
use crate::c::contracts::arithmetic::{ExactPrinter, Vocabulary};
use crate::c::print::Code;
use crate::ir::IntType;
use crate::ir::contract::{FrameItem, Location, Lvalue, LvalueKind, Measure, Moment, Quantity};
use crate::ir::function_contract::{Buffer, FunctionContract, PointerRange};
use crate::smt::Solver;

const MAX_UNKNOWN_RESULTS: u32 = 20;
const SIZE_TYPE: &str = "__CPROVER_size_t";

pub struct ContractCode {
    pub definitions: String,
    pub stub_name: String,
    pub harness_call: String,
}

pub struct ContractWriter<'a> {
    unit: &'a TranslationUnit,
    callee: &'a Callee,
    contract: &'a FunctionContract,
    dropped_clauses: &'a BTreeSet<ContractCheck>,
    max_object_size: u64,
    solver: RefCell<Solver>,
}

/// The text of a clause, and its [`ContractCheck::clause`].
type Clause = (String, usize);

fn format_assumption(condition: &str) -> String {
    format!("__CPROVER_assume({condition});")
}

impl<'a> ContractWriter<'a> {
    pub fn new(
        unit: &'a TranslationUnit,
        callee: &'a Callee,
        dropped_clauses: &'a BTreeSet<ContractCheck>,
        max_object_size: u64,
    ) -> Self {
        let solver = RefCell::new(Solver::new(MAX_UNKNOWN_RESULTS, None));
        Self { unit, callee, contract: &callee.contract, dropped_clauses, max_object_size, solver }
    }

    /// Returns `None` if C cannot express a part of the contract other than an arithmetic clause.
    pub fn format_functions(&self) -> Option<ContractCode> {
        let (unit, contract, name_token) = (self.unit, self.contract, self.callee.name_token);
        let has_range = |index: usize| contract.pointer_ranges.iter().any(|range| range.pointer == index);
        let is_in_bytes = |range: &PointerRange| contract.get_element_size(self.get_buffer_pointer(range)) == Some(1);
        let mut assigned = self.iter_assigned_lvalues().chain(contract.result);
        if assigned.any(|index| contract.is_pointer(index) && !has_range(index))
            || !contract.pointer_ranges.iter().all(is_in_bytes)
        {
            return None;
        }
        self.list_mentioned_lvalues().into_iter().all(|index| self.is_covered_by_harness(index)).then_some(())?;
        let name = unit.get_spelling(name_token);
        let [stub_name, harness_name] =
            ["stub", "harness"].map(|role| make_fresh_name(unit, "", &format!("{role}_{name}"), &[]));
        let parameter_tokens = name_token + 1..unit.find_closing_bracket(name_token + 1) + 1;
        let [specifiers, declarator] = [contract.scope.span.first..name_token, parameter_tokens]
            .map(|tokens| tokens.map(|token| unit.get_spelling(token)).collect_vec());
        let arguments = self.callee.parameters.iter().map(|index| self.get_text(*index)).join(", ");
        let call = format!("{name}({arguments})");
        let result =
            (specifiers.last() != Some(&"void")).then(|| format!("__typeof__({call}) {}", self.make_name("result", 0)));

        let requires = self.print_clauses(&contract.requires, 0, Moment::LoopEntry);
        let ensures = self.print_clauses(&contract.ensures, contract.requires.len(), Moment::Current);
        let stub = self.list_stub_statements(&requires, &ensures, result.as_deref())?.join(" ");
        let call = result.map_or(format!("{call};"), |result| format!("{result} = {call};"));
        let harness = self.list_harness_statements(&requires, &ensures, call)?.join(" ");
        // The harness assigns its parameters, and the pointers in their buffers.
        let assignable = declarator.iter().filter(|word| !["const", "__const", "__const__"].contains(word)).join(" ");
        let definitions = format!(
            "{} {stub_name}{} {{ {stub} }} void *malloc({SIZE_TYPE}); static void {harness_name}{assignable} {{ {harness} }}",
            specifiers.join(" "),
            declarator.join(" ")
        );
        let harness_call = format!("{harness_name}({})", self.callee.parameters.iter().map(|_| "0").join(", "));
        Some(ContractCode { definitions, stub_name, harness_call })
    }

    fn list_mentioned_lvalues(&self) -> Vec<usize> {
        let FunctionContract { buffers, requires, ensures, .. } = self.contract;
        let of_clauses = requires.iter().chain(ensures).flat_map(Formula::collect_symbols);
        let symbols = of_clauses.chain(buffers.iter().flat_map(|buffer| buffer.size.collect_symbols()));
        let pointers = buffers.iter().flat_map(|buffer| buffer.limit.into_iter().chain([buffer.pointer]));
        symbols.map(|symbol| Quantity::from_symbol(symbol).operand.lvalue).chain(pointers).collect()
    }

    /// Whether the harness gives the lvalue `index` each value that it may have in a call.
    fn is_covered_by_harness(&self, index: usize) -> bool {
        let (lvalues, Callee { parameters, statics, .. }) = (&self.contract.scope.lvalues, self.callee);
        match &lvalues[index].location {
            Location::Pointee(pointer, _) => self.is_covered_by_harness(*pointer),
            Location::Object(address, _) => {
                statics.iter().any(|own| matches!(&lvalues[*own].location, Location::Object(own, _) if own == address))
            }
            Location::Variable(_) => {
                let is_constant = lvalues[index].is_const && !self.contract.is_pointer(index);
                is_constant || parameters.iter().chain(statics).chain(&self.contract.result).contains(&index)
            }
        }
    }

    fn list_stub_statements(
        &self,
        requires: &[Clause],
        ensures: &[Clause],
        result: Option<&str>,
    ) -> Option<Vec<String>> {
        let (contract, mut statements) = (self.contract, Vec::new());
        let mut objects = self.iter_static_objects().map(|index| format!("&{}", self.get_text(index))).collect_vec();
        for buffer in &contract.buffers {
            let pointer = self.get_text(buffer.pointer);
            let (condition, size) = match buffer.limit.map(|limit| self.get_text(limit)) {
                Some(limit) => {
                    let [start, end] = [pointer, limit].map(|text| format!("__CPROVER_POINTER_OFFSET({text})"));
                    (
                        format!("__CPROVER_same_object({pointer}, {limit}) && {start} <= {end}"),
                        format!("{end} - {start}"),
                    )
                }
                None => self.print_size(buffer)?,
            };
            let size_name = self.make_name("size", buffer.pointer);
            let is_valid = format!(
                "{pointer} && {size_name} <= {}ULL && __CPROVER_r_ok({pointer}, {size_name})",
                self.get_max_size(buffer)
            );
            let separations =
                objects.iter().map(|other| format!(" && !__CPROVER_same_object({pointer}, {other})")).join("");
            statements.extend([
                self.format_assertion(&condition, None),
                format!("{SIZE_TYPE} {size_name} = {size};"),
                self.format_assertion(&(is_valid + &separations), None),
            ]);
            objects.push(pointer.into());
        }
        statements.extend(requires.iter().map(|(text, index)| self.format_assertion(text, Some(*index))));
        statements.extend(self.list_snapshots());
        statements.extend(result.map(|result| format!("{result};")));
        // An lvalue is assigned before the pointers through which it is reached.
        let data = self.iter_assigned_lvalues().filter(|index| !contract.is_pointer(*index)).sorted().rev();
        statements.extend(data.map(|index| self.format_havoc(index)));
        for item in &contract.frame {
            let FrameItem::PointedObject(pointer) = *item else { continue };
            contract.buffers.iter().find(|buffer| buffer.pointer == pointer)?;
            statements.push(format!("__CPROVER_havoc_object({});", self.make_name("start", pointer)));
        }
        for range in contract.pointer_ranges.iter().sorted_by_key(|range| range.pointer).rev() {
            let [start, size] = ["start", "size"].map(|role| self.make_name(role, self.get_buffer_pointer(range)));
            let offset = self.make_name("offset", range.pointer);
            let assumption = format_assumption(&format!("{offset} <= {size}"));
            statements.push(format!(
                "{SIZE_TYPE} {offset}; {assumption} {} = {start} + {offset};",
                self.format_lvalue(range.pointer)
            ));
        }
        statements.extend(ensures.iter().map(|(text, _)| format_assumption(text)));
        statements.extend(result.map(|_| format!("return {};", self.make_name("result", 0))));
        Some(statements)
    }

    fn list_harness_statements(&self, requires: &[Clause], ensures: &[Clause], call: String) -> Option<Vec<String>> {
        let (contract, Callee { parameters, statics, .. }) = (self.contract, self.callee);
        let mut statements = parameters.iter().chain(statics).map(|index| self.format_havoc(*index)).collect_vec();
        for buffer in &contract.buffers {
            let (pointer, size_name) = (self.get_text(buffer.pointer), self.make_name("size", buffer.pointer));
            let (condition, size) = match buffer.limit {
                Some(_) => {
                    let length = self.make_name("length", buffer.pointer);
                    statements.push(format!("{SIZE_TYPE} {length};"));
                    (format!("{length} <= {}ULL", self.get_max_size(buffer)), length)
                }
                None => self.print_size(buffer)?,
            };
            statements.push(format_assumption(&condition));
            // CBMC takes the type of the object from a `sizeof` in the argument.
            statements.push(format!("{SIZE_TYPE} {size_name} = {size}; {pointer} = malloc({size});"));
            statements.push(format_assumption(pointer));
            if let Some(limit) = buffer.limit {
                (contract.get_element_size(buffer.pointer) == Some(1)).then_some(())?;
                statements.push(format!("{} = {pointer} + {size_name};", self.get_text(limit)));
            }
        }
        statements.extend(requires.iter().map(|(text, _)| format_assumption(text)));
        statements.extend(self.list_snapshots());
        let (before, after): (Vec<_>, Vec<_>) = self.list_frame_checks().into_iter().unzip();
        statements.extend(before.into_iter().chain([call]));
        statements.extend(after.iter().map(|condition| self.format_assertion(condition, None)));
        for range in &contract.pointer_ranges {
            let [start, size] = ["start", "size"].map(|role| self.make_name(role, self.get_buffer_pointer(range)));
            let (pointer, offset) = (self.format_lvalue(range.pointer), self.make_name("offset", range.pointer));
            statements.push(format!("{SIZE_TYPE} {offset} = __CPROVER_POINTER_OFFSET({pointer});"));
            let condition = format!("__CPROVER_same_object({pointer}, {start}) && {offset} <= {size}");
            statements.push(self.format_assertion(&condition, None));
        }
        statements.extend(ensures.iter().map(|(text, index)| self.format_assertion(text, Some(*index))));
        statements.push(format_assumption("0"));
        Some(statements)
    }

    /// For each variable and object of the harness that is not wholly in the frame, returns the statements before the call
    /// and the condition that the rest of it is unchanged.
    fn list_frame_checks(&self) -> Vec<(String, String)> {
        let (contract, mut checks) = (self.contract, Vec::new());
        let list_ranges = |get_offset: &dyn Fn(&Location) -> Option<u64>| {
            let get_range = |index: usize| {
                let Lvalue { location, size, .. } = &contract.scope.lvalues[index];
                Some(get_offset(location)?..get_offset(location)? + (*size)?)
            };
            self.iter_assigned_lvalues().filter_map(get_range).collect_vec()
        };
        for &index in self.callee.statics.iter().filter(|index| !contract.frame.contains(&FrameItem::Lvalue(**index))) {
            let (text, saved) = (self.get_text(index), self.make_name("unchanged", index));
            checks.push(match &contract.scope.lvalues[index].location {
                Location::Object(address, _) => {
                    let ranges = list_ranges(&|location| match location {
                        Location::Object(own, offset) if own == address => Some(*offset),
                        _ => None,
                    });
                    self.format_byte_check(checks.len(), &format!("&{text}"), &format!("sizeof({text})"), &ranges)
                }
                _ => (format!("__typeof__({text}) {saved} = {text};"), format!("{text} == {saved}")),
            });
        }
        for &Buffer { pointer, ref size, .. } in &contract.buffers {
            let ranges = list_ranges(&|location| match *location {
                Location::Pointee(own, offset) if own == pointer => Some(offset),
                _ => None,
            });
            let is_whole = |range: &Range<u64>| range.start == 0 && size.as_constant() == Some(range.end.into());
            if !contract.frame.contains(&FrameItem::PointedObject(pointer)) && !ranges.iter().any(is_whole) {
                let [start, size] = ["start", "size"].map(|role| self.make_name(role, pointer));
                checks.push(self.format_byte_check(checks.len(), &start, &size, &ranges));
            }
        }
        checks
    }

    /// Compares an arbitrary one of the `size` bytes at `start` that is outside `ranges`. `number` distinguishes the names.
    fn format_byte_check(&self, number: usize, start: &str, size: &str, ranges: &[Range<u64>]) -> (String, String) {
        let [index, is_compared, saved] = ["index", "is_compared", "byte"].map(|role| self.make_name(role, number));
        let exclusions = ranges
            .iter()
            .map(|range| format!(" && ({index} < {}U || {index} >= {}U)", range.start, range.end))
            .join("");
        let byte = format!("((const unsigned char *){start})[{index}]");
        let statements = format!(
            "{SIZE_TYPE} {index}; _Bool {is_compared} = {index} < {size}{exclusions}; \
            unsigned char {saved} = {is_compared} ? {byte} : 0;"
        );
        (statements, format!("!{is_compared} || {byte} == {saved}"))
    }

    /// Declares the start of each buffer, and the value of each integer of the frame, from before the call.
    fn list_snapshots(&self) -> Vec<String> {
        let is_integer = |index: &usize| matches!(self.contract.scope.lvalues[*index].kind, LvalueKind::Integer(_));
        let starts = self.contract.buffers.iter().map(|buffer| ("start", buffer.pointer));
        let values = self.iter_assigned_lvalues().filter(is_integer).map(|index| ("old", index));
        let format_snapshot =
            |(role, index)| format!("__typeof__({0}) {1} = {0};", self.get_text(index), self.make_name(role, index));
        starts.chain(values).map(format_snapshot).collect()
    }

    fn format_havoc(&self, index: usize) -> String {
        let (Lvalue { text, kind, location, .. }, value) =
            (&self.contract.scope.lvalues[index], self.make_name("value", 0));
        match (*kind, location) {
            // A store through another type can give the byte of a `_Bool` in memory any value.
            (LvalueKind::Array { .. }, _)
            | (LvalueKind::Integer(IntType::BOOL), Location::Object(..) | Location::Pointee(..)) => {
                format!("__CPROVER_havoc_slice(&{text}, sizeof({text}));")
            }
            _ => format!("{{ __typeof__({text}) {value}; {text} = {value}; }}"),
        }
    }

    fn format_assertion(&self, condition: &str, clause: Option<usize>) -> String {
        let check = ContractCheck { function: self.contract.scope.function, clause };
        format!("__CPROVER_assert({condition}, \"{}\");", check.format_description())
    }

    /// Returns the condition that the size of `buffer`, which has no limit, is that of a possible object, and that size.
    fn print_size(&self, buffer: &Buffer) -> Option<(String, String)> {
        let element_size = Int::from(self.contract.get_element_size(buffer.pointer).unwrap_or(1));
        let count = buffer.size.map_coefficients(|number| number / &element_size);
        let count_text = match count.as_constant() {
            Some(constant) => constant.to_string(),
            None => {
                let quantity = Quantity::from_symbol(count.as_atom()?.as_symbol()?);
                format!("({SIZE_TYPE}){}", self.get_text(quantity.operand.lvalue))
            }
        };
        let element = format!("sizeof(*{})", self.get_text(buffer.pointer));
        let size = match &*count_text {
            _ if element_size.is_one() => count_text,
            "1" => element,
            _ => format!("{count_text} * {element}"),
        };
        let is_possible = buffer.size.make_range_test(&Interval::new(0, self.max_object_size));
        Some((self.print_formula(&is_possible, Moment::LoopEntry)?, size))
    }

    /// Prints the `formulas` that are not dropped, and that C can express. The first has the clause index `first_index`.
    fn print_clauses(&self, formulas: &[Formula], first_index: usize, moment: Moment) -> Vec<Clause> {
        let function = self.contract.scope.function;
        let is_kept = |(_, index): &(&Formula, usize)| {
            !self.dropped_clauses.contains(&ContractCheck { function, clause: Some(*index) })
        };
        let kept = formulas.iter().zip(first_index..).filter(is_kept);
        kept.filter_map(|(formula, index)| Some((self.print_formula(formula, moment)?, index))).collect()
    }

    /// The text is evaluated before the call if `moment` is `LoopEntry`, and otherwise after it.
    fn print_formula(&self, formula: &Formula, moment: Moment) -> Option<String> {
        let (contract, checks) = (self.contract, self.unit.get_settings().optional_checks);
        let size_type = IntType { bits: 8 * self.unit.get_target().pointer_size, signed: false };
        let is_changing =
            |symbol| moment == Moment::Current && contract.is_changing(Quantity::from_symbol(symbol).operand);
        let formula = formula.substitute_symbols(|symbol| {
            let Quantity { operand, measure } = Quantity::from_symbol(symbol);
            let is_start = contract.buffers.iter().any(|buffer| buffer.pointer == operand.lvalue);
            (measure == Measure::Offset && is_start && !is_changing(symbol)).then(Term::make_zero)
        });
        if let Some(value) = formula.as_bool() {
            return Some(u8::from(value).to_string());
        }
        let get_name = |symbol: Symbol| {
            let Quantity { operand, measure } = Quantity::from_symbol(symbol);
            let (index, is_assigned) = (operand.lvalue, contract.frame.contains(&FrameItem::Lvalue(operand.lvalue)));
            let (name, ty) = match (measure, contract.scope.lvalues[index].kind) {
                (Measure::Value, LvalueKind::Integer(ty)) if is_assigned && operand.moment == Moment::LoopEntry => {
                    (self.make_name("old", index), ty)
                }
                (Measure::Value, LvalueKind::Integer(ty)) => (self.format_lvalue(index), ty),
                (Measure::Offset, _) if is_changing(symbol) => (self.make_name("offset", index), size_type),
                (Measure::Offset, _) => {
                    let buffer = contract.buffers.iter().find(|buffer| buffer.limit == Some(index))?;
                    (self.make_name("size", buffer.pointer), size_type)
                }
                _ => return None,
            };
            Some(Code::from_name(&name, ty))
        };
        let vocabulary = Vocabulary {
            get_name: &get_name,
            get_range: &|symbol| match Quantity::from_symbol(symbol).measure {
                Measure::Value => symbol.get_range(),
                Measure::Offset | Measure::ObjectSize => Interval::new(0, self.max_object_size),
            },
            is_changing: &is_changing,
            constants: &[],
            int_width: self.unit.get_int_width(),
            allows_wrapping: !checks.unsigned_overflow && !checks.conversion,
            allows_wide_integers: true,
            solver: &self.solver,
        };
        let printer = ExactPrinter::new(&vocabulary);
        Some(printer.print_formula(&formula).or_else(|| printer.with_casts().print_formula(&formula))?.text)
    }

    fn iter_assigned_lvalues(&self) -> impl Iterator<Item = usize> {
        self.contract
            .frame
            .iter()
            .filter_map(|item| if let FrameItem::Lvalue(index) = item { Some(*index) } else { None })
    }

    /// Iterates over the used statics that a pointer may refer to.
    fn iter_static_objects(&self) -> impl Iterator<Item = usize> {
        let statics = self.callee.statics.iter().copied();
        statics.filter(|index| matches!(self.contract.scope.lvalues[*index].location, Location::Object(..)))
    }

    /// CBMC cannot represent the end of an object of the maximum size as a pointer.
    fn get_max_size(&self, buffer: &Buffer) -> u64 {
        self.max_object_size - u64::from(buffer.limit.is_some())
    }

    fn get_buffer_pointer(&self, range: &PointerRange) -> usize {
        self.contract.buffers[range.buffer].pointer
    }

    fn get_text(&self, index: usize) -> &'a str {
        &self.contract.scope.lvalues[index].text
    }

    /// Like [`Self::get_text`], also for the result.
    fn format_lvalue(&self, index: usize) -> String {
        if self.contract.result == Some(index) { self.make_name("result", 0) } else { self.get_text(index).into() }
    }

    /// Returns the name of the local variable that has `role` for the lvalue or the check with `number`.
    fn make_name(&self, role: &str, number: usize) -> String {
        make_fresh_name(self.unit, "", &format!("{role}{number}"), &[])
    }
}
