// Replays a trace (see trace.rs) from standard input with PPL, checks each result, and prints the CPU time in
// seconds of a replay without checks. PPL is under the GPL, so it is linked into this program only.

#include <ctime>
#include <iostream>
#include <map>
#include <memory>
#include <optional>
#include <ppl.hh>
#include <set>
#include <sstream>

using namespace Parma_Polyhedra_Library;

namespace {

enum Kind { TOP, BOTTOM, COPY, DROP, JOIN, MEET, WIDEN, ASSUME, ASSIGN, FORGET, EMPTY, WITHIN, BOUNDS, CONSTRAINTS };
const std::map<std::string, Kind> KINDS = {
    {"top", TOP},     {"bottom", BOTTOM}, {"copy", COPY},     {"drop", DROP},
    {"join", JOIN},   {"meet", MEET},     {"widen", WIDEN},   {"assume", ASSUME},
    {"assign", ASSIGN}, {"forget", FORGET}, {"empty", EMPTY}, {"within", WITHIN},
    {"bounds", BOUNDS}, {"constraints", CONSTRAINTS}};

struct Step {
  Kind kind;
  size_t slot, other_slot = 0;
  Variables_Set variables;
  Linear_Expression form;
  Constraint_System constraints;
  std::string recorded_result;
};

// Maps the trace's dimensions to consecutive indices, so that unused dimensions add no cost in PPL.
std::map<size_t, size_t> dimensions;

template <class T> T read_field(std::istream &input) {
  T value;
  if (!(input >> value)) throw std::runtime_error("a field of the trace step is missing or malformed");
  return value;
}

Variable read_variable(std::istream &input) {
  return Variable(dimensions.emplace(read_field<size_t>(input), dimensions.size()).first->second);
}

Linear_Expression read_form(std::istream &input) {
  Linear_Expression form(read_field<mpz_class>(input));
  for (auto term_count = read_field<size_t>(input); term_count > 0; term_count--) {
    Variable variable = read_variable(input);
    add_mul_assign(form, read_field<mpz_class>(input), variable);
  }
  return form;
}

Constraint tighten_to_integers(Linear_Expression form, bool is_equality) {
  mpz_class divisor = 0, constant = form.inhomogeneous_term();
  for (auto term = form.begin(); term != form.end(); ++term) divisor = gcd(divisor, *term);
  if (divisor != 0 && constant % divisor != 0) {
    if (is_equality) return Constraint::zero_dim_false();
    mpz_cdiv_q(constant.get_mpz_t(), constant.get_mpz_t(), divisor.get_mpz_t());
    form.set_inhomogeneous_term(constant * divisor);
  }
  return is_equality ? form == 0 : form <= 0;
}

Constraint_System read_constraints(std::istream &input, bool should_tighten) {
  Constraint_System constraints;
  for (auto count = read_field<size_t>(input); count > 0; count--) {
    bool is_equality = read_field<std::string>(input) == "eq";
    Linear_Expression form = read_form(input);
    constraints.insert(should_tighten ? tighten_to_integers(form, is_equality) : is_equality ? form == 0 : form <= 0);
  }
  return constraints;
}

Step read_step(const std::string &line) {
  std::istringstream input(line);
  Step step;
  Kind kind = step.kind = KINDS.at(read_field<std::string>(input));
  step.slot = read_field<size_t>(input);
  if (kind == COPY || kind == JOIN || kind == MEET || kind == WIDEN || kind == WITHIN)
    step.other_slot = read_field<size_t>(input);
  if (kind == WIDEN || kind == ASSUME) step.constraints = read_constraints(input, true);
  if (kind == ASSIGN || kind == FORGET)
    for (auto count = kind == ASSIGN ? 1 : read_field<size_t>(input); count > 0; count--)
      step.variables.insert(read_variable(input));
  if (kind == ASSIGN || kind == BOUNDS) step.form = read_form(input);
  read_field<std::string>(input);
  std::getline(input >> std::ws, step.recorded_result);
  return step;
}

using Slots = std::vector<std::unique_ptr<C_Polyhedron>>;
using StepResult = std::array<std::optional<mpz_class>, 2>;

// Returns the floor of the maximum of `form` over `set`, or nothing if it is unbounded or `set` is empty.
std::optional<mpz_class> compute_maximum(const C_Polyhedron &set, const Linear_Expression &form) {
  mpz_class numerator, denominator;
  bool is_attained;
  if (!set.maximize(form, numerator, denominator, is_attained)) return {};
  mpz_fdiv_q(numerator.get_mpz_t(), numerator.get_mpz_t(), denominator.get_mpz_t());
  return numerator;
}

StepResult execute_step(const Step &step, Slots &slots) {
  auto &set = slots[step.slot], &other = slots[step.other_slot];
  switch (step.kind) {
  case TOP: set = std::make_unique<C_Polyhedron>(dimensions.size(), UNIVERSE); break;
  case BOTTOM: set = std::make_unique<C_Polyhedron>(dimensions.size(), Parma_Polyhedra_Library::EMPTY); break;
  case COPY: set = std::make_unique<C_Polyhedron>(*other); break;
  case DROP: set.reset(); break;
  case JOIN: set->poly_hull_assign(*other); break;
  case MEET: set->intersection_assign(*other); break;
  case WIDEN: {
    // Keeps the thresholds that hold in the larger set.
    Constraint_System satisfied_thresholds;
    for (const Constraint &threshold : step.constraints)
      if (set->relation_with(threshold).implies(Poly_Con_Relation::is_included()))
        satisfied_thresholds.insert(threshold);
    set->H79_widening_assign(*other);
    set->add_constraints(satisfied_thresholds);
    break;
  }
  case ASSUME: set->add_constraints(step.constraints); break;
  case ASSIGN: set->affine_image(Variable(*step.variables.begin()), step.form); break;
  case FORGET: set->unconstrain(step.variables); break;
  case EMPTY: return {int(set->is_empty())};
  case WITHIN: return {int(other->contains(*set))};
  case BOUNDS: {
    auto lower_bound = compute_maximum(*set, -step.form);
    if (lower_bound) *lower_bound = -*lower_bound;
    return {lower_bound, compute_maximum(*set, step.form)};
  }
  case CONSTRAINTS: set->minimized_constraints(); break;
  }
  return {};
}

// Returns for each of `constraints` its equality flag, then the signs of its scalar products with `generators`.
std::multiset<std::vector<int>> compute_face_signatures(const Constraint_System &constraints,
                                                        const Generator_System &generators) {
  std::multiset<std::vector<int>> signatures;
  for (const Constraint &constraint : constraints) {
    std::vector<int> signs = {constraint.is_equality()};
    for (const Generator &generator : generators) signs.push_back(Scalar_Products::sign(constraint, generator));
    signatures.insert(signs);
  }
  return signatures;
}

// True if `constraints` minimally describe `set`. Avoids converting them to generators, which can dominate the runtime.
bool is_minimal_description(const Constraint_System &constraints, const C_Polyhedron &set) {
  C_Polyhedron affine_hull(dimensions.size());
  for (const Constraint &constraint : constraints)
    if (constraint.is_equality() || constraint.is_inconsistent()) affine_hull.add_constraint(constraint);
  if (set.is_empty() || affine_hull.is_empty()) return set.is_empty() && affine_hull.is_empty();
  Constraint_System expected = set.minimized_constraints();
  Generator_System generators = set.minimized_generators();
  return affine_hull.affine_dimension() == set.affine_dimension() &&
         compute_face_signatures(constraints, generators) == compute_face_signatures(expected, generators);
}

bool matches_recorded_result(const Step &step, const StepResult &result, const Slots &slots) {
  auto format_value = [&](size_t index) { return result[index] ? result[index]->get_str() : "*"; };
  if (step.kind == COPY || step.kind == DROP) return true;
  if (step.kind == EMPTY || step.kind == WITHIN) return step.recorded_result == format_value(0);
  const C_Polyhedron &set = *slots[step.slot];
  if (step.kind == BOUNDS) return set.is_empty() || step.recorded_result == format_value(0) + " " + format_value(1);
  std::istringstream input(step.recorded_result);
  return is_minimal_description(read_constraints(input, false), set);
}

} // namespace

int main() {
  std::vector<Step> steps;
  size_t line_number = 0, slot_count = 0;
  try {
    for (std::string line; line_number++, std::getline(std::cin, line);) {
      steps.push_back(read_step(line));
      slot_count = std::max({slot_count, steps.back().slot + 1, steps.back().other_slot + 1});
    }
    Slots checked_slots(slot_count);
    line_number = 0;
    for (const Step &step : steps) {
      line_number++;
      if (!matches_recorded_result(step, execute_step(step, checked_slots), checked_slots))
        throw std::runtime_error("PPL's result differs from the recorded result " + step.recorded_result);
    }
  } catch (const std::exception &error) {
    std::cerr << "line " << line_number << ": " << error.what() << "\n";
    return 1;
  }

  // Reports the minimum time, with the same repetition count rule as the timing loop in trace.rs.
  double min_seconds = INFINITY, total_seconds = 0;
  for (int replay_count = 0; total_seconds < (replay_count < 5 ? 0.1 : 0.01); replay_count++) {
    Slots slots(slot_count);
    auto start = std::clock();
    for (const Step &step : steps) execute_step(step, slots);
    double seconds = double(std::clock() - start) / CLOCKS_PER_SEC;
    min_seconds = std::min(min_seconds, seconds);
    total_seconds += seconds;
  }
  std::cout << min_seconds << "\n";
}
