# shellcheck shell=bash
# What scripts/judge and scripts/bench share: a sealed environment, and pinned tools that are installed once.

STEPUP_TOOLS="${STEPUP_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/eks-stepup/tools}"
export STEPUP_TOOLS
unset AWS_PROFILE AWS_SESSION_TOKEN
export AWS_ACCESS_KEY_ID=simulated AWS_SECRET_ACCESS_KEY=simulated AWS_DEFAULT_REGION=us-west-2
export AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null AWS_EC2_METADATA_DISABLED=true
# Whatever is not told of the simulator finds a closed port.
export AWS_ENDPOINT_URL=http://127.0.0.1:9
export PIP_DISABLE_PIP_VERSION_CHECK=1 NPM_CONFIG_UPDATE_NOTIFIER=false PYTHONDONTWRITEBYTECODE=1

need() {
  command -v "$1" >/dev/null || { echo "$0 needs $1 on the PATH. See docs/internals/testing.md." >&2; exit 2; }
}

# install_once NAME PINS COMMAND...: runs COMMAND unless the tool NAME was installed from the same PINS.
install_once() {
  local folder="$STEPUP_TOOLS/$1" pins=$2
  shift 2
  [ "$(cat "$folder/.pins" 2>/dev/null)" = "$pins" ] && return
  rm -rf "$folder"
  mkdir -p "$STEPUP_TOOLS"
  "$@"
  echo "$pins" >"$folder/.pins"
}

make_venv() {
  need python3
  python3 -m venv "$STEPUP_TOOLS/$1"
  "$STEPUP_TOOLS/$1/bin/pip" install --quiet --no-deps --requirement "$2"
}

# python_tools NAME: what lab/requirements/NAME.txt pins.
python_tools() {
  install_once "$1" "$(cat "lab/requirements/$1.txt")" make_venv "$1" "lab/requirements/$1.txt"
}
