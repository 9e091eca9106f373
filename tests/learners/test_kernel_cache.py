"""Machine code on disk is used only while everything that it was made from is unchanged."""

import importlib
import sys

import pytest

CALLER = """
from kernels import middle
from kernels.limits import LIMIT
from prodroma.compiled import kernel

@kernel
def outer(x):
    return middle.doubled(x) + LIMIT
"""
MIDDLE = """
from kernels.inner import shifted
from prodroma.compiled import kernel

@kernel
def doubled(x):
    return 2 * shifted(x)
"""
INNER = """
from prodroma.compiled import inlined

@inlined
def shifted(x):
    return x + 1
"""


@pytest.fixture
def call_afresh(tmp_path, monkeypatch):
    """Imports the package anew, after any edits; gives the result and whether it was compiled."""
    (tmp_path / "kernels").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def call(**files):
        for name, text in files.items():
            (tmp_path / "kernels" / f"{name}.py").write_text(text, "utf-8")
        importlib.invalidate_caches()
        caller = importlib.import_module("kernels.caller")
        result = caller.outer(10)
        for name in [name for name in sys.modules if name.split(".")[0] == "kernels"]:
            del sys.modules[name]
        return result, not caller.outer.wrapped.stats.cache_hits

    return call


def test_an_edit_in_another_file_reaches_its_callers(call_afresh):
    files = {"caller": CALLER, "middle": MIDDLE, "inner": INNER, "limits": "LIMIT = 100"}
    assert call_afresh(__init__="", **files) == (122, True)
    assert call_afresh() == (122, False)
    assert call_afresh(inner=INNER.replace("+ 1", "+ 2")) == (124, True)
    assert call_afresh(limits="LIMIT = 200") == (224, True)
    assert call_afresh(limits="LIMIT = 200\nUNUSED = 1") == (224, False)
