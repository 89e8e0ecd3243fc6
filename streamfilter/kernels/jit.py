"""How kernels are compiled, cached on disk, and specialised for each kind of chain."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.extending import overload, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    # Sums may be reordered, which lets them vectorise. Infinities and NaN keep their meaning.
    "fastmath": {"contract", "reassoc", "nsz"},
    "error_model": "numpy",
    # Counting references to array views costs more than a small model's arithmetic.
    "_nrt": False,
}
# Rules must round as they do in Python, or a stamp on a boundary could land on another step.
_AS_PYTHON = _OPTIONS | {"fastmath": False}
_COMPILED = (
    "kernels/*.py", "robot/kernels/*.py", "model/clocks.py", "model/holds.py",
    "stream/steps.py",
)  # fmt: skip


def _cache_folder() -> str:
    # Numba notices a change to a kernel's own file, but not to the files that it calls into.
    package = Path(__file__).parent.parent
    sources = sorted(path for pattern in _COMPILED for path in package.glob(pattern))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    root = numba.config.CACHE_DIR or platformdirs.user_cache_dir("streamfilter")
    return str(Path(root, "kernels", digest[:16]))


_CACHE_FOLDER = _cache_folder()


def _compile_for_python(function: Function, options: dict[str, Any]) -> Function:
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE_FOLDER
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **options)(function))
    finally:
        numba.config.CACHE_DIR = users_folder


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It cannot allocate: pass it its scratch space."""
    return _compile_for_python(function, _OPTIONS)


def rule(function: Function) -> Function:
    """Leave a function as it is for Python, and let a `rule_kernel` call it too."""
    return cast(Function, register_jitable(**_AS_PYTHON)(function))


def rule_kernel(function: Function) -> Function:
    """Compile a loop over rules. It is a `kernel` that rounds exactly as Python does."""
    return _compile_for_python(function, _AS_PYTHON)


def specialised(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Callable[..., Any]:
    """Return a kernel that no longer looks at types: pass it only arguments just like these."""
    dispatcher: Any = function
    return cast(Callable[..., Any], dispatcher.compile(tuple(map(numba.typeof, arguments))))


def _compile_for_kernels(function: Function, *, inlined: bool) -> Function:
    compiler = numba.njit(
        forceinline=inlined, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS
    )
    return cast(Function, compiler(function))


def inline(function: Function) -> Function:
    """Compile a small function into the kernels that call it. Python cannot call it."""
    return _compile_for_kernels(function, inlined=True)


def view(function: Function) -> Function:
    """Paste a function that returns a slice into its callers, where it needs no reference."""
    return cast(Function, numba.njit(inline="always")(function))


def subroutine(function: Function) -> Function:
    """Compile a large or rarely taken function for kernels to call. Python cannot call it."""
    return _compile_for_kernels(function, inlined=False)


_IMPLEMENTATIONS: dict[tuple[Callable[..., Any], type], Callable[..., Any]] = {}


def ability(signature: Function) -> Function:
    """Declare a function whose body is picked, when compiling, by its first argument's class."""

    def choose(chain: Any, *args: Any) -> Callable[..., Any] | None:
        return _IMPLEMENTATIONS.get((signature, chain.instance_class))

    overload(signature, jit_options=_OPTIONS | {"forceinline": True}, strict=False)(choose)
    return signature


def implements(signature: Callable[..., Any], kind: type) -> Callable[[Function], Function]:
    """Give an ability its body for one NamedTuple class."""

    def register(function: Function) -> Function:
        _IMPLEMENTATIONS[signature, kind] = function
        return function

    return register
