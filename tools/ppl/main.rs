//! Compares the results and the speed of unloop's polyhedra domain with the Parma Polyhedra Library (PPL).

mod inputs;
mod record;
#[cfg(test)]
mod tests;
mod trace;

use std::error::Error;
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use clap::Parser;
use record::{RecordingDomain, record_trace};
use trace::{Trace, get_cpu_seconds};
use unloop::internals::{
    BlockLimits, Context, Domain, DomainKind, EntryInvariants, FixpointOptions as Options, Op, Polyhedra, Program,
    analyze_graph_in_domain, read_translation_unit,
};
use unloop::{Property, Settings, Source};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The maximum number of callee nodes inlined into the control-flow graph of a program.
const MAX_INLINED_NODES: usize = 3000;

/// Replays operations on polyhedra with unloop and with PPL, checks every result, and prints the speed ratios.
///
/// With files, the operations are those of their analyses. Without, they are dense random ones, and two programs with
/// 200 variables are timed as well.
#[derive(Parser)]
struct Arguments {
    /// C programs
    files: Vec<PathBuf>,
    /// A directory to search for headers
    #[arg(short = 'I', value_name = "DIR")]
    include_dirs: Vec<PathBuf>,
}

/// The path of the executable that replays a trace with PPL.
struct Ppl(String);

impl Ppl {
    fn build_replayer() -> Result<Self> {
        Ok(Self(capture_stdout(&mut Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tools/ppl/build")))?))
    }

    /// Replays the serialized trace `text` with PPL and returns its CPU time in seconds; fails if any result differs.
    fn measure_replay_seconds(&self, text: &str) -> Result<f64> {
        let mut file = tempfile::tempfile()?;
        file.write_all(text.as_bytes())?;
        file.rewind()?;
        let shell_script = "ulimit -v 2000000; exec timeout --foreground --verbose 60 \"$0\"";
        Ok(capture_stdout(Command::new("sh").args(["-c", shell_script, &self.0]).stdin(file))?.parse()?)
    }

    /// Prints the timings of each of `traces` and the geometric mean of the ratios. Returns true if all results are
    /// equal.
    fn compare_traces(&self, traces: impl Iterator<Item = (String, Result<Trace>)>) -> bool {
        println!("{:>8} {:>10} {:>10} {:>8}", "steps", "unloop, ms", "PPL, ms", "ratio");
        let (mut ratios, mut failure_count) = (Vec::new(), 0);
        for (name, trace) in traces {
            let ratio = trace.and_then(|trace| {
                let text = trace.format_trace(BlockLimits::UNLIMITED);
                let (ppl_ms, unloop_ms, step_count) = (
                    self.measure_replay_seconds(&text)? * 1e3,
                    trace.measure_replay_seconds() * 1e3,
                    trace.steps.len(),
                );
                let note = if text == trace.format_trace(BlockLimits::DEFAULT) {
                    ""
                } else {
                    " (exceeds the default block limits)"
                };
                println!("{step_count:8} {unloop_ms:10.3} {ppl_ms:10.3} {:8.1}  {name}{note}", ppl_ms / unloop_ms);
                Ok(ppl_ms / unloop_ms)
            });
            match ratio {
                Ok(ratio) => ratios.push(ratio),
                Err(error) => {
                    eprintln!("{name}: {error}");
                    failure_count += 1;
                }
            }
        }
        let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
        let min_ratio = ratios.iter().copied().fold(f64::INFINITY, f64::min);
        println!("{} traces with equal results, {failure_count} failed", ratios.len());
        println!("time ratio of PPL to unloop: geometric mean {mean:.1}, minimum {min_ratio:.1}");
        failure_count == 0
    }
}

fn capture_stdout(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    if !output.status.success() {
        return Err(format!("{} ({})", String::from_utf8_lossy(&output.stderr).trim(), output.status).into());
    }
    Ok(String::from_utf8(output.stdout)?.trim().into())
}

/// Analyzes `program` in domain `D`, and returns the number of reachable nodes with a failure edge.
fn count_unproved_checks<D: Domain + 'static>(program: &Program, options: Options) -> Result<usize> {
    let entry = program.entry.ok_or("function `main` is not defined")?;
    let context = Context::new(program, Property::UnreachCall);
    let (graph, start) =
        (context.build_graph(entry, MAX_INLINED_NODES), EntryInvariants::new(&context).get_initial_values(entry));
    let options = Options { domain: DomainKind::Polyhedra, ..options };
    let findings = analyze_graph_in_domain::<D>(program, &graph, &start, &options);
    let has_failure_edge = |node: &_| graph.edges[*node].iter().any(|edge| matches!(edge.op, Op::Fail(..)));
    Ok(graph.edges.keys().filter(has_failure_edge).filter(|node| findings.is_reachable(*node)).count())
}

fn record_analysis_trace(path: &PathBuf, settings: &Settings) -> Result<Trace> {
    let unit = read_translation_unit(Source { path: path.clone(), text: std::fs::read(path)? }, settings)?;
    let mut outcome = Ok(0);
    let trace = record_trace(|| outcome = count_unproved_checks::<RecordingDomain>(&unit.program, Options::default()));
    outcome.map(|_| trace)
}

fn run_benchmarks(Arguments { files, include_dirs }: Arguments) -> Result<bool> {
    let (ppl, settings) = (Ppl::build_replayer()?, Settings { include_dirs, ..Settings::default() });
    if !files.is_empty() {
        return Ok(ppl.compare_traces(
            files.iter().map(|path| (path.display().to_string(), record_analysis_trace(path, &settings))),
        ));
    }
    for (shares_loop, loops) in [(false, "50 loops"), (true, "one loop")] {
        let unit = read_translation_unit(
            Source { path: "groups.c".into(), text: inputs::generate_wide_program(shares_loop).into() },
            &settings,
        )?;
        for disjuncts in [Options::default().max_disjuncts, 1] {
            let start = get_cpu_seconds();
            let unproved_count = count_unproved_checks::<Polyhedra>(
                &unit.program,
                Options { max_disjuncts: disjuncts, ..Options::default() },
            )?;
            let seconds = get_cpu_seconds() - start;
            println!(
                "200 variables, {loops}, {disjuncts} disjuncts: {seconds:.3} s, {unproved_count} of 50 checks unproved"
            );
        }
    }
    let cases = (4..=12).flat_map(|dimension_count| (0..3).map(move |seed| (dimension_count, seed)));
    Ok(ppl.compare_traces(cases.map(|(dimension_count, seed)| {
        (format!("{dimension_count} dimensions, seed {seed}"), Ok(inputs::generate_dense_trace(dimension_count, seed)))
    })))
}

fn main() -> Result<ExitCode> {
    Ok(if run_benchmarks(Arguments::parse())? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
