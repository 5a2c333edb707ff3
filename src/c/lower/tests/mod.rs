//! Tests of lowering, and their shared helper functions.

mod against_gcc;
mod modelling;
mod threads;

use crate::c::outline::{Statement, StatementKind};
use crate::c::{Settings, Source, TranslationUnit, read_translation_unit};
use crate::ir::{Function, Op};

fn lower_with_settings(text: &str, settings: &Settings) -> TranslationUnit {
    let unit = read_translation_unit(Source { path: "test.c".into(), text: text.into() }, settings).unwrap();
    check_ir_invariants(&unit);
    unit
}

fn lower_source(text: &str) -> TranslationUnit {
    lower_with_settings(text, &Settings::default())
}

fn find_function<'u>(unit: &'u TranslationUnit, name: &str) -> &'u Function {
    unit.program.functions.values().find(|function| &*function.name == name).unwrap()
}

/// Asserts the structural invariants of the IR and the statement outline of `unit`.
fn check_ir_invariants(unit: &TranslationUnit) {
    assert_eq!(unit.program.verify_functions(), Ok(()));
    for (id, function) in &unit.program.functions {
        assert_eq!(unit.get_body(id).is_none(), function.unsupported_reason.is_some());
        unit.get_body(id).into_iter().for_each(|body| check_outline(function, body));
    }
}

fn check_outline(function: &Function, statement: &Statement) {
    assert_eq!(statement.nodes, statement.entry..statement.exit.get_next());
    assert!(matches!(&function.edges[statement.exit][..], [edge] if edge.op == Op::Skip));
    if let StatementKind::Loop(inner) = &statement.kind {
        assert!((statement.entry..inner.body.entry).contains(&inner.head));
    }
    for edge in crate::ir::iterate_edges(&function.edges, statement.entry..statement.exit) {
        assert!(matches!(edge.op, Op::Jump(_)) || statement.nodes.contains(&edge.target));
    }
    let mut previous_exit = statement.entry;
    for child in statement.get_children() {
        assert!(previous_exit < child.entry && child.exit < statement.exit);
        assert!(statement.span.first <= child.span.first && child.span.last <= statement.span.last);
        previous_exit = child.exit;
        check_outline(function, child);
    }
}
