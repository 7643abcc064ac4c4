"""Loaded into each Python process of a command, through PYTHONPATH.

It tells the hooks which line makes a launch, and where the arrays of a memory pool end. It also has
Numba emit line information, lets cuda-python use the stand-in, and notes the versions of the packages
that generate PTX.
"""

from __future__ import annotations

import array
import functools
import importlib.machinery
import importlib.util
import os
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

HERE = os.path.dirname(__file__)
# A launch passes through these packages on its way from the user's line.
LAUNCHERS = {"torch", "triton", "cupy", "cupyx", "numba", "numba_cuda", "cuda", "jax"}
FILE_LOADERS = (importlib.machinery.SourceFileLoader, importlib.machinery.ExtensionFileLoader)

# The size that was asked for, by address.
cupy_arrays: dict[int, int] = {}


def launch_site() -> bytes:
    """Autograd's threads run none of the user's lines, and the main thread waits in `backward()`."""
    return innermost_line(sys._getframe()) or innermost_line(
        sys._current_frames().get(threading.main_thread().ident or 0)
    )


def innermost_line(frame: FrameType | None) -> bytes:
    """The number and the file of the innermost line that is the user's, or else of another package's."""
    generated = os.environ.get("TORCHINDUCTOR_CACHE_DIR") or HERE
    skipped = (HERE, generated, os.path.dirname(os.__file__) + os.sep, "<")
    installed = b""
    while frame:
        path, package = frame.f_code.co_filename, str(frame.f_globals.get("__name__")).partition(".")[0]
        site = b"%d %s" % (frame.f_lineno or 0, os.fsencode(os.path.abspath(path)))
        if "-packages" + os.sep in path:
            installed = installed or (b"" if package in LAUNCHERS else site)
        elif package not in LAUNCHERS and not path.startswith(skipped):
            return site
        frame = frame.f_back
    return installed


def pooled_arrays() -> bytes:
    """The address and the size of each live array in PyTorch's and CuPy's pools."""
    sizes = cupy_arrays.copy()
    cuda = sys.modules.get("torch.cuda")
    if cuda and cuda.is_initialized() and cuda.get_allocator_backend() == "native":
        for segment in cuda.memory_snapshot():
            address = segment["address"]
            for block in segment["blocks"]:
                if block["state"].startswith("active"):
                    sizes[address] = block["requested_size"]
                address += block["size"]
    return array.array("Q", [word for pair in sizes.items() for word in pair]).tobytes()


def watch_cupy_pool(cupy: Any) -> None:
    class Hook(cupy.cuda.MemoryHook):  # type: ignore[misc]
        name = "reduce"

        def malloc_postprocess(self, *, size: int, mem_ptr: int, **_: int) -> None:
            if mem_ptr:
                cupy_arrays[mem_ptr] = size

        def free_postprocess(self, *, mem_ptr: int, **_: int) -> None:
            cupy_arrays.pop(mem_ptr, None)

    # CuPy's hooks belong to a thread, so each new thread installs its own.
    def begin_thread(*_: object) -> None:
        sys.setprofile(None)
        Hook().__enter__()

    threading.setprofile(begin_thread)
    Hook().__enter__()


def add_numba_lines(module: Any) -> None:
    original = module.CUDADispatcher.__init__

    def with_lines(self: Any, py_func: Any, targetoptions: Any, *rest: Any, **named: Any) -> None:
        # It changes no code. A debug build has lines already.
        targetoptions["lineinfo"] = not targetoptions.get("debug")
        original(self, py_func, targetoptions, *rest, **named)

    module.CUDADispatcher.__init__ = with_lines


def use_stand_in_runtime(module: Any) -> None:
    """cuda-python links NVIDIA's static runtime, which needs a card. Its table of functions gets ours."""
    if "REDUCE_STANDIN_SOCKET" not in os.environ:
        return
    import ctypes

    release = sys.modules["cuda.bindings"].__version__.partition(".")[0]
    runtime = ctypes.CDLL(f"libcudart.so.{release}", os.RTLD_NOLOAD)
    address = ctypes.c_void_p
    signature_of = ctypes.PYFUNCTYPE(address, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    capsule_of = ctypes.PYFUNCTYPE(ctypes.py_object, address, address, address)(("PyCapsule_New", ctypes.pythonapi))
    for name, capsule in module.__pyx_capi__.items():
        if hasattr(runtime, name):
            module.__pyx_capi__[name] = capsule_of(ctypes.cast(runtime[name], address), signature_of(capsule), None)


def note_version(module: Any) -> None:
    with open(os.path.join(os.environ["REDUCE_PYTHON_VERSIONS"], module.__name__), "w") as file:
        file.write(str(module.__version__))


AFTER_IMPORT: dict[str, Callable[[Any], None]] = {
    "cuda.bindings.cyruntime": use_stand_in_runtime,
    "cupy": watch_cupy_pool,
    "numba.cuda.dispatcher": add_numba_lines,
    "numba": note_version,
    "torch": note_version,
    "triton": note_version,
}


class ImportWatcher:
    """Lets the other finders find a module, and runs its entry of AFTER_IMPORT once it has loaded."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in AFTER_IMPORT:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        # Each file has a loader of its own, which another finder may have had from us already.
        if spec and isinstance(spec.loader, FILE_LOADERS) and "exec_module" not in vars(spec.loader):
            vars(spec.loader)["exec_module"] = functools.partial(load_and_watch, name, spec.loader.exec_module)
        return spec


def load_and_watch(name: str, load: Callable[[Any], None], module: Any) -> None:
    load(module)
    try:
        AFTER_IMPORT[name](module)
    except (AttributeError, KeyError, OSError) as error:
        print(f"reduce: cannot watch {name}: {error!r}", file=sys.stderr)


def run_hidden_sitecustomize() -> None:
    """Python loads only the first module of this name."""
    later = [folder for folder in sys.path if os.path.abspath(folder) != HERE]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", later)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


# kernels/launches/caller.h calls these.
vars(sys).update(_reduce_launch_site=launch_site, _reduce_pooled_arrays=pooled_arrays)
sys.meta_path.insert(0, ImportWatcher())
run_hidden_sitecustomize()
