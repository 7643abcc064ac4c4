//! Binds a `Setup` to a compiled module, which gives the `Plan` that an executor runs.

use super::{Arg, Setup};
use crate::ptx::launch::{self, Image, Plan};
use crate::ptx::{Parameter, Ptx};
use anyhow::{Context, Result, ensure};
use std::sync::Arc;

impl Setup {
    /// `ptx` must have been compiled for this setup's `symbols`.
    pub fn plan(&self, ptx: &Ptx) -> Result<Plan> {
        let (entries, variables) = ptx.symbols.split_at(self.launches.len());
        let mut variables = variables.iter();
        let mut plan = Plan { limits: self.limits, ..Plan::default() };
        for (name, buffer) in &self.buffers {
            let symbol = if buffer.is_variable { variables.next().cloned() } else { None };
            if let Some(size) = symbol.as_ref().and_then(|symbol| ptx.size_of_variable(symbol)) {
                ensure!(
                    buffer.size() <= size,
                    "the variable `{name}` has {size} bytes, and the launch file gives {}",
                    buffer.size()
                );
            }
            let unwritten = buffer.unwritten.clone();
            let image = Image { unwritten, ..self.image(buffer.bytes(), &buffer.links) };
            plan.buffers.push(launch::Buffer { name: name.clone(), symbol, image });
        }
        for (launch, entry) in self.launches.iter().zip(entries) {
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
            let mut args = Vec::new();
            for (index, (arg, parameter)) in launch.args.iter().zip(parameters).enumerate() {
                let (mut bytes, links) = arg.layout();
                ensure!(
                    fits(arg, bytes.len(), parameter),
                    "argument {} of `{kernel}` is {parameter}, and the launch file gives {}",
                    index + 1,
                    describe(arg, bytes.len())
                );
                bytes.resize(parameter.size, 0);
                args.push(self.image(Arc::new(bytes), &links));
            }
            let (grid, block, shared_bytes) = (launch.grid, launch.block, launch.shared_bytes);
            plan.launches.push(launch::Launch {
                entry: entry.clone(),
                grid,
                block,
                shared_bytes,
                grouping: launch.grouping,
                args,
            });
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
