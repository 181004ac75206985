//! TLS setup, and verification of the server's certificate.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

/// The source of the trusted root certificates.
pub(super) enum Roots {
    System,
    File(PathBuf),
}

/// The checks that a server's certificate must pass.
pub(super) enum Trust {
    /// Encryption alone, which is all that `prefer` and `require` ask for.
    Anyone,
    Signed(Roots),
    SignedForHost(Roots),
}

impl Trust {
    /// Builds the TLS client, or returns what is wrong. It reads files, so it blocks.
    pub(super) fn connector(&self) -> Result<MakeRustlsConnect, String> {
        // Named here because the process's default provider is the host's to choose.
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds in seconds"
        )]
        let provider = Arc::new(ring::default_provider());
        let verifier = Verifier {
            roots: match self {
                Self::Anyone => None,
                Self::Signed(roots) | Self::SignedForHost(roots) => Some(roots.load()?),
            },
            checks_name: matches!(self, Self::SignedForHost(_)),
            algorithms: provider.signature_verification_algorithms,
        };
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }
}

impl Roots {
    fn load(&self) -> Result<RootCertStore, String> {
        let (certificates, place) = match self {
            Self::System => {
                (rustls_native_certs::load_native_certs().certs, "the system's store".to_owned())
            }
            Self::File(path) => {
                let place = format!("sslrootcert {}", path.display());
                let certificates = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
                (certificates.map_err(|error| format!("cannot read {place}: {error}"))?, place)
            }
        };
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(certificates);
        if store.is_empty() {
            return Err(format!(
                "{place} holds no certificate; point sslrootcert at a PEM file that does"
            ));
        }
        Ok(store)
    }
}

/// A certificate verifier whose chain and name checks are each optional, as `sslmode` needs.
/// rustls's own always checks both.
#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let certificate = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &certificate,
                roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
            if self.checks_name {
                verify_server_name(&certificate, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
