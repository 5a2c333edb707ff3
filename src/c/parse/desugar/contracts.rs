//! Finds the clauses of CBMC's function and loop contracts. Plain `cbmc` ignores them, so they are not parsed.

use crate::c::parse::split::Tokens;
use crate::ir::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClauseKind {
    Requires,
    Ensures,
    Assigns,
    Frees,
    LoopInvariant,
    Decreases,
}

impl ClauseKind {
    pub(super) fn from_keyword(word: &str) -> Option<Self> {
        Some(match word.strip_prefix("__CPROVER_")? {
            "requires" => Self::Requires,
            "ensures" => Self::Ensures,
            "assigns" => Self::Assigns,
            "frees" => Self::Frees,
            "loop_invariant" => Self::LoopInvariant,
            "decreases" => Self::Decreases,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClauseOwner {
    /// The function whose declarator ends at this token.
    Function { declarator_end: u32 },
    /// The loop whose `for`, `while` or `do` is this token.
    Loop { keyword: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContractClause {
    pub kind: ClauseKind,
    pub owner: ClauseOwner,
    /// The tokens from the clause's keyword to its closing parenthesis.
    pub span: Span,
}

/// Returns the clauses that are in a position where CBMC accepts their kind, in source order.
pub fn find_contract_clauses(tokens: &Tokens) -> Vec<ContractClause> {
    let mut clauses: Vec<ContractClause> = Vec::new();
    for index in 1..tokens.spellings.len() {
        let Some(kind) = ClauseKind::from_keyword(tokens.get_spelling(index)) else { continue };
        let span = Span { first: index as u32, last: tokens.skip_keyword_operand(index) as u32 - 1 };
        let owner = match clauses.last() {
            Some(previous) if previous.span.last >= span.first => None,
            Some(previous) if previous.span.last + 1 == span.first => Some(previous.owner),
            _ => find_owner(tokens, index - 1),
        };
        let is_allowed = |owner: &ClauseOwner| match kind {
            ClauseKind::Assigns => true,
            ClauseKind::LoopInvariant | ClauseKind::Decreases => matches!(owner, ClauseOwner::Loop { .. }),
            ClauseKind::Requires | ClauseKind::Ensures | ClauseKind::Frees => {
                matches!(owner, ClauseOwner::Function { .. })
            }
        };
        if tokens.get_spelling(span.last as usize) == ")" {
            clauses.extend(owner.filter(is_allowed).map(|owner| ContractClause { kind, owner, span }));
        }
    }
    clauses
}

/// Returns the owner of a contract that follows the token at `previous`.
fn find_owner(tokens: &Tokens, previous: usize) -> Option<ClauseOwner> {
    if tokens.get_spelling(previous) == "do" {
        return Some(ClauseOwner::Loop { keyword: previous as u32 });
    }
    let before_brackets = tokens.find_opening_bracket(previous)?.checked_sub(1)?;
    match (tokens.get_spelling(before_brackets), tokens.get_spelling(previous)) {
        ("for" | "while", ")") => Some(ClauseOwner::Loop { keyword: before_brackets as u32 }),
        ("if" | "switch", _) | (_, "}") => None,
        _ => Some(ClauseOwner::Function { declarator_end: previous as u32 }),
    }
}
