//! The cases. Each public one runs on new clusters, if it was asked for.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{iter, slice};

use e2e::kind::POD;
use e2e::objects::{IMAGE, crd, namespace, pod, secret};
use e2e::wait::pause;
use e2e::{Bundle, Site};

use super::meter::{Meter, memory_mib, number, settle, with_peak_memory};
use super::table::{Figures, Row};
use super::work::{self, Editor};
use super::{Case, Options};

const IDLE: Duration = Duration::from_secs(30);
const EDITS: usize = 11;
/// They all hit one object, so they stay too few to be a fight.
const EDITS_OF_LARGE: usize = 3;

pub fn table(program: &Path, options: &Options, figures: &mut Figures) {
    let cases = [Case::Install, Case::Idle, Case::Edit, Case::Storm, Case::Restart, Case::Secrets];
    if !cases.into_iter().any(|case| options.wants(case)) {
        return;
    }
    let site = work::site(program);
    let bundles = work::bundles(&site, options.bundles);
    install(&site, &bundles, figures);
    if options.wants(Case::Idle) {
        let meter = Meter::start(&site);
        pause(IDLE);
        figures.put(Row::IdleCpu, meter.cpu_seconds());
        figures.put(Row::IdleRequests, meter.requests());
        figures.put(Row::IdleMemory, memory_mib(&site));
    }
    let editor = Editor::new(&site, bundles.len());
    if options.wants(Case::Edit) {
        let (meter, edits) = (Meter::start(&site), EDITS.min(bundles.len()));
        figures.put(Row::EditTime, editor.one_at_a_time(bundles.iter().take(edits)));
        settle(&site);
        figures.put(Row::EditRequests, meter.requests_downstream() / number(edits as u64));
    }
    if options.wants(Case::Storm) {
        let meter = Meter::start(&site);
        figures.put(Row::StormTime, editor.all_at_once(&bundles));
        settle(&site);
        figures.put(Row::StormCpu, meter.cpu_seconds());
    }
    if options.wants(Case::Restart) {
        figures.put(Row::RestartTime, editor.across_a_restart(&bundles[bundles.len() / 2]));
        settle(&site);
    }
    if options.wants(Case::Secrets) {
        add_unrelated_secrets(&site);
        settle(&site);
        figures.put(Row::SecretsMemory, memory_mib(&site));
    }
}

fn install(site: &Site, bundles: &[Bundle], figures: &mut Figures) {
    let meter = Meter::start(site);
    let ((), peak) = with_peak_memory(site, || {
        figures.put(Row::InstallTime, work::install(site, bundles));
        settle(site);
    });
    figures.put(Row::InstallMemory, peak);
    figures.put(Row::InstallCpu, meter.cpu_seconds());
    figures.put(Row::InstallBytes, meter.link_kib());
    figures.put(Row::InstallRequests, meter.requests());
}

fn add_unrelated_secrets(site: &Site) {
    site.downstream().create("", &namespace("unrelated"));
    let megabyte: String = iter::repeat_with(fastrand::alphanumeric).take(1_000_000).collect();
    let mut object = secret("", &[("data", &megabyte)]);
    for number in 0..100 {
        object["metadata"]["name"] = format!("unrelated-{number}").into();
        site.downstream().create("unrelated", &object);
    }
}

pub fn many(program: &Path, options: &Options, figures: &mut Figures) {
    if !options.wants(Case::Many) {
        return;
    }
    let site = work::site(program);
    let bundles = work::bundles(&site, options.bundles * 10);
    let meter = Meter::start(&site);
    figures.put(Row::ManyTime, work::install(&site, &bundles));
    settle(&site);
    figures.put(Row::ManyCpu, meter.cpu_seconds());
    figures.put(Row::ManyRequests, meter.requests());
    pause(IDLE);
    figures.put(Row::ManyMemory, memory_mib(&site));
}

pub fn large(program: &Path, options: &Options, figures: &mut Figures) {
    if !options.wants(Case::Large) {
        return;
    }
    let site = work::site(program);
    let bundle = work::large_bundle(&site, options.bundles * 20);
    figures.put(Row::LargeInstallTime, work::install(&site, slice::from_ref(&bundle)));
    settle(&site);
    let (editor, meter) = (Editor::new(&site, 1), Meter::start(&site));
    figures.put(Row::LargeEditTime, editor.one_at_a_time(iter::repeat_n(&bundle, EDITS_OF_LARGE)));
    settle(&site);
    figures.put(Row::LargeEditRequests, meter.requests_downstream() / number(EDITS_OF_LARGE as u64));
}

pub fn crowded(program: &Path, options: &Options, figures: &mut Figures) {
    if !options.wants(Case::Crowded) {
        return;
    }
    let site = work::site(program);
    let bundles = work::bundles(&site, options.bundles);
    work::install(&site, &bundles);
    for number in 0..options.bundles * 3 {
        site.downstream().create("", &crd(&format!("group-{}.example.com", number / 10), &format!("Kind{number}")));
    }
    settle(&site);

    let (meter, start) = (Meter::start(&site), Instant::now());
    for bundle in bundles.iter().cycle().take_while(|_| start.elapsed() < IDLE) {
        site.downstream().create(&bundle.namespace, &pod("passing", IMAGE));
        pause(Duration::from_millis(100));
        bundle.delete_object(POD, "passing");
    }
    figures.put(Row::CrowdedCpu, meter.cpu_seconds());
    figures.put(Row::CrowdedRequests, meter.requests());
    figures.put(Row::CrowdedMemory, memory_mib(&site));
}
