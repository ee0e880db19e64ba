use super::*;

fn night(fields: &str) -> Windows {
    Windows::parse(&format!("night: {{timeZone: Europe/Oslo, {fields}}}")).unwrap()
}

/// `open`, or when it opens.
fn at(windows: &Windows, time: &str) -> String {
    match windows.admit_deploy("night", time.parse().unwrap()) {
        Ok(()) => "open".into(),
        Err(Closed::Until { opens, .. }) => opens.strftime("%m-%d %H:%MZ").to_string(),
        Err(other) => other.to_string(),
    }
}

fn check(fields: &str, expected: &[(&str, &str)]) {
    for (time, answer) in expected {
        assert_eq!(at(&night(fields), time), *answer, "{fields} at {time}");
    }
}

#[test]
fn a_night_belongs_to_the_day_on_which_it_begins() {
    // 2026-01-05 is a Monday.
    check(
        "days: [mon], start: 23:00, end: 04:00",
        &[
            ("2026-01-05T01:00+01", "01-05 22:00Z"),
            ("2026-01-05T22:59:59+01", "01-05 22:00Z"),
            ("2026-01-05T23:00+01", "open"),
            ("2026-01-06T03:59:59+01", "open"),
            ("2026-01-06T04:00+01", "01-12 22:00Z"),
        ],
    );
}

#[test]
fn a_whole_day_can_be_written_in_two_ways() {
    for end in ["24:00", "0:00"] {
        let expected =
            [("2026-01-10T00:00+01", "open"), ("2026-01-11T23:59+01", "open"), ("2026-01-12T00:00+01", "01-16 23:00Z")];
        check(&format!("days: weekends, start: 0:00, end: {end}"), &expected);
    }
}

#[test]
fn no_part_of_a_night_that_is_excepted_or_of_an_excepted_date_is_open() {
    check(
        "start: 23:00, end: 04:00, except: [2026-12-20..2026-12-27]",
        &[
            ("2026-12-19T23:59+01", "open"),
            ("2026-12-20T00:00+01", "12-28 22:00Z"),
            ("2026-12-28T01:00+01", "12-28 22:00Z"),
        ],
    );
    let never = night("start: 23:00, end: 04:00, except: 2000-01-01..9999-12-31");
    assert!(at(&never, "2026-01-01T00:00Z").contains("no day on which it opens"));
}

#[test]
fn summer_time_neither_skips_a_night_nor_opens_one_twice() {
    // On 2026-03-29, 02:00 becomes 03:00 at 01:00Z. On 2026-10-25, 03:00 becomes 02:00 at 01:00Z.
    check(
        "start: 2:15, end: 2:45",
        &[
            ("2026-03-29T00:59Z", "03-29 01:00Z"),
            ("2026-03-29T01:29Z", "open"),
            ("2026-03-29T01:30Z", "03-30 00:15Z"),
            ("2026-10-25T00:20Z", "open"),
            ("2026-10-25T01:20Z", "10-26 01:15Z"),
        ],
    );
    check("start: 2:00, end: 3:00", &[("2026-03-29T01:59Z", "open"), ("2026-10-25T01:59Z", "open")]);
    check("start: 23:00, end: 4:00", &[("2026-03-29T02:00Z", "03-29 21:00Z"), ("2026-10-25T02:59Z", "open")]);
    check("start: 23:00, end: 2:30", &[("2026-03-29T00:59Z", "open"), ("2026-03-29T01:00Z", "03-29 21:00Z")]);
}

#[test]
fn the_ends_of_time_are_no_panic() {
    for time in [Timestamp::MIN, Timestamp::UNIX_EPOCH, Timestamp::MAX] {
        let closed = night("start: 12:00, end: 12:01").admit_deploy("night", time).unwrap_err();
        assert!(closed.ask_again_in(time) <= Some(CLOCK_CHECK));
    }
}

#[test]
fn the_label_wins_over_the_default_and_an_unknown_name_is_closed() {
    let windows = Windows { default: "night".into(), ..night("start: 23:00, end: 04:00") };
    let said = |label| windows.admit_deploy(label, "2026-07-01T12:00Z".parse().unwrap()).map_err(|why| why.to_string());
    let opens = "the window night, which opens on Wed 2026-07-01 at 23:00 Europe/Oslo (2026-07-01T21:00:00Z)";
    assert_eq!(said(""), Err(opens.into()));
    assert_eq!(said("none"), Ok(()));
    assert_eq!(windows.problems(""), [""; 0]);
    assert!(
        windows.problems("nigth")[0]
            .starts_with("the label mooring.dev/window names the window \"nigth\", which is unknown")
    );
    assert_eq!(said("nigth"), Err("the window \"nigth\", which is unknown: MOORING_WINDOWS defines night".into()));
}

#[test]
fn it_is_read_as_people_write_and_save_it() {
    let read = |text: &str| {
        let window = &Windows::parse(text).unwrap_or_else(|error| panic!("{text}: {error}")).named["night"];
        format!("{:?} {} {} {:?} {:?}", window.days, window.start, window.end, window.zone.iana_name(), window.except)
    };
    let expected =
        "[Friday, Saturday, Sunday, Monday] 23:00:00 02:00:00 Some(\"America/New_York\") [2026-12-01..=2026-12-02]";
    for text in [
        r#"{"night": {"days": ["fri-mon"], "start": "23:00", "end": "02:00", "timeZone": "America/New_York", "except": ["2026-12-01..2026-12-02"]}}"#,
        "\u{feff}---\r\nnight: # late\r\n  days:\r\n  - Friday\r\n  - SAT\r\n  - Sun.\r\n  - Mondays\r\n  start: 23:00\r\n  end: 2:00\r\n  timezone: america/new york\r\n  except: 2026/12/1 - 2026/12/2\r\n",
        "night:\n  Days: Fri, weekend; Mo\n  start: 11 P.M.\n  end: 2am\n  time_zone: America/New_York\n  except: 2026-12-01 to 2026-12-02T00:00:00Z",
        "night: {days: Friday \u{2013} Monday, start: '23.00', end: '0200', timeZone: America/New_York, except: [2026.12.01..2026.12.02]}",
        "night: {days: fri sat sun and mon, start: 23h, end: 02:00:00, timeZone: America/New_York, except: [2026-12-01 .. 2026-12-02]}",
    ] {
        assert_eq!(read(text), expected, "{text}");
    }
    assert_eq!(words::time("12am"), Ok(Some(k8s_openapi::jiff::civil::Time::midnight())));
    assert_eq!(words::time("12:00 pm"), words::time("noon"));
}

#[test]
fn what_is_unclear_is_refused_with_its_cause() {
    for (fields, cause) in [
        ("start: 1380", "start: 1380 is not a time of day"),
        ("start: 0015", "in quotes"),
        ("start: '2:5'", "\"2:5\" is not a time"),
        ("start: 25:00", "not a time"),
        ("start: 13pm", "not a time"),
        ("start: 24:00", "write 00:00"),
        ("start: null", "it needs `start`"),
        ("days: []", "names no day"),
        ("days: [1]", "days: \"1\" is not a day"),
        ("days: [t]", "not a day"),
        ("day: mon", "the key \"day\""),
        ("except: [01/02/2026]", "year first"),
        ("except: [2026-02-30]", "not a date"),
        ("except: [2026-12-27..2026-12-20]", "ends before it begins"),
        ("timeZone: Oslo", "did you mean Europe/Oslo?"),
        ("timeZone: UTC+2", "not the name of a time zone"),
        ("timezone: UTC", "twice"),
    ] {
        let error = Windows::parse(&format!("night: {{start: 1:00, end: 2:00, timeZone: UTC, {fields}}}")).unwrap_err();
        assert!(error.starts_with("the window \"night\": ") && error.contains(cause), "{fields}: {error}");
    }
    for (text, cause) in
        [("{start: 1:00}", "give each window a name"), ("at night: {}", "label"), ("none: {}", "no window")]
    {
        assert!(Windows::parse(text).unwrap_err().contains(cause), "{text}");
    }
}
