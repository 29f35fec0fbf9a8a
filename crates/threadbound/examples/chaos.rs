//! The chaos run, on the binary that was built beside it. `.ci/chaos` builds both and starts it.

fn main() -> std::process::ExitCode {
    let program = std::env::current_exe().expect("a program can find itself");
    let target_directory = program.ancestors().nth(2).expect("examples are in a directory next to the binary");
    threadbound_testkit::chaos::main(&target_directory.join("threadbound"))
}
