# shellcheck shell=bash
# Installs conda-forge environments under .env/, with no root. Source this file.
# Everything is printed to stderr, because stdout belongs to the program that a script runs.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)

# conda's compilers and scripts break under a path with a space. .env is then a link to elsewhere.
environments=$root/.env
if [[ $root == *[[:space:]]* ]]; then
  environments=${XDG_CACHE_HOME:-$HOME/.cache}
  environments+=/ridgeline/environments/$(sha256sum <<<"$root" | head -c 12)
fi

readonly micromamba_release=2.3.3-0
readonly micromamba_sha256=9496f94a8b78c536573c93d946ec9bba74bd9ff79ee55aaa4b546e30db8f511b

die() {
  echo "error: $*" >&2
  exit 1
}

download_micromamba() {
  local target=$1
  local url=https://github.com/mamba-org/micromamba-releases/releases/download
  url+=/$micromamba_release/micromamba-linux-64
  local remedy="put micromamba, mamba or conda on PATH and try again"
  echo "Downloading micromamba $micromamba_release" >&2
  if command -v curl >/dev/null; then
    curl --fail --silent --show-error --location --retry 3 --output "$target.part" "$url"
  elif command -v wget >/dev/null; then
    wget --quiet --output-document "$target.part" "$url"
  else
    die "neither curl nor wget is installed; install one, or $remedy"
  fi || die "cannot download $url; $remedy"
  if [[ $(sha256sum <"$target.part") != "$micromamba_sha256  -" ]]; then
    rm -f "$target.part"
    die "the download of $url has the wrong checksum; $remedy"
  fi
  chmod +x "$target.part"
  mv "$target.part" "$target"
}

# install_packages create|update PREFIX FILE
install_packages() {
  local tool
  tool=$(type -P micromamba || type -P mamba || type -P conda || true)
  if [[ -z $tool ]]; then
    tool=$environments/micromamba
    [[ -x $tool ]] || download_micromamba "$tool"
  fi
  case ${tool##*/}:$1 in
    micromamba:*) "$tool" "${1/update/install}" --yes --quiet --prefix "$2" --file "$3" ;;
    *) CONDA_ALWAYS_YES=true "$tool" env "$1" --quiet --prefix "$2" --file "$3" ;;
  esac </dev/null || die "cannot install ${3#"$root"/}; see the message above"
}

make_environments_folder() {
  [[ $environments != *[[:space:]]* ]] ||
    die "$environments has a space, which compilers cannot work under; set XDG_CACHE_HOME"
  mkdir -p "$environments"
  [[ $root/.env -ef $environments ]] || { rm -rf "$root/.env" && ln -s "$environments" "$root/.env"; }
}

# ensure_environment NAME FILE: makes .env/NAME match FILE. An environment holds absolute paths, so
# a checkout that has moved gets a new one too.
ensure_environment() {
  local prefix=$environments/$1 file=$root/$2 wanted
  [[ $(uname -sm) == "Linux x86_64" ]] || die "Ridgeline needs Linux on x86-64; this is $(uname -sm)"
  wanted=$({ echo "$prefix" && cat "$file"; } | sha256sum)
  make_environments_folder
  (
    flock 9
    [[ -f $prefix/.installed && $(<"$prefix/.installed") == "$wanted" ]] && exit 0
    echo "Installing the packages in $2 into .env/$1, once"
    rm -rf "$prefix"
    install_packages create "$prefix" "$file"
    echo "$wanted" >"$prefix/.installed"
  ) 9>"$prefix.lock" >&2
}

# use_environment NAME: puts its tools first on PATH.
use_environment() {
  export PATH=$environments/$1/bin:$PATH
  # Settings meant for another toolchain would mix its libraries with these.
  unset CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH CPLUS_INCLUDE_PATH LIBRARY_PATH LD_LIBRARY_PATH
  unset PKG_CONFIG_PATH PYTHONPATH PYTHONHOME
}

use_build_environment() {
  ensure_environment build environment.yml
  use_environment build
}

# Adds libtorch to the build environment. The build has runner-torch from then on.
add_libtorch() {
  local prefix=$environments/build file=$root/environment-torch.yml
  ensure_environment build environment.yml
  (
    flock 9
    cmp -s "$file" "$prefix/.libtorch" && exit 0
    echo "Adding libtorch to .env/build, once"
    install_packages update "$prefix" "$file"
    cp "$file" "$prefix/.libtorch"
  ) 9>"$prefix.lock" >&2
}

# With the test tools and linters behind it on PATH.
use_tools_environment() {
  ensure_environment tools environment-tools.yml
  use_environment tools
  add_libtorch
  use_build_environment
}

# configure_once PREFIX SOURCE BUILD [CMAKE OPTION…]: again only if the environment or the options
# have changed.
configure_once() {
  local prefix=$1 source=$2 build=$3 wanted
  wanted="$(<"$prefix/.installed") ${*:4}"
  [[ -f $build/.configured && $(<"$build/.configured") == "$wanted" ]] && return
  echo "Configuring ${build#"$root"/}"
  mkdir -p "$build"
  cmake --fresh -S "$source" -B "$build" -G Ninja \
    -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_PREFIX_PATH="$prefix" \
    -DCMAKE_CXX_COMPILER="$prefix/bin/x86_64-conda-linux-gnu-g++" \
    -DCMAKE_COMPILE_WARNING_AS_ERROR=ON "${@:4}" >"$build/configure.log" 2>&1 ||
    { cat "$build/configure.log" && die "cannot configure the build"; }
  echo "$wanted" >"$build/.configured"
}

# build_if_stale BUILD TARGET…: silent if there is nothing to do.
build_if_stale() {
  [[ $(ninja -C "$1" -n "${@:2}" 2>&1 || true) == *"no work to do"* ]] ||
    ninja -C "$1" -j "$(nproc)" "${@:2}"
}
