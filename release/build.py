#!/usr/bin/env python3
"""Builds the release files into target/dist: archives, npm packages, wheels and their checksums.

Needs npm, the packages of release/requirements.txt, and `rustup target add` for each target.
"""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
MANIFEST = tomllib.loads((ROOT / "Cargo.toml").read_text())
NAME, VERSION, SUMMARY = (str(MANIFEST["package"][key]) for key in ("name", "version", "description"))
LICENSE = MANIFEST["workspace"]["package"]["license"]
OLDEST_MACOS = "11.0"


class Platform(NamedTuple):
    """As npm and as pip name it."""

    os: str
    cpu: str
    wheel_tags: str

    @property
    def package(self) -> str:
        return f"{NAME}-{self.os}-{self.cpu}"


# Static on Linux, as spawning in a folder needs glibc 2.29 and many servers have an older one.
PLATFORMS = {
    "x86_64-unknown-linux-musl": Platform("linux", "x64", "manylinux_2_17_x86_64 musllinux_1_1_x86_64"),
    "aarch64-unknown-linux-musl": Platform("linux", "arm64", "manylinux_2_17_aarch64 musllinux_1_1_aarch64"),
    "x86_64-apple-darwin": Platform("darwin", "x64", "macosx_11_0_x86_64"),
    "aarch64-apple-darwin": Platform("darwin", "arm64", "macosx_11_0_arm64"),
}


def output_of(*argv: str | Path) -> str:
    return subprocess.check_output(argv, cwd=ROOT, text=True)


def compile_for(target: str) -> Path:
    # Panic messages hold the paths of source files, and the builder's must not be shipped.
    cargo_home = os.environ.get("CARGO_HOME", Path.home() / ".cargo")
    flags = [f"--remap-path-prefix={cargo_home}=/cargo"]
    env = os.environ | {"CARGO_ENCODED_RUSTFLAGS": "\x1f".join(flags), "MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS}
    command = ["cargo", "zigbuild", "--locked", "--release", "--target", target, "--target-dir", "target"]
    subprocess.run(command, cwd=ROOT, env=env, check=True)
    return ROOT / "target" / target / "release" / NAME


def notices(target: str) -> str:
    """The licences of the crates in the binary, with each text once."""
    tree = output_of("cargo", "tree", "--locked", "--target", target, "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    metadata = json.loads(output_of("cargo", "metadata", "--locked", "--format-version=1", "--filter-platform", target))
    crates: dict[str, list[str]] = defaultdict(list)
    for crate in metadata["packages"]:
        if crate["name"] != NAME and (crate["name"], f"v{crate['version']}") in linked:
            files = sorted(path for path in Path(crate["manifest_path"]).parent.glob("LICEN*") if path.is_file())
            for text in [file.read_text(errors="replace") for file in files] or [crate["license"]]:
                crates[text].append(f"{crate['name']} {crate['version']}")
    return "\n\n".join(f"==== {', '.join(names)}\n\n{text}" for text, names in crates.items())


def fill(folder: Path, files: dict[str, Path | str]) -> Path:
    """Each from the file or the text that is given."""
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(source, Path):
            shutil.copy(source, folder / name)
        else:
            (folder / name).write_text(source)
    return folder


def pack_archive(target: str, binary: Path, papers: dict[str, Path | str], work: Path, out: Path) -> None:
    stem = f"{NAME}-{VERSION}-{target}"
    folder = fill(work / stem, papers | {NAME: binary, "README.md": ROOT / "README.md"})
    with tarfile.open(out / f"{stem}.tar.gz", "w:gz") as archive:
        archive.add(folder, stem, filter=lambda entry: entry.replace(uid=0, gid=0, uname="", gname="", deep=False))


def pack_npm(name: str, fields: dict[str, object], files: dict[str, Path | str], work: Path, out: Path) -> None:
    package = {"name": name, "version": VERSION, "description": SUMMARY, "license": LICENSE} | fields
    folder = fill(work / name, files | {"package.json": json.dumps(package, indent=2)})
    output_of("npm", "pack", "--silent", "--pack-destination", out, folder)


def pack_wheel(platform: Platform, binary: Path, papers: dict[str, Path | str], work: Path, out: Path) -> None:
    stem = f"{NAME.replace('-', '_')}-{VERSION}"
    tags = "".join(f"Tag: py3-none-{tag}\n" for tag in platform.wheel_tags.split())
    about: dict[str, Path | str] = {
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: {NAME}\nRoot-Is-Purelib: false\n{tags}",
        "METADATA": f"Metadata-Version: 2.1\nName: {NAME}\nVersion: {VERSION}\nSummary: {SUMMARY}\nLicense: {LICENSE}\n"
        f"Description-Content-Type: text/markdown\n\n{(ROOT / 'README.md').read_text()}",
    }
    folder = fill(work / f"{platform.package}-wheel", {f"{stem}.data/scripts/{NAME}": binary})
    fill(folder / f"{stem}.dist-info", about | papers)
    output_of(sys.executable, "-m", "wheel", "pack", "--dest-dir", out, folder)


def pack_launcher(work: Path, out: Path) -> None:
    fields: dict[str, object] = {
        "mcpName": json.loads((ROOT / "server.json").read_text())["name"],
        "bin": {NAME: "launcher.js"},
        "engines": {"node": ">=18"},
        "optionalDependencies": {platform.package: VERSION for platform in PLATFORMS.values()},
    }
    paths = [ROOT / "release/launcher.js", ROOT / "README.md", ROOT / "LICENSE"]
    pack_npm(NAME, fields, {path.name: path for path in paths}, work, out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--target", action="append", choices=PLATFORMS, help="only this one; may be repeated")
    parser.add_argument("--binary", type=Path, help="pack this file for the one target, and compile nothing")
    options = parser.parse_args()
    targets: list[str] = options.target or list(PLATFORMS)
    if options.binary and len(targets) != 1:
        parser.error("--binary needs one --target")
    binaries = {target: options.binary or compile_for(target) for target in targets}

    out = ROOT / "target/dist"
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        for target, binary in binaries.items():
            platform = PLATFORMS[target]
            papers: dict[str, Path | str] = {"LICENSE": ROOT / "LICENSE", "THIRD-PARTY.txt": notices(target)}
            pack_archive(target, binary, papers, work, out)
            fields: dict[str, object] = {"os": [platform.os], "cpu": [platform.cpu], "preferUnplugged": True}
            pack_npm(platform.package, fields, papers | {f"bin/{NAME}": binary}, work, out)
            pack_wheel(platform, binary, papers, work, out)
        pack_launcher(work, out)
    sums = "".join(f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in sorted(out.iterdir()))
    (out / "SHA256SUMS").write_text(sums)
    print(sums, end="")


if __name__ == "__main__":
    main()
