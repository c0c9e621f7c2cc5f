//! Checks a server's certificate. The web's rules come first. With the user's own authorities, what libpq and
//! curl accept passes too: a certificate of version 1, one that is its own authority, and a name only in the subject.

use std::net::IpAddr;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::Certificate;
use x509_cert::crl::CertificateList;
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::{rfc4519::CN, rfc5280::ID_KP_SERVER_AUTH};
use x509_cert::der::{Decode, Encode, EncodeValue};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName};
use x509_cert::spki::AlgorithmIdentifierOwned;

const LONGEST_CHAIN: u8 = 8;

type Algorithms = &'static [&'static dyn SignatureVerificationAlgorithm];

#[derive(Debug)]
pub struct Authorities {
    store: RootCertStore,
    /// Empty when the authorities are the system's.
    private: Vec<Certificate>,
    revocations: Vec<CertificateList>,
}

impl Authorities {
    pub fn new(certificates: Vec<CertificateDer<'_>>, private: bool, revocations: Vec<CertificateList>) -> Self {
        let private = if private { parse_all(&certificates) } else { Vec::new() };
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(certificates);
        Self { store, private, revocations }
    }

    pub fn add_public(&mut self, certificates: Vec<CertificateDer<'_>>) {
        self.store.add_parsable_certificates(certificates);
    }

    /// Follows the signatures from the server's certificate to one of the user's authorities.
    fn check_chain(
        &self,
        own: &Certificate,
        sent: &[Certificate],
        now: UnixTime,
        all: Algorithms,
    ) -> Result<(), Error> {
        let mut current = own;
        for depth in 0..LONGEST_CHAIN {
            check_alone(current, now)?;
            let is_self_issued = current.tbs_certificate.subject == current.tbs_certificate.issuer;
            if (depth > 0 || is_self_issued) && self.private.contains(current) {
                return Ok(());
            }
            let trusted = self.private.iter().map(|issuer| (issuer, true));
            let mut issuers = trusted.chain(sent.iter().map(|issuer| (issuer, false)));
            let found =
                issuers.find(|(issuer, trusted)| may_sign(issuer, *trusted, depth) && signed(issuer, current, all));
            current = found.ok_or(CertificateError::UnknownIssuer)?.0;
        }
        Err(CertificateError::UnknownIssuer.into())
    }

    /// The lists are the user's own files, so their signatures are not checked.
    fn check_revocations(&self, own: &Certificate, sent: &[Certificate], now: UnixTime) -> Result<(), Error> {
        let lists = || self.revocations.iter().map(|list| &list.tbs_cert_list);
        for about in sent.iter().chain([own]).map(|certificate| &certificate.tbs_certificate) {
            let of_issuer = lists().filter(|list| list.issuer == about.issuer);
            let mut revoked = of_issuer.flat_map(|list| list.revoked_certificates.iter().flatten());
            if revoked.any(|entry| entry.serial_number == about.serial_number) {
                return Err(CertificateError::Revoked.into());
            }
        }
        let mut current = lists().filter(|list| list.next_update.is_none_or(|end| seconds(end) >= now.as_secs()));
        let is_covered = current.any(|list| list.issuer == own.tbs_certificate.issuer);
        if is_covered { Ok(()) } else { Err(CertificateError::UnknownRevocationStatus.into()) }
    }
}

fn parse(certificate: &CertificateDer<'_>) -> Result<Certificate, Error> {
    Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding.into())
}

fn parse_all(certificates: &[CertificateDer<'_>]) -> Vec<Certificate> {
    certificates.iter().filter_map(|certificate| parse(certificate).ok()).collect()
}

fn seconds(time: x509_cert::time::Time) -> u64 {
    time.to_unix_duration().as_secs()
}

fn extension<'a, T: Decode<'a> + AssociatedOid>(certificate: &'a Certificate) -> Result<Option<T>, Error> {
    let found = certificate.tbs_certificate.get().map_err(|_| CertificateError::BadEncoding)?;
    Ok(found.map(|(_, extension)| extension))
}

/// Refuses any restriction that is not enforced here.
fn check_alone(certificate: &Certificate, now: UnixTime) -> Result<(), Error> {
    let about = &certificate.tbs_certificate;
    let understood = [BasicConstraints::OID, KeyUsage::OID, ExtendedKeyUsage::OID, SubjectAltName::OID];
    let mut extensions = about.extensions.iter().flatten();
    let fault = if now.as_secs() < seconds(about.validity.not_before) {
        CertificateError::NotValidYet
    } else if now.as_secs() > seconds(about.validity.not_after) {
        CertificateError::Expired
    } else if extensions
        .any(|it| it.extn_id == NameConstraints::OID || it.critical && !understood.contains(&it.extn_id))
    {
        CertificateError::UnhandledCriticalExtension
    } else if extension::<ExtendedKeyUsage>(certificate)?.is_some_and(|uses| !uses.0.contains(&ID_KP_SERVER_AUTH)) {
        CertificateError::InvalidPurpose
    } else {
        return Ok(());
    };
    Err(fault.into())
}

/// `below` counts the authorities between it and the server.
fn may_sign(issuer: &Certificate, trusted: bool, below: u8) -> bool {
    let about = &issuer.tbs_certificate;
    let is_authority = match extension::<BasicConstraints>(issuer) {
        Ok(Some(limits)) => limits.ca && limits.path_len_constraint.is_none_or(|most| below <= most),
        // A root of version 1 has no way to say so.
        Ok(None) => trusted && about.extensions.is_none() && about.subject == about.issuer,
        Err(_) => false,
    };
    is_authority && extension::<KeyUsage>(issuer).is_ok_and(|uses| uses.is_none_or(|uses| uses.key_cert_sign()))
}

fn signed(issuer: &Certificate, certificate: &Certificate, all: Algorithms) -> bool {
    let (Ok(message), Some(signature)) = (certificate.tbs_certificate.to_der(), certificate.signature.as_bytes())
    else {
        return false;
    };
    let mut fitting = all.iter().filter(|it| is_algorithm(&certificate.signature_algorithm, &it.signature_alg_id()));
    issuer.tbs_certificate.subject == certificate.tbs_certificate.issuer
        && fitting.any(|algorithm| verifies(issuer, *algorithm, &message, signature))
}

fn verifies(signer: &Certificate, by: &dyn SignatureVerificationAlgorithm, message: &[u8], signature: &[u8]) -> bool {
    let key = &signer.tbs_certificate.subject_public_key_info;
    is_algorithm(&key.algorithm, &by.public_key_alg_id())
        && key.subject_public_key.as_bytes().is_some_and(|key| by.verify_signature(key, message, signature).is_ok())
}

fn is_algorithm(identifier: &AlgorithmIdentifierOwned, expected: &[u8]) -> bool {
    let mut encoded = Vec::new();
    identifier.encode_value(&mut encoded).is_ok() && encoded == expected
}

/// libpq's rule: the subject's common name counts unless there is an alternative name of the host's own type.
fn check_name(certificate: &Certificate, host: &str) -> Result<(), Error> {
    let address = host.parse::<IpAddr>().ok().map(|address| match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    });
    let matches = |pattern: &[u8]| match pattern.strip_prefix(b"*.") {
        Some(domain) => host.split_once('.').is_some_and(|(_, rest)| rest.as_bytes().eq_ignore_ascii_case(domain)),
        None => pattern.eq_ignore_ascii_case(host.as_bytes()),
    };
    let (mut found, mut subject_counts) = (false, true);
    for name in extension::<SubjectAltName>(certificate)?.map(|names| names.0).unwrap_or_default() {
        match name {
            GeneralName::DnsName(name) => {
                found |= matches(name.as_bytes());
                subject_counts &= address.is_some();
            }
            GeneralName::IpAddress(octets) => {
                found |= address.as_deref() == Some(octets.as_bytes());
                subject_counts &= address.is_none();
            }
            _ => {}
        }
    }
    let mut subject = certificate.tbs_certificate.subject.0.iter().flat_map(|part| part.0.iter());
    found |= subject_counts && subject.find(|part| part.oid == CN).is_some_and(|name| matches(name.value.value()));
    if found { Ok(()) } else { Err(CertificateError::NotValidForName.into()) }
}

/// Checks the chain when there are authorities to check it against, and the name when asked to.
#[derive(Debug)]
pub struct Verifier {
    pub authorities: Option<Authorities>,
    pub checks_name: bool,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        sent: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(authorities) = &self.authorities else { return Ok(ServerCertVerified::assertion()) };
        let by_web_rules = ParsedCertificate::try_from(certificate).and_then(|own| {
            verify_server_cert_signed_by_trust_anchor(&own, &authorities.store, sent, now, self.algorithms.all)?;
            if self.checks_name { verify_server_name(&own, name) } else { Ok(()) }
        });
        let by_libpq_rules = || {
            let own = parse(certificate)?;
            authorities.check_chain(&own, &parse_all(sent), now, self.algorithms.all)?;
            if self.checks_name { check_name(&own, &name.to_str()) } else { Ok(()) }
        };
        match by_web_rules {
            Ok(()) => {}
            Err(error) if authorities.private.is_empty() => return Err(error),
            // This one objects to the certificate's form, so the second verdict says more.
            Err(Error::InvalidCertificate(CertificateError::Other(_))) => by_libpq_rules()?,
            Err(error) => by_libpq_rules().map_err(|_| error)?,
        }
        if !authorities.revocations.is_empty() {
            let sent = sent.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
            authorities.check_revocations(&parse(certificate)?, &sent, now)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if ParsedCertificate::try_from(certificate).is_ok() {
            return verify_tls12_signature(message, certificate, signature, &self.algorithms);
        }
        let signer = parse(certificate)?;
        let of_scheme = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signature.scheme);
        let mut fitting = of_scheme.flat_map(|(_, algorithms)| algorithms.iter());
        let is_valid = fitting.any(|algorithm| verifies(&signer, *algorithm, message, signature.signature()));
        if is_valid { Ok(HandshakeSignatureValid::assertion()) } else { Err(CertificateError::BadSignature.into()) }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        if ParsedCertificate::try_from(certificate).is_ok() {
            return verify_tls13_signature(message, certificate, signature, &self.algorithms);
        }
        let key = parse(certificate)?.tbs_certificate.subject_public_key_info.to_der();
        let key = key.map_err(|_| CertificateError::BadEncoding)?;
        verify_tls13_signature_with_raw_key(message, &key.into(), signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
