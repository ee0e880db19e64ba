//! Hands a server's certificates and signature to OpenSSL, which is set to Go's rules.

use std::cmp::Ordering;
use std::io;
use std::sync::Arc;

use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::pkey::Id;
use openssl::rsa::Padding;
use openssl::sign::{self, RsaPssSaltlen};
use openssl::stack::Stack;
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::verify::{X509CheckFlags, X509VerifyFlags, X509VerifyParam};
use openssl::x509::{X509, X509PurposeId, X509StoreContext, X509VerifyResult};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, Error, OtherError, PeerMisbehaved, SignatureScheme};

use super::trust::Trust;

/// Refuses signatures with MD5 or SHA-1, and RSA keys of under 1024 bits.
const SECURITY_LEVEL: i32 = 1;

/// A scheme, the type of its key, its hash, and its padding.
type Scheme = (SignatureScheme, Id, Option<fn() -> MessageDigest>, Option<Padding>);

const SCHEMES: [Scheme; 10] = [
    (SignatureScheme::ECDSA_NISTP256_SHA256, Id::EC, Some(MessageDigest::sha256), None),
    (SignatureScheme::ECDSA_NISTP384_SHA384, Id::EC, Some(MessageDigest::sha384), None),
    (SignatureScheme::ECDSA_NISTP521_SHA512, Id::EC, Some(MessageDigest::sha512), None),
    (SignatureScheme::ED25519, Id::ED25519, None, None),
    (SignatureScheme::RSA_PSS_SHA256, Id::RSA, Some(MessageDigest::sha256), Some(Padding::PKCS1_PSS)),
    (SignatureScheme::RSA_PSS_SHA384, Id::RSA, Some(MessageDigest::sha384), Some(Padding::PKCS1_PSS)),
    (SignatureScheme::RSA_PSS_SHA512, Id::RSA, Some(MessageDigest::sha512), Some(Padding::PKCS1_PSS)),
    (SignatureScheme::RSA_PKCS1_SHA256, Id::RSA, Some(MessageDigest::sha256), Some(Padding::PKCS1)),
    (SignatureScheme::RSA_PKCS1_SHA384, Id::RSA, Some(MessageDigest::sha384), Some(Padding::PKCS1)),
    (SignatureScheme::RSA_PKCS1_SHA512, Id::RSA, Some(MessageDigest::sha512), Some(Padding::PKCS1)),
];

#[derive(Debug)]
pub struct Verifier(pub Trust);

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.0.accepts_anyone {
            return Ok(ServerCertVerified::assertion());
        }
        let parse = |der: &CertificateDer<'_>| X509::from_der(der).map_err(|_| CertificateError::BadEncoding);
        let intermediates = intermediates.iter().map(parse).collect::<Result<_, _>>()?;
        let shown = Shown { leaf: parse(leaf)?, intermediates, name };
        // The system's roots come last and lazily: they take time and memory to read, which most agents can save.
        let system = std::iter::once_with(|| self.0.system_roots()).flatten().flatten().cloned();
        let mut first_refusal = None;
        // One at a time, since OpenSSL would try only the first of two roots with one name, as in a rotation.
        for root in self.0.given_roots().into_iter().chain(system).filter(|root| shown.names(root)) {
            match shown.verify(Some(root)) {
                Ok(verified) => return Ok(verified),
                Err(refusal) => first_refusal = first_refusal.or(Some(refusal)),
            }
        }
        first_refusal.map_or_else(|| shown.verify(None), Err)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_signature(message, leaf, signed, SCHEMES.iter())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_signature(message, leaf, signed, SCHEMES.iter().filter(|(.., padding)| *padding != Some(Padding::PKCS1)))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        SCHEMES.iter().map(|(scheme, ..)| *scheme).collect()
    }
}

/// What a server has shown to prove that it has `name`.
struct Shown<'a> {
    leaf: X509,
    intermediates: Vec<X509>,
    name: &'a ServerName<'a>,
}

impl Shown<'_> {
    /// Whether a chain could end at `root`.
    fn names(&self, root: &X509) -> bool {
        let is_issuer = |each: &X509| each.issuer_name().try_cmp(root.subject_name()).is_ok_and(Ordering::is_eq);
        *root == self.leaf || is_issuer(&self.leaf) || self.intermediates.iter().any(is_issuer)
    }

    /// With no root, it only says what is missing.
    fn verify(&self, root: Option<X509>) -> Result<ServerCertVerified, Error> {
        let run = || {
            let (mut chain, mut rules) = (Stack::new()?, rules_for(self.name)?);
            self.intermediates.iter().try_for_each(|each| chain.push(each.clone()))?;
            // A certificate that is itself trusted often has only the key usage of a CA, which Go does not look at.
            if root.as_ref() != Some(&self.leaf) {
                rules.set_purpose(X509PurposeId::SSL_SERVER)?;
            }
            let mut store = X509StoreBuilder::new()?;
            store.set_param(&rules)?;
            root.into_iter().try_for_each(|root| store.add_cert(root))?;
            X509StoreContext::new()?.init(&store.build(), &self.leaf, &chain, |context| {
                Ok(if context.verify_cert()? { Ok(ServerCertVerified::assertion()) } else { Err(context.error()) })
            })
        };
        run().map_err(|_: ErrorStack| CertificateError::BadEncoding)?.map_err(|cause| refusal(cause, self.name))
    }
}

fn rules_for(name: &ServerName<'_>) -> Result<X509VerifyParam, ErrorStack> {
    let mut rules = X509VerifyParam::new()?;
    rules.set_auth_level(SECURITY_LEVEL);
    // Any trusted certificate ends a chain, also one that is not self-signed.
    rules.set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
    rules.set_hostflags(X509CheckFlags::NO_PARTIAL_WILDCARDS | X509CheckFlags::NEVER_CHECK_SUBJECT);
    match name {
        ServerName::IpAddress(address) => rules.set_ip((*address).into())?,
        name => rules.set_host(name.to_str().trim_end_matches('.'))?,
    }
    Ok(rules)
}

fn refusal(cause: X509VerifyResult, name: &ServerName<'_>) -> Error {
    let text = format!("the certificate of {} is not trusted: {}", name.to_str(), cause.error_string());
    Error::Other(OtherError(Arc::new(io::Error::other(text))))
}

/// Proves that the server has the key of its certificate.
fn verify_signature<'a>(
    message: &[u8],
    leaf: &CertificateDer<'_>,
    signed: &DigitallySignedStruct,
    mut offered: impl Iterator<Item = &'a Scheme>,
) -> Result<HandshakeSignatureValid, Error> {
    let key = X509::from_der(leaf).and_then(|leaf| leaf.public_key()).map_err(|_| CertificateError::BadEncoding)?;
    let scheme = offered.find(|(scheme, key_type, ..)| *scheme == signed.scheme && *key_type == key.id());
    let (.., hash, padding) = *scheme.ok_or(PeerMisbehaved::SignedHandshakeWithUnadvertisedSigScheme)?;
    let run = || {
        let mut verifier = match hash {
            Some(hash) => sign::Verifier::new(hash(), &key)?,
            None => sign::Verifier::new_without_digest(&key)?,
        };
        if padding == Some(Padding::PKCS1_PSS) {
            verifier.set_rsa_padding(Padding::PKCS1_PSS)?;
            verifier.set_rsa_pss_saltlen(RsaPssSaltlen::DIGEST_LENGTH)?;
        }
        verifier.verify_oneshot(signed.signature(), message)
    };
    match run() {
        Ok(true) => Ok(HandshakeSignatureValid::assertion()),
        Ok(false) | Err(_) => Err(CertificateError::BadSignature.into()),
    }
}
