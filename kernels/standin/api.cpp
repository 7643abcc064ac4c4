// The stand-in for NVIDIA's libcudart and libcuda. It holds no device memory and runs no kernel: it
// passes each call on to `reduce`, and waits.

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <initializer_list>

#include "connection.h"
#include "descriptors.h"
// Generated from the toolkit's headers and from src/launches/standin/device.rs.
#include "tables.h"

#pragma GCC visibility push(hidden)
#include "errors.h"
#include "define.h"
#include "streams.h"
#include "device.h"
#include "memory.h"
#include "copies.h"
#include "textures.h"
#include "modules.h"
#include "kernels.h"
#include "graphs.h"
#include "entry_points.h"
#pragma GCC visibility pop
