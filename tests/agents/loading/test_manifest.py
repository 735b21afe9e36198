import json

import pytest
from django.core.checks import run_checks

from agents.loading.manifest import ManifestError, name_for_workflow, read_manifest

MANIFEST = '{"graphs": {" flow ": " .\\\\flows\\\\A.YML ",\n"shop": {"path": "shop.py:graph"}}}'


@pytest.fixture
def manifest(tmp_path, settings):
    settings.HITL_AGENTS = tmp_path / "langgraph.json"
    settings.HITL_AGENTS.write_text(MANIFEST)
    return settings.HITL_AGENTS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_manifest_saved_on_windows_tells_workflows_from_graphs(manifest, tmp_path, encoding):
    manifest.write_text(MANIFEST, encoding, newline="\r\n")

    found = {name: entry.workflow for name, entry in read_manifest(manifest).items()}

    assert found == {"flow": tmp_path / "flows" / "A.YML", "shop": None}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"graphs":\n{},}', "at line 2"),
        ("[]", 'needs "graphs"'),
        ('{"graphs": {"a": "a.yaml", "a": "b.yaml"}}', "appears twice"),
        ('{"graphs": {"a": "a.yaml", "a ": "b.yaml"}}', "the same name"),
        ('{"graphs": {"a": 1}}', "graphs.a needs a path"),
        ('{"graphs": {"a": {"url": "agents.example"}}}', "graphs.a.url: write it like"),
        ('{"graphs": {"a": {"url": 5}}}', "take text"),
        ('{"graphs": {"a": {"url": "http://u:p@a.example"}}}', "takes no password"),
        ('{"graphs": {"a": {"url": "http://a.example", "path": "a.py:a"}}}', "not path"),
        ('{"graphs": {"a": {"url": "http://a.example", "api_key": "k"}}}', "not api_key"),
        ('{"graphs": {"a": {"url": "http://a.example", "api_key_env": "k-1"}}}', "not its value"),
        ('{"graphs": {"a": "a.yaml"}, "dependencies": "."}', "takes a list of strings"),
        ('{"graphs": {"a": "a.yaml"}, "env": [".env"]}', '"env" takes'),
        ('{"graphs": {}, "store": "x"}', '"store" takes an object'),
        ('{"graphs": {"a": "a.yaml"}, "store": true}', '"store" takes an object'),
        ('{"graphs": {"a": "a.yaml"}, "store": {"ttl": 5}}', "store.ttl: It takes an object"),
        ('{"graphs": {"a": "a.yaml"}, "store": {"index": {"dims": 3}}}', "store.index.embed"),
        ('{"graphs": {"a": "a.yaml"}, "store": {"ttl": {"default_ttl": -1}}}', "default_ttl"),
    ],
)
def test_a_mistake_in_the_manifest_is_named(manifest, text, cause):
    manifest.write_text(text)

    with pytest.raises(ManifestError, match=cause):
        read_manifest(manifest)


@pytest.mark.parametrize(
    ("file", "text", "name"),
    [
        ("flows/A.YML", "name: other", "flow"),
        ("b.yaml", "name: other", "other"),
        ("b.yaml", "nodes: []", "b"),
        ("b.yaml", "name: shop", "shop (b.yaml)"),
    ],
)
def test_a_file_keeps_its_listed_name_and_never_takes_another_agents(
    manifest, tmp_path, file, text, name
):
    (tmp_path / "flows").mkdir()
    (tmp_path / file).write_text(text)

    assert name_for_workflow(tmp_path / file) == name


def messages_for(manifest, **sections):
    manifest.write_text(json.dumps({"graphs": {"a": "a.yaml"}} | sections))
    return [f"{message.msg} {message.hint}" for message in run_checks()]


@pytest.mark.parametrize(
    ("sections", "key", "what_follows"),
    [
        ({"auth": {"path": "auth.py:auth"}}, "auth", "keep nobody from a run"),
        ({"encryption": {"path": "keys.py:keys"}}, "encryption", "nothing is encrypted with your"),
        ({"checkpointer": {"ttl": {"default_ttl": 60}}}, "checkpointer", "do not expire"),
        ({"http": {"app": "web.py:app"}}, "http", "are not served"),
        ({"store": {"path": "own.py:store"}}, "store.path", "compile the graph with it"),
        ({"store": {"ttl": {"default": 5}}}, "store.ttl.default", "Check its spelling"),
        ({"graphs": {"a": {"path": "a.yaml", "sample": "Hi"}}}, "graphs.a.sample", "spelling"),
        ({"python_version": "3.12", "image_distro": "wolfi"}, "image_distro", "is installed in"),
    ],
)
def test_a_check_says_what_is_ignored_and_what_follows(manifest, sections, key, what_follows):
    (message,) = messages_for(manifest, **sections)

    assert f'"{key}"' in message
    assert what_follows in message


def test_what_is_honoured_or_empty_passes_in_silence(manifest):
    store = {"index": {"embed": "openai:small", "dims": 3}, "ttl": {"sweep_interval_minutes": 1}}

    assert messages_for(manifest, store=store, env=".env", dependencies=["."], auth=None) == []
