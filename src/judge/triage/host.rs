//! Runs a kernel on the CPU through the host compiler, as an independent check of the right answer.
//! This works only for a single thread of plain C++.

use super::{Cell, Row};
use crate::judge::experiment::{Build, Observation};
use crate::ptx::launch::{Image, Outcome};
use crate::shrink::case::Case;
use crate::support::{cache, files, process};
use crate::toolchain::toolkit::flags;
use crate::toolchain::tools::Tools;
use anyhow::Result;
use std::ops::Range;
use std::process::Command;
use std::time::Duration;

const PRELUDE: &str = include_str!("../../../kernels/host/one_thread.h");
const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_BYTES: usize = 1 << 20;
/// The alignment that `cudaMalloc` gives.
const ALIGNMENT: usize = 256;

/// Returns `None` unless the kernel builds and runs on the host. Any CUDA-specific code keeps it from
/// building.
pub fn test(tools: &Tools, bad: &Build, observation: (&Case, &Observation)) -> Result<Option<Row>> {
    test_at("-O0", tools, bad, observation)
}

pub fn test_at(
    level: &str,
    tools: &Tools,
    bad: &Build,
    (case, observation): (&Case, &Observation),
) -> Result<Option<Row>> {
    let plan = &observation.bad.plan;
    let ([launch], [named]) = (&plan.launches[..], &case.setup.launches[..]) else {
        return Ok(None);
    };
    let is_plain = case.as_cpp().is_some()
        && observation.checked.is_some()
        && [launch.grid, launch.block] == [[1; 3]; 2]
        && plan.buffers.iter().all(|buffer| buffer.symbol.is_none());
    let images = Vec::from_iter(plan.buffers.iter().map(|it| &it.image).chain(&launch.args));
    if !is_plain || images.iter().map(|it| it.bytes.len()).sum::<usize>() > MAX_BYTES {
        return Ok(None);
    }
    let (mut memory, mut ranges) = (Vec::new(), Vec::<Range<usize>>::new());
    for image in &images {
        ranges.push(memory.len()..memory.len() + image.bytes.len());
        memory.extend(image.bytes.iter());
        memory.resize((memory.len() + 1).next_multiple_of(ALIGNMENT), 0);
    }
    let links = images.iter().zip(&ranges).flat_map(|(image, range)| {
        image.pointers.iter().map(|to| {
            format!(
                "{{{}, {}}},",
                range.start + to.at,
                ranges[to.buffer].start as i64 + to.offset as i64
            )
        })
    });
    let (buffers, arguments) = ranges.split_at(plan.buffers.len());
    let (kernel, size) = (&named.kernel, memory.len());
    let text = format!(
        "{PRELUDE}{}\nalignas({ALIGNMENT}) static unsigned char __reduce_memory[{size}];\n\
         int main() {{ return __reduce::run({kernel}, __reduce_memory, {size}, {{{}}}, {{{}}}); }}\n",
        case.text(),
        String::from_iter(arguments.iter().map(|it| format!("__reduce_memory + {},", it.start))),
        String::from_iter(links),
    );
    let (compiler, mut options) =
        (flags::host_compiler(&case.flags), flags::for_host(&observation.bad.flags));
    options.extend([format!("-D__CUDA_ARCH__={}0", bad.arch.number), level.into()]);
    let run = || -> Result<Option<(Vec<u8>, String)>> {
        let folder = files::scratch()?;
        std::fs::write(folder.path().join("host.cpp"), &text)?;
        std::fs::write(folder.path().join("in"), &memory)?;
        let mut build = process::tool_in(folder.path(), &compiler);
        build.args(&options).args(["-ffp-contract=off", "host.cpp", "-o", "host"]);
        if !process::run(&mut build, TIMEOUT)?.succeeded() {
            return Ok(None);
        }
        let ran =
            process::run(Command::new(folder.path().join("host")).current_dir(&folder), TIMEOUT)?;
        Ok(std::fs::read(folder.path().join("out"))
            .ok()
            .filter(|_| ran.succeeded())
            .map(|out| (out, ran.stdout)))
    };
    let ran =
        tools.cache.get_or(cache::key(&("host run", &compiler, &options, &text, &memory)), run)?;
    let Some(((base, after), printed)) =
        ran.as_ref().and_then(|(out, printed)| Some((out.split_first_chunk()?, printed)))
    else {
        return Ok(None);
    };
    let base = u64::from_le_bytes(*base);
    let addresses =
        Vec::from_iter(buffers.iter().map(|it| base + it.start as u64..base + it.end as u64));
    let image =
        |range: &Range<usize>| Image::from_memory(after[range.clone()].to_vec(), &addresses);
    let outcome = Outcome::Finished {
        buffers: buffers.iter().map(image).collect(),
        printed: printed.clone(),
    };
    let difference = observation.reference.difference(&case.setup, &outcome);
    Ok(Some(Row {
        what: format!("host build ({level})"),
        cell: difference.map_or(Cell::Right, |it| Cell::Wrong(it.to_string())),
        note: "the same code as plain C++, on the CPU".into(),
    }))
}
