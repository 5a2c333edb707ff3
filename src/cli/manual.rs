//! Shell completions and the manual page, both generated from the clap definition of `Arguments`.

use std::path::Path;
use std::process::ExitCode;

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use super::diagnostics::Result;
use super::files;

pub fn print_completions(mut main: Command, shell: Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut main, env!("CARGO_PKG_NAME"), &mut script);
    print_to_stdout(&script)
}

/// Prints one manual page, with a section for the main command and one for each subcommand.
pub fn print_man_page(mut main: Command) -> Result<ExitCode> {
    main.build();
    let mut page = Vec::new();
    Man::new(main.clone()).render_title(&mut page)?;
    Man::new(main.clone()).render_name_section(&mut page)?;
    for command in [&main].into_iter().chain(main.get_subcommands()) {
        let heading = command.get_bin_name().unwrap_or(command.get_name()).to_uppercase();
        let help = command.clone().term_width(72).render_long_help().to_string();
        let mut section = Roff::new();
        section.control("SH", [heading.as_str()]).control("nf", []).text([roman(help)]).control("fi", []);
        section.to_writer(&mut page)?;
    }
    print_to_stdout(&page)
}

fn print_to_stdout(text: &[u8]) -> Result<ExitCode> {
    files::write_output(Path::new("-"), text)?;
    Ok(ExitCode::SUCCESS)
}
