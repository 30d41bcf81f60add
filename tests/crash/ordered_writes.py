"""One writer's sorted sets, versioned map and trie for kill_rounds.py.

The trie and the sharded set are shared, and so large that a snapshot saves each in many pieces. A
writer's entries are spread all over them.
"""

from harness import encode

SHARED_SET, SHARED_TRIE = "shared set", "shared trie"
BALLAST = 60_000
OWN = 40
FAR = 9_000_000_000_000
MAX_ROWS = 300


def add_ballast(client, tag=""):
    members = (word for i in range(BALLAST) for word in (i, f"ballast {i}"))
    client("ZRESERVE", tag + SHARED_SET, "SHARDS", 4)
    client("ZADD", tag + SHARED_SET, *members)
    client.send(b"".join(encode("TRIE.SET", tag + SHARED_TRIE, i, "v") for i in range(BALLAST)))
    assert [client.read() for _ in range(BALLAST)] == [1] * BALLAST


class OrderedWrites:
    def __init__(self, number, random):
        self.random = random
        self.sets = [f"{number}:z{i}" for i in range(2)]
        self.expiring, self.map = f"{number}:expiring", f"{number}:vmap"
        self.keys = {*self.sets, self.expiring, self.map, SHARED_SET, SHARED_TRIE}
        self.names = [f"{i * 1499}/{number}" for i in range(OWN)]

    def command(self, model):
        """Picks a command that will succeed, and applies it to the model."""
        write, key = self.random.choice([
            (self.sorted_set, self.random.choice(self.sets)), (self.shared_set, SHARED_SET),
            (self.deadlines, self.expiring), (self.versions, self.map), (self.trie, SHARED_TRIE)])
        model[key] = dict(model.get(key, {}))
        return write(model, key, self.random.choice(self.names), self.random.random())

    def shared_set(self, model, key, name, chance):
        if chance < 0.2:
            model[key].pop(name, None)
            return ["ZREM", key, name]
        step = self.random.randrange(BALLAST) - model[key].get(name, 0)
        model[key][name] = model[key].get(name, 0) + step
        return ["ZINCRBY", key, step, name]

    def sorted_set(self, model, key, name, chance):
        members = model[key]
        if chance < 0.1:
            for lowest in sorted(members, key=lambda member: (members[member], member))[:3]:
                del members[lowest]
            return ["ZPOPMIN", key, 3]
        if chance < 0.15:
            other = self.sets[key == self.sets[0]]
            for member, score in model.get(other, {}).items():
                members[member] = max(score, members.get(member, score))
            return ["ZUNIONSTORE", key, 2, key, other, "AGGREGATE", "MAX"]
        return self.shared_set(model, key, name, chance)

    def deadlines(self, model, key, name, chance):
        """A member that lives for a millisecond is gone by the time of any check."""
        if chance < 0.3:
            model[key].pop(name, None)
            return ["ZADDEX", key, "PX", 1, 0, name]
        if name not in model[key] or chance < 0.5:
            model[key][name] = -1
            return ["ZADD", key, 0, name]
        model[key][name] = FAR + self.random.randrange(1000)
        return ["ZPEXPIREAT", key, model[key][name], "MEMBERS", 1, name]

    def versions(self, model, key, name, chance):
        """The model maps a version to its field and value. Version 0 has the horizon."""
        rows = model[key]
        if len(rows) > MAX_ROWS:
            model[key] = {}
            return ["DEL", key]
        if chance < 0.03 and rows:
            rows[0] = max(rows)
            return ["VMAP.TRIM", key, rows[0]]
        value = None if chance < 0.3 else b"%f" % chance
        rows[max(rows, default=0) + 1] = (name.encode(), value)
        return ["VMAP.PUT", key, name, value] if value else ["VMAP.DEL", key, name]

    def trie(self, model, key, name, chance):
        value = model[key][name] = None if chance < 0.3 else b"%f" % chance
        return ["TRIE.SET", key, name, value] if value else ["TRIE.DEL", key, name]

    def read(self, client):
        def by_name(values, missing):
            return {name: int(value) for name, value in zip(self.names, values) if value != missing}

        found = {key: by_name(client("ZMSCORE", key, *self.names), None)
                 for key in [*self.sets, SHARED_SET]}
        deadlines = client("ZPEXPIRETIME", self.expiring, "MEMBERS", OWN, *self.names)
        found[self.expiring] = by_name(deadlines, -2)
        found[SHARED_TRIE] = [client("TRIE.GET", SHARED_TRIE, name) for name in self.names]
        found[self.map] = [client("VMAP.HISTORY", self.map, name) for name in self.names]
        assert all(client("ZCARD", key) == len(found[key]) for key in [*self.sets, self.expiring])
        return found

    def expected(self, model):
        rows = dict(model.get(self.map, {}))
        horizon = rows.pop(0, 0)

        def history(name):
            own = [[version, value] for version, (field, value) in rows.items() if field == name]
            old = [row for row in own if row[0] <= horizon]
            return [row for row in old[-1:] if row[1]] + own[len(old):]

        return {key: model.get(key, {}) for key in self.keys} | {
            SHARED_TRIE: [model.get(SHARED_TRIE, {}).get(name) for name in self.names],
            self.map: [history(name.encode()) for name in self.names]}


def check_ballast(client, writers):
    """All that is not a writer's must be there too."""
    own = [writer.read(client) for writer in writers]
    assert client("ZCARD", SHARED_SET) == BALLAST + sum(len(found[SHARED_SET]) for found in own)
    fields = sum(value is not None for found in own for value in found[SHARED_TRIE])
    assert client("TRIE.LEN", SHARED_TRIE) == BALLAST + fields
    assert client("VALIDATE", SHARED_SET) == client("VALIDATE", SHARED_TRIE) == b"OK"
