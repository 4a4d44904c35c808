//! The `labgate` command.

fn main() -> std::process::ExitCode {
    labgate::main()
}
