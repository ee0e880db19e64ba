//! Handshakes with a server that OpenSSL runs.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use openssl::asn1::Asn1Time;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::rsa::Rsa;
use openssl::ssl::{SslAcceptor, SslAcceptorBuilder, SslMethod, SslVersion};
use openssl::x509::extension::{BasicConstraints, ExtendedKeyUsage, KeyUsage, SubjectAlternativeName};
use openssl::x509::{X509, X509Name};
use rustls::{ClientConnection, StreamOwned};

use super::{Trust, client_config};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// As `openssl req -x509` makes it, for 127.0.0.1.
    Ca,
    Server,
    Client,
    /// X.509 v1, which has no extensions.
    Ancient,
}

pub struct Issued {
    pub certificate: X509,
    pub key: PKey<Private>,
}

pub fn curve(name: Nid) -> PKey<Private> {
    PKey::from_ec_key(EcKey::generate(&EcGroup::from_curve_name(name).unwrap()).unwrap()).unwrap()
}

fn p256() -> PKey<Private> {
    curve(Nid::X9_62_PRIME256V1)
}

fn rsa(bits: u32) -> PKey<Private> {
    PKey::from_rsa(Rsa::generate(bits).unwrap()).unwrap()
}

pub fn issue(role: Role, key: PKey<Private>, issuer: Option<&Issued>) -> Issued {
    issue_with(MessageDigest::sha512(), role, key, issuer)
}

fn issue_with(hash: MessageDigest, role: Role, key: PKey<Private>, issuer: Option<&Issued>) -> Issued {
    let mut name = X509Name::builder().unwrap();
    name.append_entry_by_text("CN", "common.example").unwrap();
    // All roots have one name.
    if issuer.is_some() {
        name.append_entry_by_text("O", &fastrand::u64(..).to_string()).unwrap();
    }
    let (name, mut made) = (name.build(), X509::builder().unwrap());
    made.set_subject_name(&name).unwrap();
    made.set_issuer_name(issuer.map_or(&name, |issuer| issuer.certificate.subject_name())).unwrap();
    made.set_pubkey(&key).unwrap();
    made.set_not_before(&Asn1Time::from_unix(0).unwrap()).unwrap();
    made.set_not_after(&Asn1Time::days_from_now(1).unwrap()).unwrap();
    if role != Role::Ancient {
        made.set_version(2).unwrap();
        let names = SubjectAlternativeName::new().ip("127.0.0.1").build(&made.x509v3_context(None, None));
        made.append_extension(names.unwrap()).unwrap();
    }
    if role == Role::Ca {
        made.append_extension(BasicConstraints::new().critical().ca().build().unwrap()).unwrap();
        // OpenSSL's server shows no EC certificate that has only this usage.
        if key.rsa().is_ok() {
            made.append_extension(KeyUsage::new().key_cert_sign().build().unwrap()).unwrap();
        }
    } else if role == Role::Client {
        made.append_extension(ExtendedKeyUsage::new().client_auth().build().unwrap()).unwrap();
    }
    made.sign(issuer.map_or(&key, |issuer| &issuer.key), hash).unwrap();
    Issued { certificate: made.build(), key }
}

impl Issued {
    pub fn pem(&self) -> Vec<u8> {
        self.certificate.to_pem().unwrap()
    }

    fn trusted(&self) -> Trust {
        Trust::default().with_pem(&self.pem())
    }

    pub fn acceptor(&self) -> SslAcceptorBuilder {
        let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
        acceptor.set_security_level(0);
        acceptor.set_certificate(&self.certificate).unwrap();
        acceptor.set_private_key(&self.key).unwrap();
        acceptor
    }
}

fn handshake(acceptor: SslAcceptorBuilder, name: &'static str, trust: Trust) -> Result<(), String> {
    let (near, far) = UnixStream::pair().unwrap();
    std::thread::spawn(move || acceptor.build().accept(far).map(|mut stream| stream.write_all(b"!")).is_ok());
    let client = ClientConnection::new(Arc::new(client_config(trust).unwrap()), name.try_into().unwrap()).unwrap();
    StreamOwned::new(client, near).read_exact(&mut [0]).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_accepted(server: &Issued, trust: &Trust) {
    for version in [SslVersion::TLS1_2, SslVersion::TLS1_3] {
        let mut acceptor = server.acceptor();
        acceptor.set_max_proto_version(Some(version)).unwrap();
        assert_eq!(handshake(acceptor, "127.0.0.1", trust.clone()), Ok(()), "{version:?}, {:?}", server.key);
    }
}

#[test]
fn each_key_works_self_signed_and_under_a_ca() {
    for key in [p256(), curve(Nid::SECP384R1), curve(Nid::SECP521R1), rsa(1024), rsa(2048)] {
        let ca = issue(Role::Ca, key, None);
        assert_accepted(&ca, &ca.trusted());
        assert_accepted(&issue(Role::Server, PKey::generate_ed25519().unwrap(), Some(&ca)), &ca.trusted());
    }
}

#[test]
fn a_server_may_insist_on_p521() {
    let server = issue(Role::Ca, curve(Nid::SECP521R1), None);
    let mut acceptor = server.acceptor();
    acceptor.set_groups_list("P-521").unwrap();
    assert_eq!(handshake(acceptor, "127.0.0.1", server.trusted()), Ok(()));
}

#[test]
fn any_certificate_of_a_chain_can_be_the_trusted_one() {
    let root = issue(Role::Ca, p256(), None);
    let intermediate = issue(Role::Ca, p256(), Some(&root));
    let server = issue(Role::Server, p256(), Some(&intermediate));
    for trusted in [&root, &intermediate, &server] {
        let mut acceptor = server.acceptor();
        acceptor.add_extra_chain_cert(intermediate.certificate.clone()).unwrap();
        assert_eq!(handshake(acceptor, "127.0.0.1", trusted.trusted()), Ok(()));
    }
}

#[test]
fn what_go_refuses_works_only_with_verification_off() {
    let ca = issue(Role::Ca, p256(), None);
    let no_ca = issue(Role::Server, p256(), Some(&ca));
    for (server, name, cause) in [
        (issue(Role::Ca, p256(), None), "127.0.0.1", "self-signed"),
        (issue(Role::Server, p256(), Some(&ca)), "127.0.0.2", "mismatch"),
        (issue(Role::Ancient, rsa(1024), Some(&ca)), "common.example", "mismatch"),
        (issue(Role::Client, p256(), Some(&ca)), "127.0.0.1", "purpose"),
        (issue(Role::Server, p256(), Some(&no_ca)), "127.0.0.1", "certificate"),
        (issue_with(MessageDigest::sha1(), Role::Server, p256(), Some(&ca)), "127.0.0.1", "too weak"),
    ] {
        let mut acceptor = server.acceptor();
        acceptor.add_extra_chain_cert(no_ca.certificate.clone()).unwrap();
        let error = handshake(acceptor, name, ca.trusted()).unwrap_err();
        assert!(error.contains("is not trusted") && error.contains(cause), "{error}");
        assert_accepted(&server, &Trust::default().accepting_anyone(true));
    }
}

#[test]
fn a_server_must_have_the_key_of_its_certificate() {
    let genuine = issue(Role::Ca, p256(), None);
    let key = rustls::pki_types::PrivateKeyDer::try_from(p256().private_key_to_pkcs8().unwrap()).unwrap();
    let key = super::provider().key_provider.load_private_key(key).unwrap();
    let stolen = rustls::sign::CertifiedKey::new(vec![genuine.certificate.to_der().unwrap().into()], key);
    let stolen = Arc::new(rustls::sign::SingleCertAndKey::from(stolen));
    for version in rustls::ALL_VERSIONS {
        let config = rustls::ServerConfig::builder_with_provider(super::provider().into());
        let config = config.with_protocol_versions(&[version]).unwrap().with_no_client_auth();
        let mut server = rustls::ServerConnection::new(config.with_cert_resolver(stolen.clone()).into()).unwrap();
        let (mut near, mut far) = UnixStream::pair().unwrap();
        std::thread::spawn(move || server.complete_io(&mut far));
        let config = Arc::new(client_config(genuine.trusted()).unwrap());
        let error = ClientConnection::new(config, "127.0.0.1".try_into().unwrap()).unwrap().complete_io(&mut near);
        assert!(error.unwrap_err().to_string().contains("BadSignature"));
    }
}

#[test]
fn either_of_two_roots_with_one_name_will_do() {
    let roots = [issue(Role::Ca, p256(), None), issue(Role::Ca, p256(), None)];
    let trust = roots[0].trusted().with_pem(&roots[1].pem());
    for root in &roots {
        assert_accepted(root, &trust);
        assert_accepted(&issue(Role::Server, p256(), Some(root)), &trust);
    }
}

#[test]
fn a_rotated_ca_file_is_noticed() {
    let (old, new) = (issue(Role::Ca, p256(), None), issue(Role::Ca, p256(), None));
    let file = tempfile::NamedTempFile::new().unwrap();
    let trust = old.trusted().with_file(Some(file.path().into()));
    assert_accepted(&old, &trust);
    std::fs::write(&file, new.pem()).unwrap();
    assert_accepted(&new, &trust);
    assert!(handshake(old.acceptor(), "127.0.0.1", trust).is_err());
}
