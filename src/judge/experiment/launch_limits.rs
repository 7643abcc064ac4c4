//! Checks each launch against its target's limits. The interpreter would run a launch that exceeds
//! them, and so might a card of another architecture.

use super::{Build, Built, Validator};
use crate::findings::{Finding, Kind};
use crate::ptx::launch::Launch;
use crate::ptx::{LaunchRequirements, Limits, Module, Usage, names};
use crate::shrink::case::Case;
use crate::shrink::source::declared_name;
use crate::toolchain::answer::{Answer, NotShown, RunEnd, SourceFault};
use crate::toolchain::tools::Tools;

impl Validator {
    /// Only a failure for an optimised `built` is final, since an unoptimised build keeps unused
    /// variables.
    pub fn require_launchable(
        &self,
        tools: &Tools,
        (build, built): (&Build, &Built),
        case: &Case,
    ) -> Answer {
        let module = Module::parse(&built.ptx.text);
        let usage = Usage::of(&module);
        for Launch { entry, grid, block, shared_bytes, grouping, args, .. } in &built.plan.launches
        {
            let Some(kernel) = module.functions.get(&entry[..]) else { continue };
            let mut demand = LaunchRequirements {
                grid: *grid,
                block: *block,
                cluster: kernel.cluster.or(grouping.cluster),
                dynamic_shared: (*shared_bytes).into(),
                static_shared: usage.static_shared_bytes(entry),
                parameter_bytes: args.iter().map(|arg| arg.bytes.len() as u64).sum(),
                max_threads: kernel.max_threads,
                exact_threads: kernel.max_threads.filter(|_| kernel.has_fixed_block),
                ..LaunchRequirements::default()
            };
            // If the kernel declares launch bounds, ptxas limits its registers to fit them.
            let may_lack_registers = kernel.max_threads.is_none()
                && demand.threads() > Limits::threads_with(Limits::REGISTERS_PER_THREAD);
            if may_lack_registers {
                let flags = [&built.flags[..], &[format!("-Xptxas=-e={entry}")]].concat();
                let used =
                    tools.registers_and_spills(&build.toolkit, &built.ptx, build.arch, &flags)?;
                demand.registers = used.map(|(registers, _)| registers.into());
            }
            let Some(violation) = demand.violation(build.arch) else { continue };
            let name = names::readable(entry);
            let finding = Finding {
                kind: Kind::LaunchLimit,
                detail: format!("the launch of `{name}` {violation}"),
                sites: Vec::from_iter(definition(case, &name)),
                restrict_id: None,
            };
            if !self.waives(&finding) {
                return Err(NotShown::SourceFault(SourceFault::checked(
                    vec![finding],
                    RunEnd::NotBegun,
                )));
            }
        }
        Ok(())
    }
}

fn definition(case: &Case, kernel: &str) -> Option<crate::findings::Site> {
    let bare = kernel.split('<').next()?.rsplit("::").next()?;
    let tree = case.as_cpp()?.parse();
    let kernels = tree.of_kind("function_definition").filter(|it| it.has_word("__global__"));
    let mut names = kernels.filter_map(|it| declared_name(it.field("declarator")?));
    names.find(|name| name.has_word(bare)).map(|name| name.tokens()[0].site())
}
