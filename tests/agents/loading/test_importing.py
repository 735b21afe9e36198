"""Users' projects, as they lie on disk."""

import json
import os
import subprocess
import sys

import pytest

import agents
from agents.loading.graphs import source_of
from agents.loading.importing import LoadError, import_object
from agents.loading.manifest import read_manifest
from agents.runtime.registry import load_agent
from agents.runtime.setup.server_values import arguments_for_loading

BUILDER = """
from langgraph.graph import START, StateGraph
builder = StateGraph(dict).add_node("say", lambda state: {{"said": {said}}}).add_edge(START, "say")
"""


def source(said="'hello'", before="", after="graph = builder.compile()"):
    return before + BUILDER.format(said=said) + after


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Writes files, loads a graph from them, and afterwards forgets that they were imported."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(agents, "__path__", list(agents.__path__))
    monkeypatch.setattr(os, "environ", dict(os.environ))
    modules, attributes = set(sys.modules), set(vars(agents))

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text.encode())

    def load(target, files, **settings):
        write(files | {"langgraph.json": json.dumps({"graphs": {"it": target}, **settings})})
        entry = read_manifest(tmp_path / "langgraph.json")["it"]
        return source_of(import_object(entry), *arguments_for_loading("it")).graph.invoke({})[
            "said"
        ]

    load.write = write
    yield load
    for name in set(sys.modules) - modules:
        if str(tmp_path) in repr(sys.modules[name]):
            del sys.modules[name]
    for name in set(vars(agents)) - attributes:
        if f"agents.{name}" not in sys.modules:
            delattr(agents, name)


@pytest.mark.parametrize(
    "ending",
    [
        "graph = builder",
        "def graph(): return builder.compile()",
        "def graph(config): return builder if 'configurable' in config else None",
        "async def graph(): return builder.compile()",
    ],
)
def test_builders_and_factories_load(project, ending):
    assert project("./shop.py:graph", {"shop.py": source(after=ending)}) == "hello"


@pytest.mark.parametrize("parameters", ["model, tools", "config, tools"])
def test_a_factory_that_needs_more_than_a_config_is_told_so(project, parameters):
    with pytest.raises(LoadError, match=r"tools\. A factory is given a config, a runtime,"):
        project("./shop.py:graph", {"shop.py": source(after=f"def graph({parameters}): pass")})


def test_an_error_on_import_names_its_line(project, tmp_path, settings, db):
    graphs = json.dumps({"graphs": {"it": "./shop.py:graph"}})
    keys = "import os\nKEY = os.environ['SHOP_KEY']"
    project.write({"langgraph.json": graphs, "shop.py": "import keys", "keys.py": keys})
    settings.HITL_AGENTS = tmp_path / "langgraph.json"

    with pytest.raises(LoadError, match=r"KeyError: 'SHOP_KEY' \(keys.py, line 2\)$"):
        load_agent("it")


WORDS = "WORD = 'mine'"


def importing(line):
    return source("WORD", before=line)


@pytest.mark.parametrize(
    ("target", "files"),
    [
        (
            "./bot/g.py:graph",
            {"bot/g.py": importing("from words import WORD"), "bot/words.py": WORDS},
        ),
        (
            "./src/bot/g.py:graph",
            {
                "src/bot/__init__.py": "",
                "src/bot/g.py": importing("from .words import WORD"),
                "src/bot/words.py": WORDS,
            },
        ),
        (
            "bot.g:graph",
            {"bot/g.py": importing("from bot.words import WORD"), "bot/words.py": WORDS},
        ),
        ("./json.py:graph", {"json.py": importing(WORDS)}),
        (
            "./agents/shop.py:graph",
            {
                "agents/__init__.py": "from .words import WORD",
                "agents/shop.py": importing("from agents import WORD"),
                "agents/words.py": WORDS,
            },
        ),
        (
            "agents.shop:graph",
            {
                "agents/shop.py": importing("from agents.words import WORD"),
                "agents/words.py": WORDS,
            },
        ),
        ("./agents/__init__.py:graph", {"agents/__init__.py": importing(WORDS)}),
        ("./agents.py:graph", {"agents.py": importing(WORDS)}),
        ("./main.py:graph", {"main.py": importing("from agents import WORD"), "agents.py": WORDS}),
    ],
    ids=[
        "siblings",
        "src layout",
        "a module's name",
        "named like a library",
        "agents package",
        "agents folder",
        "agents/__init__.py",
        "agents.py",
        "beside agents.py",
    ],
)
def test_a_project_imports_its_own_modules(project, target, files):
    assert project(target, files) == "mine"


@pytest.mark.parametrize(
    ("file", "module"),
    [("agents/runtime.py", "agents.runtime"), ("approvals.py", "approvals")],
)
def test_a_true_clash_says_what_to_rename(project, tmp_path, file, module):
    with pytest.raises(LoadError) as error:
        project("./main.py:graph", {"main.py": source(), file: ""})

    assert str(error.value) == f"HITL Review has its own module {module}. Rename {tmp_path / file}."


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("./shop.py", "as file.py:object"),
        ("./missing.py:graph", "There is no file"),
        ("./shop.py:grpah", "nothing named 'grpah'"),
        ("./shop.py:START", "is a str, not a LangGraph graph"),
    ],
)
def test_a_wrong_target_is_named(project, target, message):
    with pytest.raises(LoadError, match=message):
        project(target, {"shop.py": source()})


@pytest.mark.parametrize(
    "text",
    [
        "SHOP_NAME=Café Nord\n",
        "\ufeffSHOP_NAME=Café Nord\r\n",
        '\n# Ours\n  export SHOP_NAME = "Café Nord"  # a note\n',
        "PLACE=Nord\nSHOP_NAME='Café ${PLACE}'",
    ],
)
def test_the_env_file_is_read_as_people_write_it(project, text):
    files = {"shop.py": source("os.environ['SHOP_NAME']", "import os"), ".env": text}

    assert project("./shop.py:graph", files, env=".env") == "Café Nord"


def test_variables_that_are_already_set_win(project):
    os.environ["SHOP_NAME"] = "Set"
    files = {"shop.py": source("os.environ['SHOP_NAME']", "import os")}

    assert project("./shop.py:graph", files, env={"SHOP_NAME": "Listed"}) == "Set"


@pytest.mark.parametrize(
    ("init", "first"),
    [(True, "import agents.shop"), (True, "import hitl_site.sdk"), (False, "import agents.shop")],
)
def test_a_project_with_an_agents_package_can_test_itself(project, tmp_path, init, first):
    tool = "from hitl_site.sdk import guarded\n@guarded\ndef pay(): return 'paid'"
    project.write({"agents/shop.py": tool})
    if init:
        project.write({"agents/__init__.py": "from .shop import pay"})
    test = f"""{first}
from agents{"" if init else ".shop"} import pay
from hitl_site.sdk import simulated_reviewer
with simulated_reviewer():
    print(pay())
"""

    done = subprocess.run(
        [sys.executable, "-c", test], cwd=tmp_path, capture_output=True, text=True
    )

    assert (done.stdout, done.stderr) == ("paid\n", "")
