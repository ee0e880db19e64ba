//! A value that is kept as deflated JSON while nobody needs it, which takes a fraction of its memory.

use std::cell::OnceCell;
use std::io::Read;
use std::sync::Arc;

use flate2::Compression;
use flate2::bufread::{DeflateDecoder, DeflateEncoder};
use serde::Serialize;
use serde::de::DeserializeOwned;

#[derive(Debug)]
pub(super) struct Dormant<T> {
    /// Empty only while it is packed.
    awake: OnceCell<Arc<T>>,
    /// Absent if the value would not come back as it is. It then stays awake.
    packed: Option<Box<[u8]>>,
    /// The value may have changed since it was last put to rest.
    is_due: bool,
}

impl<T> From<Arc<T>> for Dormant<T> {
    fn from(value: Arc<T>) -> Self {
        Self { awake: value.into(), packed: None, is_due: true }
    }
}

impl<T: Default> Default for Dormant<T> {
    fn default() -> Self {
        Arc::<T>::default().into()
    }
}

#[expect(clippy::expect_used, reason = "a value is put to rest only once its very bytes have been unpacked")]
impl<T: PartialEq + Serialize + DeserializeOwned> Dormant<T> {
    pub fn get(&self) -> &Arc<T> {
        self.awake.get_or_init(|| self.peek())
    }

    pub fn get_mut(&mut self) -> &mut Arc<T> {
        self.get();
        self.is_due = true;
        self.awake.get_mut().expect("it has just been woken")
    }

    /// Does not wake it.
    pub fn peek(&self) -> Arc<T> {
        let unpacked = || unpack(self.packed.as_ref()?).map(Arc::new);
        self.awake.get().cloned().or_else(unpacked).expect("it has been unpacked before")
    }

    pub fn if_awake(&self) -> Option<&T> {
        self.awake.get().map(AsRef::as_ref)
    }

    /// Returns whether it had to be packed or checked, which takes a while.
    pub fn rest(&mut self) -> bool {
        // Nothing would be freed while a worker holds it.
        let Some(value) = self.awake.get().filter(|value| Arc::strong_count(value) == 1) else { return false };
        let is_due = std::mem::take(&mut self.is_due);
        let is_faithful = |bytes: &[u8]| unpack::<T>(bytes).as_ref() == Some(value);
        if is_due && !self.packed.as_deref().is_some_and(is_faithful) {
            self.packed = pack(&**value).filter(|bytes| is_faithful(bytes));
        }
        if self.packed.is_some() {
            self.awake.take();
        }
        is_due
    }
}

fn pack(value: &impl Serialize) -> Option<Box<[u8]>> {
    let (text, mut bytes) = (serde_json::to_vec(value).ok()?, Vec::new());
    DeflateEncoder::new(&*text, Compression::default()).read_to_end(&mut bytes).ok()?;
    Some(bytes.as_slice().into())
}

fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let mut text = Vec::new();
    DeflateDecoder::new(bytes).read_to_end(&mut text).ok()?;
    serde_json::from_slice(&text).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::bundle_deployment::BundleDeployment;
    use crate::api::lenient;

    fn deployment(values: &Value) -> Dormant<BundleDeployment> {
        let sent = json!({
            "metadata": {"name": "shop", "resourceVersion": "7", "labels": {"tier": "web"}},
            "spec": {"deploymentID": "a", "options": {"createNamespace": false, "helm": {"values": values}}},
            "status": {
                "ready": true,
                "conditions": [{"type": "Ready", "status": "True"}],
                "resources": [{"apiVersion": "v1", "kind": "Service", "name": "shop"}],
            },
        });
        Arc::<BundleDeployment>::new(lenient::decode(sent).unwrap()).into()
    }

    #[test]
    fn a_value_wakes_as_it_was_last_changed() {
        let mut kept = deployment(&json!({"ratio": 0.1, "unset": null, "large": u64::MAX}));
        let mut expected = BundleDeployment::clone(kept.get());
        assert!(kept.rest());
        assert_eq!((&*kept.peek(), kept.if_awake()), (&expected, None));
        assert_eq!(**kept.get(), expected);
        assert!(!kept.rest() && kept.if_awake().is_none());

        for each in [Arc::make_mut(kept.get_mut()), &mut expected] {
            each.spec.paused = true;
        }
        assert!(kept.rest());
        assert_eq!(**kept.get(), expected);
    }

    #[test]
    fn a_value_that_would_not_come_back_stays_awake() {
        let mut too_deep = Dormant::from(Arc::new((0..200).fold(Value::Null, |inner, _| json!([inner]))));
        let mut ambiguous = Dormant::from(Arc::new(Some(Value::Null)));
        assert!(too_deep.rest() && ambiguous.rest());
        assert!(too_deep.if_awake().is_some() && !too_deep.rest());
        assert_eq!(ambiguous.if_awake(), Some(&Some(Value::Null)));

        let mut changed = Dormant::<Option<Value>>::default();
        changed.rest();
        *Arc::make_mut(changed.get_mut()) = Some(Value::Null);
        changed.rest();
        assert_eq!(**changed.get(), Some(Value::Null));
    }
}
