//! Loads and launches a cubin through the CUDA driver. This runs only in worker processes: after a
//! kernel traps or hangs, only a new process gets a working context.

mod descriptors;

use crate::ptx::launch::{DeviceLimits, Image, Launch, LaunchError, Outcome, Plan};
use crate::ptx::{Arch, Limits};
use anyhow::{Context, Result, anyhow, ensure};
use cudarc::driver::result::{self as driver, DriverError};
use cudarc::driver::sys;
use descriptors::Descriptors;
use serde::{Deserialize, Serialize};
use std::ffi::{CString, c_void};
use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Card {
    pub ordinal: u32,
    pub name: String,
    pub arch: Arch,
    /// The newest CUDA version that the driver supports, such as `13.0`.
    pub driver: String,
    /// The ssh host, if the card is in another machine. Reports must not name it.
    #[serde(skip)]
    pub host: Option<String>,
}

unsafe extern "C" {
    fn fflush(stream: *mut c_void) -> std::ffi::c_int;
}

pub fn has_driver() -> bool {
    // SAFETY: this only tries to open the driver's library.
    unsafe { sys::is_culib_present() }
}

fn with_name(error: DriverError) -> anyhow::Error {
    anyhow!("{:?}", error.0)
}

fn initialise() -> Result<()> {
    ensure!(has_driver(), "the NVIDIA driver (libcuda.so.1) is not installed");
    driver::init().map_err(with_name).context("the NVIDIA driver does not start")
}

pub fn cards() -> Result<Vec<Card>> {
    use sys::CUdevice_attribute::*;
    initialise()?;
    let describe = |ordinal: i32| -> Result<Card, DriverError> {
        let device = driver::device::get(ordinal)?;
        let mut version = 0;
        // SAFETY: the driver is initialised, and gave us `device`.
        let (major, minor) = unsafe {
            sys::cuDriverGetVersion(&mut version).result()?;
            (
                driver::device::get_attribute(
                    device,
                    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                )?,
                driver::device::get_attribute(
                    device,
                    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                )?,
            )
        };
        Ok(Card {
            ordinal: ordinal as u32,
            name: driver::device::get_name(device)?,
            arch: Arch::plain((10 * major + minor) as u32),
            driver: format!("{}.{}", version / 1000, version % 1000 / 10),
            host: None,
        })
    };
    (0..driver::device::get_count().map_err(with_name)?)
        .map(|n| describe(n).map_err(with_name))
        .collect()
}

/// A context that is current on this thread for the life of the process.
pub struct GpuContext(());

impl GpuContext {
    pub fn open(ordinal: u32) -> Result<Self> {
        initialise()?;
        // SAFETY: the context is retained and never released.
        let opened = driver::device::get(ordinal as i32).and_then(|device| unsafe {
            driver::ctx::set_current(driver::primary_ctx::retain(device)?)
        });
        opened.map_err(with_name).with_context(|| format!("cannot open GPU {ordinal}"))?;
        Ok(Self(()))
    }

    /// What the kernels print goes to this process's stdout. After any outcome but `Finished`,
    /// the process must be replaced: nothing is freed on those paths.
    pub fn run(&self, cubin: &[u8], plan: &Plan) -> Result<Outcome> {
        use sys::CUresult::*;
        // SAFETY: the context is current, and `cubin` came from ptxas.
        match unsafe { execute(cubin, plan) } {
            Ok(buffers) => Ok(Outcome::Finished { buffers, printed: String::new() }),
            Err(DriverError(
                trap @ (CUDA_ERROR_ILLEGAL_ADDRESS
                | CUDA_ERROR_MISALIGNED_ADDRESS
                | CUDA_ERROR_INVALID_ADDRESS_SPACE
                | CUDA_ERROR_ILLEGAL_INSTRUCTION
                | CUDA_ERROR_INVALID_PC
                | CUDA_ERROR_HARDWARE_STACK_ERROR
                | CUDA_ERROR_ASSERT
                | CUDA_ERROR_LAUNCH_FAILED),
            )) => {
                let known = [
                    LaunchError::IllegalAddress,
                    LaunchError::Assert,
                    LaunchError::MisalignedAddress,
                ];
                let error = known.into_iter().find(|error| *error as u32 == trap as u32);
                Ok(Outcome::Trapped(error.unwrap_or(LaunchError::Other), format!("{trap:?}")))
            }
            Err(DriverError(CUDA_ERROR_LAUNCH_TIMEOUT)) => Ok(Outcome::TimedOut),
            Err(DriverError(
                refusal @ (CUDA_ERROR_INVALID_VALUE
                | CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES
                | CUDA_ERROR_INVALID_CLUSTER_SIZE
                | CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE
                | CUDA_ERROR_NOT_SUPPORTED
                | CUDA_ERROR_NOT_FOUND
                | CUDA_ERROR_INVALID_IMAGE
                | CUDA_ERROR_NO_BINARY_FOR_GPU),
            )) => Ok(Outcome::Refused(format!("the driver refuses the launch: {refusal:?}"))),
            Err(other) => Err(with_name(other).context("the GPU driver failed")),
        }
    }
}

/// # Safety
/// A context is current, and `cubin` is a whole ELF image.
unsafe fn execute(cubin: &[u8], plan: &Plan) -> Result<Vec<Image>, DriverError> {
    let invalid = DriverError(sys::CUresult::CUDA_ERROR_INVALID_VALUE);
    let c_name = |name: &str| CString::new(name).map_err(|_| invalid);
    // SAFETY: every copy stays within the range that was allocated or looked up for it, and the
    // plan's arguments were checked against this module's parameters.
    unsafe {
        let limits = [
            (
                sys::CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE,
                plan.limits.heap(),
                DeviceLimits::DEFAULT_HEAP,
            ),
            (sys::CUlimit::CU_LIMIT_STACK_SIZE, plan.limits.stack(), DeviceLimits::MAX_STACK),
        ];
        for (limit, wanted, tolerated) in limits {
            let mut current = 0;
            sys::cuCtxGetLimit(&mut current, limit).result()?;
            // Keep a limit that is close enough: the driver rounds limits up, and refuses to resize
            // a heap that a kernel has used.
            if !(wanted..=2 * wanted.max(tolerated)).contains(&(current as u64)) {
                sys::cuCtxSetLimit(limit, wanted as usize).result()?;
            }
        }
        let module = driver::module::load_data(cubin.as_ptr().cast())?;
        let mut ranges: Vec<Range<u64>> = Vec::new();
        for buffer in &plan.buffers {
            let needed = buffer.image.bytes.len();
            let (start, size) = match &buffer.symbol {
                Some(symbol) => driver::module::get_global(module, c_name(symbol)?)?,
                // Padded, so that a pointer just past one buffer is not the start of the next.
                None => (driver::malloc_sync(needed + 1)?, needed),
            };
            if size < needed {
                return Err(invalid);
            }
            ranges.push(start..start + size as u64);
        }
        let mut descriptors = Descriptors::create_all(plan, &ranges)?;
        for (buffer, range) in plan.buffers.iter().zip(&ranges) {
            if !buffer.image.bytes.is_empty() {
                driver::memcpy_htod_sync(range.start, &descriptors.bytes(&buffer.image)?)?;
            }
        }
        descriptors.fill_arrays()?;
        for launch in &plan.launches {
            let kernel = driver::module::get_function(module, c_name(&launch.entry)?)?;
            if launch.shared_bytes > 0 {
                let limit =
                    sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
                driver::function::set_function_attribute(
                    kernel,
                    limit,
                    launch.shared_bytes as i32,
                )?;
            }
            let mut args = launch
                .args
                .iter()
                .map(|arg| descriptors.bytes(arg))
                .collect::<Result<Vec<_>, _>>()?;
            let mut pointers: Vec<_> = args.iter_mut().map(|arg| arg.as_mut_ptr().cast()).collect();
            launch_kernel(kernel, launch, &mut pointers)?;
        }
        driver::ctx::synchronize()?;
        fflush(std::ptr::null_mut());
        descriptors.release()?;
        let mut results = Vec::new();
        for (buffer, range) in plan.buffers.iter().zip(&ranges) {
            let mut bytes = vec![0u8; (range.end - range.start) as usize];
            if !bytes.is_empty() {
                driver::memcpy_dtoh_sync(&mut bytes, range.start)?;
            }
            descriptors.restore(&buffer.image, &mut bytes)?;
            if buffer.symbol.is_none() {
                driver::free_sync(range.start)?;
            }
            results.push(Image::from_memory(bytes, &ranges));
        }
        driver::module::unload(module)?;
        Ok(results)
    }
}

/// # Safety
/// A context is current, and `args` fit the kernel's parameters.
unsafe fn launch_kernel(
    kernel: sys::CUfunction,
    launch: &Launch,
    args: &mut [*mut c_void],
) -> Result<(), DriverError> {
    use sys::CUlaunchAttributeID::*;
    let Launch { grid, block, shared_bytes, grouping, .. } = *launch;
    // SAFETY: an attribute's value is a union of plain numbers, and the rest is up to the caller.
    unsafe {
        let attribute = |id, numbers: [u32; 3]| {
            let mut attribute = sys::CUlaunchAttribute { id, ..std::mem::zeroed() };
            (&raw mut attribute.value).cast::<[u32; 3]>().write(numbers);
            attribute
        };
        let mut attributes = Vec::from_iter(
            grouping.cluster.map(|it| attribute(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, it)),
        );
        attributes.extend(
            grouping.is_cooperative.then(|| attribute(CU_LAUNCH_ATTRIBUTE_COOPERATIVE, [1, 0, 0])),
        );
        if attributes.is_empty() {
            return driver::launch_kernel(
                kernel,
                grid.into(),
                block.into(),
                shared_bytes,
                driver::stream::null(),
                args,
            );
        }
        if grouping
            .cluster
            .is_some_and(|it| it.iter().product::<u32>() > Limits::PORTABLE_BLOCKS_PER_CLUSTER)
        {
            let allowed =
                sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED;
            driver::function::set_function_attribute(kernel, allowed, 1)?;
        }
        let config = sys::CUlaunchConfig {
            gridDimX: grid[0],
            gridDimY: grid[1],
            gridDimZ: grid[2],
            blockDimX: block[0],
            blockDimY: block[1],
            blockDimZ: block[2],
            sharedMemBytes: shared_bytes,
            hStream: driver::stream::null(),
            attrs: attributes.as_mut_ptr(),
            numAttrs: attributes.len() as u32,
        };
        sys::cuLaunchKernelEx(&config, kernel, args.as_mut_ptr(), std::ptr::null_mut()).result()
    }
}
