"""The classes that settings name: agents, callbacks and loggers."""

from functools import cache
from types import ModuleType

from jsonargparse._parameter_resolvers import ParamData, get_signature_parameters
from lightning.pytorch import callbacks, loggers

import lit_ertransfer
from lit_ertransfer.agents.base import Agent
from lit_ertransfer.errors import UserError, shown, unknown_name
from lit_ertransfer.usercode import import_named

# Where the classes of each kind that need no module's name are found.
HOMES: dict[type, ModuleType] = {
    Agent: lit_ertransfer,
    callbacks.Callback: callbacks,
    loggers.Logger: loggers,
}


def find_class(setting: str, base: type, path: str) -> tuple[str, type]:
    """A class with its path, which for a known class is spelt one way."""
    home = HOMES.get(base, lit_ertransfer)
    known = _subclasses(home, base)
    module_name, _, name = path.strip().rpartition(".")
    if not all(part.isidentifier() for part in path.strip().split(".")) or name == "py":
        raise UserError(
            f"{setting} is {shown(path)}. Give a class, such as {next(iter(known))}, "
            "or module.Class for one in module.py."
        )
    if module_name:
        module = import_named(setting, module_name)
        if not hasattr(module, name):
            usual = [f"{home.__name__}.{each}" for each in known]
            raise unknown_name(f"class in {module_name}", name, _subclasses(module, base) or usual)
        found = getattr(module, name)
    else:
        found = {each.casefold(): known[each] for each in known}.get(name.casefold())
        if found is None:
            error = unknown_name(f"{setting} class", name, known)
            raise UserError(f"{error} Name your own as module.Class.")
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(
            f"{setting} is {path}, which is no {base.__name__}. "
            f"Give a subclass of {home.__name__}.{base.__name__}."
        )
    is_known = found in known.values()
    return f"{home.__name__}.{found.__name__}" if is_known else path.strip(), found


@cache
def parameters(of_class: type) -> dict[str, ParamData]:
    """What a class takes, including what it passes on to its parents as `**kwargs`."""
    return {each.name: each for each in get_signature_parameters(of_class, logger=False)}


def _subclasses(module: ModuleType, base: type) -> dict[str, type]:
    members = {name: getattr(module, name) for name in getattr(module, "__all__", dir(module))}
    return {
        name: member
        for name, member in members.items()
        if isinstance(member, type) and issubclass(member, base) and member is not base
    }
