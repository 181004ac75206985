//! Certificates that `psql` accepts and rustls does not.
//!
//! The recipes in Postgres's manual make three kinds: one that is its own root, one of X.509
//! version 1, and one that has the host only as its common name.

use std::net::IpAddr;

use rustls::CertificateError;
use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use x509_cert::Version;
use x509_cert::der::oid::db::{rfc4519, rfc5280};
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

type Algorithms<'a> = &'a [&'static dyn SignatureVerificationAlgorithm];

/// A parsed X.509 certificate of any version.
#[derive(Debug, PartialEq)]
pub(super) struct Certificate(x509_cert::Certificate);

/// The certificates in the file that `sslrootcert` names. One that cannot be parsed is `None`.
#[derive(Debug)]
pub(super) struct OwnRoots(Vec<Option<Certificate>>);

impl OwnRoots {
    pub(super) fn new(certificates: &[CertificateDer<'_>]) -> Self {
        Self(certificates.iter().map(Certificate::parse).collect())
    }

    /// Returns whether `leaf` is itself a self-signed root, or is of version 1 and signed by a root.
    pub(super) fn vouch_for(&self, leaf: &Certificate, algorithms: Algorithms<'_>) -> bool {
        let content = &leaf.0.tbs_certificate;
        let is_signed_by = |root: &Certificate| {
            let signed = content.to_der().ok().zip(leaf.0.signature.as_bytes());
            signed.is_some_and(|(content, signature)| root.signed(&content, signature, algorithms))
        };
        let roots = self.0.iter().flatten();
        roots.filter(|root| root.0.tbs_certificate.subject == content.issuer).any(|root| {
            root == leaf || (leaf.is_version_1() && !root.constrains_names() && is_signed_by(root))
        })
    }

    /// Returns whether any issuer may limit the names that it signs. rustls holds only alternative
    /// names to such limits.
    pub(super) fn constrain_names(&self, intermediates: &[CertificateDer<'_>]) -> bool {
        let intermediates = Self::new(intermediates);
        let mut issuers = self.0.iter().chain(&intermediates.0);
        issuers.any(|issuer| issuer.as_ref().is_none_or(Certificate::constrains_names))
    }
}

impl Certificate {
    pub(super) fn parse(der: &CertificateDer<'_>) -> Option<Self> {
        x509_cert::Certificate::from_der(der).ok().map(Self)
    }

    pub(super) fn is_version_1(&self) -> bool {
        let content = &self.0.tbs_certificate;
        content.version == Version::V1 && content.extensions.is_none()
    }

    pub(super) fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'static>> {
        self.0.tbs_certificate.subject_public_key_info.to_der().ok().map(Into::into)
    }

    /// Returns whether this certificate's key made the signature, by one of the algorithms.
    pub(super) fn signed(&self, message: &[u8], signature: &[u8], by: Algorithms<'_>) -> bool {
        let key = &self.0.tbs_certificate.subject_public_key_info;
        let (Ok(kind), Some(key)) = (key.algorithm.to_der(), key.subject_public_key.as_bytes())
        else {
            return false;
        };
        by.iter().any(|algorithm| {
            // rustls gives the kind of a key without its two bytes of tag and length.
            kind.get(2..) == Some(&*algorithm.public_key_alg_id())
                && algorithm.verify_signature(key, message, signature).is_ok()
        })
    }

    pub(super) fn check_validity(&self, now: UnixTime) -> Result<(), CertificateError> {
        let validity = self.0.tbs_certificate.validity;
        if now.as_secs() < validity.not_before.to_unix_duration().as_secs() {
            Err(CertificateError::NotValidYet)
        } else if now.as_secs() > validity.not_after.to_unix_duration().as_secs() {
            Err(CertificateError::Expired)
        } else {
            Ok(())
        }
    }

    /// Matches a host as libpq does: by a DNS name, even if the host is an address, and by the
    /// common name if no alternative name is of the host's kind.
    pub(super) fn is_made_out_to(&self, host: &ServerName<'_>) -> bool {
        let (content, host) = (&self.0.tbs_certificate, host.to_str());
        let Ok(alternatives) = content.get::<SubjectAltName>() else { return false };
        let is_address = host.parse::<IpAddr>().is_ok();
        let mut has_own_kind = false;
        for name in alternatives.iter().flat_map(|(_, names)| &names.0) {
            match name {
                GeneralName::DnsName(name) if matches(name.as_bytes(), &host) => return true,
                GeneralName::DnsName(_) => has_own_kind |= !is_address,
                GeneralName::IpAddress(_) => has_own_kind |= is_address,
                _ => {}
            }
        }
        let mut parts = content.subject.0.iter().flat_map(|part| part.0.iter());
        let common_name = parts.find(|part| part.oid == rfc4519::CN);
        !has_own_kind && common_name.is_some_and(|name| matches(name.value.value(), &host))
    }

    fn constrains_names(&self) -> bool {
        let mut extensions = self.0.tbs_certificate.extensions.iter().flatten();
        extensions.any(|extension| extension.extn_id == rfc5280::ID_CE_NAME_CONSTRAINTS)
    }
}

/// Compares a name with a host. A leading `*` stands for one label.
fn matches(name: &[u8], host: &str) -> bool {
    match (name.strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain), Some((_, rest))) => domain.eq_ignore_ascii_case(rest.as_bytes()),
        _ => name.eq_ignore_ascii_case(host.as_bytes()),
    }
}
