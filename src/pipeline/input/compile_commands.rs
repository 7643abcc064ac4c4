//! A source's flags, from a build's `compile_commands.json`.

use crate::toolchain::toolkit::flags;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};

#[derive(serde::Deserialize)]
struct DatabaseEntry {
    directory: PathBuf,
    file: PathBuf,
    command: Option<String>,
    arguments: Option<Vec<String>>,
}

pub struct Command {
    /// The path of nvcc, if the command gives one.
    pub compiler: Option<PathBuf>,
    pub flags: Vec<String>,
}

pub fn of(database: &Path, source: &Path) -> Result<Command> {
    let database = if database.is_dir() {
        database.join("compile_commands.json")
    } else {
        database.to_owned()
    };
    let name = database.display();
    let file = std::fs::File::open(&database).with_context(|| format!("cannot read {name}"))?;
    let entries: Vec<DatabaseEntry> = serde_json::from_reader(std::io::BufReader::new(file))
        .with_context(|| format!("{name} is no compilation database"))?;
    let wanted = source.canonicalize()?;
    // Capture writes relative folders, so that its output can be moved.
    let database_folder = std::path::absolute(&database)?.with_file_name("");
    let mut entries = entries
        .into_iter()
        .map(|entry| DatabaseEntry { directory: database_folder.join(&entry.directory), ..entry });
    let entry = entries.find(|entry| {
        entry.directory.join(&entry.file).canonicalize().is_ok_and(|path| path == wanted)
    });
    let entry = entry.with_context(|| {
        format!(
            "{name} has no command for {}; give the .cu file that the build compiles",
            source.display()
        )
    })?;
    let words = entry.arguments.or_else(|| shlex::split(&entry.command?));
    let words = words.with_context(|| format!("{name} has a command that cannot be read"))?;
    let compiler = words.iter().find(|word| word.ends_with("/nvcc") && !word.starts_with('-'));
    let mut flags = flags::read(&words, &entry.directory)?;
    // The bare words are the compiler, its launcher and the source.
    flags.retain(|word| word.starts_with('-'));
    Ok(Command { compiler: compiler.map(|path| entry.directory.join(path)), flags })
}
