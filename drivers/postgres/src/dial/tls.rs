//! TLS through rustls, with the checks that each `sslmode` stands for.

use std::fmt::Display;
use std::io;
use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use sql_core::{Error, Result};
use tokio::net::TcpStream;
use tokio_postgres::tls::{MakeTlsConnect, TlsConnect};
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::der::{Decode, Encode};

use crate::wire::{Socket, Stream};
use crate::{Config, Host, Pem, SslMode, TlsConfig, TlsVersion, error};

#[derive(Clone)]
pub(crate) struct Tls(MakeRustlsConnect);

impl Tls {
    /// Reads the certificates, blocking on their files. `None` if no host would use them.
    pub(crate) fn load(config: &Config) -> Result<Option<Self>> {
        let tls = &config.tls;
        if tls.mode == SslMode::Disable || config.hosts.iter().all(Host::is_socket) {
            return Ok(None);
        }
        let provider = provider();
        let versions = [(TlsVersion::V1_2, &TLS12), (TlsVersion::V1_3, &TLS13)].into_iter();
        let versions =
            versions.filter(|(version, _)| (tls.min_version..=tls.max_version).contains(version));
        let builder = ClientConfig::builder_with_provider(Arc::clone(&provider))
            .with_protocol_versions(&versions.map(|(_, version)| version).collect::<Vec<_>>())
            .map_err(error::config)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier::new(tls, &provider)?));
        let mut client = match tls.cert.as_ref().zip(tls.key.as_ref()) {
            Some((cert, key)) => {
                builder.with_client_cert_resolver(Arc::new(identity(cert, key, &provider)?))
            }
            None => builder.with_no_client_auth(),
        };
        client.enable_sni = tls.sni;
        client.alpn_protocols = vec![b"postgresql".to_vec()];
        client.resumption = Resumption::disabled();
        Ok(Some(Self(MakeRustlsConnect::new(client))))
    }

    pub(super) async fn handshake(
        &self,
        host_name: &str,
        socket: Socket<TcpStream>,
    ) -> io::Result<Stream> {
        let probe = socket.probe.clone();
        let Ok(connector) =
            MakeTlsConnect::<Socket<TcpStream>>::make_tls_connect(&mut self.0.clone(), host_name);
        match connector.connect(socket).await {
            Ok(stream) => Ok(Stream::Tls(Box::new(stream), probe)),
            Err(cause) => Err(io::Error::new(
                cause.kind(),
                format!("TLS handshake failed: {cause}"),
            )),
        }
    }
}

/// The provider that the application installed, and else ring. Left to itself, rustls would panic
/// in a program that links two.
#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds everywhere"
)]
fn provider() -> Arc<CryptoProvider> {
    let installed = CryptoProvider::get_default().cloned();
    installed.unwrap_or_else(|| Arc::new(crypto::ring::default_provider()))
}

fn identity(cert: &Pem, key: &Pem, provider: &CryptoProvider) -> Result<SingleCertAndKey> {
    let der = PrivateKeyDer::from_pem_slice(&read("sslkey", key)?).map_err(|_| {
        let problem =
            "it holds no PEM private key, or an encrypted one (sslpassword is not supported)";
        unusable("sslkey", key, problem)
    })?;
    let signer = provider.key_provider.load_private_key(der);
    let signer = signer.map_err(|cause| unusable("sslkey", key, cause))?;
    Ok(CertifiedKey::new(certificates("sslcert", cert)?, signer).into())
}

fn certificates(setting: &str, pem: &Pem) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_slice_iter(&read(setting, pem)?).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(unusable(setting, pem, "it holds no valid PEM certificate")),
    }
}

fn read(setting: &str, pem: &Pem) -> Result<Vec<u8>> {
    match pem {
        Pem::File(path) => std::fs::read(path).map_err(|cause| unusable(setting, pem, cause)),
        Pem::Inline(text) => Ok(text.clone().into_bytes()),
    }
}

fn unusable(setting: &str, pem: &Pem, problem: impl Display) -> Error {
    error::config(format!("cannot use {setting} {pem:?}: {problem}"))
}

#[derive(Debug)]
struct Roots {
    store: RootCertStore,
    certificates: Vec<CertificateDer<'static>>,
}

impl Roots {
    fn new(certificates: Vec<CertificateDer<'static>>) -> Arc<Self> {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(certificates.iter().cloned());
        Arc::new(Self {
            store,
            certificates,
        })
    }

    fn system() -> Arc<Self> {
        static ROOTS: OnceLock<Arc<Roots>> = OnceLock::new();
        Arc::clone(ROOTS.get_or_init(|| Self::new(rustls_native_certs::load_native_certs().certs)))
    }
}

#[derive(Debug)]
struct Verifier {
    /// `None` accepts any certificate.
    roots: Option<Arc<Roots>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn new(tls: &TlsConfig, provider: &CryptoProvider) -> Result<Self> {
        let roots = match (&tls.root_cert, tls.mode) {
            (Some(pem), mode) if mode.is_required() => {
                Some(Roots::new(certificates("sslrootcert", pem)?))
            }
            (None, SslMode::VerifyCa | SslMode::VerifyFull) => Some(Roots::system()),
            _ => None,
        };
        Ok(Self {
            roots,
            checks_name: tls.mode == SslMode::VerifyFull,
            algorithms: provider.signature_verification_algorithms,
        })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(roots) = &self.roots else {
            return Ok(ServerCertVerified::assertion());
        };
        let parsed = ParsedCertificate::try_from(end_entity)?;
        let all = self.algorithms.all;
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &roots.store,
            intermediates,
            now,
            all,
        ) {
            // PostgreSQL's manual makes a self-signed certificate that is marked as an authority.
            // rustls refuses that once it has checked the dates; Go accepts it if it is a root.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                if roots.certificates.contains(end_entity) => {}
            verified => verified?,
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, cert, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        cert: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        // rustls refuses the X.509 version 1 that `openssl x509 -req` makes, even where no check of
        // the certificate is wanted, so there it is given only the key.
        if self.roots.is_none()
            && let Ok(parsed) = x509_cert::Certificate::from_der(cert)
            && let Ok(key) = parsed.tbs_certificate.subject_public_key_info.to_der()
        {
            return crypto::verify_tls13_signature_with_raw_key(
                message,
                &key.into(),
                signed,
                &self.algorithms,
            );
        }
        crypto::verify_tls13_signature(message, cert, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
