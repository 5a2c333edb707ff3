//! Runs one stage of a command in a child `unloop` process, since a process, unlike a thread, can be killed on timeout.
//!
//! A worker has the arguments of its parent, and its request in an environment variable. Its standard output is the
//! reply: a `Result` as one line of JSON, followed by a binary payload.

use std::env;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::diagnostics::Result;
use super::files;
use super::process::{self, ProcessOutput};
use crate::check::Progress;
use crate::source::{SizeLimit, Source};

/// The environment variable that contains the [`WorkerRequest`] as JSON. A worker gets the same arguments as its
/// parent.
const REQUEST_ENV_VAR: &str = "UNLOOP_WORKER_ORDER";

#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Stage {
    /// All of `check`.
    Check,
    /// `check` in `Phase::Proof`.
    Proof,
    /// `check` in `Phase::Search`.
    Search,
    /// CBMC on the program with abstracted loops.
    Abstraction(Progress),
    /// CBMC with increasing unwinding bounds.
    Cbmc,
    Harnesses,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct WorkerRequest<S = Stage> {
    pub stage: S,
    pub time: Duration,
    /// The index of the `--function` option that applies.
    pub entry_index: usize,
}

pub enum WorkerOutcome<T> {
    Reply {
        value: T,
        payload: Vec<u8>,
    },
    /// The stage returned an error with this message.
    Error(String),
    /// The worker exited without a valid reply. The message names its exit status.
    Crash(String),
    /// The worker was killed after a timeout or an interrupt.
    Killed,
}

/// Reads `path`. A worker reads the text from standard input instead, since `path` may be a pipe that the parent has
/// consumed.
pub fn read_source(path: &Path, limit: SizeLimit) -> Result<Source> {
    Ok(match WorkerRequest::<Stage>::from_environment() {
        Some(_) if !files::is_stream(path) => {
            Source { path: path.to_owned(), ..files::read_source(Path::new(files::STDIO_PATH), limit)? }
        }
        _ => files::read_source(path, limit)?,
    })
}

impl<S: Serialize + DeserializeOwned> WorkerRequest<S> {
    /// Returns the request if this process is a worker. The program text is then on standard input.
    pub fn from_environment() -> Option<Self> {
        serde_json::from_str(&env::var(REQUEST_ENV_VAR).ok()?).ok()
    }

    /// Returns 90% of `time`, so that the analysis can report partial results before the worker is killed.
    pub fn get_analysis_timeout(&self) -> Duration {
        self.time.mul_f32(0.9)
    }

    /// Runs a worker with `text` on its standard input. Returns the outcome and the worker's standard error.
    pub fn run_worker<T: DeserializeOwned>(
        &self,
        text: &[u8],
        interrupted: &AtomicBool,
    ) -> Result<(WorkerOutcome<T>, String)> {
        let request_json = serde_json::to_string(self)?;
        let configure_command =
            |command: &mut Command| _ = command.args(env::args_os().skip(1)).env(REQUEST_ENV_VAR, request_json);
        let finished = process::run_subprocess(configure_command, text, self.time, interrupted);
        let Some(ProcessOutput { status, mut output, stderr_text: messages }) =
            finished.map_err(|error| format!("cannot start a worker process: {error}"))?
        else {
            return Ok((WorkerOutcome::Killed, String::new()));
        };
        let payload = output.split_off(memchr::memchr(b'\n', &output).map_or(0, |index| index + 1));
        // After an unsuccessful exit, `payload` may be truncated.
        let outcome = match serde_json::from_slice(&output).ok().filter(|_| status.success()) {
            Some(Ok(value)) => WorkerOutcome::Reply { value, payload },
            Some(Err(message)) => WorkerOutcome::Error(message),
            None => WorkerOutcome::Crash(format!("the worker process crashed ({status}) without a valid reply")),
        };
        Ok((outcome, messages))
    }
}

/// Sends `result` and `payload` to the parent process and exits. Returns only if the write fails.
pub fn send_reply_and_exit<T>(result: Result<impl Serialize>, payload: &[u8]) -> Result<T> {
    let json = serde_json::to_vec(&result.map_err(|error| error.to_string()))?;
    files::write_output(Path::new(files::STDIO_PATH), &[&json[..], b"\n", payload].concat())?;
    std::process::exit(0)
}
