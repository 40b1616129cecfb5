"""Small ReLU networks, a convolution of pixels and Adam on the CPU, each kept within the cache.

A network arrives as addresses, which `perceptron.py` has checked: Python would take longer to hand
over arrays than a network takes to run. All Numba code is in this one file, because Numba's cache
notices a change only in the file of the function that is called.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from llvmlite.binding import get_host_cpu_features
from numba import carray, njit, types
from numba.core import cgutils
from numba.extending import intrinsic

Array = np.ndarray
_ZERO, _NO_FLOOR = np.float32(0), np.float32(-np.inf)


def _cached(signature: str | None = None, **options: Any) -> Any:
    def decorate(function: Any) -> Any:
        try:
            return njit(signature, cache=True, **options)(function)
        except RuntimeError:  # neither the package's folder nor the user's home can be written
            return njit(signature, **options)(function)

    return decorate


def _tile(height: int, width: int, is_ragged: bool) -> Any:
    """`_multiply` for one block of `out`, whose sums stay in registers.

    LLVM does not find this arrangement by itself. A ragged tile may reach past the end: there it
    repeats the last row, and leaves out the columns.
    """
    vector = ir.VectorType(ir.FloatType(), width)

    def write(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        (left, *others, floor, top, first), kinds = arguments, signature.args
        is_scattered = isinstance(kinds[0], types.BaseTuple)
        lefts = (
            (cgutils.unpack_tuple(code, left), kinds[0]) if is_scattered else ([left], kinds[:1])
        )
        left, *offsets, right, bias, out = (
            context.make_array(kind)(context, code, array)
            for array, kind in zip([*lefts[0], *others], [*lefts[1], *kinds[1:]], strict=False)
        )
        zero, last_row = top.type(0), code.sub(code.extract_value(out.shape, 0), top.type(1))

        def at(array: Any, row: Any, column: Any) -> Any:
            shape, strides = (cgutils.unpack_tuple(code, x) for x in (array.shape, array.strides))
            place = [row, column]
            return cgutils.get_item_pointer2(context, code, array.data, shape, strides, "A", place)

        def of_left(*place: Any) -> Any:
            if not is_scattered:
                return code.load(at(left, *place))
            pairs = zip(offsets, place, strict=True)
            down, across = (code.load(code.gep(table.data, [index])) for table, index in pairs)
            return code.load(code.gep(code.gep(left.data, [down]), [across]))

        def repeated(value: Any) -> Any:
            lanes = ir.VectorType(value.type, width)(None)
            zeros = ir.VectorType(cgutils.int32_t, width)(None)
            return code.shuffle_vector(code.insert_element(lanes, value, zero), lanes, zeros)

        def least(one: Any, other: Any) -> Any:
            return code.select(code.icmp_signed("<", one, other), one, other)

        def llvm(name: str, result: Any, *values: Any) -> Any:
            kind = ir.FunctionType(result, [value.type for value in values])
            return code.call(cgutils.get_or_insert_function(code.module, kind, name), values)

        rows, columns = [code.add(top, top.type(down)) for down in range(height)], top.type(width)
        if is_ragged:
            rows = [least(row, last_row) for row in rows]
            columns = least(columns, code.sub(code.extract_value(out.shape, 1), first))
        lanes = ir.VectorType(top.type, width)(list(range(width)))
        which = cgutils.int32_t(4), code.icmp_signed("<", lanes, repeated(columns))

        def load(array: Any, row: Any) -> Any:
            address = at(array, row, first)
            return llvm(f"llvm.masked.load.v{width}f32.p0", vector, address, *which, vector(None))

        sums = [cgutils.alloca_once_value(code, load(bias, zero)) for _ in rows]
        with cgutils.for_range(code, code.extract_value(right.shape, 0)) as inner:
            weights = load(right, inner.index)
            for row, total in zip(rows, sums, strict=True):
                terms = repeated(of_left(row, inner.index)), weights, code.load(total)
                code.store(llvm(f"llvm.fmuladd.v{width}f32", vector, *terms), total)
        floors, values = repeated(floor), [code.load(total) for total in sums]
        # Written so, the maximum keeps a NaN.
        values = [code.select(code.fcmp_ordered("<", x, floors), floors, x) for x in values]
        if is_ragged:  # a masked store is slow on some CPUs
            with cgutils.for_range(code, columns) as lane:
                for row, value in zip(rows, values, strict=True):
                    address = at(out, row, code.add(first, lane.index))
                    code.store(code.extract_element(value, lane.index), address)
        else:
            for row, value in zip(rows, values, strict=True):
                code.store(value, code.bitcast(at(out, row, first), vector.as_pointer()), align=4)

    def tile(
        _: Any, left: Any, right: Any, bias: Any, out: Any, floor: Any, top: Any, first: Any
    ) -> Any:
        return types.void(left, right, bias, out, floor, types.intp, types.intp), write

    return intrinsic(tile)


# It takes eight registers of sums to keep a core's multipliers busy.
_HEIGHT = 8 if get_host_cpu_features().get("avx512f") else 4
_WIDE, _ROW = _tile(_HEIGHT, 16, is_ragged=False), _tile(1, 16, is_ragged=False)
_NARROW = _tile(8, 8, is_ragged=True)


@intrinsic
def _floats_at(_: Any, address: Any) -> Any:
    def write(context: Any, code: Any, signature: Any, arguments: Any) -> Any:
        return code.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return types.CPointer(types.float32)(types.intp), write


@_cached("f4[:, ::1](intp, intp, intp, intp)")
def _matrix(address: int, run: int, rows: int, columns: int) -> Array:
    """One run's part of a tensor shaped `[runs, rows, columns]`."""
    return carray(_floats_at(address + 4 * run * rows * columns), (rows, columns))  # type: ignore[call-arg]


@_cached()
def _multiply(left: Any, right: Array, bias: Array, out: Array, floor: np.float32) -> None:
    """`out = maximum(left @ right + bias, floor)`.

    `left` may also be `(values, down, across)`, for the matrix of `values[down[i] + across[j]]`.
    """
    rows, columns = out.shape
    tall, whole = rows - rows % _HEIGHT, columns - columns % 16
    for first in range(0, whole, 16):
        for top in range(0, tall, _HEIGHT):
            _WIDE(left, right, bias, out, floor, top, first)
        for top in range(tall, rows):
            _ROW(left, right, bias, out, floor, top, first)
    for first in range(whole, columns, 8):
        for top in range(0, rows, 8):
            _NARROW(left, right, bias, out, floor, top, first)


@njit(inline="always")
def _parts(layers: Array, rows: int) -> tuple[Array, Array, Array, Array]:
    """`layers` lists each weight's and bias's address, and then the widths from input to output.

    Returns those, and room for one run's result of each layer and for three more matrices.
    """
    count = len(layers) // 3
    widths, room = layers[2 * count :], 0
    for depth in range(count):
        inputs, outputs = widths[depth], widths[depth + 1]
        room = max(room, rows * inputs, rows * outputs, inputs * outputs)
    # An odd number of cache lines apart, so that the matrices do not compete for the same ones.
    spare = np.empty((count + 3, 16 * (room // 16 + 1 | 1)), np.float32)
    return layers[0 : 2 * count : 2], layers[1 : 2 * count : 2], widths, spare


@njit(inline="always")
def _in(spare: Array, place: int, rows: int, columns: int) -> Array:
    return _matrix(spare[place].ctypes.data, 0, rows, columns)


@_cached()
def forward(layers: Array, rectified: int, runs: int, rows: int, features: int, out: int) -> None:
    """Fill in `out`. The first `rectified` layers end in a ReLU."""
    weights, biases, widths, spare = _parts(layers, rows)
    for run in range(runs):
        seen = _matrix(features, run, rows, widths[0])
        for depth in range(len(weights)):
            inputs, outputs = widths[depth], widths[depth + 1]
            is_last = depth == len(weights) - 1
            result = (
                _matrix(out, run, rows, outputs) if is_last else _in(spare, depth, rows, outputs)
            )
            weight = _matrix(weights[depth], run, inputs, outputs)
            floor = _ZERO if depth < rectified else _NO_FLOOR
            _multiply(seen, weight, _matrix(biases[depth], run, 1, outputs), result, floor)
            seen = result


@_cached()
def backward(
    layers: Array,
    rectified: int,
    runs: int,
    rows: int,
    features: int,
    of_out: int,
    of_features: int,
    of_parameters: int,
) -> None:
    """Fill in the last two gradients. The parameters' run from the last bias to the first weight.

    `of_features` is 0 if it is not wanted. Computing the hidden values again costs no more than
    fetching them from memory would.
    """
    weights, biases, widths, spare = _parts(layers, rows)
    zeros, ones = np.zeros((1, spare.shape[1]), np.float32), np.ones((1, rows), np.float32)
    for run in range(runs):
        seen = _matrix(features, run, rows, widths[0])
        for depth in range(rectified):
            inputs, outputs = widths[depth], widths[depth + 1]
            weight, result = (
                _matrix(weights[depth], run, inputs, outputs),
                _in(spare, depth, rows, outputs),
            )
            _multiply(seen, weight, _matrix(biases[depth], run, 1, outputs), result, _ZERO)
            seen = result

        arriving, free = _matrix(of_out, run, rows, widths[-1]), of_parameters
        for depth in range(len(weights) - 1, -1, -1):
            inputs, outputs, gradient = widths[depth], widths[depth + 1], arriving
            if depth < rectified:
                gradient = _in(spare, -1, rows, outputs)
                _through_relu(arriving, _in(spare, depth, rows, outputs), gradient)
            _multiply(ones, gradient, zeros, _matrix(free, run, 1, outputs), _NO_FLOOR)
            free += 4 * runs * outputs
            seen = (
                _in(spare, depth - 1, rows, inputs)
                if depth
                else _matrix(features, run, rows, inputs)
            )
            of_weight = _matrix(free, run, inputs, outputs)
            if 4 * outputs <= inputs:  # a head's few columns would leave most of a vector idle
                turned = _in(spare, -2, outputs, inputs)
                _multiply(gradient.T, seen, zeros, turned, _NO_FLOOR)
                _transpose(turned, of_weight)
            else:
                _multiply(seen.T, gradient, zeros, of_weight, _NO_FLOOR)
            free += 4 * runs * inputs * outputs
            if depth or of_features:
                weight = _in(spare, -2, outputs, inputs)
                _transpose(_matrix(weights[depth], run, inputs, outputs), weight)
                arriving = (
                    _in(spare, -3, rows, inputs)
                    if depth
                    else _matrix(of_features, run, rows, inputs)
                )
                _multiply(gradient, weight, zeros, arriving, _NO_FLOOR)


@njit
def _through_relu(gradient: Array, result: Array, out: Array) -> None:
    for at in range(out.size):
        value = gradient.flat[at]
        out.flat[at] = _ZERO if result.flat[at] <= 0 else value


@njit
def _transpose(matrix: Array, out: Array) -> None:
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            out[row, column] = matrix[column, row]


@_cached(error_model="numpy")
def adam(parameter: Array, gradient: Array, mean: Array, mean_sq: Array, factors: Array) -> None:
    """The last lines of `RunAdam.apply` in one pass. The first four are `[runs, numbers]`."""
    for run in range(len(parameter)):
        rate, rate_sq, step_size, epsilon = factors[:4, run]
        for at in range(parameter.shape[1]):
            value = gradient[run, at]
            mean[run, at] += rate * (value - mean[run, at])
            mean_sq[run, at] += rate_sq * (value * value - mean_sq[run, at])
            parameter[run, at] -= step_size * mean[run, at] / (np.sqrt(mean_sq[run, at]) + epsilon)


@_cached()
def convolve(images: Array, places: Array, patch: Array, weight: Array, out: Array) -> None:
    """`images` is `[runs, batch, bytes]`. The filter at `places[i]` covers those plus `patch`."""
    pixels, zeros = np.empty(images.shape[2], np.float32), np.zeros_like(weight[0, :1])
    for run, image in np.ndindex(images.shape[:2]):
        _to_floats(images[run, image], pixels)
        _multiply((pixels, places, patch), weight[run], zeros, out[run, image], _NO_FLOOR)


@_cached()
def filter_gradient(images: Array, places: Array, patch: Array, of_out: Array, out: Array) -> None:
    """Add the gradient of `convolve`'s weight to `out`."""
    pixels, zeros = np.empty(images.shape[2], np.float32), np.zeros_like(out[0, :1])
    of_image = np.empty_like(out[0])
    for run, image in np.ndindex(images.shape[:2]):
        _to_floats(images[run, image], pixels)
        _multiply((pixels, patch, places), of_out[run, image], zeros, of_image, _NO_FLOOR)
        total, part = out[run].ravel(), of_image.ravel()
        for at in range(len(total)):
            total[at] += part[at]


@njit
def _to_floats(image: Array, out: Array) -> None:
    for at in range(len(out)):
        out[at] = image[at]
