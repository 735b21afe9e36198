import pytest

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
        ('{"graphs": {},\n}', "at line 2"),
        ("[]", 'needs "graphs"'),
        ('{"graphs": {"a": "a.yaml", "a": "b.yaml"}}', "appears twice"),
        ('{"graphs": {"a": "a.yaml", "a ": "b.yaml"}}', "the same name"),
        ('{"graphs": {"a": 1}}', "graphs.a needs a path"),
        ('{"graphs": {"a": "a.yaml"}, "dependencies": "."}', "takes a list of strings"),
        ('{"graphs": {"a": "a.yaml"}, "env": [".env"]}', '"env" takes'),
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
