//! File input and output. The path `-` denotes standard input or standard output.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use same_file::Handle;

use crate::c::{self, Settings};
use crate::source::{SizeLimit, Source};

pub const STDIO_PATH: &str = "-";
/// The Linux limit on symbolic links followed while resolving one path.
const MAX_SYMLINK_COUNT: u32 = 40;

/// Reads at most `limit + 1` bytes of `input`, since a stream may be infinite.
pub fn read_source(input: &Path, limit: SizeLimit) -> Result<Source, String> {
    let mut text = Vec::new();
    let mut read_limited = |stream: &mut dyn Read| stream.take(limit.0 as u64 + 1).read_to_end(&mut text);
    let (path, read_result) = if is_stream(input) {
        (Path::new("<stdin>"), read_limited(&mut io::stdin()))
    } else {
        (input, File::open(input).and_then(|mut file| read_limited(&mut file)))
    };
    read_result.map_err(|error| format!("{}: {error}", path.display()))?;
    let source = Source { path: path.to_owned(), text };
    source.check_size_limit(limit).map_err(|error| error.to_string())?;
    Ok(source)
}

/// Reads a task, set or property file as lossy UTF-8 and strips the byte order mark.
pub fn read_text(path: &Path) -> Result<String, String> {
    let source = read_source(&to_literal_path(path), SizeLimit::OTHER)?;
    Ok(String::from_utf8_lossy(&source.text).trim_start_matches('\u{feff}').to_owned())
}

/// Prefixes `path` with `./` if it starts with `-`, so that it is not parsed as a standard stream or an option.
pub fn to_literal_path(path: &Path) -> PathBuf {
    if path.as_os_str().as_encoded_bytes().starts_with(b"-") { Path::new(".").join(path) } else { path.to_owned() }
}

pub fn reject_input_overwrite(input: &Path, output: &Path) -> Result<(), String> {
    // Only regular files are compared: opening a named pipe would block.
    let open_handle = |path: &Path| path.is_file().then(|| Handle::from_path(path).ok()).flatten();
    let input_handle = if is_stream(input) { Handle::stdin().ok() } else { open_handle(input) };
    if !is_stream(output) && input_handle.is_some() && input_handle == open_handle(&resolve_path(output)) {
        return Err(format!(
            "{}: the output would overwrite the input; specify a different output file",
            output.display()
        ));
    }
    Ok(())
}

/// Returns an error if `output` is a header that `source` includes.
pub fn reject_header_overwrite(source: &Source, settings: &Settings, output: &Path) -> Result<(), String> {
    if is_stream(output) || !resolve_path(output).is_file() {
        return Ok(());
    }
    // Preprocessor errors are ignored here; the calling command reports them.
    let included = c::list_included_files(source, settings).unwrap_or_default();
    let mut headers = c::scan_included_files(source, settings).into_iter().chain(included);
    if headers.any(|header| reject_input_overwrite(&to_literal_path(&header), output).is_err()) {
        let (output, input) = (output.display(), source.path.display());
        return Err(format!(
            "{output}: the output would overwrite a header that {input} includes; specify a different output file"
        ));
    }
    Ok(())
}

/// Returns an error if `output` exists and is read-only or a directory.
pub fn require_writable(output: &Path) -> Result<(), String> {
    if is_stream(output) {
        return Ok(());
    }
    check_permissions(&resolve_path(output)).map_err(|error| format!("cannot write {}: {error}", output.display()))
}

/// Checks the permissions of `path` explicitly, since both `rename` and writes by root ignore them.
fn check_permissions(path: &Path) -> io::Result<()> {
    match path.metadata() {
        Ok(metadata) if metadata.is_dir() => Err(ErrorKind::IsADirectory.into()),
        Ok(metadata) if metadata.is_file() && metadata.permissions().readonly() => {
            Err(io::Error::new(ErrorKind::PermissionDenied, "the file is read-only"))
        }
        Ok(metadata) if metadata.is_file() => File::options().write(true).open(path).map(drop),
        _ => Ok(()),
    }
}

pub fn write_output(output: &Path, text: &[u8]) -> Result<(), String> {
    copy_to_output(output, text)
}

pub fn copy_to_output(output: &Path, mut text: impl Read) -> Result<(), String> {
    require_writable(output)?;
    let (name, write_result) = if is_stream(output) {
        let mut stdout = io::stdout().lock();
        (Path::new("standard output"), io::copy(&mut text, &mut stdout).and_then(|_| stdout.flush()))
    } else {
        (output, write_file(output, text))
    };
    match write_result {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(format!("cannot write {}: {}", name.display(), error.kind()))
        }
        _ => Ok(()),
    }
}

/// Writes `text` to `path`. A regular file is replaced atomically, so that a verifier never reads a partial program.
fn write_file(path: &Path, mut text: impl Read) -> io::Result<()> {
    if path.exists() && !path.is_file() {
        return io::copy(&mut text, &mut File::create(path)?).map(drop);
    }
    let path = resolve_path(path);
    let permissions = path.metadata().map_or(Permissions::from_mode(0o666), |old| old.permissions());
    let mut temporary_file =
        tempfile::Builder::new().permissions(permissions).tempfile_in(path.parent().unwrap_or(&path))?;
    io::copy(&mut text, temporary_file.as_file_mut())?;
    temporary_file.persist(&path)?;
    Ok(())
}

pub fn remove_file(path: &Path) -> Result<(), String> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(format!("cannot replace {}: {error}", path.display())),
        _ => Ok(()),
    }
}

pub fn is_same_destination(left: &Path, right: &Path) -> bool {
    is_stream(left) == is_stream(right) && resolve_path(left) == resolve_path(right)
}

/// The absolute path of the file that a write to `path` replaces or creates. Unlike `canonicalize`, this follows a
/// dangling symbolic link, and allows directories that do not exist yet.
pub fn resolve_path(path: &Path) -> PathBuf {
    let (mut resolved, mut symlink_count) = (PathBuf::new(), 0);
    push_resolved(&mut resolved, &std::path::absolute(path).unwrap_or_else(|_| path.to_owned()), &mut symlink_count);
    resolved
}

fn push_resolved(resolved: &mut PathBuf, path: &Path, symlink_count: &mut u32) {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = resolved.pop(),
            _ => match resolved.join(component).read_link() {
                Ok(target) if *symlink_count < MAX_SYMLINK_COUNT => {
                    *symlink_count += 1;
                    push_resolved(resolved, &target, symlink_count);
                }
                _ => resolved.push(component),
            },
        }
    }
}

/// Expands the glob `pattern` relative to the directory of `file`. If `pattern` is an existing path, returns only that
/// path.
pub fn expand_glob(file: &Path, pattern: &str) -> Vec<PathBuf> {
    let exact_path = file.with_file_name(pattern);
    if exact_path.exists() {
        return vec![exact_path];
    }
    let pattern = Path::new(&glob::Pattern::escape(&file.to_string_lossy())).with_file_name(pattern);
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    glob::glob_with(&pattern.to_string_lossy(), options).into_iter().flatten().flatten().collect()
}

pub fn is_stream(path: &Path) -> bool {
    path == Path::new(STDIO_PATH)
}
