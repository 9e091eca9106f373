from collections import Counter

import pytest


@pytest.fixture
def interpret(monkeypatch):
    """Runs a module's kernels as Python, which checks every index and reads limits afresh.

    `interpret(module, LIMIT=value)` gives the number of calls of each kernel, as they are made.
    Call them through the module: one that was imported by name cannot be compiled meanwhile.
    """

    def switch(module, **limits):
        calls = Counter()

        def counted(name, function):
            def call(*arguments):
                calls[name] += 1
                return function(*arguments)

            return call

        for name, value in list(vars(module).items()):
            if hasattr(value, "for_numba"):
                is_own = value.__module__ == module.__name__
                monkeypatch.setattr(
                    module, name, counted(name, value.function if is_own else value)
                )
        for name, value in limits.items():
            monkeypatch.setattr(module, name, value)
        return calls

    return switch
