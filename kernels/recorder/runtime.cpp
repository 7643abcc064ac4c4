// A stand-in for the CUDA runtime, linked into the user's program in place of libcudart.
// It holds no device memory and runs no kernel: it asks `reduce` to, and waits.
// Every stream is therefore always idle, which is one of the orders that CUDA allows.
// `reduce` is told what orders the work, and looks for what another order would change.

#include <cuda_runtime_api.h>

#include "channel.h"
#include "descriptors.h"
#include "requests.h"
#include "errors.h"
#include "ordering.h"
#include "device.h"
#include "memory.h"
#include "textures.h"
#include "driver.h"
#include "launch.h"
#include "streams.h"
