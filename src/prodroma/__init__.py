"""Validated prediction models for Alzheimer's research, from a cohort table.

Names are imported when first used, so that a command pays only for what it needs.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from prodroma.errors import ProdromaError as ProdromaError

if TYPE_CHECKING:
    from prodroma.api.accuracy import accuracy as accuracy
    from prodroma.api.data import inspect as inspect
    from prodroma.api.data import simulate as simulate
    from prodroma.api.demo import demo as demo
    from prodroma.api.forecast import forecast as forecast
    from prodroma.api.model import calculate as calculate
    from prodroma.api.model import load_model as load_model
    from prodroma.api.model import predict as predict
    from prodroma.api.model import questions as questions
    from prodroma.api.model import validate as validate
    from prodroma.api.mri import mri_check as mri_check
    from prodroma.api.mri import mri_grade as mri_grade
    from prodroma.api.mri import mri_library as mri_library
    from prodroma.api.mri import mri_open_set as mri_open_set
    from prodroma.api.risk import risk as risk
    from prodroma.api.run_folder import Run as Run
    from prodroma.api.study import fit as fit
    from prodroma.api.study import init as init
    from prodroma.api.study import run as run
    from prodroma.api.trial import plan as plan
    from prodroma.api.trial import power as power
    from prodroma.web.server import serve as serve

_EXPORTS = {
    "api.accuracy": ("accuracy",),
    "api.data": ("inspect", "simulate"),
    "api.demo": ("demo",),
    "api.forecast": ("forecast",),
    "api.model": ("calculate", "load_model", "predict", "questions", "validate"),
    "api.mri": ("mri_check", "mri_grade", "mri_library", "mri_open_set"),
    "api.risk": ("risk",),
    "api.run_folder": ("Run",),
    "api.study": ("fit", "init", "run"),
    "api.trial": ("plan", "power"),
    "web.server": ("serve",),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("prodroma")
    if name not in _HOMES:
        raise AttributeError(f"module 'prodroma' has no attribute {name!r}")
    return getattr(import_module(f"prodroma.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "ProdromaError"]


if _shell := getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)():
    import_module("prodroma.api.notebook").register(_shell)
