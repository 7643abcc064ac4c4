//! Binds a `Setup` to a compiled module, which gives the `Plan` that an executor runs.

use super::{Arg, Launch, Setup};
use crate::ptx::launch::{self, Image, Plan};
use crate::ptx::{Parameter, Ptx};
use anyhow::{Context, Result, ensure};
use std::sync::Arc;

impl Setup {
    /// The plan before any build is known. Kernels and variables have their C++ names.
    pub fn unbound_plan(&self) -> Plan {
        let buffers = self.buffers.iter().map(|(name, buffer)| {
            let unwritten = buffer.unwritten.clone();
            let image = Image { unwritten, ..self.image(buffer.bytes(), &buffer.links) };
            launch::Buffer {
                name: name.clone(),
                symbol: buffer.is_variable.then(|| name.clone()),
                image,
            }
        });
        let launches = self.launches.iter().map(|launch| {
            let Launch { grid, block, shared_bytes, grouping, order, .. } = *launch;
            let args = launch.args.iter().map(Arg::layout);
            let args = args.map(|(bytes, links)| self.image(Arc::new(bytes), &links)).collect();
            launch::Launch {
                entry: launch.kernel.clone(),
                grid,
                block,
                shared_bytes,
                grouping,
                order,
                args,
            }
        });
        Plan {
            buffers: buffers.collect(),
            launches: launches.collect(),
            limits: self.limits,
            ..Plan::default()
        }
    }

    /// `ptx` must have been compiled for this setup's `symbols`.
    pub fn plan(&self, ptx: &Ptx) -> Result<Plan> {
        let (entries, variables) = ptx.symbols.split_at(self.launches.len());
        let (mut variables, mut plan) = (variables.iter(), self.unbound_plan());
        for ((name, buffer), planned) in self.buffers.iter().zip(&mut plan.buffers) {
            planned.symbol = if buffer.is_variable { variables.next().cloned() } else { None };
            if let Some(size) = planned.symbol.as_ref().and_then(|it| ptx.size_of_variable(it)) {
                ensure!(
                    buffer.size() <= size,
                    "the variable `{name}` has {size} bytes, and the launch file gives {}",
                    buffer.size()
                );
            }
        }
        for ((launch, entry), planned) in self.launches.iter().zip(entries).zip(&mut plan.launches)
        {
            let kernel = &launch.kernel;
            let parameters = ptx
                .parameters(entry)
                .with_context(|| format!("`{kernel}` is not a __global__ function with a body"))?;
            ensure!(
                parameters.len() == launch.args.len(),
                "`{kernel}` takes {} arguments, and the launch file gives {}",
                parameters.len(),
                launch.args.len()
            );
            for (index, (arg, parameter)) in launch.args.iter().zip(parameters).enumerate() {
                let bytes = Arc::make_mut(&mut planned.args[index].bytes);
                ensure!(
                    fits(arg, bytes.len(), parameter),
                    "argument {} of `{kernel}` is {parameter}, and the launch file gives {}",
                    index + 1,
                    describe(arg, bytes.len())
                );
                bytes.resize(parameter.size, 0);
            }
            planned.entry.clone_from(entry);
        }
        Ok(plan)
    }
}

fn fits(arg: &Arg, size: usize, parameter: &Parameter) -> bool {
    let is_float = matches!(arg, Arg::Value(scalar, _) if scalar.is_float());
    match arg {
        Arg::Struct(_) => size.next_multiple_of(parameter.alignment) == parameter.size,
        _ => size == parameter.size && parameter.is_float.is_none_or(|wanted| wanted == is_float),
    }
}

fn describe(arg: &Arg, size: usize) -> String {
    match arg {
        Arg::Pointer(address) => format!("a pointer to `{}`", address.buffer),
        Arg::Value(scalar, _) => scalar.to_string(),
        Arg::TensorMap(..) => "a tensor map".into(),
        Arg::Struct(_) => format!("a struct of {size} bytes"),
    }
}
