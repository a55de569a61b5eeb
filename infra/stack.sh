#!/bin/sh
# The stack, in Docker or as plain processes: `stack.sh docker|local up|down|logs|backup|restore|casereel [FOLDER]`.
# The Makefile gives the settings. A setting that is left out stays as it was at the last start.
set -eu
mode=$1 action=$2 folder=${3:-}
root=$(cd "$(dirname "$0")/.." && pwd)
REMEMBERED="WORKERS PORT MINIO_PORT RAY_PORT GPU TLS_DIR TLS_ADDRESS PRIVATE_IP"

fail() { echo "$*" >&2; exit 2; }
secret() { od -An -N24 -tx1 /dev/urandom | tr -d ' \n'; }
absolute() { (cd "$1" 2>/dev/null && pwd) || fail "$1: there is no such folder."; }
quoted() { printf "'%s'" "$(printf %s "$1" | sed "s/'/'\\\\''/g")"; }

umask 077
DATA_DIR=${DATA_DIR:-$root/casereel-stack}
if [ "$action" = up ]; then
    mkdir -p "$DATA_DIR/store" "$DATA_DIR/objects"
    [ -s "$DATA_DIR/secrets.env" ] ||
        printf 'MINIO_ROOT_USER=%s\nMINIO_ROOT_PASSWORD=%s\nRAY_AUTH_TOKEN=%s\n' "$(secret)" "$(secret)" "$(secret)" \
            >"$DATA_DIR/secrets.env"
fi
[ -s "$DATA_DIR/secrets.env" ] || fail "$DATA_DIR: no stack has run here. Give the DATA_DIR that it started with."
DATA_DIR=$(absolute "$DATA_DIR")
[ "${TLS_DIR:-off}" = off ] || TLS_DIR=$(absolute "$TLS_DIR")

set -a
. "$DATA_DIR/secrets.env"
[ ! -f "$DATA_DIR/settings.sh" ] || . "$DATA_DIR/settings.sh"
[ "$mode" != last ] || mode=${LAST_MODE:-docker}
WORKERS=${WORKERS:-2} PORT=${PORT:-8000} DATA_DIR=$DATA_DIR STACK_USER=$(id -u):$(id -g)
[ "$STACK_USER" != 0:0 ] || STACK_USER=10001:10001
COMPOSE_FILE=$root/docker-compose.yml
[ "${GPU:-0}" = 0 ] || COMPOSE_FILE=$COMPOSE_FILE:$root/infra/compose.gpu.yml
[ "${TLS_DIR:-off}" = off ] || COMPOSE_FILE=$COMPOSE_FILE:$root/infra/compose.tls.yml
[ "${PRIVATE_IP:-off}" = off ] || COMPOSE_FILE=$COMPOSE_FILE:$root/infra/compose.cluster.yml
set +a
[ "${GPU:-0}" = 0 ] || [ "${PRIVATE_IP:-off}" = off ] ||
    fail "With PRIVATE_IP, start this machine's GPU worker as on any other: make up-worker COORDINATOR=$PRIVATE_IP"
case $WORKERS$PORT in *[!0-9]*) fail "WORKERS and PORT must be numbers." ;; esac

local_stack() { "$root/.venv/bin/python" "$root/infra/local_stack.py" "$@"; }
owned() { [ "$mode" = local ] || [ "$(id -u)" != 0 ] || chown "$STACK_USER" "$@"; }

# casereel, where it has the store and the bucket. In Docker, the backup's folder is mounted at its own path.
casereel() {
    if [ "$mode" = local ]; then local_stack casereel "$@"
    elif [ -z "$folder" ]; then docker compose exec -T api casereel "$@"
    else docker compose run --rm --no-deps --volume "$folder:$folder" api casereel "$@"
    fi
}

new_token() {
    casereel token revoke operator 2>/dev/null || true
    token=$(casereel token create operator --role admin)
    echo "$token" >"$DATA_DIR/admin-token"
}

case $action in
up)
    [ "$mode" = local ] || docker info >/dev/null 2>&1 || fail "Docker is not running here. \`make up-local\` needs none."
    for name in $REMEMBERED; do
        value=$(printenv "$name") && echo "[ -n \"\${$name:-}\" ] || $name=$(quoted "$value")"
    done >"$DATA_DIR/settings.sh" || true
    echo "LAST_MODE=$mode" >>"$DATA_DIR/settings.sh"
    if [ "$mode" = local ]; then
        local_stack up
    else
        owned "$DATA_DIR/store" "$DATA_DIR/objects"
        docker compose build
        docker compose up --detach --wait --remove-orphans --scale "worker=$WORKERS"
    fi
    [ -s "$DATA_DIR/admin-token" ] || new_token
    url=http://127.0.0.1:$PORT
    host=${TLS_ADDRESS:-0.0.0.0}
    [ "$host" != 0.0.0.0 ] || host=$(hostname)
    [ "${TLS_DIR:-off}" = off ] || url=https://$host:$PORT
    echo "casereel is up, with $WORKERS workers. Its API is described at $url/docs. To use it as its admin:"
    echo "  export CASEREEL_URL=$url CASEREEL_TOKEN=\$(cat $(quoted "$DATA_DIR/admin-token"))"
    ;;
down) if [ "$mode" = local ]; then local_stack down; else docker compose down --remove-orphans; fi ;;
logs)
    follow=$([ ! -t 1 ] || echo -f)
    if [ "$mode" = local ]; then tail -n 50 $follow "$DATA_DIR"/logs/*.log; else docker compose logs --tail 50 $follow; fi
    ;;
casereel) # beside the coordinator, where it has the store, the bucket and Ray
    shift 2
    if [ "$mode" = local ]; then local_stack beside-ray "$@"
    else docker compose exec -T --workdir /store --env "RAY_ADDRESS=coordinator:${RAY_PORT:-6379}" coordinator casereel "$@"
    fi
    ;;
backup)
    [ -n "$folder" ] || fail "Give the backup's folder: make backup TO=FOLDER"
    mkdir -p "$folder" && folder=$(absolute "$folder") && owned "$folder"
    casereel backup "$folder"
    ;;
restore)
    [ -n "$folder" ] || fail "Give the backup's folder: make restore FROM=FOLDER"
    folder=$(absolute "$folder")
    casereel restore "$folder"
    new_token
    echo "The backup's tokens work again, even those revoked since: check \`casereel token list\`."
    echo "The operator has a new one, in $DATA_DIR/admin-token."
    ;;
esac
