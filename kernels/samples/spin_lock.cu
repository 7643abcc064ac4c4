// Accounts that plain loads and stores update under spin locks. Lanes of one warp contend too,
// which needs threads to make progress independently.

struct Account {
    int lock;
    unsigned deposits;
    long long balance;
};

__device__ void acquire(int* lock) {
    while (atomicCAS(lock, 0, 1) != 0) __nanosleep(20);
    __threadfence();
}

__device__ void release(int* lock) {
    __threadfence();  // the update before the unlock
    atomicExch(lock, 0);
}

__global__ void deposit(Account* accounts, const unsigned char* owners, const int* amounts) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    Account& account = accounts[owners[i]];
    acquire(&account.lock);
    account.deposits += 1;
    account.balance += amounts[i];
    release(&account.lock);
}
