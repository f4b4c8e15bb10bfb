"""Imports point one way and form no cycle, and generic code names no domain."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest
from helpers import ROOT_DIRECTORY

SOURCE_PATHS = {
    re.sub(r"^kernels", "mal_kernels", ".".join(path.with_suffix("").parts)): path
    for directory in ("kernels", "mal_cli")
    for absolute_path in sorted((ROOT_DIRECTORY / directory).rglob("*.py"))
    for path in [absolute_path.relative_to(ROOT_DIRECTORY)]
}
DOMAINS = sorted(path.parent.name for path in ROOT_DIRECTORY.glob("mal_cli/*/domain.py"))
MODULES_THAT_LIST_DOMAINS = "mal_cli.domains", "mal_cli.envs", "mal_cli.__init__"

# A module may import from its own layer and from those before it.
KERNEL_LAYERS = [["__init__", "runtime"], ["learning"], DOMAINS]
CLI_LAYERS = [
    ["errors", "atomic_io"],
    ["config", "csv_input", "usercode"],  # a setting's value may be a table or a function
    ["layout", "engine", "domain_metadata"],
    ["learning"],
    ["results"],
    ["domain"],
    ["domains"],
    ["traces"],
    ["running"],
    ["analysis"],
    ["display"],
    ["api", "api_studies", "parallel_env"],
    ["commands"],
    DOMAINS,
    ["envs", "__init__", "__main__"],
]
ALLOWED_IMPORTERS = {
    "numba": r"mal_kernels\.|usercode\.",  # users' functions may be compiled
    "llvmlite": r"mal_kernels\.runtime\.",
    "h5py": r"mal_cli\.traces\.",
    "psutil": r"mal_cli\.running\.",
    "click": r"\.commands\b",
    "rich": r"mal_cli\.display\.",
    "matplotlib": r"mal_cli\.display\.|\.plots$",
}


def parse_module(module):
    return ast.parse((ROOT_DIRECTORY / SOURCE_PATHS[module]).read_text(encoding="utf-8"))


def list_imports(module, node, include_type_only):
    """Yield the qualified name of everything that `node` of `module` imports, in functions too."""
    is_type_only = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        origin = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
        yield from (f"{origin}.{alias.name}" for alias in node.names if alias.name != "__version__")
    elif include_type_only or not is_type_only:
        for child in ast.iter_child_nodes(node):
            yield from list_imports(module, child, include_type_only)


def find_defining_module(name):
    """Return the key of SOURCE_PATHS for the imported `name`, or None if it isn't mal's."""
    parent = name.rpartition(".")[0]
    candidates = name, f"{name}.__init__", parent, f"{parent}.__init__"
    return next((module for module in candidates if module in SOURCE_PATHS), None)


def get_layer(module):
    package, component = module.split(".")[:2]
    layers = CLI_LAYERS if package == "mal_cli" else KERNEL_LAYERS
    (index,) = [index for index, components in enumerate(layers) if component in components]
    return package == "mal_cli", index


@pytest.mark.parametrize("module", SOURCE_PATHS)
def test_a_module_imports_only_from_lower_layers(module):
    # The learning core may not depend on a higher layer even for its annotations.
    include_type_only = module.split(".")[1] == "learning"
    for name in list_imports(module, parse_module(module), include_type_only):
        assert re.search(ALLOWED_IMPORTERS.get(name.split(".")[0], ""), module), name
        if name.startswith("mal_"):
            assert get_layer(find_defining_module(name)) <= get_layer(module), name


def test_there_is_no_import_cycle_even_through_annotations_or_functions():
    dependencies = {
        module: {find_defining_module(name) for name in names} - {None}
        for module in SOURCE_PATHS
        for names in [list_imports(module, parse_module(module), include_type_only=True)]
    }
    assert "mal_cli.learning.run" in dependencies["mal_cli.learning.rewards.base"]  # type-only
    TopologicalSorter(dependencies).prepare()  # raises CycleError, which lists the cycle


@pytest.mark.parametrize("module", SOURCE_PATHS)
def test_a_domain_is_named_only_in_its_own_packages(module):
    other_domains = [name for name in DOMAINS if name != module.split(".")[1]]
    code = re.sub(r">>> .*", "", ast.unparse(parse_module(module))).lower()  # doctests need one
    named_domains = [name for name in other_domains if name.removesuffix("s") in code]
    assert DOMAINS and (module in MODULES_THAT_LIST_DOMAINS or not named_domains)
