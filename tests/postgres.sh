#!/usr/bin/env bash
# Runs a command beside a throwaway Postgres on loopback, then stops the server and deletes its data.
#
#   tests/postgres.sh                 the tests that need Postgres
#   tests/postgres.sh COMMAND ARG...  any other command
#
# The command is given:
#   TURNKEEP_POSTGRES_URL      the database, with its password
#   TURNKEEP_POSTGRES_CONTROL  a program that takes `start`, `stop`, `restart` or `crash` (no clean shutdown)
#   TURNKEEP_POSTGRES_CA       the root that signed the server's certificate, which is valid for 127.0.0.1
#
# Set POSTGRES_BIN to the folder that holds `initdb` to choose among several installations.
set -euo pipefail

die() {
  printf '%s\n' "$@" >&2
  exit 1
}

find_server() {
  local folder
  if [ -n "${POSTGRES_BIN:-}" ]; then
    [ -x "$POSTGRES_BIN/initdb" ] && echo "$POSTGRES_BIN"
  elif command -v initdb >/dev/null; then
    dirname "$(command -v initdb)"
  else
    folder=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
    [ -x "$folder/initdb" ] && echo "$folder"
  fi
}

bin=$(find_server) || die "No Postgres server was found. Install one, or set POSTGRES_BIN to the folder that holds initdb:" \
  "  apt-get install postgresql" \
  "  micromamba install -c conda-forge postgresql"
command -v openssl >/dev/null || die "openssl is needed to make the server's certificate: apt-get install openssl"

# Postgres refuses to run as root.
owner=
if [ "$(id -u)" = 0 ]; then
  owner=$(id -un postgres 2>/dev/null || echo nobody)
fi

cluster=$(mktemp -d "${TMPDIR:-/tmp}/turnkeep-postgres.XXXXXX")
control=$cluster/control
child=

# shellcheck disable=SC2317 # reached through the trap
clean_up() {
  [ -z "$child" ] || kill "$child" 2>/dev/null || true
  [ ! -f "$cluster/data/postmaster.pid" ] || "$control" crash || true
  rm -rf "$cluster"
}
trap clean_up EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

{
  echo '#!/usr/bin/env bash'
  printf 'bin=%q cluster=%q owner=%q\n' "$bin" "$cluster" "$owner"
  cat <<'CONTROL'
set -euo pipefail
cd "$cluster"
server() { ${owner:+runuser -u "$owner" --} "$bin/$1" -D "$cluster/data" "${@:2}" </dev/null >>"$cluster/control.log" 2>&1; }
case "${1:-}" in
  init) server initdb -U turnkeep --pwfile "$cluster/password" -A scram-sha-256 -E UTF8 --locale C --no-sync ;;
  start) server pg_ctl -w -l "$cluster/server.log" start ;;
  stop) server pg_ctl -w -m fast stop ;;
  restart) server pg_ctl -w -l "$cluster/server.log" -m fast restart ;;
  crash) server pg_ctl -w -m immediate stop ;;
  *) echo "usage: $0 start|stop|restart|crash" >&2; exit 2 ;;
esac
CONTROL
} >"$control"
chmod +x "$control"

password=$(openssl rand -hex 16)
echo "$password" >"$cluster/password"
new_certificate() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 \
    -keyout "$cluster/$1.key" -out "$cluster/$1.crt" "${@:2}" 2>>"$cluster/control.log" ||
    die "openssl could not make a certificate (version 3 is needed):" "$(cat "$cluster/control.log")"
}
new_certificate root -subj "/CN=turnkeep test root"
new_certificate server -subj "/CN=turnkeep test server" -CA "$cluster/root.crt" -CAkey "$cluster/root.key" \
  -addext "subjectAltName=IP:127.0.0.1" -addext "basicConstraints=critical,CA:FALSE"
chmod 600 "$cluster/server.key"
[ -z "$owner" ] || chown -R "$owner" "$cluster"

"$control" init || die "initdb failed:" "$(cat "$cluster/control.log")"
cat >>"$cluster/data/postgresql.conf" <<SETTINGS
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
max_connections = 200
ssl = on
ssl_cert_file = '$cluster/server.crt'
ssl_key_file = '$cluster/server.key'
SETTINGS

# Below the range that the kernel hands to clients, so that nothing takes the port during a restart.
# The server's own bind is the test of whether a port is free.
started=
for _ in 1 2 3 4 5 6 7 8; do
  port=$((20000 + RANDOM % 12000))
  echo "port = $port" >>"$cluster/data/postgresql.conf"
  if "$control" start; then
    started=yes
    break
  fi
done
[ -n "$started" ] || die "Postgres did not start:" "$(tail -n 20 "$cluster/server.log" "$cluster/control.log")"

export TURNKEEP_POSTGRES_URL="postgres://turnkeep:$password@127.0.0.1:$port/postgres"
export TURNKEEP_POSTGRES_CONTROL=$control
export TURNKEEP_POSTGRES_CA=$cluster/root.crt

# In the background, so that a signal reaches the traps at once and not when the command ends.
run() {
  local status=0
  "$@" <&0 &
  child=$!
  wait "$child" || status=$?
  child=
  return "$status"
}

if [ $# = 0 ]; then
  cd "$(dirname "$0")/.."
  run cargo test -p turnkeep-storage --features postgres,conformance
  run cargo test -p turnkeep --features postgres --test replicas
else
  run "$@"
fi
