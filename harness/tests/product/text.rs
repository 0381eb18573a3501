//! Users' text in every output, and outputs that cannot be written.

use crate::lab::Lab;

#[test]
fn no_output_holds_a_character_that_steers_a_terminal_or_breaks_xml() {
    let lab = Lab::new();
    lab.write(
        "s.yaml",
        r#"description: "red \e[31m \uFFFF"
hosts: [a, "b\uFFFF"]
default_link: { rtt: 10ms }
tolerance: 200ms
repeat: 2
vars: { word: x }
sweep: { vars.word: ["\e[2J", "\uFFFF"] }
programs: [{ host: "*", run: "echo '{\"m\uFFFF\": 1}' >> $LAGLAB_METRICS" }]"#,
    );

    let commands = "laglab check s.yaml --draw out.svg; laglab run s.yaml --out out; laglab trend out; \
                    laglab compare out out --junit out.xml --markdown out.md";
    let shown = lab
        .sh(&format!(
            "{commands} && cat out.* trend.html out/*.csv out/*.html out/plots/*.svg"
        ))
        .ends(0);
    shown
        .never_says("\x1b")
        .never_says("\u{FFFF}")
        .says("m\u{FFFD}");
}

#[test]
fn a_run_outlives_its_standard_error_and_reports_lost_output() {
    let lab = Lab::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);

    let mut run = lab.command("laglab run wired --backend sim --out out");
    assert!(run.stderr(writer).output().unwrap().status.success());
    assert_eq!(lab.rows("out/trials.csv").0.len(), 12);

    for command in [
        "report out",
        "compare out out --json",
        "list",
        "generate schema",
        "--help",
    ] {
        lab.sh(&format!("laglab {command} > /dev/full"))
            .ends(2)
            .says("No space left");
    }
}
