//! Creates the driver's tensor maps, textures and surfaces from their descriptions in a plan.

use crate::ptx::launch::{Image, Plan, TensorMap, Texture};
use cudarc::driver::result::DriverError;
use cudarc::driver::sys;
use std::collections::HashMap;
use std::mem::{MaybeUninit, transmute};
use std::ops::Range;
use std::ptr::{null, null_mut};

type DriverResult<T> = Result<T, DriverError>;

/// The driver's objects for one plan. The same context must be current from creation to release.
pub struct Descriptors<'a> {
    /// The device addresses of each buffer.
    ranges: &'a [Range<u64>],
    /// Like `ranges`, but a buffer that describes a texture has that texture's handle instead.
    handles: Vec<Range<u64>>,
    /// Each handle, and whether it is a surface.
    textures: Vec<(u64, bool)>,
    /// Keyed by the address of the texels. A texture and a surface may share an array.
    arrays: HashMap<u64, (sys::CUarray, Texture)>,
}

impl<'a> Descriptors<'a> {
    pub fn create_all(plan: &Plan, ranges: &'a [Range<u64>]) -> DriverResult<Self> {
        let mut descriptors =
            Self { ranges, handles: ranges.to_vec(), textures: Vec::new(), arrays: HashMap::new() };
        for (index, image) in plan.buffers.iter().map(|buffer| &buffer.image).enumerate() {
            let (Some(texture), [texels]) = (Texture::read(&image.bytes), &image.pointers[..])
            else {
                continue;
            };
            let range = &ranges[texels.buffer];
            if texture.span().saturating_add(texels.offset) > range.end - range.start {
                return Err(DriverError(sys::CUresult::CUDA_ERROR_INVALID_VALUE));
            }
            let handle = descriptors.create(&texture, range.start + texels.offset)?;
            descriptors.handles[index] = handle..handle;
            descriptors.textures.push((handle, texture.is_surface));
        }
        Ok(descriptors)
    }

    fn create(&mut self, texture: &Texture, address: u64) -> DriverResult<u64> {
        use sys::CUresourcetype::*;
        let ([width, height, depth], channels) =
            (texture.size.map(|side| side as usize), texture.channels.into());
        let (mut resource, mut handle) = (MaybeUninit::<sys::CUDA_RESOURCE_DESC>::zeroed(), 0);
        // SAFETY: our enums are numbered as the driver's. The resource is written through a
        // pointer, since zero is not a valid value of its enums, and it lies within its buffer.
        unsafe {
            let (format, to) = (
                transmute::<u32, sys::CUarray_format>(texture.channel as u32),
                resource.as_mut_ptr(),
            );
            if let Some(flags) = texture.storage.array_flags() {
                let shape = sys::CUDA_ARRAY3D_DESCRIPTOR {
                    Width: width,
                    Height: height,
                    Depth: depth,
                    Format: format,
                    NumChannels: channels,
                    Flags: flags,
                };
                let (array, known) =
                    self.arrays.entry(address).or_insert((null_mut(), texture.clone()));
                if array.is_null() {
                    sys::cuArray3DCreate_v2(array, &shape).result()?;
                }
                known.is_surface |= texture.is_surface;
                ((*to).resType, (*to).res.array.hArray) = (CU_RESOURCE_TYPE_ARRAY, *array);
            } else {
                // Both kinds of linear resource start with the same fields. For a single row, the
                // width is in bytes.
                let row = if height == 0 { texture.row_bytes() as usize } else { width };
                (*to).resType =
                    if height == 0 { CU_RESOURCE_TYPE_LINEAR } else { CU_RESOURCE_TYPE_PITCH2D };
                let linear = &raw mut (*to).res.pitch2D;
                ((*linear).devPtr, (*linear).format, (*linear).numChannels) =
                    (address, format, channels);
                ((*linear).width, (*linear).height) = (row, height);
                (*linear).pitchInBytes = if height == 0 { 0 } else { texture.pitch as usize };
            }
            if texture.is_surface {
                return sys::cuSurfObjectCreate(&mut handle, to).result().map(|()| handle);
            }
            let coordinates = if texture.has_normalised_coordinates {
                sys::CU_TRSF_NORMALIZED_COORDINATES
            } else {
                0
            };
            let values = if texture.has_normalised_values || texture.channel.is_float() {
                0
            } else {
                sys::CU_TRSF_READ_AS_INTEGER
            };
            let sampling = sys::CUDA_TEXTURE_DESC {
                addressMode: texture
                    .edges
                    .map(|edge| transmute::<u32, sys::CUaddress_mode>(edge as u32)),
                filterMode: transmute::<u32, sys::CUfilter_mode>(texture.is_filtered.into()),
                flags: coordinates | values,
                borderColor: texture.border.map(f32::from_bits),
                ..std::mem::zeroed()
            };
            sys::cuTexObjectCreate(&mut handle, to, &sampling, null()).result().map(|()| handle)
        }
    }

    /// The bytes to upload for `image`, with real pointers, handles and tensor maps.
    pub fn bytes(&self, image: &Image) -> DriverResult<Vec<u8>> {
        let mut bytes = image.relocated(&self.handles);
        for (at, map) in TensorMap::all_in(&image.bytes) {
            let address = u64::from_le_bytes(bytes[at..].as_chunks().0[0]);
            // A map with no tensor is never used.
            if address != 0 {
                bytes[at..at + TensorMap::BYTES].copy_from_slice(&encoded(&map, address)?);
            }
        }
        Ok(bytes)
    }

    /// Replaces the handles and tensor maps that a run left unchanged by the plan's own
    /// descriptions.
    pub fn restore(&self, image: &Image, after: &mut [u8]) -> DriverResult<()> {
        let handles =
            image.pointers.iter().filter(|it| self.handles[it.buffer] != self.ranges[it.buffer]);
        let maps = TensorMap::all_in(&image.bytes).map(|(at, _)| at..at + TensorMap::BYTES);
        let spans: Vec<_> = handles.map(|it| it.at..it.at + 8).chain(maps).collect();
        if !spans.is_empty() {
            let (uploaded, planned) = (self.bytes(image)?, image.relocated(self.ranges));
            for span in spans {
                if after[span.clone()] == uploaded[span.clone()] {
                    after[span.clone()].copy_from_slice(&planned[span]);
                }
            }
        }
        Ok(())
    }

    pub fn fill_arrays(&self) -> DriverResult<()> {
        self.arrays
            .iter()
            .try_for_each(|(&address, (array, texture))| copy(*array, address, texture, true))
    }

    /// Copies the contents of surfaces back to their buffers, and destroys all objects.
    pub fn release(&mut self) -> DriverResult<()> {
        // SAFETY: each object was created here, and is removed from its list as it is destroyed.
        unsafe {
            for (handle, is_surface) in self.textures.drain(..) {
                if is_surface {
                    sys::cuSurfObjectDestroy(handle)
                } else {
                    sys::cuTexObjectDestroy(handle)
                }
                .result()?;
            }
            for (address, (array, texture)) in self.arrays.drain() {
                if texture.is_surface {
                    copy(array, address, &texture, false)?;
                }
                sys::cuArrayDestroy(array).result()?;
            }
        }
        Ok(())
    }
}

fn copy(
    array: sys::CUarray,
    address: u64,
    texture: &Texture,
    fills_array: bool,
) -> DriverResult<()> {
    use sys::CUmemorytype::{CU_MEMORYTYPE_ARRAY as ARRAY, CU_MEMORYTYPE_DEVICE as DEVICE};
    let (row, [_, height, depth]) =
        (texture.pitch as usize, texture.size.map(|side| side.max(1) as usize));
    let mut job = MaybeUninit::<sys::CUDA_MEMCPY3D>::zeroed();
    // SAFETY: the driver reads only the fields of each side's kind, and both sides have this shape.
    unsafe {
        let job = job.as_mut_ptr();
        ((*job).srcMemoryType, (*job).dstMemoryType) =
            if fills_array { (DEVICE, ARRAY) } else { (ARRAY, DEVICE) };
        ((*job).srcArray, (*job).srcDevice, (*job).srcPitch, (*job).srcHeight) =
            (array, address, row, height);
        ((*job).dstArray, (*job).dstDevice, (*job).dstPitch, (*job).dstHeight) =
            (array, address, row, height);
        ((*job).WidthInBytes, (*job).Height, (*job).Depth) = (row, height, depth);
        sys::cuMemcpy3D_v2(job).result()
    }
}

fn encoded(map: &TensorMap, address: u64) -> DriverResult<[u8; TensorMap::BYTES]> {
    #[repr(align(128))]
    struct Aligned([u8; TensorMap::BYTES]);
    let (mut encoded_map, size) = (
        Aligned([0; TensorMap::BYTES]),
        Vec::from_iter(map.size.iter().map(|&side| u64::from(side))),
    );
    // SAFETY: our enums are numbered as the driver's, and each list is as long as the rank needs.
    unsafe {
        sys::cuTensorMapEncodeTiled(
            (&raw mut encoded_map).cast(),
            transmute::<u32, sys::CUtensorMapDataType>(map.element as u32),
            size.len() as u32,
            address as *mut _,
            size.as_ptr(),
            map.strides.as_ptr(),
            map.tile.as_ptr(),
            map.steps.as_ptr(),
            sys::CUtensorMapInterleave::CU_TENSOR_MAP_INTERLEAVE_NONE,
            transmute::<u32, sys::CUtensorMapSwizzle>(map.swizzle as u32),
            sys::CUtensorMapL2promotion::CU_TENSOR_MAP_L2_PROMOTION_NONE,
            transmute::<u32, sys::CUtensorMapFloatOOBfill>(map.fills_with_nan.into()),
        )
        .result()?;
    }
    Ok(encoded_map.0)
}
