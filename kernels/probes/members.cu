// Tests whether the compiler exploits the bounds of members and rows. Each pointer runs from one into
// the next. A compiler that relies on the bounds keeps the neighbour's old value.
struct Pair { int row[2], next; };

__device__ void set(int* row, int at) { row[at] = 9; }

__global__ void ranges(const int* in, long long* out) {
    const int past = in[1];
    Pair local = {{in[2], in[3]}, in[4]};
    set(local.row, past);
    out[0] = local.next;
    int grid[2][2] = {{in[2], in[3]}, {in[4], in[5]}};
    set(grid[0], past);
    out[1] = grid[1][0];
    __shared__ Pair shared;
    shared.next = 1;
    set(shared.row, past);
    out[2] = shared.next;
    Pair* global = (Pair*)(out + 4);
    global->next = 1;
    set(global->row, past);
    out[3] = global->next;
}
