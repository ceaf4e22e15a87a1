//! Building what the tests run.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex, PoisonError};

use tempfile::TempDir;

use crate::Run;

/// Cargo builds neither another package's binary nor a `cdylib` for a test, so we ask it to.
static PRODUCTS: LazyLock<PathBuf> = LazyLock::new(|| {
    // This executable is TARGET/PROFILE/deps/NAME.
    let executable = env::current_exe().unwrap();
    let products = executable.ancestors().nth(2).unwrap();
    let profile = products.file_name().unwrap();
    let output = Command::new(env!("CARGO"))
        .args(["build", "--lib", "--bins", "--examples", "--profile"])
        .arg(if profile == "debug" { "dev".as_ref() } else { profile })
        .arg("--target-dir")
        .arg(products.parent().unwrap())
        .current_dir(repository())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    std::fs::create_dir_all(products.join("test-programs")).unwrap();
    products.to_owned()
});

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A file that `cargo build` makes, such as `libmpi_abi.so`.
pub fn built(name: &str) -> PathBuf {
    PRODUCTS.join(name)
}

/// An example of the `farside` crate.
pub fn example(name: &str) -> PathBuf {
    built("examples").join(name)
}

/// The `farside` command.
pub fn farside() -> Command {
    Command::new(built("farside"))
}

/// An empty directory that lasts as long as the value.
pub fn scratch() -> TempDir {
    TempDir::with_prefix("farside-test-").unwrap()
}

/// `tests/programs/NAME.c`, compiled.
pub fn c_program(name: &str) -> PathBuf {
    compile(&format!("tests/programs/{name}.c"))
}

/// Compiles a C file of the repository with `farside cc`, once, and with warnings as errors.
pub fn compile(source: &str) -> PathBuf {
    static COMPILED: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
    let program = compiled.entry(source.to_owned()).or_insert_with(|| {
        let program = built("test-programs").join(source.trim_end_matches(".c").replace('/', "-"));
        farside()
            .args(["cc", "-O2", "-g", "-Wall", "-Wextra", "-Werror", "-pthread", "-o"])
            .args([&program, &repository().join(source)])
            .arg("-lm")
            .run()
            .success();
        program
    });
    program.clone()
}
