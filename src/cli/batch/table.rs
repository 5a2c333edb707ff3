//! The summary table of a batch, with one row per directory.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use super::paths;
use crate::cli::record::ProgramRecord;

const HEADINGS: [&str; 7] = ["inputs", "rewritten", "unchanged", "skipped", "failed", "loops", "loops rewritten"];

/// One count per column, in the order of `HEADINGS`.
type Row = [usize; HEADINGS.len()];

#[derive(Default)]
pub struct SummaryTable {
    directory_rows: BTreeMap<String, Row>,
    total: Row,
}

impl SummaryTable {
    pub fn count_written_input(&mut self, input: &Path, record: &ProgramRecord) {
        let rewritten_count = record.count_rewritten_loops();
        self.add_counts(
            input,
            [1, (rewritten_count > 0).into(), (rewritten_count == 0).into(), 0, 0, record.loops.len(), rewritten_count],
        );
    }

    pub fn count_omitted_input(&mut self, input: &Path, failed: bool) {
        self.add_counts(input, [1, 0, 0, (!failed).into(), failed.into(), 0, 0]);
    }

    fn add_counts(&mut self, input: &Path, counts: Row) {
        let directory = paths::to_display_path(input.parent().unwrap_or(input)).display().to_string();
        for row in [self.directory_rows.entry(directory).or_default(), &mut self.total] {
            row.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
        }
    }
}

impl fmt::Display for SummaryTable {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let width = self.directory_rows.keys().map(|name| name.chars().count()).fold("directory".len(), usize::max);
        writeln!(formatter, "{:width$}  {}", "directory", HEADINGS.join("  "))?;
        for (name, row) in self.directory_rows.iter().map(|(name, row)| (&**name, row)).chain([("total", &self.total)])
        {
            write!(formatter, "{name:width$}")?;
            for (count, heading) in row.iter().zip(HEADINGS) {
                write!(formatter, "  {count:>0$}", heading.len())?;
            }
            writeln!(formatter)?;
        }
        Ok(())
    }
}
