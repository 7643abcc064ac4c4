//! NVRTC, loaded by path from the chosen toolkit. It runs in worker processes only.

use super::headers::WITH_LIBCUDACXX;
use super::headers::{implied, may_need_the_runtime, reaches_libcudacxx, shims};
use super::precompiled::Precompiled;
use super::{Compiled, Toolkit, Unit, flags};
use crate::ptx::Ptx;
use anyhow::{Context, Result, ensure};
use libloading::Library;
use regex::Regex;
use serde::{Deserialize, Serialize};
use std::ffi::{CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// GCC keywords that nvcc accepts and NVRTC does not, with their replacements.
const GCC_KEYWORDS: [(&str, &str); 7] = [
    ("__extension__", ""),
    ("__is_same_as", "__is_same"),
    ("__asm__", "asm"),
    ("__asm", "asm"),
    ("__volatile__", "volatile"),
    ("__signed__", "signed"),
    ("__alignof__", "alignof"),
];
const COMPILE_ERROR: c_int = 6;
const INVALID_OPTION: c_int = 5;

type Handle = *mut c_void;
type Strings = *const *const c_char;

#[derive(Serialize, Deserialize)]
pub struct Job {
    library: PathBuf,
    unit: Unit,
    options: Vec<String>,
    can_precompile: bool,
}

impl Toolkit {
    /// Returns `None` if this toolkit has no NVRTC, or if NVRTC does not support the flags.
    pub fn nvrtc_job(&self, unit: &Unit) -> Option<Job> {
        let mut options = flags::for_nvrtc(&unit.flags)?;
        let options_need_runtime =
            options.iter().any(|it| it.starts_with("-include") || may_need_the_runtime(it));
        // Declaring the runtime takes a quarter of a small kernel's compile.
        if self.release() >= (12, 4) && !options_need_runtime && !may_need_the_runtime(&unit.text) {
            options.push("--minimal".into());
        }
        options.push(format!("-arch={}", unit.arch.as_virtual()));
        options
            .extend(self.include_folders().iter().map(|folder| format!("-I{}", folder.display())));
        if reaches_libcudacxx(&unit.text) {
            options.push(WITH_LIBCUDACXX.into());
        }
        options.extend(implied(&unit.text).iter().map(|header| format!("-include={header}")));
        options.extend(GCC_KEYWORDS.map(|(word, replacement)| format!("-D{word}={replacement}")));
        // nvcc declares the device runtime API implicitly.
        static RUNTIME_CALL: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\bcuda[A-Z]\w+ ?\(").unwrap());
        if RUNTIME_CALL.is_match(&unit.text) {
            options.push("-include=cuda_device_runtime_api.h".into());
        }
        if self.release() >= (12, 9) {
            options.push("--no-cache".into());
        }
        let can_precompile = self.release() >= (12, 8);
        Some(Job { library: self.nvrtc_library()?, unit: unit.clone(), options, can_precompile })
    }
}

pub struct Nvrtc {
    library: Library,
    _builtins: Vec<Library>,
    precompiled: Precompiled,
}

fn c_strings<'a>(
    texts: impl IntoIterator<Item = &'a String>,
) -> Result<(Vec<CString>, Vec<*const c_char>)> {
    let owned: Vec<_> =
        texts.into_iter().map(|text| CString::new(&text[..])).collect::<Result<_, _>>()?;
    let pointers = owned.iter().map(|text| text.as_ptr()).collect();
    Ok((owned, pointers))
}

/// The front end calls an error "catastrophic" if it cannot read, write or map a file.
fn is_catastrophic(log: &str) -> bool {
    log.contains("catastrophic error")
}

impl Nvrtc {
    pub fn load(job: &Job) -> Result<Self> {
        // NVRTC opens its builtins by bare name, and finds them only if they are loaded already.
        let folder = glob::Pattern::escape(&job.library.with_file_name("").to_string_lossy());
        let builtins = glob::glob(&format!("{folder}/libnvrtc-builtins.so.*"))?.flatten();
        // SAFETY: these are the libraries of the toolkit that the user chose to run.
        let open = |path: &Path| unsafe { Library::new(path) };
        let _builtins = builtins.filter_map(|path| open(&path).ok()).collect();
        let library =
            open(&job.library).with_context(|| format!("cannot load {}", job.library.display()))?;
        Ok(Self { library, _builtins, precompiled: Precompiled::default() })
    }

    /// `scratch` is this process's own folder, so no precompiled header outlives its headers.
    pub fn compile(&mut self, job: &Job, scratch: &Path) -> Result<Compiled<Ptx>> {
        if job.can_precompile
            && let Some(folder) = self.precompiled.folder(&job.unit.text, &job.options, scratch)
        {
            let more = [
                "--pch".into(),
                format!("--pch-dir={}", folder.display()),
                "--pch-messages=false".into(),
            ];
            match self.compile_with(job, &more)? {
                // The disk may be full, since a precompiled header is large. Retry without one.
                Err(log) if is_catastrophic(&log) => self.precompiled.clear(),
                compiled => return Ok(compiled),
            }
        }
        self.compile_with(job, &[])
    }

    fn compile_with(&self, job: &Job, more_options: &[String]) -> Result<Compiled<Ptx>> {
        let Ok(source) = CString::new(job.unit.with_probes()) else {
            return Ok(Err("error: the source holds a zero byte".into()));
        };
        let name = CString::new(&job.unit.name[..])?;
        let shims = shims(job.options.iter().any(|option| option == WITH_LIBCUDACXX));
        let (_names, names) = c_strings(shims.iter().map(|(name, _)| name))?;
        let (_headers, headers) = c_strings(shims.iter().map(|(_, text)| text))?;
        let (_options, options) = c_strings(job.options.iter().chain(more_options))?;
        let mut program: Handle = std::ptr::null_mut();
        // SAFETY: the signatures are those of nvrtc.h, and every pointer outlives its call.
        let (status, log, ptx) = unsafe {
            type Create = unsafe extern "C" fn(
                *mut Handle,
                *const c_char,
                *const c_char,
                c_int,
                Strings,
                Strings,
            ) -> c_int;
            type Compile = unsafe extern "C" fn(Handle, c_int, Strings) -> c_int;
            type Destroy = unsafe extern "C" fn(*mut Handle) -> c_int;
            let created = self.library.get::<Create>("nvrtcCreateProgram")?(
                &mut program,
                source.as_ptr(),
                name.as_ptr(),
                names.len() as c_int,
                headers.as_ptr(),
                names.as_ptr(),
            );
            ensure!(created == 0, "nvrtcCreateProgram failed with status {created}");
            let compile = self.library.get::<Compile>("nvrtcCompileProgram")?;
            let status = compile(program, options.len() as c_int, options.as_ptr());
            let texts =
                (self.text(program, "nvrtcGetProgramLog"), self.text(program, "nvrtcGetPTX"));
            self.library.get::<Destroy>("nvrtcDestroyProgram")?(&mut program);
            (status, texts.0?, texts.1)
        };
        if status == 0 {
            return Ok(job.unit.read_probes(&ptx?, &log));
        }
        ensure!(
            matches!(status, COMPILE_ERROR | INVALID_OPTION),
            "NVRTC failed with status {status}: {log}"
        );
        Ok(Err(log))
    }

    /// # Safety
    /// `program` is live, and `getter` is an NVRTC function with a matching `...Size` function.
    unsafe fn text(&self, program: Handle, getter: &str) -> Result<String> {
        type Size = unsafe extern "C" fn(Handle, *mut usize) -> c_int;
        type Get = unsafe extern "C" fn(Handle, *mut u8) -> c_int;
        let mut size = 0;
        // SAFETY: the buffer has the size that NVRTC asked for.
        unsafe {
            let measured =
                self.library.get::<Size>(&format!("{getter}Size")[..])?(program, &mut size);
            let mut bytes = vec![0; size.max(1)];
            ensure!(
                measured == 0 && self.library.get::<Get>(getter)?(program, bytes.as_mut_ptr()) == 0,
                "{getter} failed"
            );
            Ok(String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned())
        }
    }
}

/// Returns a worker's request handler, which turns an encoded `Job` into an encoded
/// `Compiled<Ptx>`. The first job decides which library is loaded.
pub fn server(scratch: &Path) -> impl FnMut(&[u8]) -> Result<Vec<u8>> {
    let mut loaded = None;
    move |bytes| {
        let job: Job = postcard::from_bytes(bytes)?;
        let nvrtc = match &mut loaded {
            Some(nvrtc) => nvrtc,
            unloaded => unloaded.insert(Nvrtc::load(&job)?),
        };
        Ok(postcard::to_stdvec(&nvrtc.compile(&job, scratch)?)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::toolchain::toolkit::{self, Arch};

    #[test]
    fn the_runtime_is_left_out_only_where_nothing_needs_it() {
        let toolkit = toolkit::find(Some("13.2.51")).expect("run scripts/test");
        let (mut nvrtc, scratch) = (None, tempfile::tempdir().unwrap());
        for (header, statement, flag, is_minimal) in [
            ("cstdio", "printf(\"%f\", sqrtf(make_float2(vertex, dim3().x).x))", "-G", true),
            ("cuda_runtime.h", "atomicAdd((int*)malloc(4), __popc(vertex))", "-rdc=true", true),
            ("cstdint", "tex2D<float>(vertex, 0, 0)", "-G", false),
            ("cstdint", "cudaError_t error = {}", "-G", false),
            ("cstdint", "int type = CUDA_R_32F", "-G", false),
            ("cstdint", "STREAM stream", "-DSTREAM=cudaStream_t", false),
            ("cooperative_groups.h", "", "-G", false),
        ] {
            let text =
                format!("#include <{header}>\n__global__ void k(int vertex) {{ {statement}; }}");
            let (name, arch, flags) = ("k.cu".into(), Arch::plain(90), vec![flag.into()]);
            let job =
                toolkit.nvrtc_job(&Unit { name, text, symbols: vec![], arch, flags }).unwrap();
            assert_eq!(job.options.contains(&"--minimal".into()), is_minimal, "{statement}");
            let nvrtc = nvrtc.get_or_insert_with(|| Nvrtc::load(&job).unwrap());
            assert_eq!(nvrtc.compile(&job, scratch.path()).unwrap().err(), None);
        }
    }

    #[test]
    fn an_error_in_the_source_leaves_the_precompiled_header_in_use() {
        let toolkit = toolkit::find(Some("13.2.51")).expect("run scripts/test");
        let job = |value: &str| {
            let text = format!("#include <cuda_fp16.h>\n#line 1\n__device__ int a = {value};");
            let (name, arch) = ("k.cu".into(), Arch::plain(90));
            toolkit.nvrtc_job(&Unit { name, text, symbols: vec![], arch, flags: vec![] }).unwrap()
        };
        let (mut nvrtc, scratch) = (Nvrtc::load(&job("0")).unwrap(), tempfile::tempdir().unwrap());
        let mut compile = |value| nvrtc.compile(&job(value), scratch.path()).unwrap();
        assert!(compile("1").is_ok() && compile("2").is_ok());
        assert!(compile("unknown").is_err_and(|log| log.contains("undefined")));
        let pattern = format!("{}/*/*.pch", scratch.path().display());
        assert_eq!(glob::glob(&pattern).unwrap().count(), 1);
    }
}
