fn main() -> std::process::ExitCode {
    harness2::main()
}
