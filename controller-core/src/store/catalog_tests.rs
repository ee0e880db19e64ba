use super::*;
use crate::api::store::Chunk;

/// Keeps a version whose chunks have 10 bytes each, and writes the index.
fn keep(catalog: &mut Catalog, bundle: &str, id: &str, digests: &[&str]) {
    let chunks = digests.iter().map(|digest| Chunk { digest: (*digest).into(), size: 10 }).collect();
    let parts = [(PartKind::Files, Box::new(Part { origin: id.into(), chunks }))].into();
    if catalog.admit(&bundle.into(), StoredVersion { id: id.into(), parts, is_complete: true, ..Default::default() }) {
        for digest in digests {
            catalog.note_chunk(digest, Found::default());
        }
    }
    catalog.conclude(&bundle.into(), id, None);
    index(catalog, bundle, &[], "");
}

fn index(catalog: &mut Catalog, bundle: &str, unused: &[String], spare: &str) -> Index {
    let (index, as_of) = catalog.make_index(&bundle.into(), Intent::default(), unused, spare.into());
    catalog.note_index(&bundle.into(), as_of, Ok(Found::default()));
    index
}

fn holding(catalog: &Catalog, bundle: &str, id: &str) -> Option<Holding> {
    Some(catalog.describe(&catalog.bundles[bundle], catalog.version(bundle, id)?).holding)
}

#[test]
fn equal_content_counts_once_and_goes_with_its_last_user() {
    let catalog = &mut Catalog::new(30);
    keep(catalog, "shop", "one", &["a", "b"]);
    keep(catalog, "till", "one", &["b", "c"]);
    assert_eq!((catalog.used(), holding(catalog, "till", "one")), (30, Some(Holding::Whole)));
    catalog.forget(&"shop".into());
    assert_eq!(catalog.unused_chunks(), ["a".into()]);
    assert!(catalog.give_up_chunk("b").is_none());
}

#[test]
fn the_index_names_no_chunk_that_has_yet_to_be_written() {
    let (catalog, shop) = (&mut Catalog::new(30), &"shop".into());
    let parts = [(PartKind::Files, Box::new(Part { chunks: vec![Chunk::default()], ..Part::default() }))].into();
    assert!(catalog.admit(shop, StoredVersion { id: "one".into(), parts, is_complete: true, ..Default::default() }));
    let early = index(catalog, shop, &[], "").versions.remove(0);
    assert!(early.parts.is_empty() && !early.is_complete);
    catalog.note_chunk("", Found::default());
    catalog.conclude(shop, "one", None);
    assert_eq!(holding(catalog, shop, "one"), Some(Holding::Unindexed));
    assert!(index(catalog, shop, &[], "").versions[0].is_complete);
    assert_eq!(holding(catalog, shop, "one"), Some(Holding::Whole));
}

#[test]
fn only_a_version_to_go_back_to_gives_way_and_only_if_that_helps() {
    let catalog = &mut Catalog::new(30);
    keep(catalog, "shop", "old", &["a"]);
    keep(catalog, "shop", "new", &["b"]);
    index(catalog, "shop", &[], "old");
    keep(catalog, "till", "huge", &["c", "d", "e"]);
    assert_eq!(holding(catalog, "till", "huge"), Some(Holding::TooLarge));
    assert_eq!(holding(catalog, "shop", "old"), Some(Holding::Whole));
    keep(catalog, "till", "large", &["c", "d"]);
    assert_eq!([holding(catalog, "shop", "old"), holding(catalog, "shop", "new")], [None, Some(Holding::Whole)]);

    index(catalog, "till", &["large".into()], "");
    assert_eq!(holding(catalog, "till", "huge"), Some(Holding::TooLarge));
    catalog.forget(&"shop".into());
    assert_eq!(holding(catalog, "till", "huge"), Some(Holding::Missing));
}

#[test]
fn a_lost_chunk_is_missed_by_all_who_share_it_until_one_brings_it_back() {
    let catalog = &mut Catalog::new(30);
    keep(catalog, "shop", "one", &["a"]);
    keep(catalog, "till", "one", &["a"]);
    catalog.take_news();
    assert!(catalog.lose_chunk("a"));
    assert!(catalog.part_from("one", PartKind::Files).is_none());
    assert!(catalog.take_news().iter().map(|(_, held)| &held.versions[0].holding).eq([&Holding::Missing; 2]));
    keep(catalog, "shop", "one", &["a"]);
    assert_eq!(holding(catalog, "till", "one"), Some(Holding::Unindexed));
}

#[test]
fn a_lower_limit_drops_the_largest_versions() {
    let (before, mut after) = (&mut Catalog::new(50), Catalog::new(20));
    for (bundle, digests) in [("shop", &["a"][..]), ("till", &["b", "c"])] {
        keep(before, bundle, "one", digests);
        after.load(&bundle.into(), &index(before, bundle, &[], ""), Found::default());
    }
    after.shrink_to_limit();
    assert_eq!(["shop", "till"].map(|each| holding(&after, each, "one").unwrap()), [Holding::Whole, Holding::TooLarge]);
}

#[test]
fn the_newest_part_of_an_origin_is_found_also_after_a_restart_and_a_repair() {
    let version = |id: &str| {
        let chunks = [id, "shared"].map(|digest| Chunk { digest: digest.into(), size: 10 }).into();
        let parts = [(PartKind::Files, Box::new(Part { origin: "chart".into(), chunks }))].into();
        StoredVersion { id: id.into(), parts, is_complete: true, ..Default::default() }
    };
    let (mut catalog, versions) = (Catalog::new(30), vec![version("old"), version("new")]);
    catalog.load(&"shop".into(), &Index { versions, ..Default::default() }, Found::default());
    assert_eq!(catalog.part_from("chart", PartKind::Files), version("new").part(PartKind::Files));
    catalog.lose_chunk("shared");
    catalog.note_chunk("shared", Found::default());
    assert_eq!(catalog.part_from("chart", PartKind::Files), version("new").part(PartKind::Files));
}

#[test]
fn an_index_is_found_by_its_name_however_long_that_of_its_bundle() {
    let catalog = &mut Catalog::new(30);
    for bundle in ["shop", &"long".repeat(63)] {
        keep(catalog, bundle, "one", &["a"]);
        assert_eq!(catalog.index_named(&store::index_name(bundle)).unwrap().0, bundle.into());
        catalog.forget(&bundle.into());
        assert!(catalog.index_named(&store::index_name(bundle)).is_none());
    }
}

#[test]
fn the_tally_agrees_with_a_walk_over_all_versions_after_any_changes() {
    let (catalog, mut random) = (&mut Catalog::new(50), fastrand::Rng::with_seed(1));
    for _ in 0..5000 {
        let mut pick = |all: &[&'static str]| random.choice(all).copied().unwrap();
        let (bundle, id) = (pick(&["shop", "till", "door"]), pick(&["one", "two", "three"]));
        let digests = [(); 3].map(|()| pick(&["a", "b", "c", "d", "e", "f", "g", "h"]));
        match random.u8(..9) {
            0..3 => keep(catalog, bundle, id, &digests),
            3 => drop(index(catalog, bundle, &[], id)),
            4 => drop(index(catalog, bundle, &[id.into()], "")),
            5 => catalog.forget(&bundle.into()),
            6 => drop(catalog.lose_chunk(digests[0])),
            7 => catalog.note_chunk(digests[0], Found::default()),
            _ => drop(catalog.give_up_chunk(digests[0])),
        }
        let all = || catalog.bundles.values().flat_map(|entry| entry.counted());
        let named = |with_spares: bool| -> BTreeSet<_> {
            let versions = all().filter(|each| with_spares || !each.is_spare);
            versions.flat_map(|each| each.version.chunks()).map(|chunk| chunk.digest.clone()).collect()
        };
        assert_eq!(catalog.used(), 10 * named(true).len() as u64);
        assert_eq!(catalog.tally.needed_with([].iter()), 10 * named(false).len() as u64);
        assert_eq!(catalog.unused, &catalog.chunks.keys().cloned().collect::<BTreeSet<_>>() - &named(true));

        let parts = all().filter_map(|each| Some((each.changed_at, each.version.part(PartKind::Files)?)));
        let newest = parts.filter(|(_, part)| part.origin == id && catalog.has(part)).max_by_key(|(at, _)| *at);
        assert_eq!(catalog.part_from(id, PartKind::Files), newest.map(|(_, part)| part));
    }
}
