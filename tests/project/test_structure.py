import re
import subprocess

import pytest

from harness import BIN, ROOT
from reference import pages

# A folder may include those before it.
LAYERS = ["winnow", "base", "structures", "resp", "keyspace", "settings", "persistence",
          "replication", "cluster", "command", "types", "metrics", "net", "link", "server", "cli",
          "bench"]


def includes():
    for path in [*(ROOT / "src").rglob("*"), *(ROOT / "include").rglob("*")]:
        if path.suffix in (".h", ".cpp"):
            for included in re.findall(r'#include [<"](.+)[>"]', path.read_text()):
                yield path.relative_to(ROOT), included


def test_includes_point_one_way():
    own = [(path, name) for path, name in includes() if name.split("/")[0] in LAYERS]
    assert len(own) > 100
    for path, name in own:
        assert LAYERS.index(name.split("/")[0]) <= LAYERS.index(path.parts[1]), (path, name)


def test_only_structures_and_types_name_a_concrete_type():
    for_all = r"filter|hash|member\.|prefetch|result|simd"
    for path, name in includes():
        if re.match(rf"structures/|types/.*/|winnow/(?!{for_all})", name):
            assert path.parts[1] in ("winnow", "structures", "types", "bench"), (path, name)


def test_only_the_network_folders_touch_sockets():
    for path, name in includes():
        if re.match(r"boost/(beast|asio/(ip|local|generic))", name):
            assert path.parts[1] in ("net", "link", "server", "bench"), (path, name)


@pytest.mark.release_only
def test_the_command_reference_is_current_and_its_examples_give_their_replies(tmp_path):
    made = dict(pages(tmp_path))
    assert set(made) == {ROOT / "docs/commands.md", *ROOT.glob("docs/commands/*")}
    for path, text in made.items():
        assert path.read_text() == text


def test_the_plot_shows_the_ratios_of_the_readme():
    made = subprocess.check_output([ROOT / "scripts/plot-ratios.py"])
    assert made == (ROOT / "docs/ratios.svg").read_bytes()


def test_the_docs_list_every_setting_and_every_figure_of_stats(client):
    usage = subprocess.check_output([BIN / "winnow-server", "--help"], text=True)
    settings = set(re.findall(r"^  --([a-z-]+)", usage, re.MULTILINE))
    settings -= {"version", "check", "repair"}
    rows = re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs/configuration.md").read_text(), re.M)
    assert settings == set(rows)
    made = ["BF.ADD a x", "BF.RESERVE b 0.1 9 WINDOW 9", "CF.ADD c x", "CBF.ADD d x", "RF.ADD e 1",
            "RF.RESERVE f 0.1 9 PREFIXLEN 9", "CMS.INITBYDIM g 9 9", "PFADD h", "TOPK.RESERVE i 9",
            "TDIGEST.CREATE j", "ZADD k 1 x", "VMAP.PUT l x y", "TRIE.SET m x y"]
    for command in made:
        client(*command.split())
    figures = {name for key in "abcdefghijklm" for name in client.stats(key)}
    page = (ROOT / "docs/monitoring.md").read_text()
    assert [name for name in figures if f"`{name}`" not in page] == []


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("proto/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
