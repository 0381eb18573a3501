//! `laglab plot` and `laglab table`.

use crate::lab::{Lab, Rows, near};

fn with_sweep() -> (Lab, Rows) {
    let lab = Lab::new();
    let (trials, _) =
        lab.run("wireless --backend sim --duration 8s --repeat 3 --set links.a-b.loss=20%,40%");
    (lab, trials)
}

#[test]
fn a_plot_is_a_column_wide_and_its_points_stand_where_its_axes_say() {
    let (lab, trials) = with_sweep();
    let plot = "laglab plot out --x probe_interval --y overhead_wire_pct --by links.a-b.loss --where mode=angel";
    lab.sh(&format!(
        "{plot} --out f.svg && {plot} --out f.PNG && {plot} --out f.pdf --width 85mm"
    ))
    .ends(0)
    .says("mean of 3 trials");

    let svg = lab.read("f.svg");
    let svg = roxmltree::Document::parse(&svg).unwrap();
    assert_eq!(svg.root_element().attribute("width"), Some("239.8pt"));
    let number =
        |node: roxmltree::Node, name| node.attribute(name).unwrap().parse::<f64>().unwrap();
    let tick = |text: &str, name| {
        number(
            svg.descendants()
                .find(|it| it.is_element() && it.text() == Some(text))
                .unwrap(),
            name,
        )
    };

    // The first series has circles, and its first is in the legend. A label's baseline lies under its tick.
    const BASELINE: f64 = 4.2;
    let circles = Vec::from_iter(
        svg.descendants()
            .filter(|it| it.has_tag_name("circle"))
            .skip(1),
    );
    assert_eq!(circles.len(), 3);
    for (circle, interval) in circles.into_iter().zip(["100", "200", "400"]) {
        near(number(circle, "cx"), tick(interval, "x"), 0.2);
        let value = 40.0 * (tick("0", "y") - BASELINE - number(circle, "cy"))
            / (tick("0", "y") - tick("40", "y"));
        let own = trials
            .with("links.a-b.loss", "20%")
            .with("probe_interval_ms", interval);
        near(value, own.mean("overhead_wire_pct"), 0.1);
    }

    let png = std::fs::read(lab.path("f.PNG")).unwrap();
    let width = u32::from_be_bytes(png[16..20].try_into().unwrap());
    near(width.into(), 3.33 * 600.0, 1.0);
    lab.sh("grep -a 'MediaBox \\[0 0 240\\.[89]' f.pdf").ends(0);

    // Numbers are joined by lines, and categories are not.
    let has_long_lines = |file: &str| lab.read(file).contains("stroke-width=\"1.7\"");
    lab.sh("laglab plot out --x MODE --y late_pct --where probe_interval=0.1s --out modes.svg")
        .ends(0);
    assert!(has_long_lines("f.svg") && !has_long_lines("modes.svg"));
    lab.sh("laglab plot out --figure latency-cdf --out cdf.svg")
        .ends(0);
}

#[test]
fn what_cannot_be_plotted_is_refused_by_name() {
    let (lab, _) = with_sweep();
    for (options, words) in [
        ("--x mode --y late_pc", "did you mean `late_pct`?"),
        (
            "--x links.a-b.los --y late_pct",
            "did you mean `links.a-b.loss`?",
        ),
        (
            "--x mode --y late_pct --where mode=adaptive",
            "`mode` is never `adaptive`",
        ),
        (
            "--x mode --y late_pct --where mode=p2p",
            "`mode` has only one value",
        ),
        ("--x mode --y late_pct,latency_mean_ms", "different units"),
        (
            "--x mode --y overhead_wire_pct --y-scale log",
            "zero or less",
        ),
        (
            "--x mode --y late_pct --out f.jpg",
            "must end in .svg, .png or .pdf",
        ),
        ("--x mode --y late_pct --width 3", "such as 3.33in"),
        ("--x flow --y mbit", "no such flow"),
        ("--figure latency-cfd", "did you mean `latency-cdf`?"),
    ] {
        lab.sh(&format!("laglab plot out {options}"))
            .ends(2)
            .says(words);
    }
    assert!(!lab.path("plot.pdf").exists());
}

#[test]
fn a_table_has_the_means_and_keeps_text_as_text() {
    let (lab, trials) = with_sweep();
    let late = laglab::units::round(
        trials
            .mode("p2p")
            .with("links.a-b.loss", "40%")
            .mean("late_pct"),
    );

    lab.sh("laglab table out --columns late_pct")
        .says(
            "| mode | probe interval | loss of link a-b | valid trials | share lost or late (%) |",
        )
        .says(&format!("| p2p | - | 40% | 3 | {late} ± "));
    lab.sh("laglab table out --columns late_pct --format latex --where mode=p2p")
        .says("\\begin{tabular}{lll}")
        .says(&format!("40\\% & 3 & {late} $\\pm$ "))
        .never_says("angel");
}
