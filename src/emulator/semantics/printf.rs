//! The device's `printf`, whose arguments are packed in memory, each aligned to its size.

use fish_printf::Arg;
use regex::Regex;
use std::sync::LazyLock;

/// Matches a conversion specification: flags, width, precision, length and conversion.
static CONVERSION: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"%([-+ #0]*)(\*|[0-9]+)?(?:\.(\*|[0-9]*))?(hh|h|ll|l|z|j|t|L)?([diouxXcspaAeEfFgG%])";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Further output is dropped, as on a GPU.
pub const MAX_PRINTED_BYTES: usize = 8 << 20;
/// No field is padded further.
const MAX_FIELD_WIDTH: i64 = 1 << 12;

/// The address of the next argument, and how many have been read.
pub struct Arguments {
    next: u64,
    taken: u64,
}

/// One thread's access to memory and to the output, on which `printf` is built.
pub trait Printer {
    /// The error of a failed read.
    type Error;

    /// Reads `size` bytes at a generic address.
    fn read(&mut self, address: u64, size: u8) -> Result<u64, Self::Error>;

    fn printed(&mut self) -> &mut String;

    /// Reads at most `max_bytes` of a C string.
    fn string(&mut self, address: u64, max_bytes: usize) -> Result<String, Self::Error> {
        let mut bytes = Vec::new();
        while bytes.len() < max_bytes {
            match self.read(address.wrapping_add(bytes.len() as u64), 1)? {
                0 => break,
                byte => bytes.push(byte as u8),
            }
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Returns the number of arguments, as CUDA's `printf` does, or -1 for a null format.
    fn printf(&mut self, format: u64, arguments: u64) -> Result<u64, Self::Error> {
        if format == 0 {
            return Ok(u32::MAX.into());
        }
        let format = self.string(format, usize::MAX)?;
        let mut arguments = Arguments { next: arguments, taken: 0 };
        let mut done = 0;
        for found in CONVERSION.captures_iter(&format) {
            let whole = found.get_match();
            let parts = [1, 2, 3, 4, 5].map(|group| found.get(group).map(|part| part.as_str()));
            let converted = self.convert(parts, &mut arguments)?;
            self.print(&format[done..whole.start()]);
            self.print(&converted);
            done = whole.end();
        }
        self.print(&format[done..]);
        Ok(arguments.taken)
    }

    fn print(&mut self, text: &str) {
        if self.printed().len() < MAX_PRINTED_BYTES {
            self.printed().push_str(text);
        }
    }

    fn take(&mut self, arguments: &mut Arguments, size: u8) -> Result<u64, Self::Error> {
        let address = arguments.next.checked_next_multiple_of(size.into()).unwrap_or(0);
        *arguments =
            Arguments { next: address.wrapping_add(size.into()), taken: arguments.taken + 1 };
        self.read(address, size)
    }

    /// Reads a width or a precision.
    fn count(
        &mut self,
        text: Option<&str>,
        arguments: &mut Arguments,
    ) -> Result<Option<i64>, Self::Error> {
        let count = match text {
            None => return Ok(None),
            Some("*") => (self.take(arguments, 4)? as i32).into(),
            Some(digits) => digits.parse().unwrap_or(0),
        };
        Ok(Some(i64::clamp(count, -MAX_FIELD_WIDTH, MAX_FIELD_WIDTH)))
    }

    fn convert(
        &mut self,
        parts: [Option<&str>; 5],
        arguments: &mut Arguments,
    ) -> Result<String, Self::Error> {
        let [flags, width, precision, length, conversion] = parts;
        let (mut flags, mut conversion) = (flags.unwrap_or(""), conversion.unwrap_or("%"));
        let width = self.count(width, arguments)?.filter(|&width| width != 0);
        let precision = self.count(precision, arguments)?.filter(|&precision| precision >= 0);
        let bits: u8 = match length {
            None => 32,
            Some("hh") => 8,
            Some("h") => 16,
            Some(_) => 64,
        };
        let (size, unused_bits) = (bits.max(32) / 8, 64 - bits);
        let argument = match conversion {
            "%" => return Ok("%".into()),
            "d" | "i" => {
                Arg::SInt((self.take(arguments, size)? << unused_bits) as i64 >> unused_bits, bits)
            }
            "o" | "u" | "x" | "X" => {
                Arg::UInt(self.take(arguments, size)? << unused_bits >> unused_bits)
            }
            "c" => Arg::UInt(self.take(arguments, 4)? & 0xff),
            "p" => {
                (flags, conversion) = ("#", "x");
                Arg::UInt(self.take(arguments, 8)?)
            }
            "s" => Arg::String(match self.take(arguments, 8)? {
                0 => "(null)".into(),
                address => self.string(
                    address,
                    precision.map_or(usize::MAX, |max_bytes| max_bytes as usize),
                )?,
            }),
            _ => Arg::Float(f64::from_bits(self.take(arguments, 8)?)),
        };
        let width = width.map_or(String::new(), |width| width.to_string());
        let precision = precision.map_or(String::new(), |precision| format!(".{precision}"));
        let (format, mut text) = (format!("%{flags}{width}{precision}{conversion}"), String::new());
        let printed = fish_printf::printf_c_locale(&mut text, format.as_str(), &mut [argument]);
        Ok(if printed.is_ok() { text } else { format })
    }
}
