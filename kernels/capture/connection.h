// A hook's connection to `reduce capture`. src/launches/capture/requests.rs has the same numbers.

#include <sys/un.h>

#include "channel.h"

namespace {

enum class Request : uint64_t {
    Unwatchable,
    Omission,
    Announce,
    ModuleLoaded,
    BeforeLaunch,
    AfterLaunch,
    NvrtcCreated,
    NvrtcCompiled,
    NvrtcCubinSize,
    NvrtcCubin,
    NvrtcPtx,
    PtxLoaded,
};

// Returns a closed channel if `reduce` is not listening. The application then runs normally.
Channel connect_to_reduce() {
    Channel channel;
    sockaddr_un address = {};
    address.sun_family = AF_UNIX;
    const char* path = getenv("REDUCE_CAPTURE_SOCKET");
    if (!path || strlen(path) >= sizeof address.sun_path) return channel;
    strcpy(address.sun_path, path);
    channel.socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(channel.socket, (const sockaddr*)&address, sizeof address) != 0) channel.disconnect();
    return channel;
}

}  // namespace
