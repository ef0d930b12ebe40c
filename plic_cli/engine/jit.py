"""The one place that says how kernels are compiled."""

import fcntl
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

Function = TypeVar("Function", bound=Callable[..., Any])

# These flags let sums vectorise, but unlike full fastmath they keep NaN and infinity.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile on first use, and keep the result on disk where there is a place for it.

    The cache misses edits in other files, so a kernel and its helpers share one.
    """
    try:
        dispatcher: Any = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # a read-only install with no home folder
        return cast(Function, numba.njit(**_OPTIONS)(function))
    if dispatcher is function:  # NUMBA_DISABLE_JIT, for debugging
        return function
    load_or_compile = dispatcher.compile

    def take_turns(signature: object) -> object:
        """Let one process compile, while the others wait and then load what it cached."""
        if global_compiler_lock.is_locked():  # another kernel calls this one, and has the turn
            return load_or_compile(signature)
        with global_compiler_lock, ExitStack() as turn:
            with suppress(OSError):  # without locks, each process compiles for itself
                # Beside the cache, since NFS locks only a file that is open for writing.
                path = Path(dispatcher.stats.cache_path, f"{function.__module__}.lock")
                fcntl.flock(turn.enter_context(path.open("ab")), fcntl.LOCK_EX)
            return load_or_compile(signature)

    dispatcher.compile = take_turns
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call, and let LLVM inline it."""
    options = {**_OPTIONS, "no_cpython_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(**options)(function))


def when_compiling(callback: Callable[[], None]) -> None:
    """Call back once, if this process finds no kernel in the cache and has to compile it."""
    pending = [callback]

    class Listener(event.Listener):
        def on_start(self, event: object) -> None:
            if pending:
                pending.pop()()

        def on_end(self, event: object) -> None:
            pass

    event.register("numba:compile", Listener())
