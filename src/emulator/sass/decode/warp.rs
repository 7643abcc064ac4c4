//! Special registers and warp collectives.

use super::eval::ptx_eval;
use super::reader::Reader;
use crate::emulator::sass::instruction::{Action, Collective, Source, SourceKind, Special, Target};
use crate::emulator::sass::layout;
use crate::emulator::semantics::warp::{Shuffle, Vote};
use std::cmp::Ordering::{Equal, Greater, Less};

pub fn decode(opcode: &str, reader: &mut Reader) -> Option<Action> {
    let collective = match opcode {
        "S2R" | "S2UR" | "CS2R" | "CS2UR" => {
            let is_wide = opcode.starts_with('C') && !reader.flag("32");
            reader.target(is_wide)?;
            let kind = special(reader.name()?)?;
            reader.sources.push(Source::of(kind));
            return Some(Action::Move(Box::new(|values| [values[0], 0, 0])));
        }
        "R2UR" => {
            // The optional predicate target says whether the lanes' values differ.
            reader.ignore(&["BROADCAST"]);
            reader.predicate_target();
            reader.target(false)?;
            reader.words(1)?;
            Collective::First
        }
        "SHFL" => {
            reader.predicate_target();
            reader.target(false)?;
            reader.targets.swap(0, 1);
            reader.words(3)?;
            Collective::Shuffle(match reader.one_of(&["IDX", "UP", "DOWN", "BFLY"])? {
                "IDX" => Shuffle::Index,
                "UP" => Shuffle::Up,
                "DOWN" => Shuffle::Down,
                _ => Shuffle::Butterfly,
            })
        }
        "VOTE" | "VOTEU" => {
            if reader.is_at_predicate() {
                reader.targets.push(Target::Nowhere);
            } else {
                reader.target(false)?;
            }
            reader.predicate_target();
            reader.predicate()?;
            Collective::Vote(match reader.one_of(&["ALL", "ANY", "EQ"])? {
                "ALL" => Vote::All,
                "ANY" => Vote::Any,
                _ => Vote::Uniform,
            })
        }
        "MATCH" => {
            let is_wide = reader.flag("U64");
            reader.predicate_target();
            reader.target(false)?;
            reader.targets.swap(0, 1);
            reader.bits(is_wide)?;
            Collective::Match { needs_all: reader.one_of(&["ANY", "ALL"])? == "ALL" }
        }
        "REDUX" | "CREDUX" => {
            let kind = if reader.flag("S32") { "s32" } else { "u32" };
            reader.target(false)?;
            reader.words(1)?;
            Collective::Reduce(ptx_eval(
                &match reader.one_of(&["SUM", "MIN", "MAX", "OR", "XOR"]) {
                    None => "and.b32".into(),
                    Some("SUM") => "add.u32".into(),
                    Some(name @ ("OR" | "XOR")) => format!("{}.b32", name.to_lowercase()),
                    Some(name) => format!("{}.{kind}", name.to_lowercase()),
                },
            )?)
        }
        _ => return None,
    };
    Some(Action::Collective(collective))
}

fn special(name: &str) -> Option<SourceKind> {
    let axis = || ["X", "Y", "Z"].iter().position(|axis| name.ends_with(axis));
    Some(SourceKind::Special(match name.split('.').next()? {
        // A launch with no clusters has one block in each.
        "SRZ" | "SR_CgaCtaId" | "SR_CgaSize" => return Some(SourceKind::Immediate(0)),
        "SR_SWINHI" => return Some(SourceKind::Immediate(layout::SHARED_WINDOW >> 32)),
        "SR_LMEMHIOFF" => return Some(SourceKind::Immediate(layout::STACK_END)),
        "SR_TID" => Special::Thread(axis()?),
        "SR_CTAID" => Special::Block(axis()?),
        "SR_LANEID" => Special::Lane,
        "SR_VIRTID" => Special::Warp,
        "SR_EQMASK" => Special::Lanes(&[Equal]),
        "SR_LTMASK" => Special::Lanes(&[Less]),
        "SR_LEMASK" => Special::Lanes(&[Less, Equal]),
        "SR_GTMASK" => Special::Lanes(&[Greater]),
        "SR_GEMASK" => Special::Lanes(&[Greater, Equal]),
        "SR_CLOCKLO" | "SR_GLOBALTIMERLO" => Special::Clock,
        _ => return None,
    }))
}
