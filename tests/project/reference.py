"""Writes the command reference again, from the command table and the replies of real servers.

    PYTHONPATH=tests/support /usr/bin/python3 tests/project/reference.py

Only the examples' commands, the lines that start with "> ", are kept from the present pages. So is
a reply of "…", which stands for any that is no error.
"""

import re
import shlex
import tempfile
import textwrap
from contextlib import contextmanager
from pathlib import Path

from harness import ROOT, TIMEOUT, Server, cli, encode, wait_until
from shards import Shards, map_of

DOCS = ROOT / "docs"
TITLES = {
    "bloom": "Bloom filters", "cuckoo": "Cuckoo filters", "counting": "Counting Bloom filters",
    "range": "Range filters", "filter": "A filter's life", "cms": "Count-Min sketches",
    "hyperloglog": "HyperLogLogs", "topk": "Top-K lists", "tdigest": "t-digests",
    "sorted-set": "Sorted sets", "vmap": "Versioned maps", "trie": "Tries", "generic": "Keys",
    "string": "Strings", "transactions": "Transactions", "pubsub": "Channels",
    "connection": "Connection", "server": "Server", "cluster": "Cluster"}
INDEX = """# Commands

Replies and errors are those of Redis 8.8 with RedisBloom 8.8, but for the
[listed differences](compatibility.md).

Each example starts on a new server, in RESP2, and a test runs it. A reply of
`…` is long, or differs from run to run. `$_` stands for the last reply, or for its elements. The
cluster's examples go to a shard with the lower half of the slots. `shard-b:6379` has the others,
and `shard-c:6379` has none.

| Page | Commands |
|---|---|
"""


def shown(reply):
    marker, value = reply
    if isinstance(value, list):
        return f"[{', '.join(map(shown, value))}]"
    if value is None or marker == ":":
        return "nil" if value is None else str(value)
    text = value.decode().encode("unicode_escape").decode()
    return {"$": f'"{text}"', "-": f"(error) {text}"}.get(marker, text)


def examples_of(page):
    """Each entry's commands, and for each whether its reply varies."""
    entries = re.findall(r"^## (.+)\n((?:(?!## ).*\n)*)", page, re.MULTILINE)
    return {name: re.findall(r"^> (.+)\n(…)?", text, re.MULTILINE) for name, text in entries}


def transcript(server, example, aliases):
    lines, last = [], []
    with server.client() as client:
        for line, varies in example:
            words = [part for word in shlex.split(line)
                     for part in (last if word == "$_" else [aliases.get(word, word)])]
            client.send(encode(*words))
            lines.append(f"> {line}")
            if words[0] == "SHUTDOWN":
                assert client.is_closed() and server.process.wait(TIMEOUT) == 0
                break
            marker, value = reply = client.read_typed()
            assert marker != "-" or not varies, (line, value)
            last = [element for _, element in value] if isinstance(value, list) else [value]
            lines += [varies] if varies else textwrap.wrap(shown(reply), 100)
    return "\n".join(lines)


@contextmanager
def new_server():
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder) / "winnow.json"
        config.write_text("{}")
        server = Server(config.with_suffix(".log"), "--config", config)
        try:
            yield server
        finally:
            server.kill()


def run_alone(example):
    with new_server() as server:
        return transcript(server, example, {})


@contextmanager
def cluster(folder):
    with Shards(folder) as shards:
        first, second = shards.create(2)
        third = shards.add()
        third("CLUSTER", "JOIN")
        wait_until(lambda: third.address.encode() in first("CLUSTER", "MAP"))

        def run(example):
            wait_until(lambda: map_of(first)["move"] is None)
            return transcript(first.server, example,
                              {"shard-b:6379": second.address, "shard-c:6379": third.address})

        yield run


def entries_of(manual):
    """The name, syntax and summary of each command but those that only have subcommands."""
    found = re.findall(r"^(\S+)(.*)\n    (.*)$", manual, re.MULTILINE)
    parents = {name for name, _, _ in found if sum(row[0] == name for row in found) > 1}
    for name, rest, summary in found:
        if name not in parents or rest.strip():
            yield " ".join([name, *rest.split()[:name in parents]]), (name + rest).strip(), summary


def pages(folder):
    """Each page's path and its new text."""
    index = INDEX
    with new_server() as server:
        groups = cli(server, "help").stdout.decode().splitlines()[-1].replace("@", "").split()
        manuals = {group: cli(server, "help", f"@{group}").stdout.decode() for group in groups}
    assert set(groups) == set(TITLES)
    with cluster(folder) as run_in_cluster:
        for group, title in TITLES.items():
            path = DOCS / "commands" / f"{group}.md"
            examples = examples_of(path.read_text() if path.exists() else "")
            page, links = f"# {title}\n\n[All commands, and how to read this](../commands.md)\n", []
            for name, usage, summary in entries_of(manuals[group]):
                example = examples.get(name, [])
                assert any(f"{line} ".startswith(f"{name} ") for line, _ in example), (
                    f'{path} needs "## {name}", and under it an example that starts with "> "')
                text = (run_in_cluster if group == "cluster" else run_alone)(example)
                page += f"\n## {name}\n\n`{usage}`\n\n{summary}\n\n```\n{text}\n```\n"
                anchor = name.lower().replace(".", "").replace(" ", "-")
                links.append(f"[{name}](commands/{group}.md#{anchor})")
            index += f"| [{title}](commands/{group}.md) | {', '.join(links)} |\n"
            yield path, page
    yield DOCS / "commands.md", index


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for page_path, page_text in pages(Path(temporary)):
            page_path.write_text(page_text)
