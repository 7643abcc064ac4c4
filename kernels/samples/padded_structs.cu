// Structs with padding, copied whole through parameters, shared memory and calls. Their padding
// is never written, and never reaches a result.

struct Particle {
    char kind;
    double position;
    short charge;
    float speed;
};

struct Field {
    signed char favoured;
    double strength;
    short steps;
};

__device__ __noinline__ Particle advance(Particle p, Field field) {
    for (int step = 0; step < field.steps; ++step) {
        p.speed += (p.kind == field.favoured ? 2 : 1) * p.charge * float(field.strength);
        p.position += p.speed;
    }
    return p;
}

__global__ void simulate(const short* charges, Field field, double* positions, int* kinds) {
    __shared__ Particle ring[48];
    const int t = threadIdx.x;
    Particle mine;
    mine.kind = t % 3;
    mine.position = t;
    mine.charge = charges[t];
    mine.speed = 0.5f;
    ring[t] = advance(mine, field);
    __syncthreads();
    const Particle next = ring[(t + 1) % 48];
    positions[t] = next.position;
    kinds[t] = next.kind * 100 + next.charge;
}
