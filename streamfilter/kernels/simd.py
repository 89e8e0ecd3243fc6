"""Short vectors of floats that kernels keep in registers.

Numba vectorises only long, simple loops, and a model's loops are mostly short. These are LLVM's
own vectors, which it splits to suit any processor. Arithmetic and comparisons work lane by lane,
and a number stands for itself in every lane. Offsets count through a contiguous array as if flat.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from streamfilter.common.arrays import Array

WIDTH = 8
BROAD = 4 * WIDTH  # enough independent sums to keep the processor's multipliers busy
Lanes: TypeAlias = Any
_DOUBLE, _INT, _BIT = ir.DoubleType(), ir.IntType(64), ir.IntType(1)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, width: int, element: Any = _DOUBLE) -> None:
        self.width, self.llvm = width, ir.VectorType(element, width)
        super().__init__(f"Lanes({width}, {element})")


register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))


def padded(size: int) -> int:
    """Return the room that `size` numbers take as whole vectors."""
    return size + -size % WIDTH


def aligned(*shape: int) -> Array:
    """Return zeros that start on a cache line, from which vectors load twice as fast."""
    spare = np.zeros(math.prod(shape) + WIDTH)
    skipped = -spare.ctypes.data // 8 % WIDTH
    return spare[skipped : skipped - WIDTH].reshape(shape)


def _builtin(define: Callable[..., Any]) -> Any:
    """Given argument types, `define` returns the result's type and a function to emit it."""
    return intrinsic(prefer_literal=True)(define)


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _shuffle(builder: Any, vector: Any, order: Any) -> Any:
    picks = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), list(order))
    return builder.shuffle_vector(vector, vector, picks)


def _repeat(builder: Any, value: Any, width: int) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, 1), None)
    return _shuffle(builder, builder.insert_element(blank, value, _INT(0)), [0] * width)


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, width: int) -> Any:
    if isinstance(kind, _LanesType):
        return value
    return _repeat(builder, context.cast(builder, value, kind, types.float64), width)


def _define(symbol: Any, element: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    def typer(a: Any, b: Any) -> Any:
        widths = [each.width for each in (a, b) if isinstance(each, _LanesType)]
        return _LanesType(widths[0], element) if widths else None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        width = signature.return_type.width
        a, b = (_as_lanes(context, builder, *each, width) for each in zip(args, signature.args))
        return emit(builder, a, b)

    type_callable(symbol)(lambda _context: typer)
    for pair in (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType):
        lower_builtin(symbol, *pair)(lower)


def larger(a: Lanes, b: Lanes) -> Lanes:
    """The larger in each lane."""


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


_define(operator.add, _DOUBLE, ir.IRBuilder.fadd)
_define(operator.sub, _DOUBLE, ir.IRBuilder.fsub)
_define(operator.mul, _DOUBLE, ir.IRBuilder.fmul)
_define(operator.truediv, _DOUBLE, ir.IRBuilder.fdiv)
_define(operator.gt, _BIT, lambda builder, a, b: builder.fcmp_ordered(">", a, b))
_define(operator.lt, _BIT, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_define(operator.and_, _BIT, ir.IRBuilder.and_)
_define(larger, _DOUBLE, _larger)


@_builtin
def spread(_typing: Any, value: Any, width: Any) -> Any:
    """`width` lanes of one number."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return _as_lanes(context, builder, args[0], value, width.literal_value)

    return _LanesType(width.literal_value)(value, width), emit


@_builtin
def where(_typing: Any, test: Any, yes: Any, no: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args[1:], signature.args[1:])
        return builder.select(
            args[0], *(_as_lanes(context, builder, *p, test.width) for p in pairs)
        )

    return _LanesType(test.width)(test, yes, no), emit


@_builtin
def any_of(_typing: Any, test: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return _call(builder, f"llvm.vector.reduce.or.v{test.width}i1", _BIT, args[0])

    return types.boolean(test), emit


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def define(_typing: Any, lanes: Any) -> Any:
        def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            vector = args[0]
            while half := vector.type.count // 2:
                halves = range(half), range(half, 2 * half)
                vector = combine(builder, *(_shuffle(builder, vector, each) for each in halves))
            return builder.extract_element(vector, _INT(0))

        return types.float64(lanes), emit

    return _builtin(define)


total = _reduction(ir.IRBuilder.fadd)
largest = _reduction(_larger)


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, width: int) -> Any:
    assert kind.is_c_contig
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [offset])
    return builder.bitcast(first, ir.VectorType(first.type.pointee, width).as_pointer())


@_builtin
def load(_typing: Any, array: Any, offset: Any, like: Any) -> Any:
    """As many lanes as `like` has."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.load(
            _address(context, builder, array, args[0], args[1], like.width), align=8
        )

    return like(array, types.intp, like), emit


@_builtin
def get(_typing: Any, array: Any, offset: Any) -> Any:
    """One number, without the test for a negative index that would double its cost."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[0], args[1], 1)
        return builder.extract_element(builder.load(address, align=1), _INT(0))

    return array.dtype(array, types.intp), emit


@_builtin
def put(_typing: Any, array: Any, offset: Any, _value: Any) -> Any:
    """Write one number, as `get` reads one."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1], 1)
        builder.store(_repeat(builder, args[2], 1), address, align=1)

    return types.none(array, types.intp, array.dtype), emit


@_builtin
def store(_typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Write every lane. An array of integers takes lanes that hold whole numbers."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        address, value = _address(context, builder, array, args[0], args[1], lanes.width), args[2]
        if isinstance(array.dtype, types.Integer):
            value = builder.fptosi(value, address.type.pointee)
        builder.store(value, address, align=1)

    return types.none(array, types.intp, lanes), emit


def _masked(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, Any, Any]:
    """Return the address and alignment of WIDTH lanes of a row, and which of them it has."""
    address = _address(context, builder, signature.args[0], args[0], args[1], WIDTH)
    length = context.make_array(signature.args[0])(context, builder, args[0]).nitems
    room = _repeat(builder, builder.sub(length, args[1]), WIDTH)
    places = ir.Constant(room.type, list(range(WIDTH)))
    return address, ir.IntType(32)(8), builder.icmp_signed("<", places, room)


@_builtin
def read(_typing: Any, row: Any, offset: Any, padding: Any) -> Any:
    """WIDTH lanes of a row, with `padding` in those past its end."""
    result = _LanesType(WIDTH)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        given = *_masked(context, builder, signature, args), _repeat(builder, args[2], WIDTH)
        return _call(builder, f"llvm.masked.load.v{WIDTH}f64.p0", result.llvm, *given)

    return result(row, types.intp, types.float64), emit


@_builtin
def write(_typing: Any, row: Any, offset: Any, lanes: Any) -> Any:
    """Write those of WIDTH lanes that fit in a row."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        given = args[2], *_masked(context, builder, signature, args)
        _call(builder, f"llvm.masked.store.v{WIDTH}f64.p0", ir.VoidType(), *given)

    return types.none(row, types.intp, lanes), emit


def _constants(vector: Any, value: Any, element: Any = _DOUBLE) -> Any:
    return ir.Constant(ir.VectorType(element, vector.type.count), [value] * vector.type.count)


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    """Estrin's scheme, lowest power first: few of its steps wait for one another."""
    terms, name = [_constants(x, each) for each in coefficients], f"llvm.fmuladd.v{x.type.count}f64"
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2])
        paired = [_call(builder, name, x.type, high, x, low) for low, high in pairs]
        terms, x = paired + terms[2 * len(paired) :], builder.fmul(x, x)
    return terms[0]


@_builtin
def exp(_typing: Any, lanes: Any) -> Any:
    """exp(x) for -708 <= x <= 708, and nonsense beyond: 2**n times a series in what is left."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        x = args[0]
        twos = builder.fmul(x, _constants(x, 1 / math.log(2)))
        twos = _call(builder, f"llvm.rint.v{lanes.width}f64", x.type, twos)
        rest = builder.fsub(x, builder.fmul(twos, _constants(x, math.log(2))))
        series = _polynomial(builder, rest, [1 / math.factorial(power) for power in range(13)])
        shift = _constants(x, 52, _INT)
        # Adding 2**52 leaves the biased exponent in the lowest bits.
        biased = builder.bitcast(builder.fadd(twos, _constants(x, 2.0**52 + 1023)), shift.type)
        return builder.fmul(series, builder.bitcast(builder.shl(biased, shift), x.type))

    return lanes(lanes), emit


@_builtin
def log(_typing: Any, lanes: Any) -> Any:
    """log(x) for x >= 1e-307, and nonsense below: n log 2, and a series in what is left."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        x = args[0]
        shift, one = _constants(x, 52, _INT), _constants(x, 1.0)
        bits = builder.bitcast(x, shift.type)
        root_half = builder.bitcast(_constants(x, math.sqrt(0.5)), shift.type)
        twos = builder.ashr(builder.sub(bits, root_half), shift)
        rest = builder.bitcast(builder.sub(bits, builder.shl(twos, shift)), x.type)
        ratio = builder.fdiv(builder.fsub(rest, one), builder.fadd(rest, one))
        odd = [2 / power for power in range(1, 21, 2)]
        series = builder.fmul(ratio, _polynomial(builder, builder.fmul(ratio, ratio), odd))
        whole = builder.fmul(builder.sitofp(twos, x.type), _constants(x, math.log(2)))
        return builder.fadd(whole, series)

    return lanes(lanes), emit
