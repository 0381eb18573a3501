fn main() {
    std::process::exit(laglab::cli::main());
}
