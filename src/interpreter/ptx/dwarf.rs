//! Picks the places of local variables out of a `-G` module's debug sections.

use super::{DEPOT, Lexer, Token};

const DW_OP_PLUS_UCONST: u64 = 35;

/// The depot and the offset of each variable that is not at its depot's start. The location of
/// such a variable reads `.b8 LENGTH .b8 3 .b64 DEPOT .b8 35`, and then the offset in LEB128.
pub fn locals(section: &str) -> impl Iterator<Item = (&str, usize)> {
    memchr::memmem::find_iter(section.as_bytes(), DEPOT).filter_map(|at| {
        let mut before =
            section[..at].rsplit(|letter: char| letter.is_whitespace() || letter == ',');
        let mut earlier_byte = || before.find_map(|word| word.parse::<usize>().ok());
        // The operation and the address take nine bytes of the expression.
        let rest = earlier_byte().and(earlier_byte())?.checked_sub(9)?;
        let mut lexer = Lexer::new(&section[at..]);
        let depot = lexer.word().ok()?;
        let mut bytes = std::iter::from_fn(|| {
            matches!(lexer.take(), Token::Directive("b8") | Token::Mark(b',')).then_some(())?;
            lexer.integer().ok()
        })
        .take(rest);
        bytes.next().filter(|&operation| operation == DW_OP_PLUS_UCONST)?;
        let mut offset = 0;
        for (byte, shift) in bytes.zip([0, 7, 14]) {
            offset |= (byte as usize & 0x7f) << shift;
            if byte < 0x80 {
                return Some((depot, offset));
            }
        }
        None
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn offsets_are_read_in_both_spellings_and_only_inside_the_expression() {
        let section = ".b8 12 .b8 3 .b64 __local_depot0 .b8 35 .b8 144,1 .b8 98,105
                       .b8 12 .b8 3 .b64 __local_depot1 .b8 35 .b8 208 .b8 2
                       .b8 9 .b8 3 .b64 __local_depot2 .b8 35 .b8 4";
        let found: Vec<_> = super::locals(section).collect();
        assert_eq!(found, [("__local_depot0", 144), ("__local_depot1", 336)]);
    }
}
