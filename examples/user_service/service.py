#!/usr/bin/python3
"""Serves GET, PUT and DELETE of /users/NAME, GET /stats and POST /rebuild on loopback."""

import argparse
import json
import logging
import sqlite3
import threading
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import redis

from users import Users

MAX_PROFILE_BYTES = 65536
# One rebuild at a time.
maintenance = threading.Lock()


def respond(users: Users, method: str, path: str, body: str) -> tuple[HTTPStatus, str]:
    if (method, path) == ("GET", "/stats"):
        return HTTPStatus.OK, json.dumps({"source_lookups": users.source_lookups, **users.stats()})
    if (method, path) == ("POST", "/rebuild"):
        with maintenance:
            users.rebuild()
        return HTTPStatus.OK, f"version {users.stats()['version']}"
    if method == "POST" or not path.startswith("/users/"):
        return HTTPStatus.NOT_FOUND, __doc__
    name = unquote(path.removeprefix("/users/"))
    if method == "PUT":
        users.put(name, body)
        return HTTPStatus.OK, "stored"
    if method == "DELETE" and users.delete(name):
        return HTTPStatus.OK, "deleted"
    if method == "GET" and (profile := users.get(name)) is not None:
        return HTTPStatus.OK, profile
    return HTTPStatus.NOT_FOUND, "no such user"


class Handler(BaseHTTPRequestHandler):
    users: Users

    def answer(self) -> None:
        length = self.headers.get("Content-Length", "0")
        if not length.isdecimal() or int(length) > MAX_PROFILE_BYTES:
            return self.send_error(HTTPStatus.BAD_REQUEST, "A profile has at most 64 KiB")
        body = self.rfile.read(int(length)).decode(errors="replace")
        try:
            status, text = respond(self.users, self.command, self.path, body)
        except redis.RedisError as error:
            status, text = HTTPStatus.SERVICE_UNAVAILABLE, str(error)
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.end_headers()
        self.wfile.write(f"{text}\n".encode())

    do_GET = do_PUT = do_DELETE = do_POST = answer


def maintain_forever(users: Users) -> None:
    while True:
        try:
            with maintenance:
                users.maintain()
        except (redis.RedisError, sqlite3.OperationalError) as error:
            logging.warning("The filter cannot be maintained just now: %s", error)
        time.sleep(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", default="users.sqlite")
    parser.add_argument("--port", type=int, default=8080)
    parser.add_argument("--winnow-port", type=int, default=6379)
    options = parser.parse_args()
    Handler.users = Users(options.database, options.winnow_port)
    threading.Thread(target=maintain_forever, args=[Handler.users], daemon=True).start()
    ThreadingHTTPServer(("127.0.0.1", options.port), Handler).serve_forever()


if __name__ == "__main__":
    main()
