"""A SQLite table of users behind a filter. Any number of threads and processes may share it."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

KEY = "users"
ERROR_RATE = 0.001
MIN_CAPACITY = 1000
PAGE_ROWS = 1000
# Two that backfilled at once would store each row twice.
TAKEOVER_SECONDS = 30

# AUTOINCREMENT never gives an id twice, so ids can be watermarks. `bypass` is the flag.
SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS users (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE, profile TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS bypass (id INTEGER PRIMARY KEY AUTOINCREMENT);
"""


class Users:
    def __init__(self, path: str, port: int, lease_seconds: float = 1.0) -> None:
        """All who share the table must have the same lease."""
        self.path = path
        self.lease_seconds = lease_seconds
        # A delete that was sent twice could take another user out of the filter.
        self.winnow = redis.Redis("127.0.0.1", port, socket_timeout=5, decode_responses=True,
                                  retry=Retry(NoBackoff(), 0))
        self.source_lookups = 0
        self._lease_end = 0.0
        self._flag_seen_by_all: int | None = None
        self._building: int | None = None
        with self._connect() as db:
            db.executescript(SCHEMA)

    def get(self, name: str) -> str | None:
        answer = None
        if lease_end := self._lease():
            with suppress(redis.RedisError):
                [answer] = self._call("FILTER.CHECK", name)
            if answer == 0 and time.monotonic() < lease_end:
                return None
        self.source_lookups += 1
        with self._connect() as db:
            row = db.execute("SELECT profile FROM users WHERE name = ?", [name]).fetchone()
        if row is None and answer == 1:
            with suppress(redis.RedisError):
                self._call("FILTER.REPORT", 1)
        return str(row[0]) if row else None

    def put(self, name: str, profile: str) -> None:
        """The filter first, then the source, and both within the source's transaction."""
        while True:
            with self._transaction() as db:
                updated = db.execute("UPDATE users SET profile = ? WHERE name = ?", [profile, name])
                if updated.rowcount:
                    return
                flag = self._flag(db)
                if self._try_add(name) or (flag is not None and flag == self._flag_seen_by_all):
                    db.execute("INSERT INTO users (name, profile) VALUES (?, ?)", [name, profile])
                    return
                flag = flag or db.execute("INSERT INTO bypass DEFAULT VALUES").lastrowid
            # The filter will miss this row. Once every lease has ended, no reader asks it.
            time.sleep(self.lease_seconds)
            self._flag_seen_by_all = flag

    def delete(self, name: str) -> bool:
        """The source first, then the filter. If that fails, a false positive stays."""
        version = None
        with suppress(redis.RedisError):
            version = self.stats().get("version")
        with self._transaction() as db:
            was_there = db.execute("DELETE FROM users WHERE name = ?", [name]).rowcount != 0
        if was_there and version is not None:
            with suppress(redis.RedisError):
                self._call("FILTER.DEL", version, name)
        return was_there

    def stats(self) -> dict[str, Any]:
        """Empty if the filter is missing."""
        reply = self._call("STATS") if self.winnow.exists(KEY) else []
        return reply if isinstance(reply, dict) else dict(zip(reply[::2], reply[1::2]))

    def maintain(self) -> None:
        """Brings the filter back after an outage, and rebuilds it before it is full."""
        with self._transaction() as db:
            # No row is written between the acknowledgement and the flag's removal.
            if self._flag(db) is not None:
                if self.stats():
                    self._call("FILTER.DEGRADE")
                db.execute("DELETE FROM bypass")
        stats = self.stats()
        if (stats.get("state") != "complete" or "rebuild_version" in stats
                or float(stats["reserved_fill_ratio"]) >= 0.9):
            self.rebuild()

    def rebuild(self) -> None:
        """Goes on from the watermark of its own, or of one that another has left."""
        stats = self.stats()
        version, done = stats.get("rebuild_version"), int(stats.get("rebuild_watermark", 0))
        is_anothers = version not in (None, self._building)
        if is_anothers and float(stats["rebuild_idle_seconds"]) < TAKEOVER_SECONDS:
            return
        if version is not None and stats["rebuild_state"] != "running":
            self._call("FILTER.ABORT", version)
            version = None
        if version is None:
            with self._connect() as db:
                rows, last_id = db.execute("SELECT count(*), max(id) FROM users").fetchone()
            version, done = self._call("FILTER.BEGIN", "WATERMARK", last_id or 0, "TYPE", "CUCKOO",
                                       "CAPACITY", max(2 * rows, MIN_CAPACITY),
                                       "ERROR", ERROR_RATE), 0
        self._building = version
        # The write lock waits for a writer that added to the old version alone. All later rows
        # reach the new one by themselves. The sequence is at least any id that there ever was.
        with self._transaction() as db:
            [end] = db.execute(
                "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'users'").fetchone()
        while done < end:
            with self._connect() as db:
                page = db.execute("SELECT id, name FROM users WHERE id > ? AND id <= ? "
                                  "ORDER BY id LIMIT ?", [done, end, PAGE_ROWS]).fetchall()
            done = page[-1][0] if page else end
            self._call("FILTER.BACKFILL", version, "WATERMARK", done,
                       "ITEMS", *(name for _, name in page))
        self._call("FILTER.COMMIT", version)

    def _lease(self) -> float | None:
        """Until when the filter's zeros hold. It spares most reads a look at the flag."""
        now, lease_end = time.monotonic(), self._lease_end
        if now >= lease_end:
            with self._connect() as db:
                if self._flag(db) is not None:
                    return None
            self._lease_end = lease_end = now + self.lease_seconds
        return lease_end

    def _try_add(self, name: str) -> bool:
        with suppress(redis.RedisError):
            return bool(self._call("CF.ADD", name))
        return False

    def _call(self, command: str, *arguments: str | float) -> Any:
        return self.winnow.execute_command(command, KEY, *arguments)

    @staticmethod
    def _flag(db: sqlite3.Connection) -> int | None:
        """Its number, which is new each time that it is raised."""
        flag: int | None = db.execute("SELECT max(id) FROM bypass").fetchone()[0]
        return flag

    def _connect(self) -> closing[sqlite3.Connection]:
        return closing(sqlite3.connect(self.path, timeout=60, isolation_level=None))

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """It holds SQLite's one write lock."""
        with self._connect() as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield db
