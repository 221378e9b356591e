"""Lays out the built programs with the libraries that they load, to run from any folder."""

import json
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = (ROOT / ".env" / "build").resolve()
HOME = b"/opt/ridgeline"
CUDA_RUNNER = Path("bin/cuda/runner-torch")

# Those of the package `ridgeline`. Each is a component of CMake's.
PROGRAMS = ["coordinator", "agent", "engine-host", "probe", "runner-ggml"]
# Packages that are compiled into a program, and so have no library to find them by.
BUILT_IN = ["cli11", "libboost-headers", "nlohmann_json", "plotly"]
# What libraries load only once they run, by the start of their own names.
LOADED_LATER = {
    "libmkl_": r"libmkl_(vml_)?(def|mc3|cmpt|avx\w*)\.so\.\d+",
    "libtorch_cuda": r"libnvrtc(-builtins)?\.so\.[\d.]+|libcaffe2_nvrtc\.so",
}


def libraries_of(programs: list[Path], environment: Path) -> set[str]:
    """Their names in the environment's lib folder. The C library stays the system's."""
    listing = subprocess.check_output(["ldd", *programs], text=True)
    found = [Path(path) for path in re.findall(r"=> (.*) \(0x", listing)]
    names = {path.name for path in found if path.resolve().is_relative_to(environment)}
    every = [file.name for file in (environment / "lib").iterdir()]
    for loader, pattern in LOADED_LATER.items():
        if any(name.startswith(loader) for name in names):
            names |= {name for name in every if re.fullmatch(pattern, name)}
    return names


def forget_environment(file: Path, environment: Path) -> None:
    """Libraries look for settings under their prefix, which elsewhere may be anyone's folder."""
    old = bytes(environment)
    content = file.read_bytes()
    if old in content:
        strings = re.compile(re.escape(old) + b"[^\0]*")
        file.write_bytes(
            strings.sub(lambda s: s[0].replace(old, HOME).ljust(len(s[0]), b"\0"), content)
        )


def relocate(program: Path, folders: str) -> None:
    # As an RPATH, it holds for the libraries' own libraries too.
    subprocess.check_call(["patchelf", "--force-rpath", "--set-rpath", folders, program])


def copy_libraries(names: set[str], environment: Path, folder: Path) -> set[Path]:
    """Returns the files that were copied. One with several names stays one, to be loaded once."""
    folder.mkdir(parents=True)
    originals = {name: (environment / "lib" / name).resolve() for name in names}
    for original in set(originals.values()):
        forget_environment(Path(shutil.copy(original, folder)), environment)
    for name, original in originals.items():
        if name != original.name:
            (folder / name).symlink_to(original.name)
    return set(originals.values())


def write_notices(libraries: set[Path], stage: Path, environment: Path, part: str = "") -> None:
    files = {str(library.relative_to(environment)) for library in libraries}
    folder = stage / "share/doc/ridgeline/licenses" / part
    folder.mkdir(parents=True)
    lines = []
    for record in sorted((environment / "conda-meta").glob("*.json")):
        package = json.loads(record.read_text())
        if package["name"] not in BUILT_IN and files.isdisjoint(package["files"]):
            continue
        lines.append(f"{package['name']} {package['version']}: {package['license']}\n")
        unpacked = Path(package["extracted_package_dir"])
        if not unpacked.exists():
            raise SystemExit(
                f"error: the licence of {package['name']} went with {unpacked}; "
                f"remove {environment}, so that the packages are fetched again"
            )
        if (unpacked / "info" / "licenses").exists():
            shutil.copytree(unpacked / "info" / "licenses", folder / package["name"])
    (folder / "INDEX.txt").write_text("".join(lines))


def owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    mode = 0o755 if member.mode & 0o100 else 0o644
    return member.replace(uid=0, gid=0, uname="root", gname="root", mode=mode, deep=False)


def install_component(component: str, stage: Path) -> None:
    command = ["cmake", "--install", str(ROOT / "build"), "--prefix", str(stage), "--strip"]
    subprocess.check_output([*command, "--component", component])


def install(components: list[str], stage: Path) -> None:
    """Puts these programs under `stage`, with their libraries and those libraries' licences."""
    for component in ["shared", *components]:
        install_component(component, stage)
    programs = [stage / "bin" / program for program in components]
    libraries = copy_libraries(libraries_of(programs, ENVIRONMENT), ENVIRONMENT, stage / "lib")
    for program in programs:
        relocate(program, "$ORIGIN/../lib")
    write_notices(libraries, stage, ENVIRONMENT)


def install_torch_runner(stage: Path) -> None:
    """It has only the libraries that the package `ridgeline` lacks."""
    install_component("runner-torch", stage)
    runner = stage / "bin/runner-torch"
    names = libraries_of([runner], ENVIRONMENT)
    libraries = copy_libraries(names, ENVIRONMENT, stage / "lib")
    for name in libraries_of([ROOT / "build/bin" / program for program in PROGRAMS], ENVIRONMENT):
        original = (ENVIRONMENT / "lib" / name).resolve()
        libraries.discard(original)
        for shared in (name, original.name):
            (stage / "lib" / shared).unlink(missing_ok=True)
    relocate(runner, "$ORIGIN/../lib")
    write_notices(libraries, stage, ENVIRONMENT, "torch")


def cuda_environment() -> Path:
    return ENVIRONMENT.with_name((ROOT / "build" / CUDA_RUNNER).resolve().parents[1].name)


def install_cuda_runner(stage: Path, in_conda: bool) -> None:
    """Its libtorch needs other versions of the agent's libraries, so the two sets lie apart."""
    built, environment = (ROOT / "build" / CUDA_RUNNER).resolve(), cuda_environment()
    (stage / CUDA_RUNNER).parent.mkdir(parents=True)
    shutil.copy(built, stage / CUDA_RUNNER)
    names = libraries_of([built], environment)
    if in_conda:  # The stage is then opt/ridgeline, in an environment that has all the others.
        names = {name for name in names if name.startswith("libggml")}
    libraries = copy_libraries(names, environment, stage / "lib/cuda")
    write_notices(libraries, stage, environment, "cuda")
    beyond = ":$ORIGIN/../../../../lib" if in_conda else ""
    relocate(stage / CUDA_RUNNER, "$ORIGIN/../../lib/cuda" + beyond)
