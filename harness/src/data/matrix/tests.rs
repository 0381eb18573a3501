use proptest::prelude::*;

use super::*;

fn read(text: &str) -> (Matrix, String) {
    let mut remarks = Remarks::default();
    let matrix = Matrix::parse(text, &mut remarks);
    let matrix = matrix.unwrap_or_else(|flaw| panic!("{text:?}: {flaw:?}"));
    (matrix, remarks.sentences().join("\n"))
}

fn round_trips(text: &str) -> [Option<f64>; 4] {
    let matrix = read(text).0;
    assert_eq!(matrix.names.len(), 3, "{text}");
    [(0, 1), (1, 0), (0, 2), (1, 2)].map(|(from, to)| matrix.round_trip(from, to))
}

#[test]
fn every_way_of_saving_gives_the_same_matrix() {
    for text in [
        "0 10.5 20\n11 0 30\n20 30 0\n",
        "0\t10.5\t20\r\n11\t0\t30\r\n\r\n20\t30\t0",
        "1 10.5 20\n11 2 30\n20 30 1\n",
        "Run 3\n0 10.5 20\n11 0 30\n20 30 0\nAll in ms\n",
        "Round trips from here to there\na 0 10.5 20\nb 11 0 30\nc 20 30 0\n",
        "Latency between our sites\na 0 10.5 20\nb 11 0 30\nc 20 30 0\n",
        ",a,b,c,\na,0,10.5,20,\nb,11,0,30,\nc,20,30,0,\n",
        ",0,10.5,20\n,11,0,30\n,20,30,0\n",
        "Round trips, in ms\n\nfrom;a;b;c\na;0;10,5;20\n;;;\nb;11;0;30\nc;20;30;0\n",
        "\"\",\"São Paulo\",\"b, c\",\"d\"\n\"São Paulo\",\"0\",\"10.5\",\"20\"\n\"b, c\",\"11\",\"0\",\"30\"\n\"d\",\"20\",\"30\",\"0\"\n",
        "a,b,c\n0,10.5,20\n11,0,30\n20,30,0\n",
        ",client,server,NA\nclient,0,10.5,20\nserver,11,0,30\nNA,20,30,0\n",
        ",C,B,A\na,20,10.5,0\nb,30,0,11\nc,0,30,20\n",
        ",0,1,2\n0,0,10.5,20\n1,11,0,30\n2,20,30,0\n",
        "0 10,5 20\n11 0 30,0\n20,0 30 0\n",
        ",a,b,c\na,,10.5,20\nb,11,,NA\nc,0,30,\n",
        ",a,b,c\na,0,10.5,NA\nb,11,0,NA\nc,20,30,NA\n",
        ",a,b,c\na,0,10.5,20\nb,11,0,30\n",
        "from,to,rtt_ms\na,b,10.5\nb,a,11\na,c,20\nB,c,30\nc,a,\n",
        "from,to,rtt\n,,ms\na,b,10.5\nb,a,11\na,c,20\nb,c,30\n",
        "a b 10.5\nb a 11\na c 20\nb c 30\n",
        "Ours\nSite A;Site B;Ping\na;b;10,5\nb;a;11\na;c;20\nb;c;30\nMeasured in May\n",
        "rtt_min,rtt_avg,src,dst\n1,10.5,a,b\n1,11,b,a\n1,20,a,c\n1,30,b,c\n",
        "# src dst one_way_ms\n1 2 5.25\n2 1 5.5\n1 3 10\n2 3 15\n",
        "0 1 10.5\n1 0 11\n0 2 20\n1 2 29\n1 2 30\n1 2 95\n",
        r#"{"data": {"b": {"a": 11, "c": 30}, "a": {"a": 1, "b": 10.5, "c": 20}}}"#,
    ] {
        assert_eq!(
            round_trips(text),
            [10.5, 11.0, 20.0, 30.0].map(Some),
            "{text}"
        );
    }
}

#[test]
fn every_triangle_gives_the_same_matrix() {
    let named = [
        "a\nb,40\nc,20,30\n",
        "Our sites, in ms\na,,\nb,40,\nc,20,30\n",
        "a,0\nb,40,0\nc,20,30,0\n",
        ",a,b,c\na\nb,40\nc,20,30\n",
        "a b\nb 40\nc 20 30\n",
        "a b c\nb 40\nc 20 30\n",
        "a 0 40 20\nb 0 30\nc 0\n",
        "a 40 20\nb 30\nc\n",
        "b c\na 40 20\nb 30\n",
        ",a,b,c\na,,40,20\nb,,,30\nc,,,\n",
    ];
    let bare = [
        "40\n20 30\n",
        "0\n40 0\n20 30 0\n",
        "40 20\n30\n",
        ",40,20\n,,30\n,,\n",
    ];

    for text in named.iter().chain(&bare) {
        assert_eq!(
            round_trips(text),
            [40.0, 40.0, 20.0, 30.0].map(Some),
            "{text}"
        );
    }
    for text in named {
        assert_eq!(read(text).0.names, ["a", "b", "c"], "{text}");
    }
}

#[test]
fn a_rectangle_joins_its_rows_hosts_to_its_columns() {
    for text in [
        "RTT (ms),eu,us\np1,10,90\np2,95,15\np3,50,60\n",
        "RTT (ms),eu,us\np1,10,90\np2,95,15\n",
    ] {
        let matrix = read(text).0;
        let us = matrix.names.iter().position(|name| name == "us").unwrap();

        assert_eq!(matrix.round_trip(us, 1), Some(15.0));
        assert_eq!(matrix.round_trip(0, 1), None);
        assert_eq!(matrix.stated_unit, Some(1e-3));
    }
}

#[test]
fn zeros_never_become_links() {
    let matrix = read("0 0 5\n0 0 0\n5 7 0\n").0;

    assert_eq!(matrix.round_trip(0, 1), None);
    assert_eq!(matrix.round_trip(1, 2), Some(7.0));
    let (mirrored, unlinked) = (1, 2);
    assert_eq!(matrix.missing(), Missing { mirrored, unlinked });
}

#[test]
fn what_goes_unused_is_said() {
    for (text, words) in [
        ("Ours\n0 1\n1 0\nThe end\n", "lines 1, 4"),
        ("from,to,rtt,hops\na,b,5,9\n", "not used: `hops`"),
        ("from,to,rtt\na,b,5\na,b,7\n", "median is used for 1 pair"),
    ] {
        let remarks = read(text).1;
        assert!(remarks.contains(words), "{text:?}: {remarks}");
    }
    assert_eq!(read("# ms\n,a,b\na,0,1\nb,1,0\n").1, "");
}

#[test]
fn flaws_name_their_line() {
    for (text, line, words) in [
        ("0 1 2\n1 0 x\n2 3 0\n", 2, "`x` is not a number"),
        ("0 1 2\n1 0 3\n", 1, "square"),
        ("0 1 2\n1 0\n2 3 0\n", 2, "square"),
        ("0;1,234\n1,234;0\n", 1, "thousands"),
        (",a,b\na,0,1\nc,1,0\n", 1, "column `b`"),
        (
            "1 2 9000\n1 3 7000\n2 3 8000\n",
            1,
            "three hosts, or a list of pairs",
        ),
        (
            "a,2\nb,40,1\nc,20,30,2\n",
            1,
            "3 hosts with its diagonal, or of 4",
        ),
        (
            "2\n40 1\n20 30 2\n",
            1,
            "3 hosts with its diagonal, or of 4",
        ),
        ("from,to,delay_ms\na,b,5\n", 1, "one way or the round trip"),
        ("from,to,rtt\na,b,5\na,c,7ms\n", 3, "`7ms` is not a number"),
        ("from,to,rtt\na,b,5\na,c,7,5\n", 3, "more cells"),
    ] {
        let flaw = Matrix::parse(text, &mut Remarks::default()).err();
        let flaw = flaw.unwrap_or_else(|| panic!("{text:?} was accepted"));
        assert!(
            flaw.line == Some(line) && flaw.message.contains(words),
            "{text:?}: {flaw:?}"
        );
    }
}

#[test]
fn one_host_too_many_is_refused_in_every_shape() {
    let hosts = || (0..MAX_SIDE).map(|host| format!("h{host}"));
    let list = String::from_iter(hosts().map(|host| format!("hub,{host},5\n")));
    let rectangle = String::from_iter(hosts().map(|host| format!("{host},5,6\n")));
    let json = Vec::from_iter(hosts().map(|host| format!(r#""{host}": 5"#))).join(",");

    for text in [
        list,
        format!(",hub,h0\n{rectangle}"),
        format!(r#"{{"hub": {{{json}}}}}"#),
    ] {
        let flaw = Matrix::parse(&text, &mut Remarks::default()).err().unwrap();
        assert!(flaw.message.contains("over the limit"), "{flaw:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    /// One symmetric matrix, written as a square, as either triangle or as a list, with any separator.
    #[test]
    fn any_shape_gives_back_what_was_written(
        side in 3..9_usize,
        tenths in prop::collection::vec(10..3000_u32, 81),
        separator in prop::sample::select(vec![",", ";", "\t", " ", " | ", ", "]),
        shape in 0..4,
        has_header: bool,
    ) {
        let value = |a: usize, b: usize| f64::from(tenths[a.min(b) * 9 + a.max(b)] * u32::from(a != b)) / 10.0;
        let name = |host: usize| format!("site{host}");
        let mut rows: Vec<Vec<String>> = Vec::new();
        if has_header && shape == 3 {
            rows.push(["from", "to", "rtt"].map(String::from).into());
        } else if has_header {
            rows.push((0..side).map(name).collect());
        }

        for from in 0..side {
            let columns = [0..side, 0..from + 1, from..side, from + 1..side][shape as usize].clone();
            let cell = |to| value(from, to).to_string();
            if shape == 3 {
                rows.extend(columns.map(|to| vec![name(from), name(to), cell(to)]));
            } else {
                rows.push([name(from)].into_iter().chain(columns.map(cell)).collect());
            }
        }

        let text = String::from_iter(rows.iter().map(|row| row.join(separator) + "\n"));
        let matrix = read(&text).0;
        prop_assert_eq!(&matrix.names, &Vec::from_iter((0..side).map(name)));
        for (from, to) in (0..side).flat_map(|from| (0..from).map(move |to| (from, to))) {
            prop_assert_eq!(matrix.round_trip(from, to), Some(value(from, to)), "{}", text);
        }
    }
}
