#!/usr/bin/env bash
# Runs a command beside a throwaway Postgres, a standby and a PgBouncer on loopback, then stops them
# and deletes their data. What is missing is installed with apt-get first.
#
#   tests/postgres.sh                 the tests that need Postgres
#   tests/postgres.sh COMMAND ARG...  any other command
#
# The command is given:
#   TURNKEEP_POSTGRES_URL      the database, with its password
#   TURNKEEP_POSTGRES_CONTROL  a program that takes `start`, `stop`, `restart` or `crash` (no clean shutdown)
#   TURNKEEP_POSTGRES_CA       the root that signed the server's certificate, which is valid for 127.0.0.1.
#                              Its folder holds the server's Unix socket and some other certificates
#   TURNKEEP_POSTGRES_STANDBY  the host and port of a hot standby of the server
#   TURNKEEP_PGBOUNCER_URL     the database through PgBouncer, which pools transactions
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
    # A link to it may stand without the other programs.
    dirname "$(realpath "$(command -v initdb)")"
  else
    folder=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
    [ -x "$folder/initdb" ] && echo "$folder"
  fi
}

find_pooler() { PATH=$PATH:/usr/sbin command -v pgbouncer; }

missing=()
find_server >/dev/null || [ -n "${POSTGRES_BIN:-}" ] || missing+=(postgresql)
find_pooler >/dev/null || missing+=(pgbouncer)
command -v openssl >/dev/null || missing+=(openssl)
if [ ${#missing[@]} != 0 ]; then
  command -v apt-get >/dev/null || die "Install ${missing[*]} and run this again. conda-forge has them too."
  echo "Installing ${missing[*]}" >&2
  sudo=
  [ "$(id -u)" = 0 ] || sudo=sudo
  $sudo apt-get update -qq
  $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y "${missing[@]}" >/dev/null
fi
bin=$(find_server) || die "No Postgres server was found. Set POSTGRES_BIN to the folder that holds initdb."

# Postgres and PgBouncer refuse to run as root.
owner=
if [ "$(id -u)" = 0 ]; then
  owner=$(id -un postgres 2>/dev/null || echo nobody)
fi

cluster=$(mktemp -d "${TMPDIR:-/tmp}/turnkeep-postgres.XXXXXX")
control=$cluster/control
child=
pooler=

# shellcheck disable=SC2317 # reached through the trap
clean_up() {
  [ -z "$child" ] || kill "$child" 2>/dev/null || true
  [ -z "$pooler" ] || kill -KILL "$pooler" 2>/dev/null || true
  [ ! -f "$cluster/standby/postmaster.pid" ] || "$control" crash standby || true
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
data=${2:-data}
server() { ${owner:+runuser -u "$owner" --} "$bin/$1" -D "$cluster/$data" "${@:2}" </dev/null >>"$cluster/control.log" 2>&1; }
case "${1:-}" in
  init) server initdb -U turnkeep --pwfile "$cluster/password" -A scram-sha-256 -E UTF8 --locale C --no-sync ;;
  clone) server pg_basebackup -d "$3" --checkpoint fast --write-recovery-conf --no-sync ;;
  start) server pg_ctl -w -l "$cluster/$data.log" start ;;
  stop) server pg_ctl -w -m fast stop ;;
  restart) server pg_ctl -w -l "$cluster/$data.log" -m fast restart ;;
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
# The two recipes in Postgres's manual. Before OpenSSL 3.2, the second gives X.509 version 1.
new_certificate self-signed -subj "/CN=localhost"
openssl req -new -newkey rsa:2048 -nodes -keyout "$cluster/plain.key" -subj "/CN=localhost" 2>>"$cluster/control.log" |
  openssl x509 -req -days 2 -CA "$cluster/root.crt" -CAkey "$cluster/root.key" -out "$cluster/plain.crt" 2>>"$cluster/control.log"
chmod 600 "$cluster"/*.key
[ -z "$owner" ] || chown -R "$owner" "$cluster"

"$control" init || die "initdb failed:" "$(cat "$cluster/control.log")"
cat >>"$cluster/data/postgresql.conf" <<SETTINGS
listen_addresses = '127.0.0.1'
unix_socket_directories = '$cluster'
max_connections = 200
wal_keep_size = 256MB
ssl = on
ssl_cert_file = '$cluster/server.crt'
ssl_key_file = '$cluster/server.key'
SETTINGS

# Below the range that the kernel hands to clients, so that nothing takes the port during a restart.
# The server's own bind is the test of whether a port is free.
on_a_free_port() {
  for _ in 1 2 3 4 5 6 7 8; do
    port=$((20000 + RANDOM % 12000))
    if "$1" "$2"; then return; fi
  done
  die "$2 did not start:" "$(tail -n 20 "$cluster/$2.log" "$cluster/control.log")"
}

# shellcheck disable=SC2317 # reached through on_a_free_port
start_server() {
  echo "port = $port" >>"$cluster/$1/postgresql.conf"
  "$control" start "$1"
}

# shellcheck disable=SC2317 # reached through on_a_free_port
start_pooler() {
  echo "\"turnkeep\" \"$password\"" >"$cluster/users"
  cat >"$cluster/$1.ini" <<SETTINGS
[databases]
* = host=127.0.0.1 port=$server_port
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $port
unix_socket_dir =
auth_type = scram-sha-256
auth_file = $cluster/users
admin_users = turnkeep
pool_mode = transaction
default_pool_size = 4
max_client_conn = 500
server_login_retry = 1
; Each transaction is given another server, so a client that counts on its last one fails.
server_round_robin = 1
client_tls_sslmode = allow
client_tls_cert_file = $cluster/server.crt
client_tls_key_file = $cluster/server.key
${owner:+user = $owner}
SETTINGS
  : >"$cluster/$1.log"
  "$(find_pooler)" "$cluster/$1.ini" </dev/null >>"$cluster/$1.log" 2>&1 &
  pooler=$!
  disown
  while kill -0 "$pooler" 2>/dev/null; do
    if grep -q 'process up' "$cluster/$1.log"; then return; fi
    sleep 0.05
  done
  pooler=
  return 1
}

on_a_free_port start_server data
server_port=$port
export TURNKEEP_POSTGRES_URL="postgres://turnkeep:$password@127.0.0.1:$port/postgres"

"$control" clone standby "$TURNKEEP_POSTGRES_URL" || die "pg_basebackup failed:" "$(cat "$cluster/control.log")"
on_a_free_port start_server standby
export TURNKEEP_POSTGRES_STANDBY=127.0.0.1:$port

on_a_free_port start_pooler pgbouncer
export TURNKEEP_PGBOUNCER_URL="postgres://turnkeep:$password@127.0.0.1:$port/postgres"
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
  run cargo test -p turnkeep --features postgres --test replicas --test releases
else
  run "$@"
fi
