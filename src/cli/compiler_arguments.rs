//! The options that the C commands share with a compiler. Their order matters, so they are collected in one list.

use std::ffi::OsString;
use std::path::Path;

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use crate::c::{CompilationDatabase, Settings};

/// The spelling, value name (empty for a flag) and help text of each option.
const OPTIONS: [(&str, &str, &str); 10] = [
    ("-D", "NAME[=VALUE]", "Define a macro"),
    ("-U", "NAME", "Undefine a macro; -D and -U apply in command-line order"),
    ("-include", "FILE", "Include this file before the first line of each input; also spelled -include"),
    ("-isystem", "DIR", "Add this directory to the system include path; also spelled -isystem"),
    ("-std", "STANDARD", "The C standard; also spelled -std=STANDARD [default: gnu17]"),
    ("-funsigned-char", "", "Make plain char unsigned; also spelled -funsigned-char"),
    ("-fsigned-char", "", "Make plain char signed; also spelled -fsigned-char"),
    ("-fshort-enums", "", "Give each enum the narrowest type that holds its values; also spelled -fshort-enums"),
    ("-p", "DIR", "Read each file's compiler options from DIR/compile_commands.json"),
    ("--cc", "COMMAND", "The compiler, with its arguments, that preprocesses and determines the target [default: gcc]"),
];

/// The spelling and value of each given option, in command-line order.
#[derive(Clone, Debug, Default)]
pub struct CompilerArguments(Vec<(&'static str, Option<String>)>);

impl CompilerArguments {
    /// Returns `(name, is_set)` for each option.
    pub fn list_options(&self) -> impl Iterator<Item = (&'static str, bool)> {
        OPTIONS.iter().map(|&(option, ..)| (option, self.0.iter().any(|(given, _)| *given == option)))
    }

    /// Formats each given option as one command-line argument.
    pub fn format_options(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(option, value)| {
            let name = if option.len() == 2 { option.to_string() } else { format!("--{}", get_id(option)) };
            value.as_ref().map_or(name.clone(), |value| format!("{name}={value}"))
        })
    }

    /// Returns the default settings with these options.
    pub fn to_settings(&self) -> Settings {
        let mut settings = Settings::default();
        for (option, value) in &self.0 {
            match (*option, value) {
                ("--cc", Some(command)) => settings.compiler = shlex::split(command).unwrap_or_default(),
                ("-p", Some(path)) => settings.compilation_database = Some(CompilationDatabase::new(Path::new(path))),
                ("-std", Some(standard)) => settings.compiler_options.push(format!("-std={standard}")),
                _ => settings.compiler_options.extend([option.to_string()].into_iter().chain(value.clone())),
            }
        }
        settings
    }
}

/// Rewrites the options that a compiler spells with one dash and several letters to long options, which clap parses.
pub fn normalize_spellings(arguments: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let normalize = |argument: &str| {
        let mut options = OPTIONS.iter().filter(|(option, ..)| option.len() > 2 && !option.starts_with("--"));
        options.find_map(|(option, value_name, _)| match argument.strip_prefix(option)? {
            value if value.is_empty() || value.starts_with('=') => Some(format!("-{argument}")),
            value => (!value_name.is_empty()).then(|| format!("-{option}={value}")),
        })
    };
    let mut follows_separator = false;
    let normalized = arguments.map(|argument| {
        follows_separator |= argument == "--";
        argument.to_str().filter(|_| !follows_separator).and_then(normalize).map_or(argument, OsString::from)
    });
    normalized.collect()
}

fn get_id(option: &'static str) -> &'static str {
    option.trim_start_matches('-')
}

fn validate_command(command: &str) -> Result<String, &'static str> {
    let has_words = shlex::split(command).is_some_and(|words| !words.is_empty());
    has_words.then(|| command.to_owned()).ok_or("expected a compiler and its arguments, quoted as in a shell")
}

impl Args for CompilerArguments {
    fn augment_args(command: Command) -> Command {
        command.args(OPTIONS.map(|(option, value_name, help)| {
            let argument = Arg::new(get_id(option)).help(help);
            let argument = match option.as_bytes() {
                &[_, letter] => argument.short(char::from(letter)),
                _ => argument.long(get_id(option)),
            };
            match option {
                _ if value_name.is_empty() => argument.action(ArgAction::SetTrue).overrides_with(get_id(option)),
                "--cc" => argument.value_name(value_name).value_parser(validate_command),
                "-p" => argument.value_name(value_name),
                _ => argument.value_name(value_name).action(ArgAction::Append),
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for CompilerArguments {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut options = Vec::new();
        for (option, value_name, _) in OPTIONS {
            let (id, indices) = (get_id(option), matches.indices_of(get_id(option)).into_iter().flatten());
            if !value_name.is_empty() {
                let values = matches.get_many::<String>(id).into_iter().flatten();
                options.extend(indices.zip(values.map(|value| (option, Some(value.clone())))));
            } else if matches.get_flag(id) {
                options.extend(indices.map(|index| (index, (option, None))));
            }
        }
        options.sort();
        Ok(Self(options.into_iter().map(|(_, option)| option).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|arguments| *self = arguments)
    }
}
