//! Key exchange on P-521, which no provider of rustls has.
//!
//! In TLS 1.2, a server with a P-521 certificate refuses a client that does not offer this group.

use openssl::bn::BigNumContext;
use openssl::derive::Deriver;
use openssl::ec::{EcGroup, EcKey, EcPoint, PointConversionForm};
use openssl::error::ErrorStack;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use rustls::crypto::{ActiveKeyExchange, SharedSecret, SupportedKxGroup};
use rustls::{Error, NamedGroup, PeerMisbehaved};

#[derive(Debug)]
pub struct Group;

struct Exchange {
    key: EcKey<Private>,
    public: Vec<u8>,
}

impl SupportedKxGroup for Group {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        Ok(Box::new(Exchange::new().map_err(|cause| Error::General(cause.to_string()))?))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::secp521r1
    }
}

impl Exchange {
    fn new() -> Result<Self, ErrorStack> {
        let (curve, mut scratch) = (EcGroup::from_curve_name(Nid::SECP521R1)?, BigNumContext::new()?);
        let key = EcKey::generate(&curve)?;
        let public = key.public_key().to_bytes(&curve, PointConversionForm::UNCOMPRESSED, &mut scratch)?;
        Ok(Self { key, public })
    }

    fn derive(self, peer: &[u8]) -> Result<Vec<u8>, ErrorStack> {
        let (curve, mut scratch) = (self.key.group(), BigNumContext::new()?);
        let point = EcPoint::from_bytes(curve, peer, &mut scratch)?;
        let peer = EcKey::from_public_key(curve, &point)?;
        peer.check_key()?;
        let (own, peer) = (PKey::from_ec_key(self.key)?, PKey::from_ec_key(peer)?);
        let mut deriver = Deriver::new(&own)?;
        deriver.set_peer(&peer)?;
        deriver.derive_to_vec()
    }
}

impl ActiveKeyExchange for Exchange {
    fn complete(self: Box<Self>, peer: &[u8]) -> Result<SharedSecret, Error> {
        self.derive(peer).map(SharedSecret::from).map_err(|_| PeerMisbehaved::InvalidKeyShare.into())
    }

    fn pub_key(&self) -> &[u8] {
        &self.public
    }

    fn group(&self) -> NamedGroup {
        NamedGroup::secp521r1
    }
}
