//! The direction of imports, as docs/architecture.md gives it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::Regex;
use walkdir::WalkDir;

const CRATES: [&str; 2] = ["harness", "node"];

/// As `["network", "link", "jitter"]`. The crate's root is empty.
type Module = Vec<String>;

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Each module's source, without its comments and its tests.
fn sources(name: &str) -> BTreeMap<Module, String> {
    let root = repository().join(name).join("src");
    let comment = Regex::new(r"(?m)^\s*//.*").unwrap();
    let mut sources = BTreeMap::new();

    for entry in WalkDir::new(&root).into_iter().map(Result::unwrap) {
        let file = entry.path().strip_prefix(&root).unwrap();
        let Some(path) = file.to_str().unwrap().strip_suffix(".rs") else {
            continue;
        };
        if path.contains("tests") || path == "main" {
            continue;
        }

        let parts = path
            .split('/')
            .filter(|part| !["mod", "lib"].contains(part));
        let text = std::fs::read_to_string(entry.path()).unwrap();
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        sources.insert(
            parts.map(String::from).collect(),
            comment.replace_all(code, "").into(),
        );
    }
    sources
}

/// The paths in some code, with `a::{b, c}` written out as `a::b` and `a::c`.
fn paths_in(code: &str) -> Vec<String> {
    let innermost = Regex::new(r"([\w:]+)::\{([^{}]*)\}").unwrap();
    let written_out = |found: &regex::Captures| {
        let names = found[2]
            .split(',')
            .map(str::trim)
            .filter(|it| !it.is_empty());
        Vec::from_iter(names.map(|name| format!("{}::{name}", &found[1]))).join(",")
    };

    let mut code = code.to_owned();
    while innermost.is_match(&code) {
        code = innermost.replace_all(&code, written_out).into();
    }
    let path = Regex::new(r"\w+(::\w+)+").unwrap();
    path.find_iter(&code).map(|it| it.as_str().into()).collect()
}

/// Each module with one that it names. A name that the crate's root exports counts as its own module's.
fn imports(sources: &BTreeMap<Module, String>) -> BTreeSet<(Module, Module)> {
    let exports = paths_in(&sources[&Module::new()]);
    let origin_of = |name: &str| {
        let export = exports.iter().find(|it| it.ends_with(&format!("::{name}")));
        export
            .and_then(|it| it.split("::").next())
            .unwrap_or(name)
            .to_owned()
    };

    let mut imports = BTreeSet::new();
    for (module, code) in sources {
        let is_relative =
            |path: &String| path.starts_with("crate::") || path.starts_with("super::");
        for path in paths_in(code).into_iter().filter(is_relative) {
            let mut named = module.clone();
            for part in path.split("::") {
                match part {
                    "crate" => named.clear(),
                    "super" => drop(named.pop()),
                    _ if named.is_empty() => named.push(origin_of(part)),
                    _ => named.push(part.into()),
                }
            }
            while !sources.contains_key(&named) {
                named.pop();
            }
            imports.insert((module.clone(), named));
        }
    }
    imports
}

/// The crate's modules in the order of its table in the manual.
fn documented(name: &str) -> Vec<String> {
    let page = std::fs::read_to_string(repository().join("docs/architecture.md")).unwrap();
    let section = page
        .split("\n## ")
        .find(|it| it.starts_with(&format!("`{name}/src`")));
    let rows = section
        .unwrap()
        .lines()
        .filter_map(|line| line.split('|').nth(1));

    let names = rows.flat_map(|cell| cell.split('`').skip(1).step_by(2));
    names.map(String::from).collect()
}

#[test]
fn a_module_imports_only_those_that_the_manual_lists_after_it() {
    for name in CRATES {
        let sources = sources(name);
        let order = documented(name);
        let modules = BTreeSet::from_iter(sources.keys().filter_map(|it| it.first()));
        assert_eq!(modules, BTreeSet::from_iter(&order));

        let place = |module: &Module| order.iter().position(|it| Some(it) == module.first());
        let is_upward = |(from, to): &(Module, Module)| !to.is_empty() && place(to) < place(from);
        let upward = Vec::from_iter(imports(&sources).into_iter().filter(is_upward));
        assert!(upward.is_empty(), "in {name}: {upward:?}");
    }
}

#[test]
fn no_modules_of_one_folder_import_one_another_in_a_circle() {
    for name in CRATES {
        let between_siblings = |(from, to): (Module, Module)| {
            let fork = from.iter().zip(&to).position(|(a, b)| a != b)?;
            Some((from[..=fork].join("/"), to[..=fork].join("/")))
        };
        let imports = imports(&sources(name)).into_iter();
        let mut left = BTreeSet::from_iter(imports.filter_map(between_siblings));
        assert!(left.len() > 50);

        // An import of a module that imports nothing is in no circle.
        loop {
            let importers = BTreeSet::from_iter(left.iter().map(|(from, _)| from.clone()));
            let before = left.len();
            left.retain(|(_, to)| importers.contains(to));
            if left.len() == before {
                break;
            }
        }
        assert!(left.is_empty(), "in {name}: {left:?}");
    }
}
