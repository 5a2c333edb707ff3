//! Tests of the `.fsm` parser and printer.

use super::*;
use crate::algebra::{Formula, Role, Term};
use crate::analyze::affine::Automaton;
use crate::ir::{VarId, format_formula};
use crate::source::Source;

fn build_model_text(guard: &str, action: &str, strategy: &str) -> String {
    format!(
        "model m {{ var x, y, X; states p, q;\n\
         transition t:={{from:=p; to:=q; guard:=\n{guard}; action:=\n{action};}}; }} strategy s {{\n{strategy} }}"
    )
}

const INIT: &str = "Region init := {true};";

fn parse_with_regions(text: &str, regions: &RegionNames) -> Result<Automaton, String> {
    read_automaton(&Source { path: "m".into(), text: text.into() }, regions).map_err(|error| error.to_string())
}

fn parse_model(text: &str) -> Result<Automaton, String> {
    parse_with_regions(text, &RegionNames::default())
}

fn normalize_guard(text: &str) -> Result<String, String> {
    let automaton = parse_model(&build_model_text(text, "", INIT))?;
    Ok(format_formula(&automaton.program.variables, &automaton.transitions[0].guard))
}

/// Returns the formatted bad region of each control state under `strategy`.
fn format_bad_regions(strategy: &str) -> Result<Vec<String>, String> {
    let automaton = parse_model(&build_model_text("true", "", &format!("{INIT} {strategy}")))?;
    assert!(automaton.has_property);
    Ok(automaton.states.iter().map(|state| format_formula(&automaton.program.variables, &state.bad)).collect())
}

#[test]
fn guard_syntax_variants_parse_to_normal_form() {
    for (input, expected) in [
        ("6x > y + 50", "y <= 6*x - 51"),
        ("2 * x - -3y <= 7", "2*x + 3*y <= 7"),
        ("x - y - X = 0", "x = y + X"),
        ("-x < 3", "x >= -2"),
        ("x<y", "x < y"),
        ("x != X", "x != X"),
        ("(x + 1) * (x - 1) >= 0", "x*x >= 1"),
        ("((x) = 1 || (y + 1) = 2) && (X = 3)", "(x = 1 || y = 1) && X = 3"),
        ("x = 1 || y = 2 && X = 3", "x = 1 || (y = 2 && X = 3)"),
        ("x > 0 ? y = 1 : y = 2", "(x >= 1 && y = 1) || (x <= 0 && y = 2)"),
        ("!(x = 1 && y < 2)", "x != 1 || y >= 2"),
        ("TRUE /* a * comment / */ && true // and one more\n", "true"),
        ("false", "false"),
        ("x = 1000000000000000000000000000000000000000000", "x = 1000000000000000000000000000000000000000000"),
    ] {
        assert_eq!(normalize_guard(input).as_deref(), Ok(expected));
        assert_eq!(normalize_guard(expected).as_deref(), Ok(expected));
    }
}

#[test]
fn updates_read_pre_state_and_use_distinct_nondet_symbols() {
    let automaton = parse_model(&build_model_text("true", "x' = ?, y' = x + 1, X'=?", INIT)).unwrap();
    let [x, y, big_x] = [0, 1, 2].map(|index| automaton.transitions[0].updates[&VarId::from_u32(index)].clone());
    assert_eq!(y, automaton.program.get_term(VarId::from_u32(0)) + 1);
    assert_ne!(x, big_x);
    assert_eq!(x.as_atom().and_then(|atom| atom.as_symbol()).map(|symbol| symbol.role), Some(Role::Input));
}

#[test]
fn regions_are_split_by_control_state() {
    for (strategy, expected_by_state) in [
        ("Region bad := {x > 0};", ["x >= 1", "x >= 1"]),
        ("Region bad := {state = q && x = 1 || y = 2};", ["y = 2", "x = 1 || y = 2"]),
        ("Region bad := {x = 1 && (state = p || y = 2)};", ["x = 1", "x = 1 && y = 2"]),
        ("Region bad := {state != p};", ["false", "true"]),
        ("Region bad := {state = p && state = q};", ["false", "false"]),
        ("Region x := {x = 1}; Region bad := (x && {state = p}) || !init;", ["x = 1", "false"]),
        (
            "Region r := post*(init, t); if (a) then if (b) then print(\"}\"); endif endif Region bad := init;",
            ["true"; 2],
        ),
    ] {
        assert_eq!(format_bad_regions(strategy).unwrap(), expected_by_state, "{strategy}");
    }
}

#[test]
fn unresolved_bad_region_is_rejected() {
    for (strategy, error) in [
        ("Region bad := post*(init, t);", "m:5:31: cannot use the region `bad`: it depends on `post*` or `pre*`"),
        (
            "Region r := pre*(init, t); Region bad := r && {x = 1};",
            "m:5:58: cannot use the region `bad`: it depends on `post*` or `pre*`",
        ),
        ("Region bad := {x = 1}; Region bad := {x = 2};", "m:5:54: cannot use the region `bad`: it is defined twice"),
        ("if (c) then Region bad := init; endif", "m:5:43: cannot use the region `bad`: it is defined inside an `if`"),
        ("Region bad := other;", "m:5:38: undefined region `other`"),
        ("setMaxAcc(1) Region bad := init;", "m:5:37: expected `;`, found `Region`"),
        ("region bad := init;", "m:5:24: expected `Region`, a command or `}`, found `region`"),
    ] {
        assert_eq!(format_bad_regions(strategy).unwrap_err(), error);
    }
}

/// Returns the concatenated names of the transitions among `a`, `b` and `c` that `script` selects.
fn select_transitions(script: &str, regions: &RegionNames) -> Result<String, String> {
    let transitions =
        ["a", "b", "c"].map(|name| format!("transition {name} := {{from:=p; to:=p; guard:=true; action:=;}};"));
    let regions_text = "Region init := {x = 0}; Region bad := {x > 5 && x < 9}; Region other := {x = 1};";
    let text =
        format!("model m {{ var x; states p; {} }} strategy s {{ {regions_text} {script} }}", transitions.concat());
    Ok(parse_with_regions(&text, regions)?.transitions.iter().map(|transition| &*transition.name).collect())
}

#[test]
fn script_selects_transition_subset() {
    for (script, expected) in [
        ("", "abc"),
        ("Transitions t := {c, a};", "ac"),
        ("Transitions t := {};", ""),
        ("Transitions t := {a}; Transitions u := {b}; Region r := post*(init, u, 3);", "b"),
        ("Transitions t := {a}; Transitions u := t; boolean safe := isEmpty(init && pre*(bad, u));", "a"),
        ("if (subSet(post*(init, {b, c}), !bad)) then print(\"safe\"); endif", "bc"),
        ("Region r := post*(init, a); Region s := post*(init, b); Region hit := bad && s; print(isEmpty(hit));", "b"),
    ] {
        assert_eq!(select_transitions(script, &RegionNames::default()).as_deref(), Ok(expected), "{script}");
    }
}

#[test]
fn unsupported_script_query_reports_construct_name() {
    for (script, expected) in [
        ("Transitions t := {a, d};", "undefined transition or `Transitions` set `d`"),
        ("Transitions t := {a}; Transitions t := {b};", "`t` is defined twice"),
        ("Transitions t := {a}; Transitions u := {b};", "different `Transitions` sets"),
        ("print(post*(init, a)); print(post*(init, b));", "different `Transitions` sets"),
        ("if (c) then Transitions t := {a}; endif", "`Transitions` inside an `if`"),
        ("setMaxAcc(1) Transitions t := {a};", "expected `;`, found `Transitions`"),
        ("Region r := post(init, a);", "the one-step image `post`"),
        ("Region r := post*(post*(init, a), a);", "`post*` of a computed region"),
        ("Region r := post*(other, a);", "`post*` does not start from the region `init`"),
        ("Region r := pre*(other, a);", "`pre*` does not start from the region `bad`"),
        ("print(isEmpty(post*(init, a) && other));", "`isEmpty` does not test"),
        ("print(isEmpty(post*(init, a) && bad && {x = 7}));", "`isEmpty` does not test"),
        ("print(subSet(bad, post*(init, a)));", "`subSet` does not test"),
        ("print(eqSet(post*(init, a), init));", "`eqSet` does not test"),
    ] {
        let error = select_transitions(script, &RegionNames::default()).unwrap_err();
        assert!(error.contains(expected), "{script}: {error}");
    }
}

#[test]
fn explicit_region_names_override_the_query_of_a_script() {
    let regions = RegionNames { initial: None, bad: Some("other".into()) };
    assert_eq!(select_transitions("print(isEmpty(post*(init, a) && bad));", &regions).as_deref(), Ok("a"));
    let two_queries = "print(isEmpty(post*(init, a) && bad)); print(isEmpty(post*(init, b) && other));";
    assert_eq!(select_transitions(two_queries, &regions).as_deref(), Ok("b"));
}

#[test]
fn region_names_can_be_overridden() {
    let text = build_model_text("true", "", "Region start := {state = q}; Region error := {x = 1};");
    let parse_with_bad_name = |bad: Option<&str>| {
        parse_with_regions(&text, &RegionNames { initial: Some("start".into()), bad: bad.map(Into::into) })
    };
    assert!(!parse_with_bad_name(None).unwrap().has_property);
    assert!(parse_with_bad_name(Some("error")).unwrap().has_property);
    assert_eq!(parse_with_bad_name(Some("bad")).unwrap_err(), "m:4:7: undefined region `bad`");
    assert_eq!(parse_model(&text).unwrap_err(), "m:4:7: undefined region `init`");
}

#[test]
fn parse_errors_report_message_and_location() {
    for (guard, action, error) in [
        ("z = 1", "", "m:3:1: undeclared variable `z`"),
        ("x + 1", "", "m:3:6: expected a comparison such as `=` or `<=`, found `;`"),
        ("x + (y = 1) = 2", "", "m:3:5: expected a term, found a formula"),
        ("0 < x < 2", "", "m:3:7: expected `;`, found `<`"),
        ("x' = 1", "", "m:3:2: a primed variable is allowed only on the left-hand side of an update"),
        ("state = p", "", "m:3:1: `state` is allowed only in a region"),
        ("/* é */\tx ≤ 1", "", "m:3:11: unexpected character '≤'"),
        ("true /* open", "", "m:3:6: unterminated comment: expected `*/`"),
        ("true", "x' = 1, x' = 2", "m:4:9: duplicate update of `x` in one action"),
        ("true", "x' = ? + 1", "m:4:8: expected `,` or `;`, found `+`"),
        ("true", "x = 1", "m:4:3: expected `'`, found `=`"),
    ] {
        assert_eq!(parse_model(&build_model_text(guard, action, INIT)).unwrap_err(), error);
    }
    assert_eq!(parse_model("").unwrap_err(), "m:1:1: expected `model`, found the end of the file");
    assert_eq!(parse_model("model m { var x, x;").unwrap_err(), "m:1:18: duplicate declaration of variable `x`");
    assert_eq!(
        parse_model("model m { var state;").unwrap_err(),
        "m:1:15: the keyword `state` is not a valid variable name"
    );
}

#[test]
fn input_exceeding_limits_is_rejected() {
    // In a debug build, the maximum nesting depth overflows the default test thread stack.
    std::thread::Builder::new().stack_size(16 << 20).spawn(assert_limits_are_enforced).unwrap().join().unwrap();
}

fn assert_limits_are_enforced() {
    let doubled: String = (0..60).map(|n| format!("Region r{} := (r{n} && init) || (r{n} && r0);", n + 1)).collect();
    let results = [
        normalize_guard(&format!("{}x = 1", "(".repeat(100_000))).map(drop),
        normalize_guard(&format!("{}x = 1", "-".repeat(100_000))).map(drop),
        normalize_guard(&format!("{} = 1", ["(x + y + X + 1)"; 200].join("*"))).map(drop),
        normalize_guard(&format!("{}x = 0{}", "(".repeat(40), " ? x < y : y < X)".repeat(40))).map(drop),
        normalize_guard(&format!("x = {}", "9".repeat(20_000))).map(drop),
        normalize_guard(&" ".repeat(5 << 20)).map(drop),
        format_bad_regions(&format!("Region r0 := {{x = 1}}; {doubled}")).map(drop),
        format_bad_regions(&"if ".repeat(1000)).map(drop),
    ];
    for error in results.map(Result::unwrap_err) {
        assert!(error.contains("than the limit of"), "{error}");
    }
}

#[test]
fn truncated_files_report_error_locations() {
    let model_text = include_str!("../../../testdata/models/lock.fst").trim_end();
    for end in 0..model_text.len() {
        let error = parse_model(&model_text[..end]).unwrap_err();
        assert!(error.starts_with("m:") && error[2..].starts_with(|next: char| next.is_ascii_digit()), "{error}");
    }
}

#[test]
fn printed_model_round_trips() {
    for (guard, action, strategy) in [
        ("x = 1 || y < 2 && 3x != X", "x' = -x*y - 2, y' = ?, X' = 0", "Region init := {x = 0 || y = 0};"),
        ("false", "", "Region init := {false}; Region bad := {false};"),
        ("true", "x' = -1", "Region init := {state = p}; Region bad := {state = p && (x = 1 || y = 1) || state = q};"),
    ] {
        let automaton = parse_model(&build_model_text(guard, action, strategy)).unwrap();
        let printed = format_model(&automaton);
        assert_eq!(format!("{:?}", parse_model(&printed).unwrap()), format!("{automaton:?}"), "{printed}");
        assert!(!printed.contains("false"), "{printed}");
    }
}

#[test]
fn remainders_are_printed_unambiguously() {
    let automaton = parse_model(&build_model_text("true", "", INIT)).unwrap();
    let [x, y] = [0, 1].map(|index| automaton.program.get_term(VarId::from_u32(index)));
    let remainder = (x + &y).make_modulo(&Term::from_constant(3));
    assert_eq!(format_formula(&automaton.program.variables, &Formula::make_equal_zero(&remainder)), "(x + y) % 3 = 0");
    assert_eq!(
        format_formula(&automaton.program.variables, &(remainder * 2).make_less_equal(&y)),
        "2*((x + y) % 3) <= y"
    );
}
