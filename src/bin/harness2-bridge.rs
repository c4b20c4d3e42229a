mod shim;

fn main() -> std::process::ExitCode {
    shim::main()
}
