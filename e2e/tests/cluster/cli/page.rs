//! `hub serve`

use std::io::{Read, Write};
use std::net::TcpStream;

use e2e::browser::Browser;
use e2e::site::page::Page;
use e2e::{Bundle, Site};

use super::shop;

fn serve(bundle: &Bundle) -> (Page, String) {
    (Page::serve(&mut bundle.site.hub_command(&[])), format!("/bundles/fleet-default/{}", bundle.name))
}

#[test]
fn the_page_follows_the_manager_and_answers_only_to_its_own_name() {
    let site = Site::shared();
    let bundle = shop(site);
    let (page, path) = serve(&bundle);
    assert!(page.get("/").1.contains(&path));
    assert!(page.get(&format!("/clusters/fleet-default/{}", site.cluster)).1.contains(&path));

    let mut foreign = TcpStream::connect(("127.0.0.1", page.port.number())).unwrap();
    foreign.write_all(b"GET / HTTP/1.1\r\nHost: example.com\r\nConnection: close\r\n\r\n").unwrap();
    let mut answer = String::new();
    foreign.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 403") && !answer.contains(&bundle.name), "{answer}");

    bundle.edit_value("settings", "two");
    site.eventually("it shows the drift", || page.get(&path).1.contains("mooring hub sync"));
    bundle.delete();
    site.eventually("it is gone", || page.get(&path).0 == 404);
}

#[test]
#[ignore = "needs chromium and chromedriver: make test IMAGE_TESTS=1"]
fn in_a_browser_the_page_is_live_fits_a_phone_filters_and_says_when_it_is_stale() {
    let site = Site::shared();
    let bundle = shop(site);
    let ((page, path), browser) = (serve(&bundle), Browser::start());
    browser.open(&page.url(&path));
    assert!(browser.text().contains("1 of 1 clusters are ready"));

    let reason = format!("<b>stock</b>{}", "taking".repeat(30));
    site.hub(&["suspend", &bundle.name, "--all", "--reason", &reason]).success();
    site.eventually("it shows the reason as text", || browser.text().contains(&reason));
    assert!(browser.text().contains(&format!("mooring hub resume {} -n fleet-default", bundle.name)));
    assert_eq!(browser.run("return document.documentElement.scrollWidth"), 360);

    browser.run("const field = document.querySelector('input'); field.value = 'absent'; field.dispatchEvent(new Event('input', {bubbles: true}))");
    site.eventually("it is filtered", || browser.text().contains("No cluster matches"));
    drop(page);
    site.eventually("it says so", || browser.text().contains("out of date"));
}
