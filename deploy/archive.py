"""Packs the built programs with the libraries that they load, to run from any folder."""

import argparse
import json
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = (ROOT / ".env" / "build").resolve()
HOME = b"/opt/ridgeline"

# CMake's components, by archive.
ARCHIVES = {
    "ridgeline": ["coordinator", "agent", "engine-host", "runner-torch", "runner-ggml"],
    "ridgeline-coordinator": ["coordinator"],
    "ridgeline-agent-vulkan": ["agent", "engine-host", "runner-ggml"],
}
# Packages that are compiled into a program, and so have no library to find them by.
BUILT_IN = ["cli11", "libboost-headers", "nlohmann_json", "plotly"]


def libraries_of(programs: list[Path]) -> set[str]:
    """Their names in the environment's lib folder. The C library stays the system's."""
    listing = subprocess.check_output(["ldd", *programs], text=True)
    found = [Path(path) for path in re.findall(r"=> (.*) \(0x", listing)]
    names = {path.name for path in found if path.resolve().is_relative_to(ENVIRONMENT)}
    if any(name.startswith("libmkl_") for name in names):  # It picks its kernels at run time.
        kernels = re.compile(r"libmkl_(vml_)?(def|mc3|cmpt|avx\w*)\.so\.\d+")
        names |= set(filter(kernels.fullmatch, (f.name for f in (ENVIRONMENT / "lib").iterdir())))
    return names


def forget_environment(file: Path) -> None:
    """Libraries look for settings under their prefix, which elsewhere may be anyone's folder."""
    old = bytes(ENVIRONMENT)
    content = file.read_bytes()
    if old in content:
        strings = re.compile(re.escape(old) + b"[^\0]*")
        file.write_bytes(
            strings.sub(lambda s: s[0].replace(old, HOME).ljust(len(s[0]), b"\0"), content)
        )


def copy_libraries(names: set[str], folder: Path) -> set[Path]:
    """Returns the files that were copied. One with several names stays one, to be loaded once."""
    folder.mkdir()
    originals = {name: (ENVIRONMENT / "lib" / name).resolve() for name in names}
    for original in set(originals.values()):
        forget_environment(Path(shutil.copy(original, folder)))
    for name, original in originals.items():
        if name != original.name:
            (folder / name).symlink_to(original.name)
    return set(originals.values())


def write_notices(libraries: set[Path], folder: Path) -> None:
    files = {str(library.relative_to(ENVIRONMENT)) for library in libraries}
    folder.mkdir()
    lines = []
    for record in sorted((ENVIRONMENT / "conda-meta").glob("*.json")):
        package = json.loads(record.read_text())
        if package["name"] not in BUILT_IN and files.isdisjoint(package["files"]):
            continue
        lines.append(f"{package['name']} {package['version']}: {package['license']}\n")
        unpacked = Path(package["extracted_package_dir"])
        if not unpacked.exists():
            raise SystemExit(
                f"error: the licence of {package['name']} went with {unpacked}; "
                "remove .env/build, so that the packages are fetched again"
            )
        if (unpacked / "info" / "licenses").exists():
            shutil.copytree(unpacked / "info" / "licenses", folder / package["name"])
    (folder / "INDEX.txt").write_text("".join(lines))


def owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    mode = 0o755 if member.mode & 0o100 else 0o644
    return member.replace(uid=0, gid=0, uname="root", gname="root", mode=mode, deep=False)


def install(components: list[str], stage: Path) -> set[Path]:
    """Puts these programs and their libraries under `stage`. Returns the libraries' originals."""
    for component in ["shared", *components]:
        command = ["cmake", "--install", str(ROOT / "build"), "--prefix", str(stage)]
        subprocess.check_output([*command, "--component", component])
    programs = [stage / "bin" / program for program in components]
    libraries = copy_libraries(libraries_of(programs), stage / "lib")
    for program in programs:
        # As an RPATH, it holds for the libraries' own libraries too.
        relocate = ["patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib"]
        subprocess.check_call([*relocate, program])
    return libraries


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", choices=ARCHIVES, default="ridgeline")
    name = parser.parse_args().name
    build = ROOT / "build"
    with tempfile.TemporaryDirectory(dir=build) as folder:
        stage = Path(folder) / "ridgeline"
        libraries = install(ARCHIVES[name], stage)
        write_notices(libraries, stage / "share" / "doc" / "ridgeline" / "licenses")
        first = stage / "bin" / ARCHIVES[name][0]
        version = subprocess.check_output([first, "--version"], text=True).split()[1]

        archive = build / "packages" / f"{name}-{version}-linux-x86_64.tar.gz"
        with tarfile.open(Path(folder) / archive.name, "w:gz", compresslevel=2) as tar:
            tar.add(stage, stage.name, filter=owned_by_root)
        archive.parent.mkdir(exist_ok=True)
        (Path(folder) / archive.name).rename(archive)
    print(archive)


if __name__ == "__main__":
    main()
