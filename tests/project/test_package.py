"""The .deb, unpacked outside the checkout."""

import subprocess

import pytest

from harness import BIN, ROOT, cli

pytestmark = pytest.mark.full


def run(*words, **options):
    return subprocess.run([str(word) for word in words], check=True, stdout=subprocess.PIPE,
                          **options).stdout


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    run("cpack", "-B", folder, cwd=BIN.parent)
    [package] = folder.glob("winnow_*.deb")
    run("dpkg-deb", "--raw-extract", package, folder / "root")
    return folder / "root"


def test_the_image_installs_the_libraries_that_the_package_needs(root):
    [line] = [x for x in (root / "DEBIAN/control").read_text().splitlines() if "Depends:" in x]
    needed = {part.split()[0] for part in line.removeprefix("Depends:").split(",")}
    in_base = {"libc6", "libgcc-s1"}
    image = (ROOT / "docker/Dockerfile").read_text().replace("libspdlog1.10", "libspdlog1.10-fmt9")
    assert needed - in_base and needed - in_base <= set(image.split())


def test_the_programs_bring_the_compilers_runtime(root):
    for program in (root / "usr/bin").iterdir():
        for library in ["libstdc++.so.6", "libgcc_s.so.1"]:
            assert f"{library} => {root}/usr/" in run("ldd", program).decode()


def test_the_service_starts_the_packaged_server_with_a_config_that_it_takes(root, start):
    unit = (root / "lib/systemd/system/winnow.service").read_text()
    program, flag, config = unit.split("ExecStart=")[1].splitlines()[0].split()
    assert run(f"{root}{program}", "--version").startswith(b"winnow-server")
    assert (root / "DEBIAN/conffiles").read_text().split() == [config]
    assert start(flag, f"{root}{config}").client()("PING") == b"PONG"


def test_bash_completes_subcommands_and_their_options(root):
    def completions(*words):
        return run("bash", "-c", f"""source {root}/usr/share/bash-completion/completions/winnow-cli
                   COMP_WORDS=({root}/usr/bin/winnow-cli {" ".join(words)}) COMP_CWORD={len(words)}
                   _winnow; echo "${{COMPREPLY[@]}}" """).split()
    assert completions("mi") == [b"migrate"] and completions("load", "--com") == [b"--complete"]


def test_an_outside_program_links_the_library_and_answers_as_the_server(root, server, tmp_path):
    run("cmake", "-S", root / "usr/share/doc/winnow/examples/embedded", "-B", tmp_path / "build",
        "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={root}/usr")
    run("cmake", "--build", tmp_path / "build")
    held, probes = (b"".join(b"%d\n" % i for i in range(count)) for count in [3000, 30_000])
    for kind in ["bloom", "cuckoo", "counting", "range"]:
        cli(server, "load", kind, "-", "--type", kind, "--capacity", 500, "--error", 0.1,
            input=held)
        cli(server, "export", kind, tmp_path / kind)
        assert run(tmp_path / "build/ask", tmp_path / kind, input=probes) == cli(
            server, "check", kind, "-", input=probes).stdout
