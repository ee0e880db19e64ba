//! Objects that cannot be changed in place.

use e2e::kind::{JOB, PERSISTENT_VOLUME_CLAIM};
use e2e::objects::{IMAGE, annotated, config_map, job, merged};
use serde_json::{Value, json};

use super::{each_style, install, upgrade};
use crate::bundles::{claim, is_intact, last_revision, refusal};

const RECREATE: &str = "mooring.dev/recreate";

#[test]
fn force_leaves_an_unchanged_claim_and_job_alone_and_makes_a_changed_job_anew() {
    for (style, mut bundle) in each_style() {
        let claim = claim(&bundle);
        let with = |value: &str, image: &str| [config_map("settings", value), claim.clone(), job("seed", image)];
        install(style, &mut bundle, with("one", IMAGE));
        let (claim_uid, job_uid) = (bundle.uid(PERSISTENT_VOLUME_CLAIM, "data"), bundle.uid(JOB, "seed"));

        upgrade(bundle.spec(json!({"correctDrift": {"force": true}})), with("two", IMAGE));
        bundle.spec(json!({"correctDrift": null})).options(json!({"helm": {"force": true}}));
        upgrade(&mut bundle, with("three", IMAGE));
        assert_eq!((bundle.value("settings").as_str(), &bundle.uid(JOB, "seed")), ("three", &job_uid));

        upgrade(&mut bundle, with("three", "stand-in/app:2"));
        assert_ne!(bundle.uid(JOB, "seed"), job_uid);
        assert_eq!(bundle.uid(PERSISTENT_VOLUME_CLAIM, "data"), claim_uid);
    }
}

#[test]
fn an_immutable_change_is_refused_until_the_annotation_allows_it_and_always_for_a_claim() {
    for (style, mut bundle) in each_style() {
        let (claim, changed) = (claim(&bundle), job("seed", "stand-in/app:2"));
        install(style, &mut bundle, [claim.clone(), job("seed", IMAGE)]);
        let uid = bundle.uid(JOB, "seed");
        refusal(bundle.chart([claim.clone(), changed.clone()]), RECREATE);

        let allowed = |object: &Value| annotated(object.clone(), RECREATE, "true");
        let moved = merged(claim.clone(), json!({"spec": {"storageClassName": "other"}}));
        refusal(bundle.chart([allowed(&moved), allowed(&changed)]), "never made anew");
        assert!(is_intact(&bundle, PERSISTENT_VOLUME_CLAIM, "data"));
        assert_eq!((&bundle.uid(JOB, "seed"), last_revision(&bundle)), (&uid, 1));

        upgrade(&mut bundle, [claim, allowed(&changed)]);
        assert_ne!(bundle.uid(JOB, "seed"), uid);
    }
}
