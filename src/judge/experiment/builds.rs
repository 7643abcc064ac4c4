//! Where the validator gets the builds of a launch, and what it needs to know of their source.

use super::build::{Build, Built};
use super::instrument::expressions::indexes_subobject;
use super::instrument::{self, Level};
use crate::emulator::interpreter::{Run, Settings, UnspecifiedBehaviour};
use crate::findings::{Finding, Kind};
use crate::ptx::launch::{Image, Outcome};
use crate::shrink::case::Case;
use crate::shrink::source::Source;
use crate::shrink::types::padding;
use crate::support::cache::{self, Cache};
use crate::toolchain::answer::Answer;
use crate::toolchain::toolkit::Unit;
use crate::toolchain::tools::{Compiler, Tools};
use serde::{Serialize, de::DeserializeOwned};
use std::sync::OnceLock;

pub trait Builds {
    fn source(&self) -> SourceFacts<'_>;

    /// The source built as `build` says, instrumented if a `level` is given, with its launches.
    fn compile(&self, build: &Build, level: Option<Level>) -> Answer<Built>;

    /// What each run of these builds starts from.
    fn settings(&self) -> Settings {
        Settings::default()
    }

    /// Finds a struct member that `run` copied out, and that nothing had written.
    fn unwritten_member(&self, built: &Built, run: &Run) -> Option<Finding> {
        let Outcome::Finished { buffers, .. } = &run.outcome else { return None };
        unwritten_member(built, run, buffers)
    }
}

/// Answers questions that each take a pass over a case's source, once.
#[derive(Clone, Copy)]
pub struct SourceFacts<'a> {
    pub case: &'a Case,
    pub known: &'a KnownFacts,
}

#[derive(Default)]
pub struct KnownFacts {
    /// For a whole source, which takes seconds to parse and is the same from run to run.
    cache: Option<Cache>,
    files: OnceLock<Vec<String>>,
    has_device_code: OnceLock<bool>,
    has_wide_integers: OnceLock<bool>,
    forces_inlining: OnceLock<bool>,
    indexes_subobject: OnceLock<bool>,
    has_light_instrumentation: OnceLock<bool>,
}

impl KnownFacts {
    /// Facts that outlast this run.
    pub fn kept_in(cache: &Cache, source: &Source) -> Self {
        Self { cache: Some(cache.scoped(cache::key(&source.located()))), ..Self::default() }
    }

    fn get_or<T: Serialize + DeserializeOwned>(
        &self,
        question: impl Serialize,
        compute: impl FnOnce() -> T,
    ) -> T {
        let Some(cache) = &self.cache else { return compute() };
        let key = cache::key(&question);
        cache.get(key).unwrap_or_else(|| {
            let answer = compute();
            cache.put(key, &answer);
            answer
        })
    }
}

impl<'a> SourceFacts<'a> {
    pub fn unit(self, build: &Build, level: Option<Level>) -> Unit {
        let mut unit = self.case.unit(build.arch, build.all_flags(self.case));
        if let Some(level) = level {
            let instrument = || instrument::instrumented_text(&self.case.source, level);
            unit.text = self.known.get_or(("instrumented", level), instrument);
        }
        unit
    }

    pub fn files(self) -> &'a [String] {
        self.known.files.get_or_init(|| self.case.files())
    }

    fn ask(self, known: &OnceLock<bool>, test: impl FnOnce(&Source) -> bool) -> bool {
        *known.get_or_init(|| self.case.as_cpp().is_some_and(test))
    }

    /// The source, if it is C++ with device code.
    pub fn instrumentable(self) -> Option<&'a Source> {
        let has_device_code = self.ask(&self.known.has_device_code, instrument::has_device_code);
        self.case.as_cpp().filter(|_| has_device_code)
    }

    pub fn has_wide_integers(self) -> bool {
        self.ask(&self.known.has_wide_integers, |source| {
            source.tokens.iter().any(|token| token.text.starts_with("__int128"))
        })
    }

    pub fn forces_inlining(self) -> bool {
        self.ask(&self.known.forces_inlining, instrument::forces_inlining)
    }

    pub fn indexes_subobject(self) -> bool {
        self.ask(&self.known.indexes_subobject, |source| {
            self.known.get_or("subobjects", || indexes_subobject(&source.parse()))
        })
    }

    pub fn has_light_instrumentation(self) -> bool {
        self.ask(&self.known.has_light_instrumentation, |source| {
            self.known.get_or("light", || instrument::has_light_instrumentation(source))
        })
    }
}

/// The builds of one case, which come from the cache on disk.
pub struct CaseBuilds<'a> {
    tools: &'a Tools,
    compiler: Compiler,
    case: &'a Case,
    known: KnownFacts,
}

impl<'a> CaseBuilds<'a> {
    pub fn new(tools: &'a Tools, compiler: Compiler, case: &'a Case) -> Self {
        Self { tools, compiler, case, known: KnownFacts::default() }
    }
}

impl Builds for CaseBuilds<'_> {
    fn source(&self) -> SourceFacts<'_> {
        SourceFacts { case: self.case, known: &self.known }
    }

    fn compile(&self, build: &Build, level: Option<Level>) -> Answer<Built> {
        build.compile_unit(self.tools, self.compiler, self.case, self.source().unit(build, level))
    }
}

/// To the interpreter an unwritten member looks like padding, so the types are needed to tell the
/// two apart. `buffers` are the results of `run`.
pub fn unwritten_member(built: &Built, run: &Run, buffers: &[Image]) -> Option<Finding> {
    let sites = run.unspecified.get(&UnspecifiedBehaviour::UnwrittenBytes)?.clone();
    let (buffer, byte, name) = padding::unwritten_member(&built.ptx, &built.plan, buffers)?;
    let member = name.map_or("a member".into(), |name| format!("the member `{name}`"));
    let buffer = &built.plan.buffers[buffer].name;
    let detail =
        format!("nothing wrote {member} of a struct that is copied to byte {byte} of `{buffer}`");
    Some(Finding { kind: Kind::UnwrittenMember, detail, sites, restrict_id: None })
}
