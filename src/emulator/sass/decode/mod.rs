//! Decodes the text of an instruction. A rule must consume every modifier and operand, or the
//! instruction is unknown.

mod control;
mod convert;
mod eval;
mod float;
mod integer;
mod logic;
mod memory;
mod reader;
mod warp;

use super::instruction::{Action, Instruction};
use super::syntax::Line;
pub use reader::Context;
use reader::Reader;

type Family = fn(&str, &mut Reader) -> Option<Action>;

/// The decoders of the instruction families. Each returns `None` for another family's opcode.
const FAMILIES: [Family; 7] = [
    integer::decode,
    logic::decode,
    float::decode,
    convert::decode,
    memory::decode,
    warp::decode,
    control::decode,
];

pub fn decode(text: &str, context: Context) -> Instruction {
    let line = Line::parse(text);
    let known = line.as_ref().and_then(|line| {
        // The uniform datapath prefixes its opcodes with `U`, but their meaning is the same.
        let opcode = line.opcode.strip_prefix('U').unwrap_or(line.opcode);
        FAMILIES.iter().find_map(|family| {
            let mut reader = Reader::new(line, context)?;
            let action = family(opcode, &mut reader)?;
            reader.finish(opcode, action)
        })
    });
    known.unwrap_or_else(|| Instruction {
        guards: line.and_then(|line| Some(Reader::new(&line, context)?.guards)).unwrap_or_default(),
        sources: Vec::new(),
        targets: Vec::new(),
        action: Action::Unknown(text.into()),
        variants: Vec::new(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONTEXT: Context = Context { address: 0, shift: 0, immediate: 0, relocated: None };

    fn is_known(text: &str) -> bool {
        !matches!(decode(text, CONTEXT).action, Action::Unknown(_))
    }

    #[test]
    fn nothing_is_guessed() {
        assert!(is_known("@!P0 IADD3 R1, P0, R2, -R3, RZ"));
        for text in [
            "IADD4 R1, R2, R3, RZ",
            "IADD3.NEW R1, R2, R3, RZ",
            "IADD3 R1, R2, R3, RZ, R4",
            "IADD3 R1, R2, |R3|, RZ",
            "IADD3 R1, R2, R3.NEW, RZ",
            "LOP3.LUT R1, -R2, R3, RZ, 0xc0, !PT",
            "S2R R1, SR_NEW",
            "IMNMX.U64 P0, PT, R2, R4, R6, PT, !PT",
        ] {
            assert!(!is_known(text), "{text}");
        }
        let relocated = Context { relocated: Some(8), ..CONTEXT };
        assert!(matches!(decode("MOV R1, R2", relocated).action, Action::Unknown(_)));
    }

    #[test]
    fn variants_name_each_thing_that_could_be_misread() {
        let variants = decode("UISETP.GE.U32.AND UP0, UP1, UR4, 0x1, UPT", CONTEXT).variants;
        assert_eq!(
            variants,
            ["ISETP.U32 p,p,v,v,p", "ISETP .GE", "ISETP .AND", "UISETP", "ISETP result 2"]
        );
        assert!(
            crate::emulator::sass::is_validated(&variants[0])
                && !crate::emulator::sass::is_validated("ISETP")
        );
    }

    #[test]
    fn no_text_makes_the_decoder_panic() {
        let sample = "@P0 LEA.HI.X R1, P1, ~R2, UR4, R3, 0x2, P0\nHFMA2 R0, -|R1|.H0_H0, RZ, 1.5, -QNAN\n\
                      ATOMG.E.ADD.F32x2.FTZ.RN PT, R2, desc[UR4][R4.64+-0x8], R8\nF2I.U8.F16.NTZ R1, c[0x0][0x8]\n\
                      BAR.RED.POPC R1, R1, P0\nVIADDMNMX.S16x2 R1, R2, -R3, R4, !PT\nP2R.B1 R1, PR, RZ, 0x7f";
        crate::support::mutants::assert_no_panic_on_mutants(sample, 300, |text| {
            text.lines().for_each(|line| _ = is_known(line))
        });
    }
}
