//! Releases around the size that Helm's record can hold.

use std::iter::repeat_with;

use e2e::kind::CONFIG_MAP;
use e2e::objects::config_map;
use e2e::{Site, condition};

use super::remove;

#[test]
fn a_release_near_the_limit_is_either_refused_or_can_be_removed() {
    let mut noise = fastrand::Rng::with_seed(1);
    let installed = [740, 746, 752, 758, 764].map(|kibibytes: usize| {
        let mut bundle = Site::shared().bundle("large");
        let file: Vec<_> = repeat_with(|| noise.u8(..)).take(kibibytes << 10).collect();
        let status = bundle.chart([config_map("settings", "one")]).file("noise.bin", file).apply().wait_applied();
        let is_installed = condition(&status, "Installed")["status"] != "False";
        if !is_installed {
            bundle.wait_false("Installed", "too large");
            assert!(bundle.records().is_empty());
        }
        remove(&bundle);
        assert_eq!(bundle.get(CONFIG_MAP, "settings"), None);
        is_installed
    });
    assert!(matches!(installed, [true, .., false]), "the sizes do not lie around the limit: {installed:?}");
}
