//! Decodes the part of a PTX module that a plan's launches can reach into a `Program`.

mod arg;
mod body;
mod bulk;
mod cluster;
mod collective;
mod control;
mod data;
mod decoder;
mod linker;
mod matrix;
mod mbarrier;
mod memory;
mod modifiers;
mod operand;
mod registers;
mod scope;
mod source;
mod texture;
mod tile;
mod video;

use super::Settings;
use super::program::{Body, Program};
use crate::ptx::launch::Plan;
use crate::ptx::{Module, Parsed, Ptx};
use linker::Linker;

pub fn decode(ptx: &Ptx, plan: &Plan, settings: &Settings) -> Parsed<Program> {
    let module = Module::parse(&ptx.text);
    if let Some(what) = &module.unreadable {
        return Err(format!("PTX with {what}"));
    }
    let mut linker = Linker::new(ptx, &module, settings);
    linker.add_plan(plan)?;
    loop {
        if let Some((index, function)) = linker.undecoded.pop() {
            if let Err(what) = body::decode(&mut linker, index, function) {
                linker.program.functions[index].body = Body::Refused(what);
            }
        } else if let Some((index, variable)) = linker.uninitialised.pop() {
            linker
                .initialise(index, variable)
                .map_err(|what| format!("{what} in the initialiser of `{}`", variable.name))?;
        } else {
            linker.program.sites = linker.sites.into_list();
            return Ok(linker.program);
        }
    }
}
