"""Times a function: `measure("softmax/4096", lambda: softmax(x))`.

Flopgate supplies this file to a benchmark, and decides when each call is timed, so that two commits
can take turns. Anywhere else it measures and prints. It needs only Python 3.8, and uses PyTorch if
the script has started CUDA or ROCm with it.
"""

from __future__ import annotations

import atexit
import functools
import os
import sys
import time
from importlib.machinery import PathFinder
from typing import Any, Callable, Iterator, Sequence  # noqa: UP035

__all__ = ["measure"]

FOLDER_VARIABLE = "FLOPGATE_BENCH"
CHECKOUTS_VARIABLE = "FLOPGATE_BENCH_CHECKOUTS"
SOCKET = "calls.sock"
BURST_SECONDS = 0.002
BURSTS_ALONE = 12
FLUSH_BYTES = 256 * 2**20
"""More than any GPU's L2 cache."""
PROFILED_CALLS = 10

Function = Callable[[], Any]
Message = Any

_is_in_a_call = _has_the_gpu = False
_serving_pid = 0


def measure(name: str, fn: Function) -> float:
    """Times `fn()` as the case `name`, and returns the median in seconds: on a GPU, the GPU's."""
    timer = _Timer(fn)
    if os.environ.get(FOLDER_VARIABLE):
        _serve({"name": str(name), "is_named": True}, timer, lambda: [timer.quantile(0.5)], None)
    else:
        timer.warm_up()
        for _ in range(timer.bursts or BURSTS_ALONE):
            timer.burst()
    seconds = timer.earlier[0] if timer.earlier else timer.quantile(0.5)
    launch = f", and {timer.launch * 1e6:.4g} us to launch" if timer.launch else ""
    print(f"{name}: {seconds * 1e6:.5g} us{launch}", flush=True)
    return seconds


class _Timer:
    """Samples of one function, taken in bursts."""

    def __init__(
        self, fn: Function, grads: Sequence[Any] | None = None, graph: bool = False
    ) -> None:
        self.fn, self.grads, self.wants_graph = fn, grads or (), graph
        self.samples: list[float] = []
        self.launches: list[float] = []
        self.earlier: list[float] = []
        """What an earlier process returned, where this one is not to time the call."""
        self.waits = False
        self.bursts = 0
        self._torch: Any = None
        self._graph: Any = None
        self._calls, self._host_seconds = 1, 0.0
        self._threads: list[int] = []

    @property
    def launch(self) -> float | None:
        return _quantile(self.launches, 0.5) if self.launches else None

    def quantile(self, share: float) -> float:
        return _quantile(self.samples, share)

    def call(self) -> float:
        """Returns how long the host took."""
        for tensor in self.grads:
            tensor.grad = None
        start = time.perf_counter()
        self.fn()
        return time.perf_counter() - start

    def warm_up(self) -> None:
        """Compiles, tunes, and finds how many calls make a burst."""
        self.call()
        torch = sys.modules.get("torch")
        self._torch = torch if torch and torch.cuda.is_initialized() else None
        self._synchronize()
        start, hosts = time.perf_counter(), [self.call()]
        while len(hosts) < 5 and time.perf_counter() - start < 5 * BURST_SECONDS:
            hosts.append(self.call())
        self._synchronize()
        seconds = max((time.perf_counter() - start) / len(hosts), 1e-7)
        self._host_seconds = _quantile(hosts, 0.5)
        self._calls = max(1, int(BURST_SECONDS / seconds))
        if self._torch and self.wants_graph:
            self._capture()
        elif self._torch:
            self._calls = min(max(self._calls, 3 if seconds < BURST_SECONDS else 1), 12)
            _gpu_helpers(self._torch, self._torch.cuda.current_device())
            self._threads = [0, *_autograd_threads()] if sys.platform == "linux" else []
        self.bursts = 4 if seconds > 0.05 else 6 if self._torch else 24

    def burst(self, cpu: int | None = None) -> None:
        if self._graph:
            self._replay()
        elif self._torch:
            allowed = _pin(self._threads, cpu)
            try:
                self._burst_on_gpu()
            finally:
                _set_affinity(allowed)
        else:
            self._burst_on_cpu()

    def _burst_on_cpu(self) -> None:
        fn, count = self.fn, max(1, self._calls // 4)
        for _ in range(min(self._calls, 4)):
            start = time.perf_counter()
            for _ in range(count):
                fn()
            self.samples.append((time.perf_counter() - start) / count)

    def _burst_on_gpu(self) -> None:
        """A kernel that spins holds the GPU until every launch is queued, so that none is awaited.

        It ends by itself, so a function that waits for the GPU is found out and cannot deadlock.
        """
        cuda = self._torch.cuda
        flush, cycles_per_second = _gpu_helpers(self._torch, cuda.current_device())
        if self._host_seconds < BURST_SECONDS:
            self.call()  # The other process has had the GPU and the CPU's caches.
            cuda.synchronize()
        count, hold = self._calls, 1.3 * self._calls * (self._host_seconds + 3e-5) + 2e-4
        for tries_left in (3, 2, 1, 0):
            events = [[cuda.Event(enable_timing=True) for _ in "ab"] for _ in range(count)]
            self.waits = self.waits or not tries_left
            released, launches, began = cuda.Event(), [], time.perf_counter()
            if not self.waits:
                cuda._sleep(int(hold * cycles_per_second))
            released.record()
            for start, end in events:
                flush.zero_()
                start.record()
                launches.append(self.call())
                end.record()
            was_held, took = not released.query(), time.perf_counter() - began
            cuda.synchronize()
            if was_held or self.waits:
                break
            self._host_seconds = min(_quantile(launches, 0.5), 2 * self._host_seconds + 1e-4)
            # Fewer calls too, since the driver queues only so many launches.
            count, hold = (count, 1.5 * took) if tries_left == 3 else (1, 1.5 * took)
        self._calls = count if tries_left < 2 else self._calls
        self.samples += [start.elapsed_time(end) / 1000 for start, end in events]
        self.launches += launches

    def _capture(self) -> None:
        cuda, self._calls = self._torch.cuda, min(self._calls, 200)
        stream, self._graph = cuda.Stream(), cuda.CUDAGraph()
        with cuda.stream(stream):
            self.call()
        cuda.synchronize()
        with cuda.graph(self._graph, stream=stream):
            for _ in range(self._calls):
                self.call()
        cuda.synchronize()

    def _replay(self) -> None:
        cuda = self._torch.cuda
        events = [cuda.Event(enable_timing=True) for _ in range(3)]
        for event in events:  # The first replay only warms the GPU.
            self._graph.replay()
            event.record()
        cuda.synchronize()
        self.samples += [events[n].elapsed_time(events[n + 1]) / 1000 / self._calls for n in (0, 1)]

    def profile(self) -> list[Message] | None:
        """Each launch in some calls. None without a GPU."""
        return _profile(self._torch, self.call) if self._torch else None

    def _synchronize(self) -> None:
        if self._torch:
            self._torch.cuda.synchronize()


def _quantile(values: Sequence[float], share: float) -> float:
    ordered, place = sorted(values), share * (len(values) - 1)
    low = int(place)
    return ordered[low] + (ordered[min(low + 1, len(ordered) - 1)] - ordered[low]) * (place - low)


_helpers: dict[int, tuple[Any, float]] = {}


def _gpu_helpers(torch: Any, device: int) -> tuple[Any, float]:
    """A buffer that clears the L2 cache, and the speed of the spinning kernel."""
    if device not in _helpers:
        speeds, cycles = [], 10**6
        for _ in range(5):
            start, end = (torch.cuda.Event(enable_timing=True) for _ in "ab")
            start.record()
            torch.cuda._sleep(cycles)
            end.record()
            end.synchronize()
            speeds.append(cycles / max(start.elapsed_time(end) / 1000, 1e-6))
        _helpers[device] = None, max(speeds)
    if _helpers[device][0] is None:
        flush = torch.empty(FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")
        _helpers[device] = flush, _helpers[device][1]
    return _helpers[device]


def _release_buffers() -> None:
    """Or the buffer would count in a script's own readings of memory."""
    for device, (_, speed) in _helpers.items():
        _helpers[device] = None, speed


def _pin(threads: list[int], cpu: int | None) -> dict[int, set[int]]:
    """Puts the threads that launch on one core, since cores differ. Returns how to undo it."""
    if cpu is None or not threads:
        return {}
    allowed = sorted(os.sched_getaffinity(0))
    _set_affinity({thread: {allowed[cpu % len(allowed)]} for thread in threads})
    return {thread: set(allowed) for thread in threads}


def _autograd_threads() -> Iterator[int]:
    for thread in os.listdir("/proc/self/task"):  # noqa: PTH208
        try:
            with open(f"/proc/self/task/{thread}/comm") as name:  # noqa: PTH123
                if name.read().startswith("pt_autograd"):
                    yield int(thread)
        except OSError:  # It has ended.
            continue


def _set_affinity(cpus_by_thread: dict[int, set[int]]) -> None:
    for thread, cpus in cpus_by_thread.items():
        try:
            os.sched_setaffinity(thread, cpus)
        except OSError:
            continue


def _profile(torch: Any, call: Function) -> list[Message]:
    import json
    import tempfile

    local_bytes: dict[tuple[str, int], int] = {}
    compiled = getattr(sys.modules.get("triton.compiler.compiler"), "CompiledKernel", None)
    original = getattr(compiled, "launch_metadata", None)

    def noting(kernel: Any, *arguments: Any) -> Any:
        """The profiler does not report local memory. Triton does, in words, at each launch."""
        metadata = original(kernel, *arguments)  # type: ignore[misc]
        if hasattr(kernel, "n_spills"):
            local_bytes[kernel.name, kernel.n_regs] = 4 * kernel.n_spills
        return metadata

    if compiled and original:
        compiled.launch_metadata = noting
    try:
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
            for _ in range(PROFILED_CALLS):
                call()
            torch.cuda.synchronize()
    finally:
        if compiled and original:
            compiled.launch_metadata = original
    with tempfile.TemporaryDirectory() as folder:
        profiler.export_chrome_trace(f"{folder}/trace.json")
        with open(f"{folder}/trace.json", "rb") as file:  # noqa: PTH123
            events = json.load(file)["traceEvents"]
    kernels: dict[str, list[Message]] = {}
    for event in events:
        if event.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset"):
            kernels.setdefault(event["name"], []).append(event)
    return [_kernel(name, launches, local_bytes) for name, launches in kernels.items()]


def _kernel(name: str, launches: list[Message], local_bytes: dict[tuple[str, int], int]) -> Message:
    """Of launches that differ, the longest gives the shape."""
    shape = max(launches, key=lambda launch: launch["dur"])["args"]
    registers = shape.get("registers per thread")
    return {
        "name": name,
        "launches": len(launches) / PROFILED_CALLS,
        "microseconds": sum(launch["dur"] for launch in launches) / PROFILED_CALLS,
        "registers": registers,
        "local_bytes": local_bytes.get((name, registers)),
        "shared_bytes": shape.get("shared memory"),
        "grid": shape.get("grid"),
        "block": shape.get("block"),
    }


class _Connection:
    """One timed call's exchange with the runner, in lines of JSON."""

    def __init__(self, greeting: Message) -> None:
        import socket

        self._socket = socket.socket(socket.AF_UNIX)
        path, folder = (
            f"{os.environ[FOLDER_VARIABLE]}/{SOCKET}",
            os.open(os.environ[FOLDER_VARIABLE], os.O_RDONLY),
        )
        try:  # A socket's path has about 100 bytes at most.
            self._socket.connect(path if len(path) < 100 else f"/proc/self/fd/{folder}/{SOCKET}")
        finally:
            os.close(folder)
        self._lines = self._socket.makefile("rb")
        self.send(greeting)

    def send(self, message: Message) -> None:
        import json

        self._socket.sendall(json.dumps(message).encode() + b"\n")

    def receive(self) -> Message:
        import json

        line = self._lines.readline()
        if not line:
            raise SystemExit("Flopgate has ended this measurement.")
        return json.loads(line)

    def close(self) -> None:
        self._lines.close()
        self._socket.close()


def _serve(
    greeting: Message, timer: _Timer, returned: Callable[[], list[float]], plain: Any
) -> None:
    """Does what the runner says, until it ends the call. Waiting takes no CPU and no GPU."""
    global _is_in_a_call, _serving_pid
    _serving_pid = os.getpid()
    connection, was_in_a_call, _is_in_a_call = _Connection(greeting), _is_in_a_call, True
    try:
        while True:
            order = connection.receive()
            reply: Message = {}
            if order["do"] == "warm-up":
                timer.warm_up()
            elif order["do"] == "burst":
                timer.burst(order.get("cpu"))
            elif order["do"] == "profile":
                reply = {"kernels": timer.profile()}
            elif order["do"] == "skip":
                timer.call()  # The script may go on to use what it computes.
                timer.earlier = order["returned"]
            elif order["do"] == "plain":
                reply = {"returned": plain()}
            else:
                reply = {
                    "returned": returned(),
                    "seconds": timer.quantile(0.5),
                    "launch": timer.launch,
                }
            connection.send({"bursts": timer.bursts, "waits": timer.waits, **reply})
            if order["do"] in ("skip", "plain", "finish"):
                return
    finally:
        _is_in_a_call = was_in_a_call
        _release_buffers()
        connection.close()


def _before_exit() -> None:
    """Python takes a second to exit, so the runner may have it wait and exit beside others."""
    if _serving_pid != os.getpid():
        return
    try:
        sys.stdout.flush()
        torch = sys.modules.get("torch")
        if torch and torch.cuda.is_initialized():
            torch.cuda.synchronize()
            torch.cuda.empty_cache()
        connection = _Connection({"is_exiting": True})
        connection.receive()
        connection.close()
    except (Exception, SystemExit):  # It then exits at once, as it would have.
        return


def _wrap(original: Callable[..., Any], graph: bool) -> Callable[..., Any]:
    """One of Triton's timing functions. It returns milliseconds, in the shape asked for."""
    import inspect

    @functools.wraps(original)
    def do_bench(*arguments: Any, **keywords: Any) -> Any:
        caller = sys._getframe(1)
        if _is_tuning(caller):
            return _alone_on_the_gpu(lambda: original(*arguments, **keywords))
        if _is_in_a_call:
            return original(*arguments, **keywords)
        bound = inspect.signature(original).bind(*arguments, **keywords)
        bound.apply_defaults()
        asked = bound.arguments
        fn, results = next(iter(asked.values())), []
        timer = _Timer(fn, asked.get("grad_to_none"), graph)

        def plain() -> list[float]:
            results.append(original(*arguments, **keywords))
            values = results[0] if isinstance(results[0], (list, tuple)) else results
            return [float(each) / 1000 for each in values]

        def summary() -> list[float]:
            if asked.get("quantiles") is not None:
                return [timer.quantile(share) for share in asked["quantiles"]]
            mode, samples = asked.get("return_mode", "mean"), timer.samples
            shares = {"min": 0, "median": 0.5, "max": 1}
            if mode in shares:
                return [timer.quantile(shares[mode])]
            return samples if mode == "all" else [sum(samples) / len(samples)]

        _serve({"name": _name_of(fn, caller)}, timer, summary, plain)
        if results:
            return results[0]
        values = [1000 * each for each in timer.earlier or summary()]
        is_list = asked.get("quantiles") is None and asked.get("return_mode") == "all"
        return values if is_list or len(values) > 1 else values[0]

    return do_bench


def _is_tuning(frame: Any) -> bool:
    while frame:
        module = frame.f_globals.get("__name__") or ""
        if "autotuner" in module.split(".")[1:] or module.startswith("torch._inductor"):
            return True
        frame = frame.f_back
    return False


def _alone_on_the_gpu(tune: Function) -> Any:
    """Two autotuners at once would mislead each other."""
    global _has_the_gpu
    if _has_the_gpu:  # What is being tuned calls another autotuner.
        return tune()
    connection, _has_the_gpu = _Connection({"is_tuning": True}), True
    try:
        connection.receive()
        return tune()
    finally:
        _has_the_gpu = False
        connection.close()


def _name_of(fn: Any, caller: Any) -> str:
    """From the caller's arguments, or else from what the function uses. Line numbers move."""
    code = caller.f_code
    values = {name: caller.f_locals.get(name) for name in code.co_varnames[: code.co_argcount]}
    words = [word for name, value in values.items() for word in _words(name, value, 1)]
    if not words and hasattr(fn, "__code__"):
        used = {name: fn.__globals__.get(name) for name in fn.__code__.co_names}
        used.update({name: caller.f_locals.get(name) for name in fn.__code__.co_freevars})
        words = [word for name, value in used.items() for word in _words(name, value, 0)]
    stem = os.path.basename(code.co_filename)[:-3] if code.co_name == "<module>" else code.co_name  # noqa: PTH119
    return f"{stem}({', '.join(words)})"[:200]


def _words(name: str, value: Any, depth: int) -> list[str]:
    """No floats, addresses or paths, which could differ from one process to the next."""
    if isinstance(value, int) or (isinstance(value, str) and len(value) <= 40 and value[:1] != "/"):
        return [f"{name}={value}"]
    if type(value).__name__ == "dtype":
        return [f"{name}={str(value).rpartition('.')[2]}"]
    if type(value).__name__ in ("Tensor", "Parameter", "ndarray"):
        return [f"{name}={'x'.join(map(str, value.shape))}"]
    if isinstance(value, (list, tuple)) and 0 < len(value) <= 6:
        parts = [word.partition("=")[2] for each in value for word in _words("", each, 0)]
        return [f"{name}={','.join(parts)}"] if parts else []
    if isinstance(value, dict) and depth:
        return [word for key, each in value.items() for word in _words(str(key), each, 0)]
    fields = getattr(type(value), "__dataclass_fields__", ()) if depth else ()
    return [word for field in fields for word in _words(field, getattr(value, field), 0)]


_real_path = functools.lru_cache(maxsize=None)(os.path.realpath)
"""PyTorch alone imports thousands of modules."""


class _ImportHook:
    """Wraps Triton's timing functions, and imports from this checkout in place of another."""

    def __init__(self) -> None:
        checkouts = os.environ.get(CHECKOUTS_VARIABLE, "").split(os.pathsep)
        self._others = [f"{os.path.realpath(each)}/" for each in checkouts if each]
        self._own = f"{os.path.realpath(os.environ.get('GITHUB_WORKSPACE', ''))}/"

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if not (self._others or name == "triton.testing"):
            return None
        finders = (
            each for each in sys.meta_path if each is not self and hasattr(each, "find_spec")
        )
        spec: Any = next(
            filter(None, (each.find_spec(name, path, target) for each in finders)), None
        )
        if spec and spec.has_location:
            spec = self._in_own_checkout(spec)
        if spec and name == "triton.testing":
            spec.loader.exec_module = functools.partial(self._load, spec.loader.exec_module)
        return spec

    def _in_own_checkout(self, spec: Any) -> Any:
        """An editable install leads to the checkout that it was made in."""
        folder = os.path.dirname(spec.origin)  # noqa: PTH120
        if spec.submodule_search_locations is not None:
            folder = os.path.dirname(folder)  # noqa: PTH120
        folder = f"{_real_path(folder)}/"
        other = next((each for each in self._others if folder.startswith(each)), None)
        if other is None or folder.startswith(self._own):
            return spec
        if "/site-packages/" in folder or folder.startswith(f"{sys.base_prefix}/lib/"):
            return spec  # An environment in the checkout.
        own = PathFinder.find_spec(spec.name, [self._own + folder[len(other) :]])
        if own is None:
            problem = f"This side has no {spec.name}, and {spec.origin} is not its own."
            raise ModuleNotFoundError(problem, name=spec.name)
        return own

    @staticmethod
    def _load(execute: Callable[[Any], None], module: Any) -> None:
        execute(module)
        for name in ("do_bench", "do_bench_cudagraph"):
            if hasattr(module, name):
                setattr(module, name, _wrap(getattr(module, name), graph=name != "do_bench"))


def _install() -> None:
    """Every Python of a benchmark's `run` calls this as it starts."""
    if not any(isinstance(each, _ImportHook) for each in sys.meta_path):
        sys.meta_path.insert(0, _ImportHook())
        atexit.register(_before_exit)  # The first to be registered runs last.
