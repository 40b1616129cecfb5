"""Compiling a step once for any number of runs.

`torch.compile` checks its guards on every call, which costs as much as a small step, and compiles
again when one run is left. Our steps have no data-dependent branches and only the run axis
changes, so we trace them once and hand the graph to the same compiler, Inductor.
"""

import os
import shutil
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from lit_ertransfer.runs.codegen import Code, constants, failure, generated_code

Step = Callable[..., tuple[Tensor, ...]]

# Tracing at fixed sizes lets experiments with any number of runs share Inductor's cache.
_TRACED_RUNS, _TRACED_SHARED_ROWS = 61, 67


def compiler_present(device_type: str = "cpu") -> bool:
    """Whether what Inductor would call is installed: a C++ compiler, or Triton for a GPU."""
    from torch._inductor import config
    from torch.utils._triton import has_triton

    if device_type != "cpu":
        # Triton builds its launcher with a C compiler.
        return has_triton() and any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang")))
    return shutil.which(os.environ.get("CXX", config.cpp.cxx[-1])) is not None


class Compiled:
    """`step`, compiled at its first call.

    Args:
        step: Takes and returns tensors with a run axis, and may change state in place.
        state: Every tensor with a run axis that `step` may read or change, contiguous.
        shared: Those whose first axis does not shrink when runs are dropped.
    """

    def __init__(self, step: Step, state: Sequence[Tensor], shared: Sequence[Tensor] = ()) -> None:
        self._step = step
        self._state = [*state, *shared]
        self._rows = [_TRACED_RUNS] * len(state) + [_TRACED_SHARED_ROWS] * len(shared)
        self._graph: Code | None = None

    def __call__(self, *arguments: Tensor) -> tuple[Tensor, ...]:
        if self._graph is None:
            try:
                self._graph = self._compile(arguments)
            except RuntimeError as error:
                raise failure(str(error).strip().splitlines()[0]) from error
        return self._graph([*self._state, *map(Tensor.contiguous, arguments)])

    def _compile(self, arguments: Sequence[Tensor]) -> Code:
        from torch._subclasses import FakeTensorMode
        from torch.fx.experimental.proxy_tensor import make_fx
        from torch.fx.experimental.symbolic_shapes import ShapeEnv

        held = len(self._state)
        shapes = ShapeEnv()
        mode = FakeTensorMode(shape_env=shapes, allow_non_fake_inputs=True)
        rows = self._rows + [_TRACED_RUNS] * len(arguments)
        if not all(tensor.is_cpu for tensor in self._state):
            # GPU kernels index with 32 bits if the traced sizes allow it, so those must be no less.
            most = max(map(len, self._state))
            rows = [count + most for count in rows]
        inputs = [
            _stand_in(mode, tensor, count)
            for tensor, count in zip([*self._state, *arguments], rows, strict=True)
        ]

        def traced(*tensors: Tensor) -> tuple[Tensor, ...]:
            with _Substitute(dict(zip(map(id, self._state), tensors, strict=False))):
                return tuple(self._step(*tensors[held:]))

        with mode:
            module = make_fx(traced, tracing_mode="symbolic")(*inputs)
        # Nothing checks sizes later, so such a graph would read and write out of bounds.
        if shapes.guards:
            raise failure("the code turns the number of runs into a Python number, as len() does")

        # Unused state would cost time on each call, and keep agents from sharing a cached graph.
        placeholders = module.graph.find_nodes(op="placeholder")
        kept = [at for at, node in enumerate(placeholders) if node.users or at >= held]
        for at in set(range(held)) - set(kept):
            module.graph.erase_node(placeholders[at])
        for order, at in enumerate(kept):
            placeholders[at].name = placeholders[at].target = f"input_{order}"
        module.recompile()
        self._state = [*constants(module), *(self._state[at] for at in kept if at < held)]
        return generated_code(module, [inputs[at].detach() for at in kept])


def _stand_in(mode: Any, tensor: Tensor, rows: int) -> Tensor:
    """A tensor without data, shaped like `tensor` but with a symbolic first axis."""
    from torch._subclasses import FakeTensorMode
    from torch.fx.experimental.symbolic_shapes import DimDynamic, StatelessSymbolicContext

    sizes = [DimDynamic.DUCK] + [DimDynamic.STATIC] * (tensor.ndim - 1)
    with FakeTensorMode(allow_non_fake_inputs=True):  # 67 real replay buffers may not fit
        example = tensor.new_empty((rows, *tensor.shape[1:]), requires_grad=tensor.requires_grad)
    return mode.from_tensor(example, symbolic_context=StatelessSymbolicContext(sizes))


class _Substitute(TorchFunctionMode):
    """Swaps state for the graph's inputs wherever the traced code keeps it."""

    def __init__(self, stand_ins: dict[int, Tensor]) -> None:
        super().__init__()
        self._stand_ins = stand_ins

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = tree_map_only(
            Tensor, lambda tensor: self._stand_ins.get(id(tensor), tensor), (args, kwargs or {})
        )
        return func(*args, **kwargs)
