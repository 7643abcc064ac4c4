//! What the application has built with NVRTC, kept so that a kernel can be traced to its source.

use super::requests::{NvrtcCreation, NvrtcHandle};
use crate::launches::channel::Channel;
use crate::toolchain::toolkit::flags;
use anyhow::Result;
use regex::bytes::Regex;
use std::collections::HashMap;
use std::path::{Component, Path};

/// Options that only NVRTC has, and that change nothing that nvcc needs to be told.
const NVRTC_ONLY: [&str; 12] = [
    "default-device",
    "device-as-default-execution-space",
    "device-int128",
    "device-float128",
    "builtin-",
    "minimal",
    "no-cache",
    "no-source-include",
    "pch",
    "create-pch",
    "use-pch",
    "instantiate-templates-in-pch",
];

#[derive(Default)]
pub struct NvrtcProgram {
    pub name: String,
    pub text: String,
    /// Names and texts.
    pub headers: Vec<(String, String)>,
    pub options: Vec<String>,
    cubin_size: u64,
}

#[derive(Default)]
pub struct NvrtcPrograms {
    all: Vec<NvrtcProgram>,
    open: HashMap<NvrtcHandle, usize>,
    /// Cubins and PTX, each with the index of its program.
    outputs: Vec<(Vec<u8>, usize)>,
}

fn strings(channel: &mut Channel, array: u64, count: u64) -> Result<Vec<String>> {
    // The count is a C `int`, and the rest of its register is undefined.
    let addresses = channel.read_words(array, (count as i32).max(0) as u64)?;
    addresses.into_iter().map(|address| channel.read_c_string(address)).collect()
}

impl NvrtcPrograms {
    pub fn created(&mut self, channel: &mut Channel, call: NvrtcCreation) -> Result<()> {
        let NvrtcCreation { process, out, text, name, header_count: count, headers, header_names } =
            call;
        let names = strings(channel, header_names, count)?;
        let program = NvrtcProgram {
            name: channel.read_c_string(name)?,
            text: channel.read_c_string(text)?,
            headers: names.into_iter().zip(strings(channel, headers, count)?).collect(),
            ..NvrtcProgram::default()
        };
        let handle = channel.read_words(out, 1)?[0];
        self.open.insert(NvrtcHandle { process, handle }, self.all.len());
        self.all.push(program);
        Ok(())
    }

    pub fn compiled(
        &mut self,
        channel: &mut Channel,
        handle: NvrtcHandle,
        count: u64,
        options: u64,
    ) -> Result<()> {
        if let Some(&index) = self.open.get(&handle) {
            self.all[index].options = strings(channel, options, count)?;
        }
        Ok(())
    }

    pub fn gave_cubin_size(
        &mut self,
        channel: &mut Channel,
        handle: NvrtcHandle,
        size: u64,
    ) -> Result<()> {
        if let Some(&index) = self.open.get(&handle) {
            self.all[index].cubin_size = channel.read_words(size, 1)?[0];
        }
        Ok(())
    }

    pub fn gave_cubin(
        &mut self,
        channel: &mut Channel,
        handle: NvrtcHandle,
        cubin: u64,
    ) -> Result<()> {
        if let Some(&index) = self.open.get(&handle) {
            self.outputs.push((channel.read(cubin, self.all[index].cubin_size)?, index));
        }
        Ok(())
    }

    pub fn gave_ptx(&mut self, channel: &mut Channel, handle: NvrtcHandle, ptx: u64) -> Result<()> {
        if let Some(&index) = self.open.get(&handle) {
            self.outputs.push((channel.read_c_string(ptx)?.into_bytes(), index));
        }
        Ok(())
    }

    /// The latest program that defines this kernel, and its index.
    pub fn defining(&self, symbol: &str) -> Option<(usize, &NvrtcProgram)> {
        let symbol = regex::escape(symbol);
        let definition = Regex::new(&format!(r"\.text\.{symbol}\x00|\.entry {symbol}\(")).ok()?;
        let (_, index) = self.outputs.iter().rfind(|(output, _)| definition.is_match(output))?;
        Some((*index, &self.all[*index]))
    }
}

impl NvrtcProgram {
    /// Its own name, where that is a plain one.
    pub fn file_name(&self) -> String {
        let stem = Path::new(&self.name).file_stem().unwrap_or_default().to_string_lossy();
        let is_plain = stem.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        let stem = if is_plain && (1..32).contains(&stem.len()) { &stem } else { "kernel" };
        format!("{stem}.cu")
    }

    /// Those whose names stay inside a folder.
    pub fn headers_to_save(&self) -> impl Iterator<Item = &(String, String)> {
        self.headers.iter().filter(|(name, _)| {
            let mut parts = Path::new(name).components();
            !name.is_empty()
                && parts.all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        })
    }

    pub fn nvcc_flags(&self) -> Vec<String> {
        let is_for_nvcc = |option: &&String| {
            let name = option.trim_start_matches('-');
            !NVRTC_ONLY.iter().any(|own| name.starts_with(own))
        };
        // NVRTC takes an option and its value in one string, with a space between.
        let words = self.options.iter().filter(is_for_nvcc).flat_map(|option| {
            let is_spaced = option.split_once(' ').is_some_and(|(name, _)| {
                !name.contains(['=', '/']) && (name.len() == 2 || !name.starts_with("-D"))
            });
            option.splitn(1 + usize::from(is_spaced), ' ').map(String::from)
        });
        let mut parsed = flags::parse(&words.collect::<Vec<_>>());
        // The folders are those of one machine, and most kernels need none of them.
        let includes = self.text.contains("include") || parsed.iter().any(|f| f.name == "-include");
        parsed.retain(|flag| includes || flag.name != "-I");
        parsed.iter().map(flags::Flag::word).collect()
    }
}
