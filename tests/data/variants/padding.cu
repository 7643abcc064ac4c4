// What is copied into the padding of a struct is not compared, but a member that nothing wrote counts.
struct Entry { char tag; int value; };
struct Nested { short head; Entry entries[2]; char tail; };
#ifdef FIXED
#define WRITE(statement) statement
#else
#define WRITE(statement)
#endif

#if VARIANT == 1
__global__ void k(Entry* a, Entry* b) {
    Entry entry = a[threadIdx.x], other;
    WRITE(other.value = 1);
    if (other.value) entry.value += 1;  //!1 uninitialised
    b[blockIdx.x * 32 + threadIdx.x] = entry;
}
#elif VARIANT == 2
__global__ void k(Nested* a, Nested* b) {
    if (threadIdx.x > 3) return;
    Nested copy = a[threadIdx.x], other;
    WRITE(other.tail = 1);
    if (other.tail) copy.entries[1].tag = 2;  //!2 uninitialised
    b[blockIdx.x * 4 + threadIdx.x] = copy;
}
#else
__global__ void k(Entry* a, Entry* b) {
    __shared__ Entry staged[32];
    WRITE(staged[threadIdx.x] = a[threadIdx.x]);
    __syncthreads();
    Entry entry = staged[31 - threadIdx.x];  //!3 uninitialised
    if (entry.tag) b[blockIdx.x * 32 + threadIdx.x] = {entry.tag, entry.value};  //!3 uninitialised
}
#endif
