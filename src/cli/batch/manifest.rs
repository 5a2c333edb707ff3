//! The manifest lists the files that batches wrote to an output directory. A batch modifies those files only through
//! [`Manifest`].
//!
//! The file has one JSON entry per line. An entry is appended before its file is written, and is valid only while the
//! file's hash equals `sha256`. The manifest is therefore correct after a crash, and excludes files that the user
//! edited.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::cli::diagnostics::Result;
use crate::cli::files;

pub const FILE_NAME: &str = ".unloop-manifest.jsonl";

/// A path relative to the output directory, without `.` or `..` components.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "EncodedPath", try_from = "EncodedPath")]
pub struct RelativePath(pub PathBuf);

/// The settings, input hash and dependencies from which an output was generated.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Provenance {
    /// The options that determine the verdict of a program or task. Other files have none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub settings: Vec<String>,
    /// The hash of the input, for a rewritten program or a copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_sha256: Option<String>,
    /// The other outputs on which this output's verdict depends.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub dependencies: BTreeSet<RelativePath>,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub path: RelativePath,
    sha256: String,
    #[serde(flatten)]
    pub provenance: Provenance,
}

pub struct Manifest {
    directory: PathBuf,
    entries: BTreeMap<RelativePath, Entry>,
}

impl Manifest {
    /// Loads the manifest of `directory`. If `overwrite` is set, an invalid manifest is treated as empty.
    pub fn from_directory(directory: &Path, overwrite: bool) -> Result<Self> {
        let path = directory.join(FILE_NAME);
        let entries = match read_entries(&path) {
            Ok(entries) => entries,
            Err(error) if overwrite || error.kind() == ErrorKind::NotFound => Vec::new(),
            Err(error) => {
                let path = path.display();
                return Err(format!("{path}: invalid manifest: {error}; pass --overwrite to replace it").into());
            }
        };
        let valid_entries = entries.into_iter().filter(|entry| has_hash(&directory.join(&entry.path.0), &entry.sha256));
        Ok(Self {
            directory: directory.to_owned(),
            entries: valid_entries.map(|entry| (entry.path.clone(), entry)).collect(),
        })
    }

    pub fn get_entry(&self, path: &RelativePath) -> Option<&Entry> {
        self.entries.get(path)
    }

    pub fn list_entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    /// Replaces the manifest file with `entries`, sorted by path. Must also be called before the first write.
    pub fn save_entries(&self) -> Result<()> {
        let lines = self.list_entries().map(format_entry).collect::<Result<String>>()?;
        replace_file(&self.directory.join(FILE_NAME), lines.as_bytes())
    }

    pub fn write_file(&mut self, path: &RelativePath, provenance: &Provenance, text: &[u8]) -> Result<()> {
        self.write_stream(path, provenance, compute_hash(text)?, text)
    }

    /// Adds an entry for `path` and writes `contents`, whose hash is `sha256`. Skips the write if the file already has
    /// that hash.
    pub fn write_stream(
        &mut self,
        path: &RelativePath,
        provenance: &Provenance,
        sha256: String,
        contents: impl Read,
    ) -> Result<()> {
        let entry = Entry { path: path.clone(), sha256, provenance: provenance.clone() };
        let (line, manifest_path) = (format_entry(&entry)?, self.directory.join(FILE_NAME));
        let append_result = File::options().append(true).open(&manifest_path).and_then(|mut file| {
            let length = file.metadata()?.len();
            // A partial line would corrupt the next entry.
            file.write_all(line.as_bytes()).inspect_err(|_| _ = file.set_len(length))
        });
        append_result.map_err(|error| format!("cannot write {}: {error}", manifest_path.display()))?;
        let destination = self.directory.join(&path.0);
        if !has_hash(&destination, &entry.sha256) {
            replace_file(&destination, contents)?;
        }
        self.entries.insert(path.clone(), entry);
        Ok(())
    }

    /// Deletes the file `path` and its entry. Does nothing if `path` has no entry.
    pub fn delete_file(&mut self, path: &RelativePath) -> Result<()> {
        if self.entries.contains_key(path) {
            files::remove_file(&self.directory.join(&path.0))?;
            self.entries.remove(path);
        }
        Ok(())
    }
}

fn read_entries(path: &Path) -> io::Result<Vec<Entry>> {
    if !path.symlink_metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let text = fs::read(path)?;
    // A crash may truncate the last line, in which case its file was not written.
    let lines = text.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
    lines.map(|line| serde_json::from_slice(line).map_err(io::Error::other)).collect()
}

fn format_entry(entry: &Entry) -> Result<String> {
    Ok(serde_json::to_string(entry)? + "\n")
}

/// Replaces a symbolic link or a special file itself, since a write through it would change an unlisted file.
fn replace_file(path: &Path, contents: impl Read) -> Result<()> {
    let directory = path.parent().unwrap_or(path);
    fs::create_dir_all(directory).map_err(|error| format!("cannot create {}: {error}", directory.display()))?;
    if path.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
        files::remove_file(path)?;
    }
    Ok(files::copy_to_output(path, contents)?)
}

/// True if `path` is a regular file (not a symbolic link) whose hash is `sha256`.
pub fn has_hash(path: &Path, sha256: &str) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_file())
        && hash_file(path).is_ok_and(|actual| actual == sha256)
}

pub fn hash_file(path: &Path) -> io::Result<String> {
    compute_hash(File::open(path)?)
}

fn compute_hash(mut contents: impl Read) -> io::Result<String> {
    let (mut hasher, mut buffer) = (Sha256::new(), [0; 8192]);
    loop {
        match contents.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            byte_count => hasher.update(&buffer[..byte_count]),
        }
    }
}

/// A path serialized as a string, or as bytes if it is not valid UTF-8.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum EncodedPath {
    Text(String),
    Bytes(Vec<u8>),
}

impl From<RelativePath> for EncodedPath {
    fn from(path: RelativePath) -> Self {
        path.0.into_os_string().into_string().map_or_else(|name| Self::Bytes(name.into_vec()), Self::Text)
    }
}

impl TryFrom<EncodedPath> for RelativePath {
    type Error = String;

    fn try_from(encoded: EncodedPath) -> std::result::Result<Self, String> {
        let path: PathBuf = match encoded {
            EncodedPath::Text(text) => text.into(),
            EncodedPath::Bytes(bytes) => OsString::from_vec(bytes).into(),
        };
        match path.components().all(|component| matches!(component, Component::Normal(_))) {
            true => Ok(Self(path)),
            false => Err(format!("the path {} is not below the output directory", path.display())),
        }
    }
}
