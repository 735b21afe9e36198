import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]


def block(language, containing):
    found = re.findall(f"```{language}\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    return next(code for code in found if containing in code)


def test_the_example_agent_waits_and_then_refunds(desk, tmp_path, settings):
    (tmp_path / "readme_shop.py").write_text(block("python", "@guarded"))
    write_manifest = block("sh", "langgraph.json").splitlines()[0].replace("shop", "readme_shop")
    subprocess.run(write_manifest, shell=True, cwd=tmp_path, check=True)
    settings.HITL_AGENTS = tmp_path / "langgraph.json"

    run = desk.start("refunds", {"order_id": "A1", "amount": 240})

    assert desk.state(desk.decide(desk.review(run))) == {"outcome": "Refunded $240.00"}


def test_every_link_in_the_manual_leads_to_a_file():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [(p, link) for p in pages for link in re.findall(r"\]\(([^):#]+)[#)]", p.read_text())]

    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
