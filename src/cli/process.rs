//! Runs a child `unloop` process with a timeout. The child and its descendants are killed when this process exits.

use std::env;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use shared_child::SharedChild;
use tempfile::TempDir;

/// The maximum delay before an interrupt is detected. The exit of the child is detected immediately.
const INTERRUPT_CHECK_INTERVAL: Duration = Duration::from_millis(20);
/// Blocks until end of file on standard input, which occurs however the parent exits. Then deletes the directory `$1`
/// and kills its process group.
const GUARD_SCRIPT: &str = r#"read -r line; command -p rm -rf -- "$1"; kill -s KILL 0"#;

pub struct ProcessOutput {
    pub status: ExitStatus,
    pub output: Vec<u8>,
    /// The worker's captured standard error.
    pub stderr_text: String,
}

/// Runs `unloop` with `input` on standard input; `configure_command` sets the arguments. Returns `None` if the process
/// was killed by `timeout` or `interrupted`.
pub fn run_subprocess(
    configure_command: impl FnOnce(&mut Command),
    input: &[u8],
    timeout: Duration,
    interrupted: &AtomicBool,
) -> io::Result<Option<ProcessOutput>> {
    let (start, guard) = (Instant::now(), ProcessGroupGuard::new()?);
    let stdin = guard.temp_directory.path().join("input");
    fs::write(&stdin, input)?;
    // Anonymous temporary files cannot block the writer as a full pipe does, and need no cleanup.
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let mut command = Command::new(env::current_exe()?);
    command.env("TMPDIR", guard.temp_directory.path()).process_group(guard.shell.id().cast_signed());
    configure_command(command.stdin(File::open(stdin)?).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?));
    let child = SharedChild::spawn(&mut command)?;
    while start.elapsed() < timeout && !interrupted.load(Ordering::Relaxed) {
        let remaining_time = timeout.saturating_sub(start.elapsed());
        if let Some(status) = child.wait_timeout(remaining_time.min(INTERRUPT_CHECK_INTERVAL))? {
            let stderr_text = String::from_utf8_lossy(&read_from_start(stderr)?).into_owned();
            return Ok(Some(ProcessOutput { status, output: read_from_start(stdout)?, stderr_text }));
        }
    }
    drop(guard);
    child.wait().map(|_| None)
}

fn read_from_start(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Owns a process group and a temporary directory. Both are destroyed when the guard is dropped or this process exits.
struct ProcessGroupGuard {
    shell: Child,
    temp_directory: TempDir,
}

impl ProcessGroupGuard {
    fn new() -> io::Result<Self> {
        let temp_directory = TempDir::with_prefix("unloop-")?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", GUARD_SCRIPT, "unloop-guard"]).arg(temp_directory.path()).process_group(0);
        Ok(Self {
            shell: command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?,
            temp_directory,
        })
    }
}

impl Drop for ProcessGroupGuard {
    fn drop(&mut self) {
        // `wait` closes the shell's standard input, which triggers the cleanup in `GUARD_SCRIPT`.
        self.shell.wait().ok();
    }
}
