"""One writer's sketches for kill_rounds.py. They hold so few items that their answers are exact."""

NAMES = ["a", "b", "c", "d with a name too long to lie inside its slot"]
SHARED = "shared count-min"
# Merges double the counts, so beyond this a sketch starts again.
MAX_COUNT = 10**13
MAX_DISTINCT = 4000


class SketchWrites:
    def __init__(self, number, random):
        self.number, self.random = number, random
        self.count_mins, self.hyperloglogs, self.digests = (
            [f"{number}:{kind}{i}" for i in range(2)] for kind in ("cms", "hll", "digest"))
        self.top, self.scratch = f"{number}:top", f"{number}:expected"
        self.keys = {*self.count_mins, *self.hyperloglogs, *self.digests, self.top, SHARED}
        self.last_number = 0

    def create(self, client):
        # Each is saved in two pieces or more.
        for key in [*self.count_mins, SHARED]:
            client("CMS.INITBYDIM", key, 27_000, 5, "SHARDS", 4)
        client("TOPK.RESERVE", self.top, 2, 9000, 3, 0.9)
        for key in self.digests:
            client("TDIGEST.CREATE", key)

    def command(self, model):
        """Picks a command that will succeed, and applies it to the model."""
        write = self.random.choice([self.count_min, self.shared_count_min, self.top_k,
                                    self.hyperloglog, self.digest])
        return write(model, self.random.random() < 0.1)

    def new_numbers(self):
        first = self.last_number + 1
        self.last_number += self.random.choice([1, 7, 300])
        return range(first, self.last_number + 1)

    @staticmethod
    def counts(model, key):
        return model.get(key, [0] * len(NAMES))

    def increment(self, model, command, key):
        amounts = [self.random.choice([0, 1, 100_000]) for _ in NAMES]
        model[key] = [sum(pair) for pair in zip(self.counts(model, key), amounts)]
        return [command, key, *(word for pair in zip(NAMES, amounts) for word in pair)]

    def count_min(self, model, merges):
        one, other = self.random.sample(self.count_mins, 2)
        if not merges:
            return self.increment(model, "CMS.INCRBY", one)
        pairs = list(zip(self.counts(model, one), self.counts(model, other)))
        weights = (1, 3) if max(map(max, pairs)) < MAX_COUNT else (0, 0)
        model[one] = [a * weights[0] + b * weights[1] for a, b in pairs]
        return ["CMS.MERGE", one, 2, one, other, "WEIGHTS", *weights]

    def shared_count_min(self, model, _):
        model[SHARED] = model.get(SHARED, 0) + 50_000
        return ["CMS.INCRBY", SHARED, self.number, 50_000]

    def top_k(self, model, _):
        return self.increment(model, "TOPK.INCRBY", self.top)

    def hyperloglog(self, model, merges):
        one, other = self.random.sample(self.hyperloglogs, 2)
        held = model.pop(one, frozenset())
        if len(held) > MAX_DISTINCT:
            return ["DEL", one]
        added = model.get(other, ()) if merges else self.new_numbers()
        model[one] = held.union(added)
        return ["PFMERGE", one, other] if merges else ["PFADD", one, *added]

    def digest(self, model, merges):
        """The model is the count and the greatest sample."""
        one, other = self.random.sample(self.digests, 2)
        count, greatest = model.pop(one, (0, 0))
        if count > MAX_COUNT:
            return ["TDIGEST.RESET", one]
        added = self.new_numbers()
        more, theirs = model.get(other, (0, 0)) if merges else (len(added), added[-1])
        model[one] = (count + more, max(greatest, theirs))
        return ["TDIGEST.MERGE", one, 1, other] if merges else ["TDIGEST.ADD", one, *added]

    def holds(self, client, model):
        def registers(key):
            return (client("GET", key) or b"")[16:]

        def holds_items(key):
            client("DEL", self.scratch)
            if key in model:
                client("PFADD", self.scratch, *model[key])
            return registers(key) == registers(self.scratch)

        def summary(key):
            count = client.stats(key)["items"]
            return count, count and int(client("TDIGEST.MAX", key))

        counted = [("CMS.QUERY", key) for key in self.count_mins] + [("TOPK.COUNT", self.top)]
        return (client("CMS.QUERY", SHARED, self.number) == [model.get(SHARED, 0)]
                and all(client(ask, key, *NAMES) == self.counts(model, key)
                        and client.stats(key)["items"] == sum(self.counts(model, key))
                        for ask, key in counted)
                and all(summary(key) == model.get(key, (0, 0)) for key in self.digests)
                and all(map(holds_items, self.hyperloglogs)))
