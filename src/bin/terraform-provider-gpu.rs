//! The plugin that Terraform and OpenTofu start.

fn main() -> std::process::ExitCode {
    plugin::serve(provider::GpuProvider::default())
}
