// A small machine whose instructions and flags are bit-fields. The flags are set one at a time in
// a word that starts out unwritten.

struct Instruction {
    unsigned operation : 3;
    unsigned target : 2;
    unsigned source : 2;
    int immediate : 9;
    unsigned : 16;
};

struct Flags {
    unsigned zero : 1;
    unsigned negative : 1;
    unsigned executed : 10;
};

__global__ void run(const Instruction* programs, int length, unsigned* results) {
    unsigned registers[4] = {1, 2, 3, threadIdx.x};
    Flags flags;
    flags.zero = 0;
    flags.negative = 0;
    flags.executed = 0;
    for (int i = 0; i < length; ++i) {
        const Instruction now = programs[threadIdx.x * length + i];
        unsigned& target = registers[now.target];
        const unsigned source = registers[now.source];
        switch (now.operation) {
        case 0: target += source; break;
        case 1: target -= now.immediate; break;
        case 2: target *= source | 1; break;
        case 3: target ^= source << (now.immediate & 31); break;
        case 4: target = __umulhi(target, source) + now.immediate; break;
        case 5: target = flags.negative ? ~source : __brev(source); break;
        case 6: i += flags.zero; continue;
        default: target = __sad(int(target >> 2), now.immediate, source); break;
        }
        flags.zero = target % 4 == 0;
        flags.negative = int(target) < 0;
        ++flags.executed;
    }
    results[threadIdx.x] = (registers[0] ^ registers[1]) + (registers[2] ^ registers[3]) + flags.executed;
}
