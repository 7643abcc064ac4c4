// The numbers are those of CUarray_format and CUaddress_mode. The structs are the driver's.
struct Texels { void* address; size_t width, height, depth, pitch; int format, channels, flags; void* array; };
struct Sampling { int edges[3], filters; unsigned flags, unused[5]; float border[4]; int reserved[12]; };
void copy_texels(Texels& t, bool to_array) {
    struct Side { size_t start[4], kind; void *host, *device, *array, *reserved; size_t pitch, height; };
    Side linear = {{}, 2, 0, t.address, 0, 0, t.pitch, t.height ? t.height : 1}, array = {{}, 3, 0, 0, t.array};
    struct { Side from, to; size_t extent[3]; } job = {to_array ? linear : array, to_array ? array : linear,
                                                       {t.pitch, linear.height, t.depth ? t.depth : 1}};
    driver("cuMemcpy3D", &job);
}
// With no flags the texels stay in linear memory. With no sampling it is a surface.
void* handle_of(Texels& t, const Sampling* sampling) {
    struct { size_t kind; void* data; int format, channels; size_t width, height, pitch, rest[12]; } resource = {};
    struct { size_t extent[3]; int format, channels, flags; } shape = {{t.width, t.height, t.depth}, t.format, t.channels, t.flags};
    if (t.flags && !t.array) driver("cuArray3DCreate", &t.array, &shape), copy_texels(t, true);
    if (t.flags) resource = {0, t.array};
    else if (t.height) resource = {3, t.address, t.format, t.channels, t.width, t.height, t.pitch};
    else resource = {2, t.address, t.format, t.channels, t.pitch};
    void* handle;
    sampling ? driver("cuTexObjectCreate", &handle, &resource, sampling, (void*)0) : driver("cuSurfObjectCreate", &handle, &resource);
    return handle;
}
