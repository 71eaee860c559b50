//! Certificates as PostgreSQL's manual makes them, and direct TLS, on a stand-in for the server.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use sql_core::Result;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::support::{assert_fails, open, parse};

/// What the stand-in answers to any login that gets through the handshake.
const REACHED: &str = "reached";

/// Makes `self.crt`, self-signed and marked as an authority, and `bare.crt` with no extensions.
fn certificates() -> TempDir {
    let dir = TempDir::new().unwrap();
    let key = "-nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=localhost";
    let extensions = "-addext subjectAltName=DNS:localhost -addext basicConstraints=CA:TRUE";
    std::fs::write(
        dir.path().join("cnf"),
        "[req]\ndistinguished_name = name\n[name]\n",
    )
    .unwrap();
    for command in [
        format!("req -config cnf -x509 {key} {extensions} -keyout self.key -out self.crt"),
        format!("req -config cnf -new {key} -keyout bare.key -out bare.csr"),
        "x509 -req -in bare.csr -signkey bare.key -out bare.crt".to_owned(),
    ] {
        let ran = Command::new("openssl")
            .args(command.split(' '))
            .current_dir(&dir)
            .output();
        assert!(ran.unwrap().status.success(), "{command}");
    }
    dir
}

async fn ping(dir: &Path, cert: &str, key: &str, settings: &str) -> Result<()> {
    #[allow(deprecated, reason = "the one provider that this crate builds")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let key = PrivateKeyDer::from_pem_file(dir.join(key)).unwrap();
    let key = provider.key_provider.load_private_key(key).unwrap();
    let chain = vec![CertificateDer::from_pem_file(dir.join(cert)).unwrap()];
    let mut config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(CertifiedKey::new(
            chain, key,
        ))));
    config.alpn_protocols = vec![b"postgresql".to_vec()];

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let server = tokio::spawn(async move {
        let (socket, _) = listener.accept().await?;
        let mut stream = tokio_rustls::TlsAcceptor::from(Arc::new(config))
            .accept(socket)
            .await?;
        // PostgreSQL insists on this for a direct handshake.
        assert!(stream.get_ref().1.alpn_protocol().is_some());
        stream
            .write_all(b"E\0\0\0\x1cSFATAL\0C08004\0Mreached\0\0")
            .await?;
        stream.read_to_end(&mut Vec::new()).await
    });
    let settings = settings.replace("DIR", dir.to_str().unwrap());
    let dsn = format!(
        "user=u host=localhost hostaddr=127.0.0.1 port={port} sslnegotiation=direct {settings}"
    );
    let pinged = open(parse(&dsn)?).ping().await;
    server.abort();
    pinged
}

#[tokio::test]
#[ignore = "needs openssl: use tests/run"]
async fn a_self_signed_certificate_can_be_its_own_root() {
    let dir = certificates();
    let ping = |settings| ping(dir.path(), "self.crt", "self.key", settings);
    assert_fails(
        ping("sslmode=verify-full sslrootcert=DIR/self.crt").await,
        REACHED,
    );
    assert_fails(
        ping("sslmode=verify-full sslrootcert=DIR/self.crt host=db.invalid").await,
        "not valid for name",
    );
    assert_fails(
        ping("sslmode=verify-ca sslrootcert=DIR/bare.crt").await,
        "invalid peer certificate",
    );
}

#[tokio::test]
#[ignore = "needs openssl: use tests/run"]
async fn require_takes_any_certificate_whose_key_the_server_holds() {
    let dir = certificates();
    let ping = |key| ping(dir.path(), "bare.crt", key, "sslmode=require");
    assert_fails(ping("bare.key").await, REACHED);
    assert_fails(ping("self.key").await, "BadSignature");
}
