//! Locates the z3 library to link, in priority order: `UNLOOP_Z3_DIR`, the pinned wheel, a system library of at least
//! `MIN_Z3_VERSION`.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

const Z3_VERSION: &str = "5.5.0.0";
/// Older z3 versions do not enforce their resource limits.
const MIN_Z3_VERSION: &str = "4.13.3";
/// The pip requirements file that pins `Z3_VERSION` and the hash of each permitted wheel.
const REQUIREMENTS_FILE: &str = "tools/requirements-z3.txt";

fn main() -> ExitCode {
    println!("cargo:rerun-if-changed={REQUIREMENTS_FILE}");
    println!("cargo:rerun-if-env-changed=UNLOOP_Z3_DIR");
    println!("cargo:rerun-if-env-changed=XDG_DATA_HOME");
    match find_library_directory() {
        Ok(directory) => {
            println!("cargo:rerun-if-changed={}", directory.join(get_library_name()).display());
            println!("cargo:rustc-link-search=native={}", directory.display());
            println!("cargo:rustc-link-arg=-Wl,-rpath,{}", directory.display());
            ExitCode::SUCCESS
        }
        Err(cause) => {
            eprintln!(
                "unloop requires z3, but {cause}\n\n\
                 Do one of these and build again:\n\
                 - install pip (Debian: apt-get install python3-pip), so that the build can fetch z3 {Z3_VERSION};\n\
                 - set UNLOOP_Z3_DIR to the absolute path of a directory that contains {} {MIN_Z3_VERSION} or later;\n\
                 - install z3 {MIN_Z3_VERSION} or later where pkg-config finds it.",
                get_library_name()
            );
            ExitCode::FAILURE
        }
    }
}

fn find_library_directory() -> Result<PathBuf, String> {
    if let Some(configured_directory) = get_env_path("UNLOOP_Z3_DIR") {
        return find_library_under(&configured_directory).ok_or(format!(
            "UNLOOP_Z3_DIR={} does not contain {}",
            configured_directory.display(),
            get_library_name()
        ));
    }
    ensure_pinned_wheel().or_else(|cause| {
        let directory = find_system_library().ok_or(cause)?;
        println!("cargo:warning=z3 {Z3_VERSION} could not be fetched; using the z3 in {}", directory.display());
        Ok(directory)
    })
}

/// Installs the wheel if it is missing and returns its library directory. It is stored outside `target`, because an
/// installed binary loads the library at run time.
fn ensure_pinned_wheel() -> Result<PathBuf, String> {
    let data_directory = get_env_path("XDG_DATA_HOME")
        .or_else(|| Some(get_env_path("HOME")?.join(".local/share")))
        .ok_or("neither XDG_DATA_HOME nor HOME is set, so it has no installation directory")?;
    let wheel_directory = data_directory.join("unloop").join(format!("z3-{Z3_VERSION}"));
    if find_library_under(&wheel_directory).is_none() {
        install_wheel(&wheel_directory)?;
    }
    find_library_under(&wheel_directory).ok_or(format!(
        "{} does not contain {}; remove that directory",
        wheel_directory.display(),
        get_library_name()
    ))
}

fn install_wheel(wheel_directory: &Path) -> Result<(), String> {
    // Install into `staging_directory` and rename, so that interrupted or concurrent builds never see a partial
    // library.
    let staging_directory = wheel_directory.with_file_name(format!("staging-{}", std::process::id()));
    let install_result = capture_stdout(
        Command::new("python3")
            .args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps"])
            .args(["--only-binary", ":all:", "--require-hashes", "--requirement", REQUIREMENTS_FILE, "--target"])
            .arg(&staging_directory),
    );
    // The rename fails if a concurrent build finished first; the caller then uses that installation.
    if install_result.is_err() || fs::rename(&staging_directory, wheel_directory).is_err() {
        fs::remove_dir_all(&staging_directory).ok();
    }
    install_result.map(drop).map_err(|cause| format!("pip could not install it from {REQUIREMENTS_FILE}:\n{cause}"))
}

fn find_system_library() -> Option<PathBuf> {
    let directory =
        capture_stdout(Command::new("pkg-config").args(["--variable=libdir", &format!("z3 >= {MIN_Z3_VERSION}")]));
    find_library_under(Path::new(&directory.ok()?))
}

/// Returns the directory under `root` that contains the library. Supports install prefixes, release archives and
/// wheels.
fn find_library_under(root: &Path) -> Option<PathBuf> {
    let directories = [".", "lib", "bin", "z3/lib"].map(|directory| root.join(directory));
    directories.iter().find(|directory| directory.join(get_library_name()).is_file())?.canonicalize().ok()
}

fn get_library_name() -> String {
    format!("libz3{}", env::consts::DLL_SUFFIX)
}

fn get_env_path(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn capture_stdout(command: &mut Command) -> Result<String, String> {
    let output = command.output().map_err(|error| format!("{}: {error}", command.get_program().display()))?;
    let decode_output = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(decode_output(&output.stdout)) } else { Err(decode_output(&output.stderr)) }
}
