//! Machine images, and the SSM parameters that name AWS's own.

use super::query::stable_id;

#[derive(Clone)]
pub struct Image {
    pub name: String,
    pub architecture: &'static str,
    pub platform: String,
    pub root_device: String,
    pub root_gb: u64,
}

impl Image {
    pub fn plain(name: &str, architecture: &'static str) -> Self {
        Self {
            name: name.into(),
            architecture,
            platform: "Linux/UNIX".into(),
            root_device: "/dev/xvda".into(),
            root_gb: 8,
        }
    }
}

/// AWS's images for accelerators, by SSM parameter.
fn deep_learning() -> Vec<(String, Image)> {
    let mut images = Vec::new();
    for architecture in ["x86_64", "arm64"] {
        for system in ["ubuntu-24.04", "ubuntu-22.04", "amazon-linux-2023"] {
            let name = format!("base-oss-nvidia-driver-gpu-{system}");
            let root_device = if system.starts_with("ubuntu") { "/dev/sda1" } else { "/dev/xvda" }.into();
            let image = Image { root_device, root_gb: 75, ..Image::plain(&name, architecture) };
            images
                .push((format!("/aws/service/deeplearning/ami/{architecture}/{name}/latest/ami-id"), image));
        }
    }
    for flavour in ["multi-framework", "base"] {
        let plain = Image::plain(&format!("neuron-{flavour}-ubuntu-24.04"), "x86_64");
        let image = Image { root_device: "/dev/sda1".into(), root_gb: 100, ..plain };
        images.push((format!("/aws/service/neuron/dlami/{flavour}/ubuntu-24.04/latest/image_id"), image));
    }
    images
}

/// The plain images have one ID everywhere. The others differ by region, as real ones do.
pub fn public(region: &str) -> impl Iterator<Item = (String, Image)> {
    let plain = [("ami-00000000000000001", "x86_64"), ("ami-00000000000000002", "arm64")];
    let plain = plain.map(|(id, architecture)| (id.to_owned(), Image::plain("plain-linux", architecture)));
    deep_learning()
        .into_iter()
        .map(move |(path, image)| (stable_id("ami", (region, path)), image))
        .chain(plain)
}

pub fn named_by(region: &str, parameter: &str) -> Option<String> {
    deep_learning()
        .into_iter()
        .find(|(path, _)| path == parameter)
        .map(|(path, _)| stable_id("ami", (region, path)))
}
