"""The stubs, the docstrings and the examples all describe the module as it is."""

import ast
import doctest
import inspect
from pathlib import Path

import pytest

import strida as sd

PACKAGE = Path(sd.__file__).parent
PAGES = [page for page in sorted(Path(__file__).parents[2].glob("docs/*.md")) if ">>> " in page.read_text()]


def declarations(body):
    for node in body:
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)):
                yield name, node
            case ast.ImportFrom(module=module, names=[ast.alias(name="*")]):
                yield from stub(module.removeprefix("strida.") + ".pyi").items()
            case ast.ImportFrom(names=aliases):
                yield from ((alias.name, node) for alias in aliases if alias.asname)


def stub(*path):
    found = dict(declarations(ast.parse((PACKAGE / path[0]).read_text()).body))
    return dict(declarations(found[path[1]].body)) if path[1:] else found


SCOPES = {
    "strida": (sd, stub("__init__.pyi")),
    "fft": (sd.fft, stub("fft.pyi")),
    "linalg": (sd.linalg, stub("linalg.pyi")),
    "nn": (sd.nn, stub("nn.pyi")),
    "random": (sd.random, stub("random.pyi")),
    "Array": (sd.Array, stub("__init__.pyi", "Array")),
    "QuantizedArray": (sd.QuantizedArray, stub("_quantized.pyi", "QuantizedArray")),
    "DType": (sd.DType, stub("__init__.pyi", "DType")),
}


def public(names):
    return {name for name in names if not name.startswith("_")}


@pytest.mark.parametrize("scope", SCOPES)
def test_the_stubs_name_what_is_exported(scope):
    real, declared = SCOPES[scope]
    assert public(declared) == public(vars(real))


def test_the_stubs_name_every_special_method():
    real, declared = SCOPES["Array"]
    # The buffer protocol has had methods only since Python 3.12.
    defined = vars(real).keys() | {"__buffer__", "__release_buffer__"}
    assert defined - vars(object).keys() - {"__module__", "__delitem__"} <= declared.keys() <= defined


@pytest.mark.parametrize("scope", SCOPES)
def test_every_function_has_a_docstring_and_the_stub_s_parameters(scope):
    real, declared = SCOPES[scope]
    for name in public(declared):
        function, node = getattr(real, name), declared[name]
        assert function.__doc__ or not callable(function), name
        if isinstance(node, ast.FunctionDef) and callable(function):
            for argument in ast.walk(node.args):
                argument.annotation = None
            expected = inspect.signature(eval(f"lambda {ast.unparse(node.args)}: None"))
            skip = inspect.isclass(real)
            ours, theirs = (list(s.parameters.values())[skip:] for s in (inspect.signature(function), expected))
            assert ours == theirs, name


def example(page):
    return pytest.param(page, id=page.name, marks=pytest.mark.gpu if page.stem == "gpu" else pytest.mark.cpu_only)


@pytest.mark.parametrize("page", [example(page) for page in PAGES])
def test_the_examples_in_the_documentation_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(page.read_text().replace("```", ""), {}, page.name, str(page), 0)
    outcome = doctest.DocTestRunner().run(examples)
    assert outcome.attempted > 0
    assert outcome.failed == 0
