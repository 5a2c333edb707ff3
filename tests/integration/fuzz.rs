//! Mutation fuzzing: a mutated example must produce a result or an error, never a panic or a hang.

use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use fastrand::Rng;
use unloop::internals::{self, automata, protocols};
use unloop::{Settings, Source};

use crate::common::{CommandOutput, TestDirectory, get_seed_range, read_examples, read_models, read_protocols};

const TIMEOUT: Duration = Duration::from_secs(60);
const STACK_BYTES: usize = 256 << 20;
const PROGRAM: &[u8] = b"void reach_error(void); int main(void) { reach_error(); }";
const PROPERTY: &str = "CHECK( init(main()), LTL(G ! call(reach_error())) )\n";
const TASK: &str = "# A task.\nformat_version: '2.0'\ninput_files: [&program a.c]\nrequired_files:\n  - *program\n\
    properties:\n  - property_file: \"a.prp\"\n    expected_verdict: false\noptions: {language: C, data_model: LP64}\n";
/// The space-separated tokens that mutations insert or substitute.
const MUTATION_TOKENS: &[u8] =
    b"( ) { } [ ] ; , : ' \" \\ \\\n \n \r \t \0 \xff \xef\xbb\xbf /* */ // (* *) # ? * - ! & | . \
    0 -1 #0 #99 1.5 2147483648 9223372036854775807 340282366920938463463374607431768211456";

/// Splits `text` into runs of identifier characters and single other bytes.
fn split_tokens(text: &[u8]) -> Vec<&[u8]> {
    let is_identifier_byte = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    text.chunk_by(|a, b| is_identifier_byte(a) && is_identifier_byte(b)).collect()
}

fn generate_mutant(rng: &mut Rng, corpus: &[String]) -> Vec<u8> {
    let [mut text, donor] = [(); 2].map(|()| split_tokens(rng.choice(corpus).unwrap().as_bytes()));
    let mutation_tokens: Vec<_> = MUTATION_TOKENS.split(|byte| *byte == b' ').collect();
    for _ in 0..rng.usize(1..=2) {
        let (index, donor_index) = (rng.usize(..text.len()), rng.usize(..donor.len()));
        let end = text.len().min(index + rng.usize(1..12));
        match rng.u8(..12) {
            0 => text.truncate(index + 1),
            1 => _ = text.splice(index..end, [&b" "[..]]),
            2 => _ = text.splice(index..index, donor[donor_index..].iter().copied().take(rng.usize(1..40))),
            3 => _ = text.splice(index..index, text[index..end].repeat(1 << rng.u8(..11))),
            4 => text.insert(index, rng.choice(&mutation_tokens).unwrap()),
            5 => text[index] = rng.choice(&mutation_tokens).unwrap(),
            // Substituting a token of the same class often keeps the file parsable.
            _ => {
                let classify_token = |token: &[u8]| {
                    [u8::is_ascii_digit, u8::is_ascii_lowercase, u8::is_ascii_uppercase]
                        .map(|predicate| predicate(&token[0]))
                };
                let index = (index..text.len()).find(|index| !text[*index].trim_ascii().is_empty()).unwrap_or(index);
                let same_class_tokens = text
                    .iter()
                    .chain(&mutation_tokens)
                    .filter(|token| classify_token(token) == classify_token(text[index]));
                text[index] = rng.choice(same_class_tokens.copied().collect::<Vec<_>>()).unwrap();
            }
        }
    }
    text.concat()
}

struct FuzzTarget<'a> {
    file_name: &'static str,
    corpus: Vec<String>,
    mutants_per_seed: usize,
    /// Returns true if the parser accepts the source. Only accepted sources are passed to `commands`.
    is_parsable: fn(Source) -> bool,
    commands: &'a [&'a str],
}

impl FuzzTarget<'_> {
    fn run_fuzzer(&self) {
        let directory =
            TestDirectory::with_files(&[("a.c", PROGRAM), ("a.prp", PROPERTY.as_bytes()), ("a.yml", TASK.as_bytes())]);
        let (mut mutant_count, mut accepted_count) = (0, 0);
        for seed in get_seed_range(12) {
            let mut rng = Rng::with_seed(seed);
            for _ in 0..self.mutants_per_seed {
                let source =
                    Source { path: directory.get_path(self.file_name), text: generate_mutant(&mut rng, &self.corpus) };
                match self.test_mutant(&directory, source.clone()) {
                    Ok(is_accepted) => {
                        (mutant_count, accepted_count) = (mutant_count + 1, accepted_count + usize::from(is_accepted))
                    }
                    Err(error) => panic!("seed {seed}: {error}\n{}", String::from_utf8_lossy(&source.text)),
                }
            }
        }
        println!("{}: {mutant_count} mutants, {accepted_count} accepted", self.file_name);
    }

    /// Runs the parser and `commands` on `source`. Returns whether a command accepted it, or an error on a crash or
    /// timeout.
    fn test_mutant(&self, directory: &TestDirectory, source: Source) -> Result<bool, String> {
        fs::write(&source.path, &source.text).unwrap();
        let (is_parsable, (sender, receiver)) = (self.is_parsable, mpsc::channel());
        thread::Builder::new().stack_size(STACK_BYTES).spawn(move || sender.send(is_parsable(source))).unwrap();
        if !receiver.recv_timeout(TIMEOUT).map_err(|error| format!("the parser thread returned no result: {error}"))? {
            return Ok(false);
        }
        let mut is_accepted = false;
        for command_line in self.commands {
            let mut command = directory.build_wrapped_command(&["timeout", &TIMEOUT.as_secs().to_string()]);
            let result = CommandOutput::from_command(command.args(command_line.split(' ')).arg(self.file_name));
            let output = result.get_stdout() + &result.stderr;
            let has_crashed = ["panicked", "crashed", "internal error"].iter().any(|marker| output.contains(marker));
            match result.status {
                Some(0 | 10 | 20) if !has_crashed => is_accepted = true,
                Some(1) if !has_crashed && result.stderr.contains("unloop: error: ") => {}
                status => return Err(format!("`{command_line}` exited with {status:?}: {output}")),
            }
        }
        Ok(is_accepted)
    }
}

fn extract_texts(examples: Vec<(String, String)>) -> Vec<String> {
    examples.into_iter().map(|(_, text)| text).collect()
}

#[test]
fn mutated_models_cause_no_crash() {
    let is_parsable = |source| automata::read_automaton(&source, &Default::default()).is_ok();
    let commands = &["check --timeout 0.3"];
    FuzzTarget {
        file_name: "in.fsm",
        corpus: extract_texts(read_models()),
        mutants_per_seed: 10,
        is_parsable,
        commands,
    }
    .run_fuzzer();
}

#[test]
fn mutated_protocols_cause_no_crash() {
    let is_parsable = |source| protocols::read_protocol(&source).is_ok();
    let commands = &["check --timeout 0.3"];
    FuzzTarget {
        file_name: "in.cub",
        corpus: extract_texts(read_protocols()),
        mutants_per_seed: 10,
        is_parsable,
        commands,
    }
    .run_fuzzer();
}

#[test]
fn mutated_programs_cause_no_crash() {
    let corpus = extract_texts(["", "left-alone", "threads"].into_iter().flat_map(read_examples).collect());
    let is_parsable = |source| internals::read_translation_unit(source, &Settings::default()).is_ok();
    let commands = &["check --timeout 0.3", "--timeout 0.3 --no-audit --explain"];
    FuzzTarget { file_name: "in.c", corpus, mutants_per_seed: 2, is_parsable, commands }.run_fuzzer();
}

#[test]
fn mutated_property_files_cause_no_crash() {
    let memory = "CHECK( init(main()), LTL(G valid-free) )\nCHECK( init(main()), LTL(G valid-deref) )\n";
    let (corpus, commands) = (vec![PROPERTY.into(), memory.into()], &["check a.c --property"]);
    FuzzTarget { file_name: "in.prp", corpus, mutants_per_seed: 2, is_parsable: |_| true, commands }.run_fuzzer();
}

#[test]
fn mutated_tasks_cause_no_crash() {
    let commands = &["check", "-o out"];
    FuzzTarget { file_name: "in.yml", corpus: vec![TASK.into()], mutants_per_seed: 2, is_parsable: |_| true, commands }
        .run_fuzzer();
}
