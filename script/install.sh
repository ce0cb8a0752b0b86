# Functions that install what the tests need, for .ci/run and script/test-cluster.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/flopgate-ci
export PATH=$PATH:$tools/bin

debian_packages() {
  local missing=()
  for package in "$@"; do
    dpkg -s "$package" >/dev/null 2>&1 || missing+=("$package")
  done
  if ((${#missing[@]})); then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}" >/dev/null
  fi
}

conda_packages() {
  local missing=() verb=create
  for package in "$@"; do
    compgen -G "$tools/conda-meta/${package%%=*}-[0-9]*" >/dev/null || missing+=("$package")
  done
  if [ -d "$tools/conda-meta" ]; then verb=install; fi
  if ((${#missing[@]})); then
    micromamba "$verb" -y -q -p "$tools" -c conda-forge "${missing[@]}"
  fi
}
