// The numbers are those of CUtensorMapDataType, CUtensorMapSwizzle and CUtensorMapFloatOOBfill.
struct alignas(64) TensorMap { char bytes[128]; };
struct Tiling { int rank; unsigned long long size[5], strides[5]; unsigned box[5], steps[5]; };
TensorMap tiled(void* tensor, int type, Tiling t, int swizzle, int fill) {
    TensorMap map;
    driver("cuTensorMapEncodeTiled", &map, type, t.rank, tensor, t.size, t.strides, t.box, t.steps, 0, swizzle, 0, fill);
    return map;
}
