//! The pages of a trend and of a paper's claims.

use crate::lab::Lab;

#[test]
fn a_trend_marks_the_bad_night_and_links_to_its_report() {
    let lab = Lab::new();
    lab.write(
        "s.yaml",
        "{ hosts: 2, default_link: { delay: 20ms }, game: { modes: p2p }, duration: 1s }",
    );
    for (day, delay_ms) in (1..).zip([20, 20, 40, 20, 40]) {
        let folder = format!("'nights/#{day}'");
        lab.sh(&format!(
            "laglab run s.yaml --backend sim --set default_link.delay={delay_ms}ms --out {folder} &&
             sed -i 's/\"created\": \".*\"/\"created\": \"2026-03-0{day}T02:00:00Z\"/' {folder}/manifest.json"
        ))
        .ends(0);
    }

    lab.sh("mkdir site && laglab trend nights/* --out site/trend.html && cat site/trend.html")
        .says("s failed on 5 Mar 2026. Of its 5 runs, 2 failed: 3 Mar 2026, 5 Mar 2026.")
        .says("<a href=\"../nights/%233/report.html\">3 Mar 2026</a>. Mean latency went from 20.0 to 40.0 ms");

    // From a night that was accepted on, the runs are held to it.
    lab.sh("laglab trend nights/* --baseline 'nights/#3' && cat trend.html")
        .says("s passed on 5 Mar 2026. None of its 5 runs failed.");
}

#[test]
fn the_claims_cite_their_paper_and_say_how_they_were_run() {
    let lab = Lab::new();
    lab.sh("laglab reproduce wired --backend sim --out out")
        .ends(0)
        .says("Convergence at a 100 ms interval");

    for file in ["claims.html", "claims.md"] {
        lab.sh(&format!("cat out/wired/{file}"))
            .says("Kaneda")
            .says("laglab reproduce wired --seed 1 --backend sim")
            .says("11 combinations, 165 of 165 trials valid, 45s each, on sim");
    }

    let ours = crate::lab::Rows(lab.all_rows("out/wired/figures/angel-figure-7.csv"));
    let trials = lab
        .rows("out/wired/trials.csv")
        .with("probe_interval_ms", "100");
    let plotted = ours.with("series", "angel").with("x", "100").mean("y");
    crate::lab::near(plotted, trials.mean("convergence_ms"), 1e-4);
}
