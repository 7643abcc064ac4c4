//! Decodes the cluster instructions: barriers, address mapping and launch control.

use super::arg::{Arg, DOUBLE_WORD, WORD, unknown, wrong_operands};
use super::decoder::Decoder;
use super::memory::space_of;
use crate::emulator::interpreter::program::{
    Access, Completion, Instr, Operand, SignalledStore, Slow,
};
use crate::ptx::Parsed;

impl<'a> Decoder<'_, 'a> {
    pub fn cluster_barrier(&mut self, words: &[&str]) -> Parsed<()> {
        self.emit_slow(match words {
            [_, "arrive", rest @ ..] => {
                Slow::ClusterArrive { releases: !rest.contains(&"relaxed") }
            }
            [_, "wait", ..] => Slow::ClusterWait,
            _ => return unknown(),
        });
        Ok(())
    }

    pub fn map_address(&mut self, words: &[&str], args: &[Arg<'a>]) -> Parsed<()> {
        let [dst, address, rank @ ..] = args else { return wrong_operands() };
        let (dst, address) = (self.register(dst)?, self.value(address, DOUBLE_WORD)?);
        let rank = rank.first().map(|rank| self.value(rank, WORD)).transpose()?;
        self.emit_slow(Slow::MapClusterAddress { dst, address, space: space_of(words), rank });
        Ok(())
    }

    /// `clusterlaunchcontrol`. An attempt to cancel a cluster that has not started is allowed to
    /// fail, and here it always does.
    pub fn launch_control(&mut self, words: &[&str], args: &[Arg<'a>]) -> Parsed<()> {
        let zero = Operand::constant(0);
        match (words, args) {
            (["try_cancel", ..], [to, barrier]) => {
                let space = space_of(words);
                let multicast = words
                    .contains(&"multicast::cluster::all")
                    .then_some(Operand::constant(u64::MAX));
                let access =
                    Access { address: self.address(to)?, element: 8, ..Access::within(space, 16) };
                let completion = Completion { barrier: self.address(barrier)?, multicast };
                self.emit_slow(Slow::SignalledStore(SignalledStore {
                    access,
                    src: vec![zero; 2],
                    update: None,
                    completion,
                }));
            }
            (["query_cancel", ..], [dst, _]) => {
                for dst in self.registers(dst)? {
                    self.emit(Instr::Mov { dst, src: zero });
                }
            }
            _ => return unknown(),
        }
        Ok(())
    }
}
