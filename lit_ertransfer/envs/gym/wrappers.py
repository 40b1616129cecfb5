"""The wrappers that settings name."""

from collections.abc import Mapping
from inspect import signature
from typing import Any

import gymnasium

from lit_ertransfer.errors import UserError, shown, unknown_name
from lit_ertransfer.usercode import import_named

GYMNASIUMS = "gymnasium.wrappers"
_KEYS = ("class_path", "init_args")


def spelt_out(wrapper: Any) -> dict[str, Any]:
    """A wrapper's name, or a mapping with `class_path` and `init_args`, in one spelling."""
    given = dict(wrapper) if isinstance(wrapper, Mapping) else {"class_path": wrapper}
    for key in given.keys() - set(_KEYS):
        raise unknown_name("key of a wrapper", str(key), _KEYS)
    path, arguments = given.get("class_path"), given.get("init_args") or {}
    if not (isinstance(path, str) and isinstance(arguments, Mapping)):
        raise UserError(
            f"A wrapper is {shown(wrapper)}. Give a class, such as FlattenObservation or "
            "module.Class, or {class_path: CLASS, init_args: {name: value}}."
        )
    path = path.strip() if "." in path else f"{GYMNASIUMS}.{path.strip()}"
    return {"class_path": path, "init_args": dict(arguments)}


def wrapped(env: gymnasium.Env, path: str, arguments: dict[str, Any]) -> gymnasium.Env:
    wrapper = _wrapper_class(path)
    # YAML has no tuples.
    for name, parameter in signature(wrapper.__init__).parameters.items():
        if isinstance(arguments.get(name), list) and "tuple" in str(parameter.annotation).lower():
            arguments[name] = tuple(arguments[name])
    return wrapper(env, **arguments)


def _wrapper_class(path: str) -> Any:
    module_name, _, name = path.rpartition(".")
    module = import_named("A wrapper", module_name)
    found = getattr(module, name, None)
    if found is None:
        raise unknown_name(
            f"wrapper in {module_name}", name, getattr(module, "__all__", dir(module))
        )
    if not (isinstance(found, type) and issubclass(found, gymnasium.Wrapper)):
        raise UserError(f"{path} is no wrapper. Give a subclass of gymnasium.Wrapper.")
    return found
