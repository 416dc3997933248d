"""What an editor, a type checker and `help()` make of the public names."""

import dataclasses
import inspect
import re

import jedi
import pytest

import streampr
from streampr.evaluation.options import EvaluateOptions, MergeOptions


def public_calls():
    for name in streampr.__all__:
        value = getattr(streampr, name)
        if inspect.isfunction(value) or name in ("Accumulator", "MultiAccumulator", "Monitor"):
            yield name, value
        if inspect.isclass(value) and not issubclass(value, Exception):
            for member, method in inspect.getmembers(value, inspect.isroutine):
                if not member.startswith("_") and inspect.isfunction(method):
                    yield f"{name}.{member}", method


CALLS = dict(public_calls())


@pytest.mark.parametrize(
    ("call", "options"), [("evaluate", EvaluateOptions), ("merge_states", MergeOptions)]
)
def test_the_keywords_are_the_declared_options(call, options):
    _, *keywords = inspect.signature(CALLS[call]).parameters.values()
    assert {each.name: (each.annotation, each.default) for each in keywords} == {
        each.name: (each.type, each.default) for each in dataclasses.fields(options)
    }


def test_help_explains_every_argument():
    unexplained = [
        f"{name}({argument})"
        for name, call in CALLS.items()
        for argument in inspect.signature(call).parameters
        if argument != "self" and not re.search(rf"\b{argument}\b", inspect.getdoc(call) or "")
    ]
    assert unexplained == []


def test_every_name_has_an_example():
    names = (name for name in streampr.__all__ if not name.endswith("Error"))
    assert [name for name in names if ">>>" not in getattr(streampr, name).__doc__] == []


@pytest.mark.parametrize(("name", "keyword"), [("evaluate", "label"), ("Monitor", "window")])
def test_an_editor_shows_the_signature_and_the_docstring(name, keyword):
    script = jedi.Script(
        f"import streampr\nstreampr.{name}(", environment=jedi.InterpreterEnvironment()
    )
    [signature] = script.get_signatures()
    assert keyword in [parameter.name for parameter in signature.params]
    assert ">>>" in signature.docstring()
