"""Translates the formulas that unloop prints for models into SMT-LIB queries."""

import ast
import re

PYTHON_TOKENS = {"&&": "and", "||": "or", "=": "==", "true": "(0 == 0)", "false": "(0 == 1)"}
OPERATORS: dict[type[ast.AST], str] = {
    ast.And: "and",
    ast.Or: "or",
    ast.Eq: "=",
    ast.NotEq: "distinct",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.GtE: ">=",
    ast.Add: "+",
    ast.Sub: "-",
    ast.USub: "-",
    ast.Mult: "*",
    ast.Div: "div",
    ast.Mod: "mod",
}


def translate_expression(node: ast.expr) -> str:
    def format_application(operator: ast.AST, *operands: ast.expr) -> str:
        return f"({OPERATORS[type(operator)]} {' '.join(map(translate_expression, operands))})"

    match node:
        case ast.BoolOp():
            return format_application(node.op, *node.values)
        case ast.Compare():
            return format_application(node.ops[0], node.left, *node.comparators)
        case ast.BinOp():
            return format_application(node.op, node.left, node.right)
        case ast.UnaryOp():
            return format_application(node.op, node.operand)
    return ast.unparse(node)


def translate_formula(formula: str) -> str:
    python_source = re.sub(
        r"&&|\|\||(?<= )=|[A-Za-z_]\w*", lambda token: PYTHON_TOKENS.get(token[0], f"v_{token[0]}"), formula
    )
    return translate_expression(ast.parse(python_source, mode="eval").body)


def build_implication_query(premises: list[str], conclusions: list[str]) -> str:
    """Return a query that is unsatisfiable iff each of `premises` implies the conclusion at the same index."""
    negated_implications = " ".join(
        f"(and {translate_formula(premise)} (not {translate_formula(conclusion)}))"
        for premise, conclusion in zip(premises, conclusions, strict=True)
    )
    declarations = "".join(
        f"(declare-const {name} Int)\n" for name in sorted(set(re.findall(r"v_\w+", negated_implications)))
    )
    return f"{declarations}(assert (or {negated_implications}))\n(check-sat)\n(reset)\n"
