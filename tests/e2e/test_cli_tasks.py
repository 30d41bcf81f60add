"""winnow-cli's load, check, rebuild, export and import."""

import gzip
import os
import signal
import subprocess

import pytest

from harness import BIN, cli, wait_until

ITEMS = ["ada", "gräce hopper", 'a,"b"', "back\\slash", *(f"user:{i}" for i in range(30_000))]
LINES = "".join(item + "\n" for item in ITEMS).encode()
TABLE = "id,Name\n" + "".join('%d,"%s"\n' % (i, x.replace('"', '""')) for i, x in enumerate(ITEMS))
BOM = b"\xef\xbb\xbf"
SAVED = {
    "clean": (LINES, []),
    "windows": (BOM + LINES.replace(b"\n", b"\r\n")[:-2], []),
    "old-mac": (LINES.replace(b"\n", b"\r"), []),
    "joined": (LINES.replace(b"\nuser:7\n", b"\n\n \t\n" + BOM + b"user:7\n"), []),
    "padded": (LINES.replace(b"\n", " \u00a0\n\t".encode()), ["--trim"]),
    "table": (TABLE.encode(), ["--column", "name"]),
    "excel": (BOM + b"sep=;\r\n;\r\n" + TABLE.replace(',"', ';"').replace('a;"', 'a,"').replace(
        "d,N", "d;N").replace("\n", "\r\n").encode() + b";\r\n", ["--column", "Name"]),
    "numbered": (TABLE.partition("\n")[2].encode()[:-1], ["--column", 2]),
    "joined-tables": (b'ada\n' + BOM + 'gräce hopper\n"a,""b"""'.encode()
                      + LINES.partition(b'"b"')[2], ["--column", 1])}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_gives_the_same_items_however_it_was_saved(server, client, tmp_path, form):
    content, flags = SAVED[form]
    (tmp_path / "items").write_bytes(content)
    cli(server, "load", "f", tmp_path / "items", "--error", 1e-9, "--complete", *flags)
    stats = client.stats("f")
    assert (stats["items"], stats["layers"], stats["state"]) == (len(ITEMS), 1, b"complete")
    assert stats["capacity"] < 1.5 * len(ITEMS) and all(client("FILTER.CHECK", "f", *ITEMS))
    assert cli(server, "check", "f", "-", *flags, input=content).stdout == LINES


@pytest.mark.parametrize("content, flags, cause", [
    ("a\nb\n".encode("utf-16"), [], "UTF-16"), ("a\nb\n".encode("utf-16-le"), [], "UTF-16"),
    (gzip.compress(b"a\n", mtime=0), [], "gzip"),
    ("a\r\n\r\ngräce\r\n".encode("cp1252"), [], 'line 3, "gr\\xe4ce", is no UTF-8'),
    (b"a\nb \n", [], "line 2, \"b \", has spaces"), (b"x" * 3_000_000, [], "longer than 1 MiB"),
    (b"id;name\n1;a\n", ["--column", 1], "give its --delimiter"),
    (b"id,name\n1,a\n", ["--column", "mail"], 'its first row is "id", "name"'),
    (b"Report\nid,name\n", ["--column", 1], "row 2 has 2 fields"),
    (b'id\n"open\n', ["--column", "id"], "stray quote"), (b"\r\n", [], "has no items"),
    ("gra\u0308ce".encode(), [], "NFC"), (b'"a"\n', [], "is quoted"),
    (b"a;1,5\n", ["--column", 1], "--delimiter"), ("a\u200b".encode(), [], "has spaces"),
    (b"name,id\r\nada,1\r\n", [], "give --column"), (b"a\t1\nb\t2\n", [], "give --column"),
    (b"a|1\nb|2\n", [], "give --column"), (b"a;1\n\nb;2,5\n", [], "give --column")],
    ids=range(19))
def test_what_it_cannot_read_rightly_is_refused_by_name(server, client, tmp_path, content, flags,
                                                        cause):
    (tmp_path / "items").write_bytes(content)
    result = cli(server, "load", "f", tmp_path / "items", "--complete", *flags, status=1)
    assert cause in result.stderr.decode() and client("EXISTS", "f") == 0


def test_items_may_have_delimiters(server, client):
    for content, flags in [(b"a,1\nb\n", []), (b"a,1\n", []), (b"a,1\nb,2\n", ["--verbatim"])]:
        cli(server, "load", "f", "-", *flags, input=content)
    assert client("BF.MEXISTS", "f", "a,1", "b,2", "a") == [1, 1, 0]


def test_a_first_rebuild_has_the_room_of_a_load(server, client):
    cli(server, "rebuild", "f", "--settle", 0, "--exec", "seq 5000")
    assert client.stats("f")["layers"] == 1


def test_an_export_overwrites_no_other_file(server, client, tmp_path):
    client("SET", "k", "v")
    (tmp_path / "ids").write_bytes(LINES)
    assert b"is no export" in cli(server, "export", "k", tmp_path / "ids", status=1).stderr
    assert (tmp_path / "ids").read_bytes() == LINES
    for _ in range(2):
        cli(server, "export", "k", tmp_path / "export")


@pytest.mark.parametrize("kind", ["bloom", "cuckoo", "counting", "range"])
def test_each_type_loads_checks_and_reports_being_full(server, client, kind):
    cli(server, "load", "f", "-", "--type", kind, "--error", 1e-6, input=b"1\n2\n")
    assert client.stats("f")["type"] == kind.encode()
    assert cli(server, "check", "f", "-", "--absent", input=b"2\n99999\n").stdout == b"99999\n"
    assert b"exists" in cli(server, "load", "f", "-", "--error", 0.1, status=1).stderr
    client("FILTER.COMMIT", "f", client("FILTER.BEGIN", "f", "WATERMARK", 0, "CAPACITY", 9,
                                        "NONSCALING"))
    client("FILTER.DEGRADE", "f")
    many = b"".join(b"%d\n" % i for i in range(9000))
    assert b"is full" in cli(server, "load", "f", "-", "--complete", input=many, status=1).stderr
    assert client.stats("f")["state"] == b"degraded"
    assert b"no filter" in cli(server, "check", "missing", "-", status=1).stderr


@pytest.fixture
def old(client):
    client("BF.RESERVE", "f", 1e-6, 100), client("BF.MADD", "f", "a", "b", "gone")
    client("FILTER.COMPLETE", "f")


def in_background(server, *words, **options):
    return subprocess.Popen([BIN / "winnow-cli", "-p", str(server.port), *map(str, words)],
                            stderr=subprocess.PIPE, **options)


def test_a_rebuild_exports_only_after_its_begin_and_the_wait(server, client, old):
    stats = f"{BIN}/winnow-cli -p {server.port} STATS f"
    export = f"{stats} | grep -xA1 rebuild_seconds | awk 'NR == 2 && $1 >= 0.3 {{print \"a\"}}'"
    cli(server, "rebuild", "f", "--exec", export, "--settle", 0.3, "--type", "cuckoo")
    assert client("FILTER.CHECK", "f", "a", "gone") == [1, 0]
    assert client.stats("f")["type"] == b"cuckoo"


@pytest.mark.parametrize("words, piped, cause", [
    (["--exec", "echo a; exit 3"], b"", "exited with 3"), (["--exec", "true"], b"", "--whole"),
    (["--exec", "(echo a; kill -9 $BASHPID) | cat"], b"", "exited with 137"),
    (["--exec", "yes 'a '"], b"", "has spaces"), (["-"], b"a\n", "cut short"),
    (["-"], LINES[:8192], "ends within a line"), (["--exec", "false; echo a"], b"", "with 1"),
    ([__file__], b"", "--unchanged"), ([], b"", "either a file or --exec")], ids=range(9))
def test_a_doubtful_input_is_never_committed(server, client, old, words, piped, cause):
    result = cli(server, "rebuild", "f", "--settle", 0, *words, input=piped, status=1)
    stats = client.stats("f")
    assert cause in result.stderr.decode()
    assert stats["version"] == 1 and "rebuild_state" not in stats


def test_a_load_is_complete_only_if_its_command_succeeds(server, client, tmp_path):
    for size, status, state in [(20_000, 1, b"open"), (None, 0, b"complete")]:
        (tmp_path / "items.gz").write_bytes(gzip.compress(LINES)[:size])
        cli(server, "load", "f", "--exec", f"gzip -dc {tmp_path}/items.gz", "--complete",
            status=status)
        assert client.stats("f")["state"] == state


@pytest.mark.parametrize("words", [["-", "--settle", 100], ["--exec", "sleep 100", "--settle", 0]])
def test_a_signal_aborts_a_rebuild(server, client, old, words):
    with in_background(server, "rebuild", "f", "--whole", *words, stdin=subprocess.PIPE) as rebuild:
        wait_until(lambda: float(client.stats("f").get("rebuild_seconds", 0)) > 0.5)
        rebuild.send_signal(signal.SIGTERM)
        assert b"interrupted" in rebuild.communicate(b"a\n", timeout=60)[1]
    assert client.stats("f")["version"] == 1 and "rebuild_state" not in client.stats("f")


@pytest.mark.parametrize("pipe", ["-", "/dev/stdin"])
def test_a_pipe_that_was_filled_too_early_is_refused_if_rows_are_added(server, client, old, pipe):
    with in_background(server, "rebuild", "f", pipe, "--settle", 1,
                       stdin=subprocess.PIPE) as rebuild:
        rebuild.stdin.write(b"a\nb\nc\nd\n"), rebuild.stdin.close()
        while rebuild.poll() is None:
            client("BF.ADD", "f", "new")
        assert b"older than the rebuild" in rebuild.stderr.read()


def test_a_rebuild_takes_a_named_pipe_or_an_unchanged_file(server, client, old, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with in_background(server, "rebuild", "f", tmp_path / "pipe", "--settle", 0) as rebuild:
        with open(tmp_path / "pipe", "wb") as pipe:
            assert "rebuild_state" in client.stats("f")
            pipe.write(b"a\nb\nc\n")
        assert rebuild.wait(60) == 0
    (tmp_path / "items").write_bytes(LINES)
    cli(server, "rebuild", "f", tmp_path / "items", "--unchanged")
    assert (client.stats("f")["version"], client.stats("f")["layers"]) == (3, 1)
    assert all(client("FILTER.CHECK", "f", *ITEMS))


@pytest.mark.parametrize("flags", [[], ["--max-dump-bytes", 1]], ids=["dump", "chunks"])
@pytest.mark.parametrize("commands", ["BF.RESERVE k 0.01 2000000, BF.ADD k a", "ZADD k 1 a",
                                      "CF.RESERVE k 2000000, CF.ADD k a", "SET k v"])
def test_an_export_imports_whole_or_not_at_all(server, client, tmp_path, commands, flags):
    for command in commands.split(", "):
        client(*command.split())
    path = tmp_path / "k.winnow"
    cli(server, "export", "k", path, *flags)
    cli(server, "import", "copy", path, *flags)
    whole = path.read_bytes()
    assert client("DUMP", "copy") == client("DUMP", "k") == whole and client("TTL", "copy") == -1
    assert b"--replace" in cli(server, "import", "copy", path, *flags, status=1).stderr
    header_end = 20 + int.from_bytes(whole[4:12], "little")
    for wrong in [whole[:-1], whole[:header_end], whole[:-9] + b"?" + whole[-8:], b"text", b""]:
        path.write_bytes(wrong)
        cli(server, "import", "copy", path, "--replace", *flags, status=1)
    assert client("DUMP", "copy") == whole and client("DBSIZE") == 2
    cli(server, "export", "missing", path, status=1)
    assert [x.name for x in tmp_path.glob("k.*")] == ["k.winnow"]
