//! Records what each instruction did in one run. The interpreter runs an instrumented copy of the
//! code, which stores the record in a global variable.

use super::PtxCode;
use crate::emulator::interpreter::{self, Settings};
use crate::ptx::Ptx;
use crate::ptx::launch::{Buffer, Image, Outcome};
use crate::shrink::case::{Case, Layout};
use crate::shrink::source::ptx::words_at;

const VARIABLE: &str = "__reduce_trace";
/// Maximum instructions over all threads. A longer run gets no trace until its launch has shrunk.
const BUDGET: u64 = 1 << 26;
/// Bytes per instruction in the record: 8 for its latest result, and then the two flags below.
const SLOT: usize = 16;
const HAS_RUN: usize = 8;
const WAS_SKIPPED: usize = 9;

/// The records of a normal run and of a relocated run, in which every object has another address.
pub struct Trace([Image; 2]);

impl Trace {
    pub fn of(case: &Case, code: &PtxCode) -> Option<Self> {
        let mut insertions = Vec::new();
        for (index, instruction) in code.instructions.iter().enumerate() {
            let store = |guard: &str, bits: u32, offset: usize, value: &str| {
                format!(
                    "{guard} st.global.b{bits} [{VARIABLE}+{}], {value};",
                    index * SLOT + offset
                )
            };
            let (span, predicate) =
                (&instruction.span, code.word(instruction.opcode.wrapping_sub(1)));
            let mut guards = [format!("@{predicate}"), format!("@!{predicate}")];
            guards.rotate_left(usize::from(code.word(span.start + 1) == "!"));
            let before = match instruction.is_guarded() {
                true => {
                    store(&guards[0], 8, HAS_RUN, "1") + &store(&guards[1], 8, WAS_SKIPPED, "1")
                }
                false => store("", 8, HAS_RUN, "1"),
            };
            let result = code.result(instruction).filter(|_| instruction.operands[0].len() == 1);
            let name = instruction.operands.first().map_or("", |it| code.word(it.start));
            let after = match result.map(|it| code.registers[it].bits) {
                Some(1) => store("", 8, 0, "0") + &store(&format!("@{name}"), 8, 0, "1"),
                Some(bits @ (16 | 32 | 64)) => store("", bits, 0, name),
                _ => String::new(),
            };
            let words = |text: &str| words_at(text, &code.tokens[span.start]);
            insertions.extend([
                (span.start..span.start, words(&before)),
                (span.end..span.end, words(&after)),
            ]);
        }
        let source =
            case.source.spliced(insertions.iter().map(|(at, words)| (at.clone(), &words[..])));
        let size = (code.instructions.len() + 1) * SLOT;
        let text = case.language.write(&source, Layout::Located)
            + &format!(".global .align 8 .b8 {VARIABLE}[{size}];");
        let ptx = Ptx::new(text).with_symbols(&case.setup.symbols()).ok()?;
        let mut plan = case.setup.plan(&ptx).ok().filter(|plan| !plan.launches.is_empty())?;
        plan.buffers.push(Buffer {
            name: VARIABLE.into(),
            symbol: Some(VARIABLE.into()),
            image: Image::default(),
        });
        let run = |is_relocated| {
            let settings = Settings { budget: BUDGET, is_relocated, ..Settings::default() };
            let Outcome::Finished { mut buffers, .. } =
                interpreter::run(&ptx, &plan, &settings).outcome
            else {
                return None;
            };
            buffers.pop()
        };
        let (usual, relocated) = rayon::join(|| run(false), || run(true));
        Some(Self([usual?, relocated?]))
    }

    pub fn has_run(&self, instruction: usize) -> bool {
        self.0[0].bytes[instruction * SLOT + HAS_RUN] != 0
    }

    /// Whether the instruction's guard predicate was false in some thread.
    pub fn was_skipped(&self, instruction: usize) -> bool {
        self.0[0].bytes[instruction * SLOT + WAS_SKIPPED] != 0
    }

    /// The instruction's latest result. It is `None` if it depends on an address or a clock, as it
    /// would then differ on a GPU.
    pub fn value(&self, instruction: usize) -> Option<u64> {
        let at = instruction * SLOT;
        let is_address = self.0[0].pointers.binary_search_by_key(&at, |pointer| pointer.at).is_ok();
        let [usual, relocated] = self.0.each_ref().map(|image| image.bytes[at..].first_chunk());
        usual.filter(|_| usual == relocated && !is_address).map(|bytes| u64::from_le_bytes(*bytes))
    }
}
