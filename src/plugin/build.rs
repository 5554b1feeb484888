//! Generates the gRPC servers from `proto/`. Needs `protoc` on PATH or in `PROTOC`.

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=../../proto");
    tonic_build::configure()
        .emit_rerun_if_changed(false)
        .build_client(false)
        // Older releases of protoc need this for `optional`, and newer ones accept it.
        .protoc_arg("--experimental_allow_proto3_optional")
        .compile_protos(&["provider.proto", "lifecycle.proto"], &["../../proto"])
}
