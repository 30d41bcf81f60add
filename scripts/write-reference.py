#!/usr/bin/python3
"""Prints docs/commands.md, from a running server's COMMAND DOCS.

Usage: scripts/write-reference.py PORT > docs/commands.md
"""

import json
import subprocess
import sys
from typing import Any

Node = dict[str, Any]

TITLES = {
    "bloom": "Bloom filters",
    "cuckoo": "Cuckoo filters",
    "counting": "Counting Bloom filters",
    "range": "Range filters",
    "filter": "A filter's life",
    "cms": "Count-Min sketches",
    "hyperloglog": "HyperLogLogs",
    "topk": "Top-K lists",
    "tdigest": "t-digests",
    "sorted-set": "Sorted sets",
    "vmap": "Versioned maps",
    "trie": "Tries",
    "generic": "Keys",
    "string": "Strings",
    "transactions": "Transactions",
    "pubsub": "Channels",
    "connection": "Connection",
    "server": "Server",
    "cluster": "Cluster",
}


def syntax(node: Node) -> str:
    parts = [syntax(child) for child in node.get("arguments", [])]
    flags = node.get("flags", [])
    if node["type"] == "oneof":
        text = " \\| ".join(parts)
        text = text if "optional" in flags else f"<{text}>"
    elif node["type"] == "block":
        text = " ".join(parts)
    else:
        text = "" if node["type"] == "pure-token" else node["name"]
    if "multiple" in flags:
        text = f"{text} [{text} ...]"
    text = f"{node.get('token', '')} {text}".strip()
    return f"[{text}]" if "optional" in flags else text


def rows(name: str, command: Node) -> list[str]:
    if "subcommands" in command:
        return [row for pair in command["subcommands"].items() for row in rows(*pair)]
    words = [name.upper().replace("|", " "), *map(syntax, command.get("arguments", []))]
    return [f"| `{' '.join(words)}` | {command['summary']} |"]


def main() -> None:
    reply = subprocess.check_output(["redis-cli", "-p", sys.argv[1], "--json", "COMMAND", "DOCS"])
    commands: dict[str, Node] = json.loads(reply)
    print("# Commands\n")
    print("Replies and errors are those of Redis 8.8 with RedisBloom 8.8, but for the")
    print("[listed differences](compatibility.md). `scripts/write-reference.py` makes this page.")
    groups = {command["group"] for command in commands.values()}
    for group in sorted(groups, key=list(TITLES).index):
        print(f"\n## {TITLES[group]}\n\n| Command | Meaning |\n|---|---|")
        for name, command in commands.items():
            if command["group"] == group:
                print("\n".join(rows(name, command)))


if __name__ == "__main__":
    main()
