//! Warp collectives: shuffles, votes, matches, reductions and `activemask`.

use crate::emulator::interpreter::check::{OriginKind, Shadow, ThreadSync, Value};
use crate::emulator::interpreter::machine::state::{Block, Machine, Thread, WarpStacks, Word};
use crate::emulator::interpreter::program::{Collective, CollectiveKind, NO_SITE, Vote, low_bits};
use crate::emulator::semantics::warp::{Tally, lanes, match_mask, shuffle_source};
use crate::findings::Kind;
use std::mem::discriminant;

impl<'p, W: Word> Block<'p, W> {
    /// Answers `activemask` once no lane can run. The lanes that are furthest behind go first,
    /// so that they catch up with the others as they would on hardware.
    pub fn converge(&mut self, warp: usize) {
        let (state, threads) = (&mut self.warps[warp], &mut self.threads[warp * 32..]);
        let waiting = lanes(state.at_activemask);
        let order = |&a: &usize, &b: &usize| threads[a].path().cmp(threads[b].path());
        let Some(last) = waiting.clone().min_by(order) else { return };
        let mask: u32 = waiting.filter(|lane| order(lane, &last).is_eq()).map(|at| 1 << at).sum();
        for lane in lanes(mask) {
            self.stacks[warp]
                .registers_of(&threads[lane])
                .write(state.activemask_dst[lane], Value::defined(mask.into()));
        }
        state.at_activemask &= !mask;
        state.ready |= mask;
    }

    pub fn arrive_at_collective(
        &mut self,
        machine: &mut Machine<'p, W>,
        warp: usize,
        lane: usize,
        collective: &'p Collective,
    ) {
        let (state, mask) = (&mut self.warps[warp], self.threads[warp * 32 + lane].participants);
        state.at_collective |= 1 << lane;
        state.collectives[lane] = Some((collective, mask));
        if mask & state.live & !state.at_collective == 0 {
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
        if members & !state.at_collective != 0 || !lanes(members).all(agrees) {
            return;
        }
        let end = self.threads.len().min(warp * 32 + 32);
        let threads = &mut self.threads[warp * 32..end];
        let is_sync = matches!(kind, CollectiveKind::Sync);
        if !is_sync {
            exchange(machine, (threads, &mut self.stacks[warp]), &state.collectives, members, kind);
        }
        if W::CHECKED {
            if let Some(exited) = exited_participant(threads, mask & !members) {
                let sites = [threads[lane].site(machine.program), NO_SITE];
                machine.checker.report.add(Kind::ExitBeforeBarrier, sites, |report| {
                    let [exited, own] =
                        [exited, &threads[lane]].map(|at| report.describe_thread(at.sync.id));
                    format!(
                        "{exited} has exited when {own} comes to a collective whose mask names it"
                    )
                });
            }
            synchronise_lanes(threads, members, self.context.tick(), is_sync);
        }
        state.at_collective &= !members;
        state.ready |= members;
    }
}

/// Tells the checker that these lanes have passed a collective.
pub fn synchronise_lanes(threads: &mut [Thread], members: u32, now: u32, is_sync: bool) {
    ThreadSync::pass_collective(threads, members, now, is_sync, |at| &mut at.sync);
}

/// A lane of the mask that has exited after an earlier collective, as one does that skips a loop's
/// last round. A lane that exits before any is the usual guard against the end of an array.
pub fn exited_participant(threads: &[Thread], absent: u32) -> Option<&Thread> {
    lanes(absent)
        .filter_map(|lane| threads.get(lane))
        .find(|it| it.sync.has_collective_since(it.sync.id, 0))
}

fn exchange<W: Word>(
    machine: &mut Machine<W>,
    (threads, stacks): (&[Thread], &mut WarpStacks<W>),
    collectives: &[Option<(&Collective, u32)>; 32],
    members: u32,
    kind: &CollectiveKind,
) {
    let each = || lanes(members).filter_map(|lane| Some((lane, collectives[lane]?.0)));
    let mut sources = [W::UNWRITTEN; 32];
    for (lane, collective) in each() {
        sources[lane] = W::of(stacks.registers_of(&threads[lane]).read(collective.src[0]));
    }
    let source_values = || lanes(members).map(|lane| (lane, sources[lane].value()));
    let combined_shadow = |bits| {
        let shadows = source_values().map(|(_, value)| value.shadow.within(low_bits(bits)));
        shadows.fold(Shadow::default(), Shadow::union).spread()
    };
    let common = match kind {
        CollectiveKind::Vote(vote) => tally(*vote, source_values()),
        CollectiveKind::Reduce(pure) => {
            let bits = source_values().map(|(_, value)| value.bits);
            let bits = bits.reduce(|a, b| pure.apply([a, b, 0, 0])).unwrap_or(0);
            Value { bits, shadow: combined_shadow(32) }
        }
        CollectiveKind::Match { bits, .. } => Value { bits: 0, shadow: combined_shadow(*bits) },
        _ => Value::defined(members.trailing_zeros().into()),
    };
    for (lane, collective) in each() {
        let thread = &threads[lane];
        let mut registers = stacks.registers_of(thread);
        let (result, predicate) = match collective.kind {
            CollectiveKind::Shuffle(mode) => {
                let (b, c) = (registers.read(collective.src[1]), registers.read(collective.src[2]));
                let source = shuffle_source(mode, lane, b.bits, c.bits);
                let mut result = sources[source.unwrap_or(lane)].value();
                if W::CHECKED && members >> source.unwrap_or(lane) & 1 == 0 {
                    let site = thread.site(machine.program);
                    result.shadow.tag = machine.checker.origin(OriginKind::AbsentLane, site);
                }
                let selector_shadow = b.shadow.within(31).union(c.shadow.within(0x1f1f)).spread();
                result.shadow = result.shadow.union(selector_shadow);
                (result, Value { bits: source.is_some().into(), shadow: selector_shadow })
            }
            CollectiveKind::Match { all, bits } => {
                let own = sources[lane].value().bits;
                let alike =
                    source_values().filter(|(_, value)| (value.bits ^ own) & low_bits(bits) == 0);
                let alike: u32 = alike.map(|(lane, _)| 1 << lane).sum();
                let is_unanimous = alike == members;
                let bits = match_mask(alike, members, all).into();
                (Value { bits, ..common }, Value { bits: is_unanimous.into(), ..common })
            }
            _ => (common, Value::defined((common.bits == lane as u64).into())),
        };
        registers.write(collective.dst, result);
        registers.write(collective.predicate, predicate);
    }
}

/// Returns the result of a vote, with its shadow. `votes` has each voter's lane and predicate.
pub fn tally(vote: Vote, votes: impl Iterator<Item = (usize, Value)>) -> Value {
    let (mut counted, mut undefined) = (Tally::default(), Shadow::default());
    for (lane, predicate) in votes {
        let is_defined = predicate.shadow.undefined & 1 == 0;
        if !is_defined {
            undefined = undefined.union(Shadow { undefined: 1 << lane, ..predicate.shadow });
        }
        if is_defined || vote == Vote::Ballot {
            counted.add(lane, predicate.bits & 1 == 1);
        }
    }
    let shadow = match vote {
        Vote::Ballot => undefined,
        // One defined predicate can decide the result, whatever the undefined ones are.
        _ if counted.is_decided(vote) => Shadow::default(),
        _ => undefined.spread(),
    };
    Value { bits: counted.result(vote), shadow }
}
