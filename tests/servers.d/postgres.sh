# The kinds postgres, standby (streams from UPSTREAM) and pgbouncer (pools UPSTREAM).

# Becomes the command. PostgreSQL and PgBouncer refuse to run as root.
exec_unprivileged() {
    if is_root; then
        chown -R nobody .
        exec setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups "$@"
    fi
    exec "$@"
}

write_postgres_dsn() {
    echo "postgres://postgres:$(<password)@127.0.0.1:$(<port)/postgres?sslmode=disable" >dsn
}

init_postgres() {
    write_postgres_dsn
    (exec_unprivileged "$SQL_TEST_POSTGRES_BIN/initdb" --no-sync --locale=C --encoding=UTF8 \
        --auth=scram-sha-256 --username=postgres --pwfile=password data) || return
    cat >>data/postgresql.conf <<'END'
listen_addresses = '127.0.0.1'
max_connections = 500
timezone = 'UTC'
# What a killed process wrote is still in the kernel's cache, so a restart loses no commit.
fsync = off
ssl = on
ssl_ca_file = '../ca.crt'
ssl_cert_file = '../server.crt'
ssl_key_file = '../server.key'
END
    cat >data/pg_hba.conf <<'END'
local   all,replication all                     trust
host    all             md5_user   127.0.0.1/32 md5
host    all             plain_user 127.0.0.1/32 password
hostssl all             cert_user  127.0.0.1/32 cert
hostssl all             tls_user   127.0.0.1/32 scram-sha-256
host    all    cert_user,tls_user  127.0.0.1/32 reject
host    all             all        127.0.0.1/32 scram-sha-256
END
    exec_unprivileged "$SQL_TEST_POSTGRES_BIN/postgres" --single -D data -c exit_on_error=on postgres <<'END'
set password_encryption = 'scram-sha-256'
create role scram_user login password 'secret'
create role plain_user login password 'secret'
create role tls_user login password 'secret'
create role cert_user login
set password_encryption = 'md5'
create role md5_user login password 'secret'
END
}

run_postgres() {
    local dir=$1
    shift
    # A killed server leaves its lock files behind.
    rm -f data/postmaster.pid .s.PGSQL.*
    exec_unprivileged "$SQL_TEST_POSTGRES_BIN/postgres" -D "$dir/data" -k "$dir" -p "$(<port)" "$@"
}

ready_postgres() { grep -qs 'ready to accept' "$1/log"; }

init_standby() {
    cp "$2/password" password
    write_postgres_dsn
    "$SQL_TEST_POSTGRES_BIN/pg_basebackup" --host="$2" --port="$(<"$2/port")" --username=postgres \
        --pgdata=data --checkpoint=fast --no-sync --write-recovery-conf
}

run_standby() { run_postgres "$@"; }

ready_standby() { ready_postgres "$@"; }

init_pgbouncer() {
    cp "$2/password" password
    write_postgres_dsn
    printf '"%s" "%s"\n' postgres "$(<password)" scram_user secret >users
    cat >pgbouncer.ini <<END
[databases]
* = host=127.0.0.1 port=$(<"$2/port")
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $(<port)
unix_socket_dir =
auth_type = scram-sha-256
auth_file = $1/users
admin_users = postgres
pool_mode = transaction
default_pool_size = 2
max_client_conn = 500
server_login_retry = 1
END
    # From 1.21 on PgBouncer can track named statements, which would hide a driver that uses them.
    if [[ $(pgbouncer --version) =~ PgBouncer\ 1\.([0-9]+) ]] && ((BASH_REMATCH[1] >= 21)); then
        echo 'max_prepared_statements = 0' >>pgbouncer.ini
    fi
}

run_pgbouncer() { exec_unprivileged pgbouncer "$1/pgbouncer.ini"; }

ready_pgbouncer() { grep -qs 'process up' "$1/log"; }
