fn main() -> std::process::ExitCode {
    lectern_host::cli::main()
}
