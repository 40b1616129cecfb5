"""From a traced graph to the code that Inductor writes for it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.backends import cpu
from torch.fx import GraphModule

from lit_ertransfer.errors import UserError
from lit_ertransfer.files import write_text
from lit_ertransfer.hashing import digest

# Takes the graph's constants, and then its inputs.
Code = Callable[[list[Tensor]], tuple[Tensor, ...]]

# Without `deterministic`, timings would choose among GPU kernels that round differently.
_OPTIONS = {"size_asserts": False, "compile_threads": 1, "deterministic": True}


def failure(cause: str) -> UserError:
    return UserError(f"Compiling failed ({cause}). Run with `--compile false`.")


def constants(module: GraphModule) -> list[Tensor]:
    return [*module.parameters(), *module.buffers()]


def generated_code(module: GraphModule, examples: list[Any]) -> Code:
    """Inductor looks in its cache only after tracing again, which is half of a warm start.

    So we file its code under the graph that we traced.
    """
    from torch._inductor import codecache, config

    with torch.no_grad(), config.patch(_OPTIONS):
        path = _place_in_cache(module, examples)
        if path and path.exists():
            return codecache.PyCodeCache.load_by_key_path(path.stem, str(path)).call
        generated = _generate(module, examples)
    if path and not generated.constants:  # those are not in the text
        write_text(path, generated.source_code)
    return generated.current_callable


def _place_in_cache(module: GraphModule, examples: list[Any]) -> Path | None:
    """Named after all that shapes the code. The constants' values do not: they are inputs."""
    from torch._inductor import codecache, config

    caches = config.fx_graph_cache and not config.force_disable_caches
    # On a GPU, Inductor adds checks of sizes and alignment around the code.
    if not caches or not all(tensor.is_cpu for tensor in examples):
        return None
    tensors = [*constants(module), *examples]
    version_and_settings, _ = codecache.compiled_fx_graph_hash(None, [], {}, [])  # type: ignore[arg-type]
    key = digest(
        [
            [graph.code for graph in module.modules()],
            [name for name, _ in (*module.named_parameters(), *module.named_buffers())],
            [str((tensor.dtype, tensor.shape, tensor.stride())) for tensor in tensors],
            [version_and_settings, torch.get_num_threads(), cpu.get_cpu_capability()],
        ],
        length=32,
    )
    return Path(codecache.cache_dir(), "lit_ertransfer", f"{key}.py")


def _generate(module: GraphModule, examples: list[Any]) -> Any:
    """Without autograd's wrappers, which have no work here and cost a fifth of a small step."""
    from torch._inductor.compile_fx import compile_fx, compile_fx_inner

    def ends(of: GraphModule) -> tuple[int, int]:
        return len(of.graph.find_nodes(op="placeholder")), len(of.graph.output_node().args[0])  # type: ignore[arg-type]

    def generate(functional: GraphModule, *arguments: Any, **options: Any) -> Any:
        # The wrappers would have had to apply some change of state themselves.
        if ends(functional) != (len(constants(module)) + inputs, outputs):
            raise failure("the code changes the shape of a tensor in place")
        generated.append(compile_fx_inner(functional, *arguments, **options))
        return generated[0]

    (inputs, outputs), generated = ends(module), list[Any]()
    with torch._functorch.config.patch(enable_autograd_cache=False):
        compile_fx(module, examples, generate)
    return generated[0]
