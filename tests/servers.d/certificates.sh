# Generates a CA, a server and a client certificate signed by it, and an unrelated CA.

create_ca() {
    openssl req -x509 -config openssl.cnf -extensions ca -days 30 -subj "/CN=$1" \
        -newkey rsa:2048 -nodes -keyout "$1.key" -out "$1.crt"
}

# create_leaf NAME COMMON_NAME
create_leaf() {
    openssl req -new -config openssl.cnf -subj "/CN=$2" -newkey rsa:2048 -nodes -keyout "$1.key" |
        openssl x509 -req -CA ca.crt -CAkey ca.key -CAcreateserial -sha256 -days 30 \
            -extfile openssl.cnf -extensions "$1" -out "$1.crt"
}

create_certificates() (
    umask 077
    mkdir "$1"
    cd "$1"
    cat >openssl.cnf <<'END'
[req]
distinguished_name = name
[name]
[ca]
basicConstraints = critical, CA:TRUE
keyUsage = critical, keyCertSign
[server]
basicConstraints = CA:FALSE
extendedKeyUsage = serverAuth
subjectAltName = DNS:localhost
[client]
basicConstraints = CA:FALSE
extendedKeyUsage = clientAuth
END
    {
        create_ca ca && create_ca other-ca && create_leaf server localhost && create_leaf client cert_user
    } >log 2>&1 || die "could not generate certificates: $(<log)"
)
