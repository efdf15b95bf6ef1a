"""Runs as Python starts in the SGLang image: stand-ins for the packages that only GPU kernels and images need."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

PACKAGES = {"torchvision", "triton"}


def _public(name, value):
    if name.startswith("__"):
        raise AttributeError(name)
    return value


class AnyClass(type):
    def __getattr__(cls, name):
        return _public(name, cls)


class Anything(metaclass=AnyClass):
    """A class, as torch passes Triton's names to isinstance."""

    def __init__(self, *_, **__):
        pass

    def __call__(self, *_, **__):
        return self

    def __getattr__(self, name):
        return _public(name, self)


class AnyModule(ModuleType):
    __version__ = "3.7.0"

    def __getattr__(self, name):
        return _public(name, Anything)


class Finder:
    def find_spec(self, name, *_):
        return ModuleSpec(name, self, is_package=True) if name.partition(".")[0] in PACKAGES else None

    def create_module(self, spec):
        return AnyModule(spec.name)

    def exec_module(self, module):
        pass


sys.meta_path.append(Finder())
