//! The `batchwell` command.

fn main() -> std::process::ExitCode {
    batchwell_cli::run(std::env::args_os()).into()
}
