//! A race between two operations of a program, and the case that shows it if both are launches.

use super::live::LiveSource;
use super::sources::{Sources, read_as_one};
use crate::findings::Finding;
use crate::findings::Kind;
use crate::findings::render::Occasion;
use crate::launches::describe;
use crate::launches::standin::RacingLaunch;
use crate::pipeline::input::Input;
use crate::ptx::launch::Order;
use crate::ptx::{self, Joined};
use crate::shrink::case::Setup;
use crate::toolchain::answer::{Answer, unusable};
use std::collections::HashMap;
use std::sync::Arc;

pub struct Race<'a> {
    pub finding: Finding,
    pub occasion: &'a dyn Fn() -> Occasion,
    pub(super) sources: &'a Sources<'a>,
    /// `None` if one side is a copy or the host, or if further launches lie between the two.
    pub(super) launches: Option<[RacingLaunch; 2]>,
}

type Renamed = Vec<HashMap<String, String>>;

impl Race<'_> {
    /// The source of the later launch.
    pub fn source(&self) -> Option<Arc<LiveSource>> {
        self.launches.as_ref().map(|[_, later]| self.sources.get(later.source))
    }

    /// One source with both kernels, and their launches.
    pub fn case(&self) -> Answer<Option<(Arc<LiveSource>, Setup)>> {
        let Some(mut launches) = self.launches.clone() else { return Ok(None) };
        let (source, renamed) =
            self.joined_source(launches.each_ref().map(|it| self.sources.get(it.source)))?;
        let module = source.builds.module(
            &source.tools,
            (&source.comparison.validator.build, None),
            None,
        )?;
        for (RacingLaunch { launch, .. }, renamed) in launches.iter_mut().zip(renamed) {
            let variables = launch.plan.buffers.iter_mut().filter_map(|it| it.symbol.as_mut());
            for symbol in variables.chain([&mut launch.plan.launches[0].entry]) {
                let name = renamed.get(symbol).unwrap_or(symbol);
                let Some(own) = module.split.own_symbol(name) else {
                    return unusable(format!("the joined source lacks `{name}`"));
                };
                *symbol = own.into();
            }
        }
        let [first, later] = launches;
        let plan = first.launch.followed_by(
            later.launch,
            order_for(self.finding.kind == Kind::UnawaitedLaunch),
            &first.used,
        );
        Ok(Some((source, describe::setup(&plan, module.declarations())?)))
    }

    /// C++ sources are joined as such if they build so, and anything else as PTX.
    fn joined_source(&self, both: [Arc<LiveSource>; 2]) -> Answer<(Arc<LiveSource>, Renamed)> {
        let ([first, later], unchanged) = (&both, vec![HashMap::new(); 2]);
        if Arc::ptr_eq(first, later) {
            return Ok((first.clone(), unchanged));
        }
        let (is_cpp, targets) =
            (|it: &LiveSource| it.builds.case.as_cpp().is_some(), &later.input.targets);
        if is_cpp(first) && is_cpp(later) {
            let sources = both.each_ref().map(|it| (&*it.input.file, &it.input.flags[..]));
            let input = read_as_one(&sources, self.sources.options);
            let input = input.map(|it| Input { toolkit: first.input.toolkit.clone(), ..it });
            if let Ok(source) = self.sources.build(input, targets)?
                && source.input.linked_files.is_empty()
            {
                return Ok((Arc::new(source), unchanged));
            }
        }
        let mut texts = Vec::new();
        for source in &both {
            let module = source.builds.module(
                &source.tools,
                (&source.comparison.validator.build, None),
                None,
            )?;
            texts.push(if is_cpp(source) {
                module.split.whole.text.clone()
            } else {
                source.input.text.clone()
            });
        }
        let Joined { text, renamed } = ptx::join(&[&texts[0], &texts[1]]);
        match self.sources.build(self.sources.input_of_ptx(&text), targets)? {
            Ok(source) => Ok((Arc::new(source), renamed)),
            Err(why) => unusable(why),
        }
    }
}

/// The order of the later of two launches that overlap.
pub(super) fn order_for(is_dependent: bool) -> Order {
    Order { stream: (!is_dependent).into(), is_dependent }
}
