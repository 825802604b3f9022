"""The import graph: layers, cycles, and what a run loads."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest
from examples import COIN, ROOT

# A module may import only from its own layer and from later ones.
LAYERS = [
    ("cli", "api", "estimator"),
    ("pipeline",),
    ("report",),
    ("serialization",),
    ("analysis",),
    ("readers",),
    ("execution",),
    ("data",),
    ("forecasting",),
    ("risk",),
    ("fitting",),
    ("distributions",),
    ("options",),
    ("errors", "limits", "arrays", "progress", "version"),
]
LAYER_INDICES = {package: index for index, layer in enumerate(LAYERS) for package in layer}
ALLOWED_IMPORTERS = {
    "click": {"cli"},
    "rich": {"report"},
    "matplotlib": {"report", "api"},
    "jinja2": {"report"},
    "pandas": {"readers", "pipeline", "api"},
    "pyarrow": {"readers", "report"},
    "sklearn": {"estimator"},
}
MODULE_PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.glob("mixfit/**/*.py")
    if path.parent != ROOT / "mixfit" or not path.name.startswith("__")
}


def iter_imports(path):
    """Yield the modules that the file at `path` imports, lazily or not."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, path
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in MODULE_PATHS else node.module


IMPORTS = {module: set(iter_imports(path)) for module, path in MODULE_PATHS.items()}


def get_package(module):
    return module.split(".")[1]


def test_every_package_has_a_layer():
    assert {get_package(module) for module in MODULE_PATHS} == LAYER_INDICES.keys()


def test_imports_point_down():
    upward = [
        (module, imported)
        for module, imports in IMPORTS.items()
        for imported in imports & MODULE_PATHS.keys()
        if LAYER_INDICES[get_package(imported)] < LAYER_INDICES[get_package(module)]
        or {get_package(module), get_package(imported)} == {"cli", "api"}
    ]
    assert upward == []


def test_libraries_are_confined_to_their_layers():
    misplaced = [
        (module, imported)
        for module, imports in IMPORTS.items()
        for imported in imports
        if get_package(module) not in ALLOWED_IMPORTERS.get(imported.split(".")[0], LAYER_INDICES)
    ]
    assert misplaced == []


@pytest.mark.parametrize("depth", [3, None], ids=["subpackages", "modules"])
def test_import_graph_has_no_cycle(depth):
    """At depth 3, the modules of a subpackage such as `mixfit.fitting.hmm` are one node."""
    graph = {}
    for module, imports in IMPORTS.items():
        node = tuple(module.split(".")[:depth])
        targets = {tuple(name.split(".")[:depth]) for name in imports & MODULE_PATHS.keys()}
        graph.setdefault(node, set()).update(targets - {node})
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


def test_imports_are_at_module_level():
    nested = [
        (module, child.lineno)
        for module, path in MODULE_PATHS.items()
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.FunctionDef | ast.If)
        for child in ast.walk(node)
        if isinstance(child, ast.Import | ast.ImportFrom)
    ]
    assert nested == []


@pytest.mark.parametrize(
    ("arguments", "excluded"),
    [
        (["--help"], {"numpy", "pyarrow", "pandas"}),
        (["gmm", "--help"], {"numpy", "pyarrow", "pandas"}),
        *(
            ([name, COIN], {"pandas", "scipy", "matplotlib", "holidays", "mixfit.options.forecast"})
            for name in ("kmeans", "em", "gmm")
        ),
    ],
)
def test_run_loads_no_unneeded_library(arguments, excluded):
    command = [sys.executable, "-X", "importtime", "-m", "mixfit", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in loaded
    assert loaded & excluded == set()
