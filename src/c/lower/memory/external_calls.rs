//! Lowers a call without a body or a model by its prototype, and inline assembly by its operands, for the frames
//! of `--over-approximate`.
//!
//! Such a call writes `errno` and the objects of its pointer arguments that are not `const`. The output states that
//! assumption. No verdict of unloop uses this lowering.

use lang_c::ast::{AsmStatement, GnuAsmOperand};
use lang_c::span::Node;

use super::instructions::{OperandWrites, find_operand_writes};
use crate::c::libc::{FunctionClass, classify_function, is_character_function, is_listed};
use crate::c::lower::Lowerer;
use crate::c::lower::calls::Arguments;
use crate::c::lower::expressions::Value;
use crate::c::lower::types::{Kind, Signature, Type};
use crate::ir::{BinaryOp, Expr, Failure, FillValue, MemoryOp, Op, Opaque, Span};

/// The C library functions that neither keep an argument, nor call back, nor allocate or free what the program can reach.
/// Each name is without the affixes of its variants.
const STATELESS_FUNCTIONS: &str = "printf fprintf sprintf snprintf swprintf scanf fscanf sscanf puts fputs putchar putc \
    fputc overflow uflow getchar getc fgetc ungetc fgets fread fwrite fflush feof ferror clearerr fileno fseek ftell \
    perror read write pread pwrite lseek stat fstat lstat isatty umask getpid getuid geteuid getenv time clock sleep \
    usleep nanosleep rand srand random srandom atoi atol atoll strtol strtoul strtoll strtoull strtod strcoll strerror \
    memcpy memmove mempcpy memset memcmp memchr strlen strcpy stpcpy strncpy strcat strncat strcmp strncmp strcasecmp \
    strncasecmp fnmatch gettext dgettext dcgettext localeconv nl_langinfo mbsinit mbrtowc mbrlen wcrtomb btowc wctob \
    wcslen wcwidth iswalnum iswalpha iswcntrl iswdigit iswlower iswprint iswspace iswupper towlower towupper \
    ctype_b_loc ctype_tolower_loc ctype_toupper_loc ctype_get_mb_cur_max htons htonl ntohs ntohl fabs fabsf sqrt sqrtf \
    pow exp log sin cos tan floor ceil round fmod fmin fmax isnan isinf isnanf isnanl isinff isinfl isinf_sign isfinite \
    isnormal signbit signbitf signbitl fpclassify copysign fabsl frexp frexpl ldexp ldexpl prefetch return_address \
    frame_address open close access mkdir rmdir unlink chmod chown readlink waitpid wait \
    gettimeofday clock_gettime wcsnlen iswblank iswgraph iswpunct iswxdigit iswctype wctype mbtowc wctomb";
/// Those of them that write at most one object of its type through each argument, unless that is a buffer of bytes.
const SINGLE_OBJECT_FUNCTIONS: &str = "stat fstat lstat time nanosleep mbrtowc mbrlen wcrtomb mbtowc frexp frexpl waitpid \
    wait gettimeofday clock_gettime";
/// The checked variants that have a model: they abort if their last argument is too small, and otherwise ignore it.
const CHECKED_FUNCTIONS: &str = "memcpy memmove mempcpy memset";
/// The functions that write through an argument of an earlier call, or to a variable that the program can name.
const STATEFUL_FUNCTIONS: &str = "strtok getopt getopt_long getopt_long_only setenv putenv unsetenv clearenv tzset \
    localtime mktime ctime lgamma error error_at_line raise kill pause sigsuspend longjmp siglongjmp ioctl syscall";
/// The functions that copy from their second argument to their first.
const COPY_FUNCTIONS: &str = "memcpy memmove mempcpy";

/// Returns `memcpy` for `__builtin___memcpy_chk`, and `getc` for `getc_unlocked`.
fn strip_affixes(name: &str) -> &str {
    let name = name.trim_start_matches("__builtin_").trim_start_matches('_');
    let name = name.trim_start_matches("IO_").trim_start_matches("isoc99_");
    name.trim_end_matches("_chk").trim_end_matches("_unlocked")
}

impl Lowerer<'_> {
    /// Returns `None` if the call of `name` may have another effect, or if the mode does not over-approximate.
    pub(in crate::c::lower) fn lower_call_by_prototype(
        &mut self,
        name: &str,
        signature: &Signature,
        arguments: &Arguments,
        span: Span,
    ) -> Option<Value> {
        let stem = strip_affixes(name);
        if !self.flags.is_over_approximation() || !self.is_described_by_prototype(name) {
            return None;
        }
        if let Some((_, unchecked)) =
            arguments.split_last().filter(|_| name.ends_with("_chk") && is_listed(CHECKED_FUNCTIONS, stem))
            && let Some(value) = self.lower_library_call(stem, signature, &unchecked.to_vec(), span)
        {
            return Some(value);
        }
        let is_pure = self.is_declared_pure(name);
        let prints = stem.contains("print") && !self.syntax.iter_spellings(span).any(|token| token.contains("%n"));
        let mut written = Vec::new();
        for (position, (value, _)) in arguments.iter().enumerate() {
            let declared = signature.parameters.get(position).map(|parameter| parameter.ty.to_decayed());
            if is_pure
                || (prints && declared.is_none() && signature.is_prototype)
                || matches!(value, Value::Pointer(Expr::Constant(0, _), _) | Value::Int(_))
            {
                continue;
            }
            let ty = declared.unwrap_or(value.get_type());
            match (ty.get_target_type(), value) {
                (Some(target), _) if self.is_library_handle(target) => {}
                (Some(target), _) if target.is_const && is_listed(STATELESS_FUNCTIONS, stem) => {}
                (target, _) if self.contains_pointer(target.unwrap_or(&ty)) => return None,
                (None, _) => {}
                (Some(target), _) if target.get_leaf_type().is_const => {}
                (Some(target), Value::Pointer(address, _)) => {
                    let size = self.compute_size(target).filter(|size| size.evaluate_constant() > Some(1));
                    written.push((address.clone(), size.filter(|_| is_listed(SINGLE_OBJECT_FUNCTIONS, stem))));
                }
                (Some(_), _) => return None,
            }
        }
        let source = match arguments.get(1).filter(|_| is_listed(COPY_FUNCTIONS, stem)) {
            Some((Value::Pointer(source, _), _)) => Some(source.clone()),
            Some(_) => return None,
            None => None,
        };
        written.into_iter().for_each(|(address, size)| self.write_range(address, size, source.clone(), span));
        if !name.starts_with("__builtin_") && classify_function(name) != FunctionClass::Input {
            self.set_error_number(Value::from_kind(Kind::Unknown), span);
        }
        let reads = self.collect_all_reads(arguments.clone());
        let opaque = Opaque { may_stop: true, ..self.build_opaque(&format!("a call of {name}"), reads, span) };
        Some(self.emit_opaque_value(opaque, signature.result.clone(), span))
    }

    /// Lowers `assembly` to an assignment of any values to its written operands. Returns false if it may write other memory through
    /// an input, or if the mode does not over-approximate.
    pub(in crate::c::lower) fn try_lower_assembly_by_operands(&mut self, assembly: &AsmStatement, span: Span) -> bool {
        let (AsmStatement::GnuExtended(extended), true) = (assembly, self.flags.is_over_approximation()) else {
            return false;
        };
        let clobbers_memory = extended.clobbers.iter().any(|clobber| clobber.node.concat().contains("memory"));
        let mut operands = extended.outputs.iter().chain(&extended.inputs).map(|operand| &operand.node.variable_name);
        let has_pointer = operands.any(|operand| {
            let ty = self.run_unevaluated(|this| this.lower_value(operand).get_type());
            self.contains_pointer(&ty)
        });
        let writes = find_operand_writes(&extended.template.node);
        if writes.is_none() && clobbers_memory && (has_pointer || !self.accepts_unlisted_code()) {
            return false;
        }
        let OperandWrites { operands: written_operands, is_unbounded, max_size } = writes.unwrap_or_default();
        let may_be_in_memory = |operand: &Node<GnuAsmOperand>| {
            operand.node.constraints.node.concat().contains(['m', 'o', 'V', 'g', 'X', '<', '>'])
        };
        let (written_inputs, inputs): (Vec<_>, Vec<_>) = (extended.outputs.len()..)
            .zip(&extended.inputs)
            .partition(|(number, input)| written_operands.contains(number) && may_be_in_memory(input));
        let inputs = self.lower_operands(inputs.iter().map(|(_, input)| &input.node.variable_name));
        let reads = self.collect_all_reads(inputs);
        self.emit_opaque(Opaque { may_stop: true, ..self.build_opaque(Opaque::ASSEMBLY_REASON, reads, span) }, span);
        for output in extended.outputs.iter().chain(written_inputs.into_iter().map(|(_, input)| input)) {
            let ty = self.run_unevaluated(|this| this.lower_value(&output.node.variable_name).get_type());
            let is_too_small = self.compute_layout(&ty).is_none_or(|layout| layout.size < max_size);
            let lvalue = self.lower_lvalue(&output.node.variable_name);
            if (is_unbounded || is_too_small) && may_be_in_memory(output) {
                let pointer = self.take_address(lvalue);
                let address = self.convert_to_pointer(pointer, span);
                self.write_range(address, None, None, span);
            } else {
                self.store_lvalue(lvalue, Value::from_kind(Kind::Unknown), span);
            }
        }
        true
    }

    /// Whether no other file defines a function without a body, and no failure depends on what it allocates or frees.
    fn accepts_unlisted_code(&self) -> bool {
        self.get_property().is_some_and(|property| !property.observes(Failure::InvalidFree))
            && !self.settings.optional_checks.memory_leak
            && self.is_whole_memory_program()
    }

    fn is_described_by_prototype(&mut self, name: &str) -> bool {
        let (stem, class) = (strip_affixes(name), classify_function(name));
        if self.has_attribute(name, "noreturn") || self.has_attribute(name, "returns_twice") {
            return false;
        }
        // The arguments of a wrapper such as glibc's `printf` are only read.
        if stem.starts_with("va_arg_pack") {
            return self.function.is_some_and(|id| self.output.program.functions[id].name.contains("print"));
        }
        let is_unlisted_external = matches!(class, FunctionClass::Leaf | FunctionClass::Unknown)
            && !name.starts_with("__CPROVER_")
            && !stem.starts_with("va_")
            && !is_listed(STATEFUL_FUNCTIONS, stem);
        class == FunctionClass::Input
            || self.is_declared_pure(name)
            || is_listed(STATELESS_FUNCTIONS, stem)
            || is_character_function(stem)
            || (is_unlisted_external && self.accepts_unlisted_code())
    }

    fn is_declared_pure(&self, name: &str) -> bool {
        matches!(classify_function(name), FunctionClass::Leaf | FunctionClass::Unknown)
            && (self.has_attribute(name, "pure") || self.has_attribute(name, "const"))
    }

    /// Whether `ty` is `FILE` or an incomplete struct, whose contents belong to the library.
    fn is_library_handle(&self, ty: &Type) -> bool {
        let Kind::Record(index) = ty.kind else { return false };
        let is_stream =
            matches!(self.names.lookup_tag("_IO_FILE"), Some(Type { kind: Kind::Record(own), .. }) if *own == index);
        is_stream || self.records[index].members.is_empty()
    }

    /// Whether a callee may reach further objects or functions through a value of `ty`.
    fn contains_pointer(&self, ty: &Type) -> bool {
        match &ty.kind {
            Kind::Void | Kind::Int(..) | Kind::Float(_) => false,
            Kind::Pointer(_) | Kind::Function(_) | Kind::Unknown => true,
            Kind::Array(element, _) => self.contains_pointer(element),
            Kind::Record(_) => self
                .get_record_layout(ty)
                .is_none_or(|layout| layout.members.iter().any(|member| self.contains_pointer(&member.ty))),
        }
    }

    /// Writes `size` bytes, or any number, at `destination` unless it is null. They are those at `source`, if there is one.
    fn write_range(&mut self, destination: Expr, size: Option<Expr>, source: Option<Expr>, span: Span) {
        let is_present = Expr::make_binary(BinaryOp::NotEqual, destination.clone(), Expr::NULL);
        let (present, absent) = self.graph.fork_on_condition(is_present, span);
        self.graph.current = present;
        let size = size.unwrap_or_else(|| {
            let size_type = self.get_size_type(false);
            let variable = self.create_temporary(size_type);
            self.graph.emit_op(Op::Declare(variable), span);
            Expr::Variable(variable, size_type)
        });
        let op = match source {
            Some(source) => MemoryOp::Copy { destination, source, size, may_overlap: true },
            None => MemoryOp::Fill { destination, size, value: FillValue::Unmodelled },
        };
        self.emit_memory_op(op, span);
        self.graph.join_nodes(&[absent, self.graph.current], span);
    }
}
