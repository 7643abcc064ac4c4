//! Special registers, such as `%tid` and `%clock`.

use crate::emulator::interpreter::check::coordinate;
use crate::emulator::interpreter::machine::state::{ThreadContext, Word};
use crate::emulator::interpreter::program::Special;

impl<W: Word> ThreadContext<'_, '_, W> {
    pub fn special(&mut self, which: Special) -> u64 {
        let (grid, id) = (&self.block.grid, self.thread.sync.id);
        let (own_bit, elsewhere) =
            (1u32 << id.lane(), u32::from(self.machine.layout.is_relocated()));
        u64::from(match which {
            Special::Thread(axis) => coordinate(id.in_block(), grid.launch.block, axis),
            Special::BlockSize(axis) => grid.launch.block[axis],
            Special::Block(axis) => self.block.position[axis],
            Special::GridSize(axis) => grid.launch.grid[axis],
            Special::Cluster(axis) => self.block.position[axis] / grid.cluster[axis],
            Special::Clusters(axis) => grid.launch.grid[axis] / grid.cluster[axis],
            Special::InCluster(axis) => self.block.position[axis] % grid.cluster[axis],
            Special::ClusterSize(axis) => grid.cluster[axis],
            Special::Rank => self.block.rank as u32,
            Special::Ranks => grid.ranks() as u32,
            Special::HasClusters => grid.has_clusters.into(),
            Special::Lane => id.lane() as u32,
            Special::Warp => id.warp(),
            Special::LaneMask { below, own, above } => {
                let parts = [(below, own_bit - 1), (own, own_bit), (above, !(own_bit - 1) << 1)];
                parts.into_iter().filter(|part| part.0).map(|part| part.1).sum()
            }
            Special::Processor => (id.block() + elsewhere) % Special::PROCESSORS,
            Special::Launch => self.machine.plan.earlier_grids + grid.number as u32 + 1 + elsewhere,
            Special::Clock if self.machine.is_clock_stopped => return self.thread.clock,
            Special::Clock => {
                // It runs fast, so that a wait for it is over soon.
                self.thread.clock +=
                    Special::CLOCK_STEP + u64::from(elsewhere) * (Special::CLOCK_STEP / 3);
                return self.thread.clock;
            }
            Special::DynamicSharedSize => grid.launch.shared_bytes,
            Special::TotalSharedSize => grid.shared_bytes as u32,
        })
    }
}
