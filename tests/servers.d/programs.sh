# Finds the server programs, and installs those that are missing.

# The folder of the newest PostgreSQL. Debian keeps the server's programs off the PATH.
postgres_folder() {
    local initdb
    initdb=$(command -v initdb || printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort -V | tail -n 1)
    [[ -x $initdb ]] && dirname "$(realpath "$initdb")"
}

missing_packages() {
    postgres_folder >/dev/null || echo postgresql
    command -v pgbouncer >/dev/null || echo pgbouncer
    { command -v mariadbd && command -v mariadb-install-db; } >/dev/null || echo mariadb-server
    command -v openssl >/dev/null || echo openssl
    command -v perl >/dev/null || echo perl
    command -v pgrep >/dev/null || echo procps
}

# Needs root. Debian starts a service when it is installed, unless policy-rc.d forbids that.
apt_install() {
    local policy=/usr/sbin/policy-rc.d
    if [[ ! -e $policy ]]; then
        trap 'rm -f /usr/sbin/policy-rc.d' EXIT
        printf '#!/bin/sh\nexit 101\n' >"$policy"
        chmod +x "$policy"
    fi
    export DEBIAN_FRONTEND=noninteractive
    apt-get update -qq && apt-get install -qq -y --no-install-recommends --no-remove "$@"
}

install_packages() {
    local run=(bash -ec "$(declare -f apt_install); apt_install \"\$@\"" apt_install "$@")
    command -v apt-get >/dev/null ||
        die "install these, put their programs on the PATH, and run again: $*"
    if ! is_root; then
        sudo -n true 2>/dev/null ||
            die "install the missing servers and run again: sudo apt-get install $*"
        run=(sudo -n "${run[@]}")
    fi
    say "installing $*"
    "${run[@]}" >&2 || die "could not install $*"
}

# Prints the path of MySQL's mysqld. Debian has no MySQL, so it comes from conda-forge.
cached_mysqld() {
    local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/sql-tests/mysql
    if [[ ! -e $prefix/complete ]]; then
        command -v micromamba >/dev/null || return
        say "installing conda-forge's mysql-server in $prefix"
        rm -rf "$prefix"
        micromamba create -q -y -p "$prefix" -c conda-forge 'mysql-server>=8' >&2 || return
        touch "$prefix/complete"
    fi
    echo "$prefix/bin/mysqld"
}

# Exports what create_instance needs. SQL_TEST_MYSQLD is left empty if there is no MySQL.
find_programs() {
    export PATH=$PATH:/usr/sbin:/sbin
    local missing
    missing=$(missing_packages)
    # shellcheck disable=SC2086 # one word for each package
    [[ -z $missing ]] || install_packages $missing
    SQL_TEST_POSTGRES_BIN=$(postgres_folder)
    export SQL_TEST_POSTGRES_BIN

    if [[ ! ${SQL_TEST_MYSQLD+set} ]]; then
        SQL_TEST_MYSQLD=$(cached_mysqld) || true
    fi
    export SQL_TEST_MYSQLD
    local advice="install micromamba, or set SQL_TEST_MYSQLD to the path of its mysqld"
    if [[ $SQL_TEST_MYSQLD ]]; then
        local version
        version=$("$SQL_TEST_MYSQLD" --version) || die "cannot run SQL_TEST_MYSQLD=$SQL_TEST_MYSQLD"
        [[ $version != *MariaDB* && $version =~ Ver\ ([0-9]+) && ${BASH_REMATCH[1]} -ge 8 ]] ||
            die "SQL_TEST_MYSQLD is not MySQL 8 or later: $version"
    elif [[ ${SQL_TEST_REQUIRE_MYSQL8:-} ]]; then
        die "MySQL 8 or later is required: $advice"
    else
        say "no MySQL 8 or later, so MariaDB only. To test on both, $advice"
    fi
}
