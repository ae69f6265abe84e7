# Stands in for ssh and for what is run through it. Each host is a directory of
# $HOSTS, and the test itself is its systemd.
set -euo pipefail

ssh() (
  host=$1
  shift
  [ -d "$HOSTS/$host" ] || { echo "no host $host" >&2; exit 255; }
  unset "${!LOGD_@}"
  useradd() { :; }
  systemctl() { curl -sS --fail-with-body "$SYSTEMD/$host/$1"; }
  eval "$(sed -E "s#sudo (-u logd )?##g; s# -o logd##; s#(^| )/(etc|var|usr)/#\1$HOSTS/$host/\2/#g" <<<"$*")"
)

# What one block of a page sets, the next still has.
[ ! -e state.sh ] || . ./state.sh
trap '{ declare -p "${!LOGD_@}" 2>/dev/null | grep -E "^declare -. LOGD_"; declare -f put api; } >state.sh || :' EXIT
