//! What the lanes of a warp do together: shuffles, votes, matches and reductions.

use super::barrier::Arrival;
use super::block::Block;
use super::thread::{Stacks, Thread};
use super::{Machine, Word};
use crate::emulator::interpreter::check::{Actor, Cause, Shadow, Value};
use crate::emulator::interpreter::program::{
    Barrier, Collective, CollectiveKind, NO_SITE, Reg, SINK, Shuffle, Vote, low_bits,
};
use crate::findings::Kind;
use std::mem::discriminant;

/// Each live lane is in exactly one of the other masks, unless it is running.
pub struct Warp<'p> {
    pub live: u32,
    pub ready: u32,
    pub yielded: u32,
    pub meeting: u32,
    pub at_barrier: u32,
    pub at_matrix: u32,
    converging: u32,
    /// The lanes' arrival at a barrier, until the whole warp is counted.
    pub arrival: Option<Arrival<'p>>,
    /// Its lanes wait at barriers of different numbers, and so for ever.
    pub is_split: bool,
    pub barriers: [Option<&'p Barrier>; 32],
    collectives: [Option<(&'p Collective, u32)>; 32],
    wants_mask_in: [Reg; 32],
}

/// The places of the set bits, from the lowest.
#[inline(always)]
pub fn lanes(mut mask: u32) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

impl Warp<'_> {
    pub fn new(live: u32) -> Self {
        Self {
            live,
            ready: live,
            yielded: 0,
            meeting: 0,
            at_barrier: 0,
            at_matrix: 0,
            converging: 0,
            arrival: None,
            is_split: false,
            barriers: [None; 32],
            collectives: [None; 32],
            wants_mask_in: [SINK; 32],
        }
    }

    pub fn ask_for_mask(&mut self, lane: usize, dst: Reg) {
        self.converging |= 1 << lane;
        self.wants_mask_in[lane] = dst;
    }
}

impl<'p, W: Word> Block<'p, W> {
    /// Answers `activemask` once no lane can run. The lanes that are furthest behind go first,
    /// so that they catch up with the others as they would on hardware.
    pub fn converge(&mut self, warp: usize) {
        let (state, threads) = (&mut self.warps[warp], &mut self.threads[warp * 32..]);
        let waiting = lanes(state.converging);
        let order = |&a: &usize, &b: &usize| threads[a].path().cmp(threads[b].path());
        let Some(last) = waiting.clone().min_by(order) else { return };
        let mask: u32 = waiting.filter(|lane| order(lane, &last).is_eq()).map(|at| 1 << at).sum();
        for lane in lanes(mask) {
            self.stacks[warp]
                .registers_of(&threads[lane])
                .write(state.wants_mask_in[lane], Value::defined(mask.into()));
        }
        state.converging &= !mask;
        state.ready |= mask;
    }

    pub fn meet(
        &mut self,
        machine: &mut Machine<'p, W>,
        warp: usize,
        lane: usize,
        collective: &'p Collective,
    ) {
        let (state, mask) = (&mut self.warps[warp], self.threads[warp * 32 + lane].company);
        state.meeting |= 1 << lane;
        state.collectives[lane] = Some((collective, mask));
        if mask & state.live & !state.meeting == 0 {
            self.try_collective(machine, warp, lane);
        }
    }

    /// Carries out the collective that `lane` waits at, if all the live lanes of its mask do.
    pub fn try_collective(&mut self, machine: &mut Machine<'p, W>, warp: usize, lane: usize) {
        let state = &mut self.warps[warp];
        let Some((Collective { kind, .. }, mask)) = state.collectives[lane] else { return };
        let members = mask & state.live;
        let agrees = |other: usize| {
            state.collectives[other].is_some_and(|(theirs, their_mask)| {
                their_mask == mask && discriminant(&theirs.kind) == discriminant(kind)
            })
        };
        if members & !state.meeting != 0 || !lanes(members).all(agrees) {
            return;
        }
        let end = self.threads.len().min(warp * 32 + 32);
        let threads = &mut self.threads[warp * 32..end];
        let is_sync = matches!(kind, CollectiveKind::Sync);
        if !is_sync {
            exchange(machine, (threads, &mut self.stacks[warp]), &state.collectives, members, kind);
        }
        if W::CHECKED {
            if let Some(gone) = dropout(threads, mask & !members) {
                let sites = [threads[lane].site(machine.program), NO_SITE];
                machine.checker.report.add(Kind::ExitBeforeBarrier, sites, |report| {
                    let [gone, own] = [gone, &threads[lane]].map(|at| report.thread(at.actor.id));
                    format!(
                        "{gone} has exited when {own} comes to a collective whose mask names it"
                    )
                });
            }
            order(threads, members, self.commons.tick(), is_sync);
        }
        state.meeting &= !members;
        state.ready |= members;
    }
}

/// Tells the checker that these lanes have passed a collective.
pub fn order(threads: &mut [Thread], members: u32, now: u32, is_sync: bool) {
    Actor::meet(threads, members, now, is_sync, |at| &mut at.actor);
}

/// A lane of the mask that has exited after an earlier collective, as one does that skips a loop's
/// last round. A lane that exits before any is the usual guard against the end of an array.
pub fn dropout(threads: &[Thread], absent: u32) -> Option<&Thread> {
    lanes(absent).filter_map(|lane| threads.get(lane)).find(|it| it.actor.has_met(it.actor.id, 0))
}

fn exchange<W: Word>(
    machine: &mut Machine<W>,
    (threads, stacks): (&[Thread], &mut Stacks<W>),
    collectives: &[Option<(&Collective, u32)>; 32],
    members: u32,
    kind: &CollectiveKind,
) {
    let each = || lanes(members).filter_map(|lane| Some((lane, collectives[lane]?.0)));
    let mut offers = [W::UNWRITTEN; 32];
    for (lane, collective) in each() {
        offers[lane] = W::of(stacks.registers_of(&threads[lane]).read(collective.src[0]));
    }
    let offered = || lanes(members).map(|lane| (lane, offers[lane].value()));
    let doubt = |bits| {
        let shadows = offered().map(|(_, offer)| offer.shadow.within(low_bits(bits)));
        shadows.fold(Shadow::default(), Shadow::union).spread()
    };
    let common = match kind {
        CollectiveKind::Vote(vote) => tally(*vote, offered()),
        CollectiveKind::Reduce(pure) => {
            let bits = offered().map(|(_, offer)| offer.bits);
            let bits = bits.reduce(|a, b| pure.apply([a, b, 0, 0])).unwrap_or(0);
            Value { bits, shadow: doubt(32) }
        }
        CollectiveKind::Match { bits, .. } => Value { bits: 0, shadow: doubt(*bits) },
        _ => Value::defined(members.trailing_zeros().into()),
    };
    for (lane, collective) in each() {
        let thread = &threads[lane];
        let mut registers = stacks.registers_of(thread);
        let (result, predicate) = match collective.kind {
            CollectiveKind::Shuffle(mode) => {
                let (b, c) = (registers.read(collective.src[1]), registers.read(collective.src[2]));
                let source = shuffle_source(mode, lane, b.bits, c.bits);
                let mut result = offers[source.unwrap_or(lane)].value();
                if W::CHECKED && members >> source.unwrap_or(lane) & 1 == 0 {
                    let site = thread.site(machine.program);
                    result.shadow.note = machine.checker.origin(Cause::AbsentLane, site);
                }
                let steering = b.shadow.within(31).union(c.shadow.within(0x1f1f)).spread();
                result.shadow = result.shadow.union(steering);
                (result, Value { bits: source.is_some().into(), shadow: steering })
            }
            CollectiveKind::Match { all, bits } => {
                let own = offers[lane].value().bits;
                let alike = offered().filter(|(_, offer)| (offer.bits ^ own) & low_bits(bits) == 0);
                let alike: u64 = alike.map(|(lane, _)| 1 << lane).sum();
                let is_unanimous = alike == u64::from(members);
                let bits = if all && !is_unanimous { 0 } else { alike };
                (Value { bits, ..common }, Value { bits: is_unanimous.into(), ..common })
            }
            _ => (common, Value::defined((common.bits == lane as u64).into())),
        };
        registers.write(collective.dst, result);
        registers.write(collective.predicate, predicate);
    }
}

/// The lane to read from, unless it lies outside the segment.
#[inline(always)]
pub fn shuffle_source(mode: Shuffle, lane: usize, b: u64, c: u64) -> Option<usize> {
    let field = |bits: u64| bits as i32 & 31;
    let (lane, b, clamp, segment) = (lane as i32, field(b), field(c), field(c >> 8));
    let bound = (lane & segment) | (clamp & !segment);
    let source = match mode {
        Shuffle::Up => return (lane - b >= bound).then_some((lane - b) as usize),
        Shuffle::Down => lane + b,
        Shuffle::Butterfly => lane ^ b,
        Shuffle::Index => (lane & segment) | (b & !segment),
    };
    (source <= bound).then_some(source as usize)
}

/// `votes` has the lane and the predicate of each voter.
pub fn tally(vote: Vote, votes: impl Iterator<Item = (usize, Value)>) -> Value {
    let (mut ballot, mut ayes, mut noes) = (0, 0, 0);
    let mut doubt = Shadow::default();
    for (lane, predicate) in votes {
        if predicate.shadow.undefined & 1 != 0 {
            doubt = doubt.union(Shadow { undefined: 1 << lane, ..predicate.shadow });
        } else if predicate.bits & 1 == 1 {
            ayes += 1;
        } else {
            noes += 1;
        }
        ballot |= (predicate.bits & 1) << lane;
    }
    // One defined vote can settle the matter.
    let (bits, is_settled) = match vote {
        Vote::Ballot => return Value { bits: ballot, shadow: doubt },
        Vote::All => ((noes == 0).into(), noes != 0),
        Vote::Any => ((ayes != 0).into(), ayes != 0),
        Vote::Uniform => ((ayes == 0 || noes == 0).into(), ayes != 0 && noes != 0),
        Vote::Count => (ayes, false),
    };
    Value { bits, shadow: if is_settled { Shadow::default() } else { doubt.spread() } }
}
