//! TLS setup, and verification of the server's certificate.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature,
    verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::version::{TLS12, TLS13};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::certificate::{Certificate, OwnRoots};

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

/// The versions of TLS that the URL allows.
#[derive(Clone, Copy, Default)]
pub(super) struct Versions {
    pub(super) excludes_1_2: bool,
    pub(super) excludes_1_3: bool,
}

impl Trust {
    /// Builds the TLS client, or returns what is wrong. It reads files, so it blocks.
    pub(super) fn connector(&self, versions: Versions) -> Result<MakeRustlsConnect, String> {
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
        let versions = [(&TLS13, versions.excludes_1_3), (&TLS12, versions.excludes_1_2)];
        let versions = versions.into_iter().filter(|(_, is_excluded)| !is_excluded);
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&versions.map(|(version, _)| version).collect::<Vec<_>>())
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }
}

impl Roots {
    fn load(&self) -> Result<Anchors, String> {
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
        let own = matches!(self, Self::File(_)).then(|| OwnRoots::new(&certificates));
        store.add_parsable_certificates(certificates);
        if store.is_empty() {
            return Err(format!(
                "{place} holds no certificate; point sslrootcert at a PEM file that does"
            ));
        }
        Ok(Anchors { store, own })
    }
}

/// The loaded root certificates.
#[derive(Debug)]
struct Anchors {
    store: RootCertStore,
    /// Set if the user chose the roots. Those of the system are held to the web's stricter rules.
    own: Option<OwnRoots>,
}

/// A certificate verifier whose chain and name checks are each optional, as `sslmode` needs.
/// rustls's own always checks both.
#[derive(Debug)]
struct Verifier {
    roots: Option<Anchors>,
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
        let Some(Anchors { store, own }) = &self.roots else {
            return Ok(ServerCertVerified::assertion());
        };
        let algorithms = self.algorithms.all;
        let parsed = ParsedCertificate::try_from(certificate);
        let parsed = parsed.as_ref().map_err(Clone::clone);
        let lenient = own.as_ref().zip(Certificate::parse(certificate));
        match &lenient {
            Some((own, leaf)) if own.vouch_for(leaf, algorithms) => leaf.check_validity(now)?,
            Some((_, leaf)) if leaf.is_version_1() => Err(CertificateError::UnknownIssuer)?,
            _ => verify_server_cert_signed_by_trust_anchor(
                parsed.clone()?,
                store,
                intermediates,
                now,
                algorithms,
            )?,
        }
        let is_named_the_old_way = || {
            lenient.as_ref().is_some_and(|(own, leaf)| {
                leaf.is_made_out_to(name) && !own.constrain_names(intermediates)
            })
        };
        if self.checks_name && !is_named_the_old_way() {
            let parsed = parsed.map_err(|_| CertificateError::NotValidForName)?;
            verify_server_name(parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let Some(old) = Certificate::parse(certificate).filter(Certificate::is_version_1) else {
            return verify_tls12_signature(message, certificate, signature, &self.algorithms);
        };
        let mut schemes = self.algorithms.mapping.iter();
        let is_signed = schemes.any(|(scheme, algorithms)| {
            *scheme == signature.scheme && old.signed(message, signature.signature(), algorithms)
        });
        let verdict = is_signed.then(HandshakeSignatureValid::assertion);
        verdict.ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let old = Certificate::parse(certificate).filter(Certificate::is_version_1);
        match old.and_then(|old| old.public_key()) {
            Some(key) => {
                verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
            }
            None => verify_tls13_signature(message, certificate, signature, &self.algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
