//! A scratch folder to run laglab in, and ways to read what it wrote.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, PoisonError, RwLock};
use std::time::{Duration, Instant};

use serde_json::Value;

pub const LAGLAB: &str = env!("CARGO_BIN_EXE_laglab");
static MACHINE: RwLock<()> = RwLock::new(());

/// `cargo test` builds the examples; a narrower command may not have.
static GAUGE: LazyLock<PathBuf> = LazyLock::new(|| {
    let path = Path::new(LAGLAB).with_file_name("examples").join("gauge");
    assert!(
        path.exists(),
        "{} is missing; run `cargo build --examples` with this profile first",
        path.display()
    );
    path
});

pub struct Lab {
    folder: tempfile::TempDir,
    _turn: Box<dyn std::any::Any>,
}

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn ends(self, status: i32) -> Self {
        assert_eq!(self.status, status, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(
            self.stdout.contains(words) || self.stderr.contains(words),
            "no `{words}` in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn never_says(self, words: &str) -> Self {
        assert!(
            !self.stdout.contains(words) && !self.stderr.contains(words),
            "`{words}` is in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Row(pub BTreeMap<String, String>);

impl Row {
    pub fn text(&self, column: &str) -> &str {
        self.0
            .get(column)
            .unwrap_or_else(|| panic!("no column {column} in {self:?}"))
    }

    #[track_caller]
    pub fn number(&self, column: &str) -> f64 {
        self.text(column)
            .parse()
            .unwrap_or_else(|_| panic!("no {column} in {self:?}"))
    }
}

/// The valid rows of a result table.
pub struct Rows(pub Vec<Row>);

impl Rows {
    #[track_caller]
    pub fn with(&self, column: &str, value: &str) -> Self {
        let rows: Vec<_> = self
            .0
            .iter()
            .filter(|row| row.text(column) == value)
            .cloned()
            .collect();
        assert!(!rows.is_empty(), "no row has {column} = {value}");
        Self(rows)
    }

    pub fn mode(&self, mode: &str) -> Self {
        self.with("mode", mode)
    }

    pub fn pair(&self, from: &str, to: &str) -> Self {
        self.with("from", from).with("to", to)
    }

    #[track_caller]
    pub fn mean(&self, column: &str) -> f64 {
        self.0.iter().map(|row| row.number(column)).sum::<f64>() / self.0.len() as f64
    }

    #[track_caller]
    pub fn highest(&self, column: &str) -> f64 {
        self.0
            .iter()
            .map(|row| row.number(column))
            .fold(f64::NAN, f64::max)
    }

    pub fn texts(&self, column: &str) -> Vec<&str> {
        self.0.iter().map(|row| row.text(column)).collect()
    }
}

impl Lab {
    /// For tests whose timing does not matter.
    pub fn new() -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
            _turn: Box::new(MACHINE.read().unwrap_or_else(PoisonError::into_inner)),
        }
    }

    /// For tests on real sockets, beside which no other test runs.
    pub fn alone() -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
            _turn: Box::new(MACHINE.write().unwrap_or_else(PoisonError::into_inner)),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// A shell command, in which `laglab` and `gauge` are this build's.
    pub fn command(&self, line: &str) -> Command {
        let folders = [Path::new(LAGLAB), &GAUGE]
            .map(|program| program.parent().unwrap().display().to_string())
            .join(":");
        let mut command = Command::new("sh");
        command
            .args(["-c", line])
            .current_dir(self.folder.path())
            .env(
                "PATH",
                format!("{folders}:{}", std::env::var("PATH").unwrap()),
            );
        command
    }

    pub fn sh(&self, line: &str) -> Ran {
        let output = self.command(line).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
        Ran {
            status: output.status.code().unwrap_or(-1),
            stdout,
            stderr,
        }
    }

    /// Writes `s.yaml`: two hosts 10 ms apart and one trial, with room for a noisy machine, and then these keys.
    pub fn scenario(&self, keys: &str) -> &Self {
        self.write(
            "s.yaml",
            format!(
                "hosts: [a, b]\ndefault_link: {{ rtt: 10ms }}\nrepeat: 1\ntolerance: 200ms\n{keys}"
            ),
        )
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn all_rows(&self, table: &str) -> Vec<Row> {
        csv::Reader::from_path(self.path(table))
            .unwrap()
            .deserialize()
            .map(|row| Row(row.unwrap()))
            .collect()
    }

    pub fn rows(&self, table: &str) -> Rows {
        Rows(self.all_rows(table)).with("valid", "true")
    }

    /// Runs a scenario into a new folder, and gives its trials and pairs.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> (Rows, Rows) {
        self.sh(&format!("rm -rf out && laglab run {arguments} --out out"))
            .ends(0);
        let has_pairs = !self.all_rows("out/pairs.csv").is_empty();
        (
            self.rows("out/trials.csv"),
            if has_pairs {
                self.rows("out/pairs.csv")
            } else {
                Rows(Vec::new())
            },
        )
    }

    #[track_caller]
    pub fn simulate(&self, scenario: &str) -> (Rows, Rows) {
        self.write("scenario.yaml", scenario)
            .run("scenario.yaml --backend sim")
    }

    /// Runs `gauge LISTEN` on b and `gauge SPEAK` on a, across a scenario, and gives what both measured.
    pub fn measure(&self, scenario: &str, listen: &str, speak: &str) -> Gauged {
        let ready = if listen.starts_with("drain") {
            "tcp"
        } else {
            "udp"
        };
        let programs = format!(
            "programs: [{{ host: b, run: 'gauge {listen} > b.tmp && mv b.tmp b.json', background: true, ready: {{ {ready}: 9000 }} }}]"
        );
        self.write(
            "net.yaml",
            format!("{scenario}\n{programs}\nduration: 1min\n"),
        );
        let wait = "for i in $(seq 400); do [ -e b.json ] && break; sleep 0.05; done";
        let ran = self
            .sh(&format!("rm -f b.json; laglab shell net.yaml a -- sh -c 'gauge {speak} && {wait}; cat b.json'"))
            .ends(0);
        Gauged(
            ran.stdout
                .lines()
                .flat_map(|line| serde_json::from_str::<BTreeMap<_, _>>(line).unwrap())
                .collect(),
        )
    }
}

#[derive(Debug)]
pub struct Gauged(BTreeMap<String, Value>);

impl Gauged {
    pub fn get(&self, name: &str) -> f64 {
        self.0.get(name).and_then(Value::as_f64).unwrap_or(f64::NAN)
    }

    pub fn within(&self, name: &str, low: f64, high: f64) -> bool {
        (low..=high).contains(&self.get(name))
    }
}

/// A stall of the machine can spoil any one measurement on real sockets, but hardly three.
#[track_caller]
pub fn soon<T: std::fmt::Debug>(measure: impl Fn() -> T, holds: impl Fn(&T) -> bool) {
    let spoilt: Vec<_> = (0..3)
        .map(|_| measure())
        .take_while(|measured| !holds(measured))
        .collect();
    assert!(spoilt.len() < 3, "{spoilt:#?}");
}

#[track_caller]
pub fn near(got: f64, expected: f64, within: f64) {
    assert!(
        (got - expected).abs() <= within,
        "{got} is not within {within} of {expected}"
    );
}

#[track_caller]
pub fn wait_until<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(it) = found() {
            return it;
        }
        assert!(
            start.elapsed() < Duration::from_secs(20),
            "gave up waiting until {what}"
        );
        std::thread::sleep(Duration::from_millis(5));
    }
}
