use super::*;

fn summary(reported: &Reported) -> String {
    let found = Catalog::builtin().enrich(reported);
    let memory = found.accelerator_memory_gb.map_or("?".into(), |gb| gb.to_string());
    format!("{} x {} {} {memory}", found.accelerator_count, found.vendor.unwrap(), found.accelerator.unwrap())
}

#[test]
fn corrects_ec2_and_understands_new_types() {
    for (reported, expected) in [
        (ec2("g6f.2xlarge", "NVIDIA", "L4", 0.0, 5722), "0.25 x NVIDIA L4 6"),
        (ec2("g6f.2xlarge", "NVIDIA", "L4", 1.0, 5722), "0.25 x NVIDIA L4 6"),
        (ec2("g9f.large", "NVIDIA", "L4", 0.0, 2861), "0.125 x NVIDIA L4 3"),
        (ec2("p5.4xlarge", "NVIDIA", "H100", 0.0, 81920), "1 x NVIDIA H100 80"),
        (ec2("p5.12xlarge", "NVIDIA", "H100", 2.0, 81920), "2 x NVIDIA H100 80"),
        (ec2("g5.xlarge", "NVIDIA", "A10G", 1.0, 22888), "1 x NVIDIA A10G 24"),
        (ec2("trn2.48xlarge", "", "Trainium2", 16.0, 524288), "16 x AWS Trainium2 96"),
        (ec2("trn2n.48xlarge", "", "Trainium2", 16.0, 524288), "16 x AWS Trainium2 96"),
        (Reported { accelerator: None, ..ec2("trn2u.48xlarge", "", "", 0.0, 0) }, "16 x AWS Trainium2 96"),
        (ec2("trn3.48xlarge", "Annapurna", "Trainium3", 16.0, 147456), "16 x AWS Trainium3 144"),
        (ec2("p4x.large", "NVIDIA", "A100", 1.0, 40960), "1 x NVIDIA A100 40"),
        (ec2("p4y.large", "NVIDIA", "A100", 1.0, 81920), "1 x NVIDIA A100 80"),
        (ec2("p6e-gb200.36xlarge", "NVIDIA", "B200", 4.0, 189440), "4 x NVIDIA GB200 186"),
        (ec2("p6e-gb300.36xlarge", "NVIDIA", "B300", 4.0, 284672), "4 x NVIDIA GB300 278"),
        (ec2("dl9.large", "Habana", "Gaudi HL-205", 8.0, 32768), "8 x Intel Gaudi 32"),
        (ec2("z1.large", "NVIDIA", "Z 900", 2.0, 45776), "2 x NVIDIA Z 900 48"),
        (ec2("z2.large", "Acme", "Falcon", 2.0, 65536), "2 x Acme Falcon 64"),
    ] {
        assert_eq!(summary(&reported), expected, "{}", reported.name);
    }
}

#[test]
fn understands_shapes_that_it_lacks() {
    for (name, description, expected) in [
        ("BM.GPU.GB200-v2.4", "NVIDIA® B200", "4 x NVIDIA GB200 ?"),
        ("BM.GPU.MI355X-v1.8", "", "8 x AMD MI355X 288"),
        ("BM.GPU.L40S-NC.4", "", "4 x NVIDIA L40S 48"),
        ("BM.GPU.H100T.8", "", "8 x NVIDIA H100 80"),
        ("BM.GPU.H200-LM.8", "", "8 x NVIDIA H200 141"),
        ("BM.GPU.B300.HS.8", "", "8 x NVIDIA B300 270"),
        ("VM.GPU.A100.40G.1", "NVIDIA® A100", "1 x NVIDIA A100 40"),
        ("VM.GPU.A100.80G.1", "", "1 x NVIDIA A100 80"),
        ("BM.GPU.C7.2", "NVIDIA® Tesla® V100 32GB", "2 x NVIDIA V100 32"),
        ("BM.GPU.Z900.8", "NVIDIA® Z900", "8 x NVIDIA NVIDIA Z900 ?"),
        ("BM.GPU.MI999X.8", "", "8 x AMD MI999X ?"),
    ] {
        assert_eq!(summary(&shape(name, description, 0.0, 8.0)), expected, "{name}");
    }
    let grace = Catalog::builtin().enrich(&shape("BM.GPU.GB200-v3.4", "", 4.0, 144.0));
    assert_eq!((grace.architecture, grace.vcpus), (Architecture::Arm64, 144));
}

#[test]
fn a_model_that_only_the_api_knows_can_be_selected() {
    let catalog = Catalog::builtin();
    for reported in
        [ec2("z1.large", "NVIDIA", "Z900", 2.0, 45776), shape("BM.GPU.Z900.2", "NVIDIA® Z900", 2.0, 8.0)]
    {
        let found = catalog.enrich(&reported);
        for key in ["Z900", "nvidia-z900", "NVIDIA® Z900", "nvidia.com/gpu"] {
            assert_eq!(catalog.amount(&found, key), Some(2.0), "{key}");
        }
        assert_eq!(catalog.amount(&found, "AMD Z900"), None);
        assert_eq!(found.ray_resources, map(&[("GPU", 2.0), ("accelerator_type:Z900", 1.0)]));
        assert_eq!(catalog.nearest_names("Z901", &[&found]), [found.accelerator.clone().unwrap()]);
    }
    let mut neuron = ec2("trn9.large", "", "Trainium9", 2.0, 1024);
    neuron.accelerator.as_mut().unwrap().cores = Some(16);
    let resources = map(&[("aws.amazon.com/neuron", 2.0), ("aws.amazon.com/neuroncore", 32.0)]);
    assert_eq!(catalog.enrich(&neuron).kubernetes_resources, resources);
}

#[test]
fn disks_that_the_api_does_not_count_are_the_catalogs() {
    let has_nvme = |name| Catalog::builtin().enrich(&shape(name, "", 8.0, 112.0)).local_nvme;
    assert_eq!(["BM.GPU.H100.8", "BM.GPU.NEW.8"].map(has_nvme), [true, false]);
}

#[test]
fn the_api_has_the_last_word_on_the_host() {
    let catalog = Catalog::builtin();
    let found = catalog.enrich(&ec2("p5.48xlarge", "NVIDIA", "H100", 8.0, 81920));
    assert_eq!((found.vcpus, found.memory_gb, found.local_nvme, found.rdma), (48, 100.0, false, false));

    let processor = Some("3.0 GHz Ampere® Altra™".into());
    let plain = catalog.enrich(&Reported {
        accelerator: None,
        processor,
        ..shape("VM.Standard.A1.Flex", "", 0.0, 4.0)
    });
    assert_eq!((plain.accelerator_count, plain.architecture, plain.vcpus), (0.0, Architecture::Arm64, 4));
    assert_eq!((plain.accelerator, plain.kubernetes_resources.len()), (None, 0));
}
