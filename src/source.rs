//! Input files in any supported language, and errors located in them.

use std::fmt;
use std::path::PathBuf;

pub(crate) const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// The maximum size of an input file, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct SizeLimit(pub usize);

impl SizeLimit {
    pub const C: Self = Self(64 << 20);
    /// The limit for model, protocol, task, set and property files.
    pub const OTHER: Self = Self(4 << 20);
}

#[derive(Clone, Debug)]
pub struct Source {
    /// Used in diagnostics, for `__FILE__` and to resolve quoted includes. The file need not exist.
    pub path: PathBuf,
    pub text: Vec<u8>,
}

impl Source {
    pub(crate) fn get_file_name(&self) -> String {
        self.path.display().to_string()
    }

    /// Creates an error with `message` and no line or column.
    pub(crate) fn make_error(&self, message: String) -> Error {
        Error { file: self.get_file_name(), line: None, column: None, message }
    }

    pub(crate) fn check_size_limit(&self, SizeLimit(max_bytes): SizeLimit) -> Result<(), Error> {
        if self.text.len() > max_bytes {
            return Err(self.make_error(format!("the file is larger than the limit of {} MB", max_bytes >> 20)));
        }
        Ok(())
    }

    /// Creates an error with `message` at byte `offset` of `text`. Columns count characters; a tab is one column.
    pub(crate) fn make_error_at(&self, offset: usize, message: String) -> Error {
        let prefix = &self.text[..offset];
        let prefix = String::from_utf8_lossy(prefix.strip_prefix(BYTE_ORDER_MARK).unwrap_or(prefix));
        let (line, last_line) = (1..).zip(prefix.split('\n')).last().unwrap_or((1, ""));
        Error { line: Some(line), column: Some(last_line.chars().count() as u32 + 1), ..self.make_error(message) }
    }

    /// Returns a copy of `text` with a leading byte order mark replaced by spaces.
    pub(crate) fn blank_byte_order_mark(&self) -> Vec<u8> {
        let mut text = self.text.clone();
        if text.starts_with(BYTE_ORDER_MARK) {
            text[..BYTE_ORDER_MARK.len()].fill(b' ');
        }
        text
    }
}

#[derive(Debug)]
pub struct Error {
    pub file: String,
    pub line: Option<u32>,
    pub column: Option<u32>,
    pub message: String,
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let location: String = [self.line, self.column].iter().flatten().map(|number| format!(":{number}")).collect();
        write!(formatter, "{}{location}: {}", self.file, self.message)
    }
}

impl std::error::Error for Error {}
