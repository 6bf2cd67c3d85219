//! The library's layout, as `docs/architecture.md` gives it.

use std::fs;
use std::path::{Path, PathBuf};

use tidegate_tests::fixtures::path;

const MAX_LAYERS: usize = 16;

/// In the order that `lib.rs` declares them, which is from the bottom.
fn layers() -> Vec<String> {
    let root = fs::read_to_string(path("shared/src/lib.rs")).unwrap();
    let declared = |line: &str| {
        Some(line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';')?.to_owned())
    };
    root.lines().filter_map(declared).collect()
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|it| if it.is_dir() { files_under(&it) } else { vec![it] }).collect()
}

/// Each file's path under `shared/src`, and its lines that are neither comments nor tests.
fn sources() -> Vec<(String, String)> {
    let root = path("shared/src");
    let read = |file: PathBuf| {
        let text = fs::read_to_string(&file).unwrap();
        let lines = text.split("\nmod tests {").next().unwrap().lines();
        let code = Vec::from_iter(lines.filter(|line| !line.trim().starts_with("//"))).join("\n");
        (file.strip_prefix(&root).unwrap().to_str().unwrap().replace('\\', "/"), code)
    };
    let is_checked = |name: &str| {
        !["lib.rs", "tests.rs", "testing.rs"].contains(&name.rsplit('/').next().unwrap())
    };
    files_under(&root).into_iter().map(read).filter(|(name, _)| is_checked(name)).collect()
}

#[test]
fn each_layer_imports_only_from_those_below_it() {
    let layers = layers();
    // `internal` has no code of its own.
    assert!(layers.iter().filter(|it| *it != "internal").count() <= MAX_LAYERS, "{layers:?}");
    let height = |name: &str| layers.iter().position(|layer| layer == name);
    for (file, code) in sources() {
        let own = height(file.split(['/', '.']).next().unwrap()).unwrap();
        // One more `super` than this would reach the root, and from there any layer.
        let depth = file.trim_end_matches("/mod.rs").matches('/').count();
        assert!(
            !code.contains(&"super::".repeat(depth + 1)),
            "{file} must name other layers by `crate::`"
        );
        for import in code.split("crate::").skip(1) {
            let layer = import.split(|it: char| !it.is_alphanumeric() && it != '_').next().unwrap();
            let import = import.lines().next().unwrap();
            let used = height(layer)
                .unwrap_or_else(|| panic!("{file}: crate::{import} must begin with one layer"));
            assert!(used <= own, "{file} imports crate::{import} from a layer above it");
        }
    }
}

#[test]
fn no_code_outside_a_platforms_folder_names_it() {
    // The list of platforms, the match on it, and two errors that tell how to write a tenant.
    let allowed = ["model/adapter.rs", "platform/mod.rs", "model/tenant.rs", "config/limits.rs"];
    for platform in ["slack", "linear", "pager"] {
        let folder = format!("platform/{platform}/");
        assert!(path("shared/src").join(&folder).is_dir());
        for (file, code) in sources() {
            let may = file.starts_with(&folder) || allowed.contains(&&*file);
            assert!(may || !code.to_lowercase().contains(platform), "{file} names {platform}");
        }
    }
}

#[test]
fn the_map_in_the_docs_lists_the_layers_in_order() {
    let page = fs::read_to_string(path("docs/architecture.md")).unwrap();
    let map = page.split("## The library's layers").nth(1).unwrap().split("\n#").next().unwrap();
    let rows = map.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    assert_eq!(Vec::from_iter(rows), layers());
}
