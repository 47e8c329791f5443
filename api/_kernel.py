"""The `kernel` decorator and what it returns. The runtime and the compiler load on first use."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from dataclasses import replace
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, overload

from dslc import _watching
from dslc._arguments import Binder
from dslc._launch import Launch, launch_shape
from dslc._options import with_changes
from dslc.dsl import threads
from dslc.ir.errors import DeviceError
from dslc.ir.options import Options

if TYPE_CHECKING:
    from pathlib import Path

    from dslc._bench import Timings
    from dslc._report import Report
    from dslc._runner import Runner
    from dslc.runtime.handles import DeviceHandle
    from dslc.runtime.sim.counters import Counters

P = ParamSpec("P")
R = TypeVar("R")


class Kernel(Generic[P, R]):
    """A function that is compiled on first use, for the types and constants that it is called with."""

    # `__call__` is a slot, so that a warm call reaches the native dispatcher with no Python frame between.
    __slots__ = (
        *("__call__", "__dict__", "__weakref__"),
        *("_bind", "_by_block", "_call_bound", "_device", "_elsewhere", "_family", "_options", "_runner"),
    )
    __wrapped__: Callable[P, R]
    __name__: str
    __qualname__: str

    if TYPE_CHECKING:

        def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R: ...

    def __init__(self, function: Callable[P, R], options: Options, device: str | None = None) -> None:
        functools.update_wrapper(self, function)
        self._options, self._device = options, device
        self._family = {(options, device): self}  # all that `on` and `options` have made of one kernel
        self._by_block: dict[tuple[int, ...], Kernel[P, R]] = {}
        self._bind = Binder(function)
        self._runner: Runner | None = None
        self._elsewhere: tuple[Runner, ...] = ()  # those of the devices that its arrays have sent it to
        self._call_bound: Callable[..., R]
        self._shortcut()
        _watching.kernels.add(self)

    def on(self, device: str | DeviceHandle) -> Kernel[P, R]:
        """The same kernel bound to a device, such as "cpu", "cuda-sim" or "python"."""
        if not isinstance(device, str):
            from dslc.runtime.handles import DeviceHandle

            if not isinstance(device, DeviceHandle):
                raise TypeError(f"on() takes the name of a device, such as 'cpu', not {device!r}")
            device = device.name
        if device != "python" and (self._options, device) not in self._family:
            from dslc.runtime.devices import find_device

            find_device(device)  # a wrong name fails here, and not at the first call
        return self._relative(self._options, device)

    def options(self, **options: Any) -> Kernel[P, R]:
        """The same kernel with these options changed."""
        return self._relative(with_changes(self._options, options), self._device)

    def __getitem__(self, shape: tuple[Any, Any]) -> Launch[P]:
        """`k[grid, block]` is a thread-level kernel bound to its launch shape."""
        grid, block = launch_shape(shape)
        if block not in self._by_block:
            self._by_block[block] = self._relative(replace(self._options, threads=block), self._device)
        return Launch(self._by_block[block], grid)

    def source(self, target: str, /, *args: Any, arch: str | None = None, **kwargs: Any) -> str:
        """The source for `target` that these arguments would run. Annotations can stand in for them."""
        return self._source(target, arch, args, kwargs)

    def export(
        self,
        target: str,
        directory: str | os.PathLike[str],
        /,
        *args: Any,
        arch: str | None = None,
        **kwargs: Any,
    ) -> Path:
        """Writes source for these types at any size, and a launcher that needs no dslc; gives its path."""
        return self._export(target, directory, arch, args, kwargs)

    def report(self, target: str, /, *args: Any, arch: str | None = None, **kwargs: Any) -> Report:
        """What the compiler did for these arguments, what they will cost, and advice. It changes no array."""
        return self._report(target, arch, args, kwargs)

    def bench(self, /, *args: P.args, **kwargs: P.kwargs) -> Timings:
        """Times warm calls on this kernel's device, with copies of the arrays that stay there."""
        return self._bench(args, kwargs)

    def count(self, /, *args: P.args, **kwargs: P.kwargs) -> Counters:
        """Runs on a simulator, and returns what the launches would cost."""
        return self._counted(self, args, kwargs)

    def torch_op(
        self, /, *args: Any, backward: Kernel[..., Any] | None = None, **kwargs: Any
    ) -> Callable[..., Any]:
        """Registers a PyTorch operator for arguments like these. Annotations can stand in for them."""
        from dslc._torch.operators import register

        operator: Callable[..., Any] = register(self, args, kwargs, backward)
        return operator

    def _counted(
        self, call: Callable[..., object], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Counters:
        from dslc.runtime.sim.counters import Tally
        from dslc.runtime.sim.settings import simulating

        if not self._placed(self._bind(args, kwargs))._device_name().partition(":")[0].endswith("-sim"):
            raise DeviceError('only a simulator can count: write k.on("cuda-sim").count(...)')
        with simulating(tally=(tally := Tally())):
            call(*args, **kwargs)
        return tally.counters()

    def _device_name(self) -> str:
        return self._device or os.environ.get("DSLC_DEVICE") or "cpu"

    def _source(
        self,
        target: str,
        arch: str | None,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        grid: tuple[int, ...] = (),
    ) -> str:
        from dslc._source import source_of

        return source_of(self.__wrapped__, self._options, target, arch, args, kwargs, grid)

    def _report(
        self,
        target: str,
        arch: str | None,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        grid: tuple[int, ...] = (),
    ) -> Report:
        from dslc._report import Call, Report

        return Report(Call(self.__wrapped__, self._options, args, kwargs, grid, self._device), target, arch)

    def _bench(self, args: tuple[Any, ...], kwargs: dict[str, Any], grid: tuple[int, ...] = ()) -> Timings:
        from dslc._bench import compare

        return compare([self], args, kwargs, grid)[0]

    def _export(
        self,
        target: str,
        directory: str | os.PathLike[str],
        arch: str | None,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        grid: tuple[int, ...] = (),
    ) -> Path:
        from dslc._export import export

        return export(self.__wrapped__, self._options, target, directory, arch, args, kwargs, grid)

    def _relative(self, options: Options, device: str | None) -> Kernel[P, R]:
        if (options, device) not in self._family:
            relative = Kernel(self.__wrapped__, options, device)
            relative._family = self._family
            self._family[options, device] = relative
        return self._family[options, device]

    def _bind_and_call(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if self._runner is None and threads.is_running():
            return self.__wrapped__(*args, **kwargs)
        return self._call_bound(*self._bind(args, kwargs))

    def _launch(self, grid: tuple[int, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._call_bound(*self._bind(args, kwargs), *grid)

    def _placed(self, arguments: tuple[Any, ...]) -> Kernel[P, R]:
        """This kernel, on the device where the arguments live."""
        from dslc._placement import device_for

        return self._relative(self._options, device_for(self.__wrapped__, arguments, self._device))

    def _start(self, arity: int) -> Runner | None:
        """Readies the kernel to compile, unless its device is the interpreter."""
        if (device := self._device_name()) == "python":
            return None
        from dslc._runner import Runner

        self._runner = Runner(self.__wrapped__, self._options, device, arity, self._shortcut)
        return self._runner

    def _call_slowly(self, *arguments: Any) -> R:
        from dslc.runtime.interchange.foreign import call_adopting, has_foreign, has_tensor

        result: R
        if not has_foreign(arguments):
            placed = self._placed(arguments)
            result = placed._run(arguments)
            if placed is not self and placed._runner and placed._runner not in self._elsewhere:
                self._elsewhere += (placed._runner,)
                self._shortcut()
        elif has_tensor(arguments):
            from dslc._torch.calls import call_with_tensors

            result = call_with_tensors(self, arguments)
        else:
            result = call_adopting(self._call_bound, arguments)
        return result

    def _run(self, arguments: tuple[Any, ...]) -> Any:
        if runner := self._runner or self._start(len(arguments)):
            return runner.call(arguments)
        from dslc._interpreter import interpret

        return interpret(self.__wrapped__, self._bind, self._options.threads, arguments)

    def _shortcut(self) -> None:
        """Puts the devices' dispatchers before both ways of calling."""

        def before(miss: Callable[..., R]) -> Callable[..., R]:
            for runner in self._elsewhere:
                miss = runner.dispatcher.before_placing(miss)
            return self._runner.dispatcher.before(miss) if self._runner else miss

        self._call_bound = before(self._call_slowly)
        if watcher := _watching.watcher:
            self._call_bound = functools.partial(watcher, self, self._call_bound)
        is_direct = self._bind.is_positional and not watcher
        call = before(self._bind_and_call) if is_direct else self._bind_and_call
        self.__call__ = call  # type: ignore[method-assign]

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., R]:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        from dslc._pickling import reduced

        return reduced(self)

    def __deepcopy__(self, memo: object = None) -> Self:
        return self

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        place = f" on {self._device}" if self._device else ""
        return f"<kernel {self.__qualname__}{place}>"


@overload
def kernel(function: Callable[P, R], /, **options: Any) -> Kernel[P, R]: ...
@overload
def kernel(**options: Any) -> Callable[[Callable[P, R]], Kernel[P, R]]: ...
def kernel(function: Any = ..., /, **options: Any) -> Any:
    """Makes a Python function a kernel: `@kernel`, or with options `@kernel(fast_math=True)`."""
    checked = with_changes(Options(), options)
    if function is ...:
        return functools.partial(kernel, **options)
    if isinstance(function, Kernel):
        return function.options(**options)
    if not isinstance(function, FunctionType):
        raise TypeError(f"a kernel is made from a Python function, not from {function!r}")
    return Kernel(function, checked)
