//! Finds the full expression that a violation witness names as its target.

use crate::c::TranslationUnit;
use crate::c::outline::{Statement, StatementKind};
use crate::ir::Span;

/// Returns the full expression of `body` that evaluates `operation`, or the enclosing statement if there is none.
/// `None` if several full expressions are possible.
pub fn find_full_expression(unit: &TranslationUnit, body: &Statement, operation: Span) -> Option<Span> {
    let encloses = |span: Span| span.first <= operation.first && operation.last <= span.last;
    let statement =
        std::iter::successors(Some(body), |outer| outer.get_children().into_iter().find(|inner| encloses(inner.span)))
            .last()?;
    let Span { first, last } = statement.span;
    let mut candidates = match &statement.kind {
        StatementKind::If { condition, .. } => vec![*condition],
        StatementKind::Loop(inner) => match inner.init.filter(|init| encloses(*init)) {
            Some(init) if inner.scope.iter_bindings().count() > statement.scope.iter_bindings().count() => {
                list_declaration_expressions(unit, init)
            }
            _ => [inner.init, inner.guard, inner.step].into_iter().flatten().collect(),
        },
        StatementKind::Switch(cases) if get_token_text(unit, first) == b"switch" => {
            vec![Span { first: first + 2, last: cases.span.first - 2 }]
        }
        StatementKind::Declaration { .. } => list_declaration_expressions(unit, statement.span),
        StatementKind::Other if get_token_text(unit, first) == b"return" && first + 1 < last => {
            vec![Span { first: first + 1, last: last - 1 }]
        }
        _ => Vec::new(),
    };
    candidates.retain(|span| span.first <= operation.last && operation.first <= span.last);
    // The operations of an initializer list have the span of the whole declarator. A single token cannot fail.
    if candidates.len() > 1 {
        candidates.retain(|span| span.first < span.last);
    }
    match candidates[..] {
        [] => Some(statement.span),
        [only] => Some(only),
        _ => None,
    }
}

/// Returns the expressions in the initializers of `declaration`, and the array sizes of its uninitialized declarators.
fn list_declaration_expressions(unit: &TranslationUnit, declaration: Span) -> Vec<Span> {
    let (mut expressions, mut array_sizes) = (Vec::new(), Vec::new());
    let (mut is_in_initializer, mut brace_depth) = (false, 0);
    let find_end = |start| find_expression_end(unit, start, declaration.last);
    let mut index = declaration.first;
    while index <= declaration.last {
        match (get_token_text(unit, index), is_in_initializer) {
            (b"=", _) => {
                // The sizes of an initialized array are constant.
                array_sizes.clear();
                is_in_initializer = true;
            }
            (b"," | b";", _) if brace_depth == 0 => {
                expressions.append(&mut array_sizes);
                is_in_initializer = false;
            }
            (b"{", _) => brace_depth += 1,
            (b"}", _) => brace_depth -= 1,
            (b"[", _) => {
                let end = find_end(index + 1);
                let is_size = !is_in_initializer && end > index + 1;
                array_sizes.extend(is_size.then(|| Span { first: index + 1, last: end - 1 }));
                index = end;
            }
            // A designator, or the next member of a type that the declaration defines.
            (b".", true) => index += 1,
            (b";", _) => is_in_initializer = false,
            (b",", _) | (_, false) => {}
            (_, true) => {
                let last = find_end(index).max(index + 1) - 1;
                expressions.push(Span { first: index, last });
                index = last;
            }
        }
        index += 1;
    }
    expressions.append(&mut array_sizes);
    expressions
}

/// Returns the index of the first separator or unmatched closing bracket in `start..=last`, or `last + 1` if there is
/// none.
fn find_expression_end(unit: &TranslationUnit, start: u32, last: u32) -> u32 {
    let mut depth = 0;
    for index in start..=last {
        match get_token_text(unit, index) {
            b"," | b";" | b")" | b"]" | b"}" if depth == 0 => return index,
            b"(" | b"[" | b"{" => depth += 1,
            b")" | b"]" | b"}" => depth -= 1,
            _ => {}
        }
    }
    last + 1
}

/// Returns the source text of the token at `index`; empty inside a macro expansion.
pub fn get_token_text(unit: &TranslationUnit, index: u32) -> &[u8] {
    unit.get_byte_range(Span { first: index, last: index }).map_or(&[], |range| &unit.source.text[range])
}
