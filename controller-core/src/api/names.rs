//! Fleet's derived names and hashes. They must match Fleet's to the byte, or a swap would orphan releases.

use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256};

const MAX_RELEASE_NAME: usize = 53;

pub fn sha256_hex(data: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(data))
}

fn md5_hex(text: &str, length: usize) -> String {
    cut(&hex::encode(Md5::digest(text)), length)
}

fn cut(text: &str, length: usize) -> String {
    text.chars().take(length).collect()
}

/// The name of the Content whose JSON has this hash.
pub fn content_name(sha256: &str) -> String {
    cut(&format!("s-{sha256}"), 63)
}

/// The Secret in which the manager answers a registration.
pub fn registration_secret(client_id: &str, client_random: &str) -> String {
    cut(&format!("c-{}", sha256_hex(format!("{client_id}{client_random}"))), 63)
}

/// The value of the annotation `objectset.rio.cattle.io/id`.
pub fn set_id(bundle: &str, scope: &str) -> String {
    let base =
        if bundle.starts_with("fleet-agent") { "fleet-agent-bootstrap".into() } else { format!("default-{bundle}") };
    fit(if scope.is_empty() { base } else { format!("{base}-{scope}") })
}

/// The name of the bundle in which the manager sends the agent's own manifests.
pub fn agent_bundle(cluster: &str) -> String {
    fit(format!("fleet-agent-{cluster}"))
}

fn fit(whole: String) -> String {
    if whole.len() < 64 {
        return whole;
    }
    let ends_well = whole.chars().nth(56).is_some_and(|last| last.is_ascii_lowercase() || last.is_ascii_digit());
    let (kept, digits) = if ends_well { (57, 5) } else { (56, 6) };
    format!("{}-{}", cut(&whole, kept), cut(&sha256_hex(&whole), digits))
}

/// The value of the label `objectset.rio.cattle.io/hash`.
pub fn set_hash(set_id: &str) -> String {
    hex::encode(Sha1::digest(set_id))
}

/// `given` as it is, or else a name that Helm accepts, derived from the bundle's.
pub fn release_name(bundle: &str, given: &str) -> String {
    if !given.is_empty() {
        return given.into();
    }
    let mut name = bundle.replace('/', "-");
    if name.chars().any(|each| !(each.is_ascii_lowercase() || each.is_ascii_digit() || each == '-')) {
        name = format!("{name}-{}", md5_hex(&name, 8));
    }
    let lower = name.to_lowercase();
    let words: Vec<&str> =
        lower.split(|each: char| !each.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let cleaned = if words.is_empty() { md5_hex(bundle, 24) } else { words.join("-") };
    if cleaned.len() <= MAX_RELEASE_NAME {
        return cleaned;
    }
    let kept = cut(&cleaned, 47);
    format!("{}-{}", kept.strip_suffix('-').unwrap_or(&kept), md5_hex(&cleaned, 5))
}

/// Whether `name` is a DNS label, as the name of a namespace must be.
pub fn is_dns_label(name: &str) -> bool {
    let inner = |each: u8| each.is_ascii_lowercase() || each.is_ascii_digit() || each == b'-';
    (1..=63).contains(&name.len()) && name.bytes().all(inner) && !name.starts_with('-') && !name.ends_with('-')
}

/// Whether Helm accepts `name` for a release.
pub fn is_release_name(name: &str) -> bool {
    name.len() <= MAX_RELEASE_NAME && name.split('.').all(is_dns_label)
}

/// What `approve --commit` takes for a version that no commit is known for.
pub fn version_tag(deployment_id: &str) -> String {
    format!("{:.12}", sha256_hex(deployment_id))
}

/// Whether a person means this commit by what they have typed.
pub fn is_commit(commit: &str, typed: &str) -> bool {
    commit.get(..typed.len()).is_some_and(|start| start.eq_ignore_ascii_case(typed))
}

/// The same for an order, which must not take `v1` for `v10`.
pub fn is_surely_commit(commit: &str, typed: &str) -> bool {
    !typed.is_empty() && (commit == typed || (typed.len() >= 7 && is_commit(commit, typed)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn release_names_are_cleaned_as_fleet_cleans_them() {
        assert_eq!(release_name("shop", ""), "shop");
        assert_eq!(release_name("shop", "shop.v2"), "shop.v2");
        assert_eq!(release_name("a/b--c-", ""), "a-b-c");
        assert_eq!(release_name("Shop.v2", ""), format!("shop-v2-{}", md5_hex("Shop.v2", 8)));
        assert_eq!(release_name("--", ""), "cfab1ba8c67c7c838db98d66");
        let dashed = format!("{}-{}", "a".repeat(46), "b".repeat(16));
        assert_eq!(release_name(&dashed, ""), format!("{}-{}", "a".repeat(46), md5_hex(&dashed, 5)));
    }

    #[test]
    fn set_ids_carry_the_scope_and_are_cut_at_63() {
        assert_eq!(set_id("shop", ""), "default-shop");
        assert_eq!(set_id("fleet-agent-edge", "local"), "fleet-agent-bootstrap-local");
        let dashed = format!("{}-{}", "a".repeat(48), "b".repeat(20));
        let whole = format!("default-{dashed}");
        assert_eq!(set_id(&dashed, ""), format!("{}-{}", &whole[..56], &sha256_hex(&whole)[..6]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_bundle_name_gives_a_valid_release_name_that_is_its_own(bundle in "(\\PC|[-./a-z]){0,120}") {
            let name = release_name(&bundle, "");
            prop_assert!(is_release_name(&name), "{name}");
            prop_assert_eq!(release_name(&name, ""), name);
        }

        #[test]
        fn a_set_id_fits_and_tells_long_names_apart(stem in "[a-e][a-z0-9.-]{50,200}") {
            let (one, other) = (set_id(&format!("{stem}a"), "s"), set_id(&format!("{stem}b"), "s"));
            prop_assert!(one.len() <= 63);
            prop_assert_ne!(one, other);
        }
    }
}
