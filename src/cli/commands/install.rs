//! `gpufleet install`: copies the plugin into a filesystem mirror.

use std::env::consts::{ARCH, EXE_SUFFIX, OS};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};

const SOURCE: &str = "terraform.local/gpufleet/gpu";
const PLUGIN: &str = "terraform-provider-gpu";
const VERSION: &str = env!("CARGO_PKG_VERSION");

const EXAMPLES: &str = "\
Examples:
  gpufleet install                 For every configuration of this user
  gpufleet install --dir mirror    Then: terraform init -plugin-dir=mirror";

/// Put the plugin where `terraform init` and `tofu init` find it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The mirror to install into [default: ~/.terraform.d/plugins, or %APPDATA%\terraform.d\plugins]
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let plugin = plugin_beside_this_program()?;
    let mirror = match &arguments.dir {
        Some(folder) => std::path::absolute(folder).context("--dir is not a usable path")?,
        None => default_mirror().context("this user has no home folder; name a mirror with --dir")?,
    };
    let folder = mirror.join(SOURCE).join(VERSION).join(go_platform());
    let installed = folder.join(format!("{PLUGIN}_v{VERSION}{EXE_SUFFIX}"));
    copy_atomically(&plugin, &mirror, &folder, &installed).with_context(|| {
        format!("cannot install into {}; name a folder that you can write to with --dir", folder.display())
    })?;

    let init = match arguments.dir {
        Some(_) => format!("init -plugin-dir={}", super::shell_word(&mirror.to_string_lossy())),
        None => "init".to_owned(),
    };
    writeln!(
        io::stdout(),
        r#"Installed {}

Add this to your configuration:

  terraform {{
    required_providers {{
      gpu = {{ source = "{SOURCE}" }}
    }}
  }}

Then run this, or the same with `tofu`:

  terraform {init}

If a configuration has used another build of the plugin, its checksum no longer matches. Delete the
block for "{SOURCE}" from .terraform.lock.hcl, and run init again."#,
        installed.display()
    )?;
    Ok(ExitCode::SUCCESS)
}

fn plugin_beside_this_program() -> anyhow::Result<PathBuf> {
    let this = std::env::current_exe().and_then(fs::canonicalize).context("cannot locate this program")?;
    let plugin = this.with_file_name(format!("{PLUGIN}{EXE_SUFFIX}"));
    ensure!(
        plugin.is_file(),
        "{} is missing; keep both programs in one folder, as `cargo build` leaves them",
        plugin.display()
    );
    Ok(plugin)
}

fn default_mirror() -> Option<PathBuf> {
    let folder = if cfg!(windows) {
        PathBuf::from(std::env::var_os("APPDATA")?).join("terraform.d")
    } else {
        std::env::home_dir()?.join(".terraform.d")
    };
    folder.is_absolute().then(|| folder.join("plugins"))
}

/// The clients name platforms as Go does.
fn go_platform() -> String {
    let os = if OS == "macos" { "darwin" } else { OS };
    let arch = match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "x86" => "386",
        other => other,
    };
    format!("{os}_{arch}")
}

/// A running plugin is not disturbed, and a client never sees half a file. The copy is made outside
/// `folder`, because the lock file's checksum covers everything in there.
fn copy_atomically(plugin: &Path, mirror: &Path, folder: &Path, installed: &Path) -> io::Result<()> {
    fs::create_dir_all(mirror)?;
    let copy = tempfile::NamedTempFile::new_in(mirror)?.into_temp_path();
    fs::copy(plugin, &copy)?;
    fs::create_dir_all(folder)?;
    Ok(copy.persist(installed)?)
}
