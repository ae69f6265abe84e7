# Stands in for kubectl, with no disruption budget. The test itself is the controller.
set -euo pipefail

kubectl() {
  case "$*" in
  "-n events apply "*) ;;
  "-n events get pods "*) printf 'pod/logd-%d\n' 0 1 2 ;;
  "-n events exec -i logd-"?" -- /logd "*)
    local args=("${@:8}")
    logd "${args[@]/#\/secrets/secrets}" --addr "10.0.0.$((${5#logd-} + 1)):7400"
    ;;
  "create --raw /api/v1/namespaces/events/pods/"*"/eviction -f -")
    local pod
    pod=$(jq -r .metadata.name)
    [[ $3 == */$pod/* ]] && curl -sS --fail "$KUBERNETES/$pod"
    ;;
  *) echo "unknown command: kubectl $*" >&2; exit 1 ;;
  esac
}

sleep() {
  ((++sleeps < 40)) || exit 1
  curl -sS --fail "$KUBERNETES/sleep"
}
sleeps=0
