# Accelerated EC2 types, with Linux on-demand prices for us-east-1. Sources: docs/guides/catalog.md.
version    = 1
price_date = "2026-07-20"

family "dl1" {
  accelerator = "Gaudi"
  local_nvme  = true
  sizes = {
    "24xlarge" = { accelerator_count = 8, vcpus = 96, memory_gb = 768, rdma_interfaces = 4, price = 13.10904 }
  }
}

family "dl2q" {
  accelerator = "AI100"
  sizes = {
    "24xlarge" = { accelerator_count = 8, vcpus = 96, memory_gb = 768, rdma_interfaces = 1 }
  }
}

family "f1" {
  accelerator = "VU9P"
  local_nvme  = true
  sizes = {
    "2xlarge"  = { accelerator_count = 1, vcpus = 8, memory_gb = 122, price = 1.65 }
    "4xlarge"  = { accelerator_count = 2, vcpus = 16, memory_gb = 244, price = 3.3 }
    "16xlarge" = { accelerator_count = 8, vcpus = 64, memory_gb = 976, price = 13.2 }
  }
}

family "f2" {
  accelerator = "VU47P"
  local_nvme  = true
  sizes = {
    "6xlarge"  = { accelerator_count = 1, vcpus = 24, memory_gb = 256, price = 1.98 }
    "12xlarge" = { accelerator_count = 2, vcpus = 48, memory_gb = 512, price = 3.96 }
    "48xlarge" = { accelerator_count = 8, vcpus = 192, memory_gb = 2048, rdma_interfaces = 1, price = 15.84 }
  }
}

family "g3" {
  accelerator = "M60"
  sizes = {
    "4xlarge"  = { accelerator_count = 1, vcpus = 16, memory_gb = 122, price = 1.14 }
    "8xlarge"  = { accelerator_count = 2, vcpus = 32, memory_gb = 244, price = 2.28 }
    "16xlarge" = { accelerator_count = 4, vcpus = 64, memory_gb = 488, price = 4.56 }
  }
}

family "g3s" {
  accelerator = "M60"
  sizes = {
    "xlarge" = { accelerator_count = 1, vcpus = 4, memory_gb = 30.5, price = 0.75 }
  }
}

family "g4ad" {
  accelerator = "Radeon Pro V520"
  local_nvme  = true
  sizes = {
    "xlarge"   = { accelerator_count = 1, vcpus = 4, memory_gb = 16, price = 0.37853 }
    "2xlarge"  = { accelerator_count = 1, vcpus = 8, memory_gb = 32, price = 0.54117 }
    "4xlarge"  = { accelerator_count = 1, vcpus = 16, memory_gb = 64, price = 0.867 }
    "8xlarge"  = { accelerator_count = 2, vcpus = 32, memory_gb = 128, price = 1.734 }
    "16xlarge" = { accelerator_count = 4, vcpus = 64, memory_gb = 256, price = 3.468 }
  }
}

family "g4dn" {
  accelerator = "T4"
  local_nvme  = true
  sizes = {
    "xlarge"   = { accelerator_count = 1, vcpus = 4, memory_gb = 16, price = 0.526 }
    "2xlarge"  = { accelerator_count = 1, vcpus = 8, memory_gb = 32, price = 0.752 }
    "4xlarge"  = { accelerator_count = 1, vcpus = 16, memory_gb = 64, price = 1.204 }
    "8xlarge"  = { accelerator_count = 1, vcpus = 32, memory_gb = 128, rdma_interfaces = 1, price = 2.176 }
    "12xlarge" = { accelerator_count = 4, vcpus = 48, memory_gb = 192, rdma_interfaces = 1, price = 3.912 }
    "16xlarge" = { accelerator_count = 1, vcpus = 64, memory_gb = 256, rdma_interfaces = 1, price = 4.352 }
    "metal"    = { accelerator_count = 8, vcpus = 96, memory_gb = 384, rdma_interfaces = 1, price = 7.824 }
  }
}

family "g5" {
  accelerator = "A10G"
  local_nvme  = true
  sizes = {
    "xlarge"   = { accelerator_count = 1, vcpus = 4, memory_gb = 16, price = 1.006 }
    "2xlarge"  = { accelerator_count = 1, vcpus = 8, memory_gb = 32, price = 1.212 }
    "4xlarge"  = { accelerator_count = 1, vcpus = 16, memory_gb = 64, price = 1.624 }
    "8xlarge"  = { accelerator_count = 1, vcpus = 32, memory_gb = 128, rdma_interfaces = 1, price = 2.448 }
    "12xlarge" = { accelerator_count = 4, vcpus = 48, memory_gb = 192, rdma_interfaces = 1, price = 5.672 }
    "16xlarge" = { accelerator_count = 1, vcpus = 64, memory_gb = 256, rdma_interfaces = 1, price = 4.096 }
    "24xlarge" = { accelerator_count = 4, vcpus = 96, memory_gb = 384, rdma_interfaces = 1, price = 8.144 }
    "48xlarge" = { accelerator_count = 8, vcpus = 192, memory_gb = 768, rdma_interfaces = 1, price = 16.288 }
  }
}

family "g5g" {
  accelerator  = "T4G"
  architecture = "arm64"
  sizes = {
    "xlarge"   = { accelerator_count = 1, vcpus = 4, memory_gb = 8, price = 0.42 }
    "2xlarge"  = { accelerator_count = 1, vcpus = 8, memory_gb = 16, price = 0.556 }
    "4xlarge"  = { accelerator_count = 1, vcpus = 16, memory_gb = 32, price = 0.828 }
    "8xlarge"  = { accelerator_count = 1, vcpus = 32, memory_gb = 64, price = 1.372 }
    "16xlarge" = { accelerator_count = 2, vcpus = 64, memory_gb = 128, price = 2.744 }
    "metal"    = { accelerator_count = 2, vcpus = 64, memory_gb = 128, price = 2.744 }
  }
}

family "g6" {
  accelerator = "L4"
  local_nvme  = true
  sizes = {
    "xlarge"   = { accelerator_count = 1, vcpus = 4, memory_gb = 16, price = 0.8048 }
    "2xlarge"  = { accelerator_count = 1, vcpus = 8, memory_gb = 32, price = 0.9776 }
    "4xlarge"  = { accelerator_count = 1, vcpus = 16, memory_gb = 64, price = 1.3232 }
    "8xlarge"  = { accelerator_count = 1, vcpus = 32, memory_gb = 128, rdma_interfaces = 1, price = 2.0144 }
    "12xlarge" = { accelerator_count = 4, vcpus = 48, memory_gb = 192, rdma_interfaces = 1, price = 4.6016 }
    "16xlarge" = { accelerator_count = 1, vcpus = 64, memory_gb = 256, rdma_interfaces = 1, price = 3.3968 }
    "24xlarge" = { accelerator_count = 4, vcpus = 96, memory_gb = 384, rdma_interfaces = 1, price = 6.6752 }
    "48xlarge" = { accelerator_count = 8, vcpus = 192, memory_gb = 768, rdma_interfaces = 1, price = 13.3504 }
  }
}

family "g6e" {
  accelerator = "L40S"
  local_nvme  = true
  sizes = {
    "xlarge"   = { accelerator_count = 1, vcpus = 4, memory_gb = 32, price = 1.861 }
    "2xlarge"  = { accelerator_count = 1, vcpus = 8, memory_gb = 64, price = 2.24208 }
    "4xlarge"  = { accelerator_count = 1, vcpus = 16, memory_gb = 128, price = 3.00424 }
    "8xlarge"  = { accelerator_count = 1, vcpus = 32, memory_gb = 256, rdma_interfaces = 1, price = 4.52856 }
    "12xlarge" = { accelerator_count = 4, vcpus = 48, memory_gb = 384, rdma_interfaces = 1, price = 10.49264 }
    "16xlarge" = { accelerator_count = 1, vcpus = 64, memory_gb = 512, rdma_interfaces = 1, price = 7.57719 }
    "24xlarge" = { accelerator_count = 4, vcpus = 96, memory_gb = 768, rdma_interfaces = 2, price = 15.06559 }
    "48xlarge" = { accelerator_count = 8, vcpus = 192, memory_gb = 1536, rdma_interfaces = 4, price = 30.13118 }
  }
}

family "g6f" {
  accelerator = "L4"
  local_nvme  = true
  sizes = {
    "large"   = { accelerator_count = 0.125, vcpus = 2, memory_gb = 8, price = 0.202 }
    "xlarge"  = { accelerator_count = 0.125, vcpus = 4, memory_gb = 16, price = 0.2375 }
    "2xlarge" = { accelerator_count = 0.25, vcpus = 8, memory_gb = 32, price = 0.475 }
    "4xlarge" = { accelerator_count = 0.5, vcpus = 16, memory_gb = 64, price = 0.95 }
  }
}

family "g7" {
  accelerator = "RTX PRO 4500"
  local_nvme  = true
  sizes = {
    "2xlarge"  = { accelerator_count = 1, vcpus = 8, memory_gb = 32, price = 2.52 }
    "4xlarge"  = { accelerator_count = 1, vcpus = 16, memory_gb = 64, price = 3.04208 }
    "8xlarge"  = { accelerator_count = 1, vcpus = 32, memory_gb = 128, rdma_interfaces = 1, price = 4.08624 }
    "12xlarge" = { accelerator_count = 2, vcpus = 48, memory_gb = 192, rdma_interfaces = 1, price = 7.12832 }
    "24xlarge" = { accelerator_count = 4, vcpus = 96, memory_gb = 384, rdma_interfaces = 1, price = 14.25664 }
    "48xlarge" = { accelerator_count = 8, vcpus = 192, memory_gb = 768, rdma_interfaces = 2, price = 28.51328 }
    "metal"    = { accelerator_count = 8, vcpus = 192, memory_gb = 768, rdma_interfaces = 2 }
  }
}

family "g7e" {
  accelerator = "RTX PRO 6000"
  local_nvme  = true
  sizes = {
    "2xlarge"  = { accelerator_count = 1, vcpus = 8, memory_gb = 64, price = 3.36312 }
    "4xlarge"  = { accelerator_count = 1, vcpus = 16, memory_gb = 128, price = 3.99816 }
    "8xlarge"  = { accelerator_count = 1, vcpus = 32, memory_gb = 256, rdma_interfaces = 1, price = 5.26824 }
    "12xlarge" = { accelerator_count = 2, vcpus = 48, memory_gb = 512, rdma_interfaces = 1, price = 8.28608 }
    "24xlarge" = { accelerator_count = 4, vcpus = 96, memory_gb = 1024, rdma_interfaces = 2, price = 16.57216 }
    "48xlarge" = { accelerator_count = 8, vcpus = 192, memory_gb = 2048, rdma_interfaces = 4, price = 33.14432 }
  }
}

family "gr6" {
  accelerator = "L4"
  local_nvme  = true
  sizes = {
    "4xlarge" = { accelerator_count = 1, vcpus = 16, memory_gb = 128, price = 1.5392 }
    "8xlarge" = { accelerator_count = 1, vcpus = 32, memory_gb = 256, rdma_interfaces = 1, price = 2.4464 }
  }
}

family "gr6f" {
  accelerator = "L4"
  local_nvme  = true
  sizes = {
    "4xlarge" = { accelerator_count = 0.5, vcpus = 16, memory_gb = 128, price = 1.066 }
  }
}

family "inf1" {
  accelerator = "Inferentia"
  sizes = {
    "xlarge"   = { accelerator_count = 1, vcpus = 4, memory_gb = 8, price = 0.228 }
    "2xlarge"  = { accelerator_count = 1, vcpus = 8, memory_gb = 16, price = 0.362 }
    "6xlarge"  = { accelerator_count = 4, vcpus = 24, memory_gb = 48, price = 1.18 }
    "24xlarge" = { accelerator_count = 16, vcpus = 96, memory_gb = 192, rdma_interfaces = 1, price = 4.721 }
  }
}

family "inf2" {
  accelerator = "Inferentia2"
  sizes = {
    "xlarge"   = { accelerator_count = 1, vcpus = 4, memory_gb = 16, price = 0.7582 }
    "8xlarge"  = { accelerator_count = 1, vcpus = 32, memory_gb = 128, price = 1.96786 }
    "24xlarge" = { accelerator_count = 6, vcpus = 96, memory_gb = 384, price = 6.49063 }
    "48xlarge" = { accelerator_count = 12, vcpus = 192, memory_gb = 768, price = 12.98127 }
  }
}

family "p2" {
  accelerator = "K80"
  sizes = {
    "xlarge"   = { accelerator_count = 1, vcpus = 4, memory_gb = 61, price = 0.9 }
    "8xlarge"  = { accelerator_count = 8, vcpus = 32, memory_gb = 488, price = 7.2 }
    "16xlarge" = { accelerator_count = 16, vcpus = 64, memory_gb = 732, price = 14.4 }
  }
}

family "p3" {
  accelerator           = "V100"
  accelerator_memory_gb = 16
  sizes = {
    "2xlarge"  = { accelerator_count = 1, vcpus = 8, memory_gb = 61, price = 3.06 }
    "8xlarge"  = { accelerator_count = 4, vcpus = 32, memory_gb = 244, price = 12.24 }
    "16xlarge" = { accelerator_count = 8, vcpus = 64, memory_gb = 488, price = 24.48 }
  }
}

family "p3dn" {
  accelerator           = "V100"
  accelerator_memory_gb = 32
  local_nvme            = true
  sizes = {
    "24xlarge" = { accelerator_count = 8, vcpus = 96, memory_gb = 768, rdma_interfaces = 1, price = 31.212 }
  }
}

family "p4d" {
  accelerator           = "A100"
  accelerator_memory_gb = 40
  local_nvme            = true
  sizes = {
    "24xlarge" = { accelerator_count = 8, vcpus = 96, memory_gb = 1152, rdma_interfaces = 4, price = 21.957642 }
  }
}

family "p4de" {
  accelerator           = "A100"
  accelerator_memory_gb = 80
  local_nvme            = true
  sizes = {
    "24xlarge" = { accelerator_count = 8, vcpus = 96, memory_gb = 1152, rdma_interfaces = 4, price = 27.44705 }
  }
}

family "p5" {
  accelerator = "H100"
  local_nvme  = true
  sizes = {
    "4xlarge"  = { accelerator_count = 1, vcpus = 16, memory_gb = 256, rdma_interfaces = 1, price = 6.88 }
    "48xlarge" = { accelerator_count = 8, vcpus = 192, memory_gb = 2048, rdma_interfaces = 32, price = 55.04 }
  }
}

family "p5e" {
  accelerator = "H200"
  local_nvme  = true
  sizes = {
    "48xlarge" = { accelerator_count = 8, vcpus = 192, memory_gb = 2048, rdma_interfaces = 32 }
  }
}

family "p5en" {
  accelerator = "H200"
  local_nvme  = true
  sizes = {
    "48xlarge" = { accelerator_count = 8, vcpus = 192, memory_gb = 2048, rdma_interfaces = 16, price = 63.296 }
  }
}

family "p6-b200" {
  accelerator = "B200"
  local_nvme  = true
  sizes = {
    "48xlarge" = { accelerator_count = 8, vcpus = 192, memory_gb = 2048, rdma_interfaces = 8, price = 113.9328 }
  }
}

family "p6-b300" {
  accelerator = "B300"
  local_nvme  = true
  sizes = {
    "48xlarge" = { accelerator_count = 8, vcpus = 192, memory_gb = 4096, rdma_interfaces = 16, price = 142.416 }
  }
}

# AWS calls these GPUs B200.
family "p6e-gb200" {
  accelerator           = "GB200"
  accelerator_memory_gb = 186
  architecture          = "arm64"
  local_nvme            = true
  rdma                  = true
  sizes = {
    "36xlarge" = { accelerator_count = 4, vcpus = 144, memory_gb = 960 }
  }
}

# The memory is estimated from the 254,688 MiB that EC2 reports.
family "p7-rubin" {
  accelerator           = "Rubin"
  accelerator_memory_gb = 249
  local_nvme            = true
  sizes = {
    "48xlarge" = { accelerator_count = 8, vcpus = 192, memory_gb = 3072, rdma_interfaces = 18 }
  }
}

family "trn1" {
  accelerator = "Trainium"
  local_nvme  = true
  sizes = {
    "2xlarge"  = { accelerator_count = 1, vcpus = 8, memory_gb = 32, price = 1.34375 }
    "32xlarge" = { accelerator_count = 16, vcpus = 128, memory_gb = 512, rdma_interfaces = 8, price = 21.5 }
  }
}

family "trn1n" {
  accelerator = "Trainium"
  local_nvme  = true
  sizes = {
    "32xlarge" = { accelerator_count = 16, vcpus = 128, memory_gb = 512, rdma_interfaces = 16, price = 24.78 }
  }
}

family "trn2" {
  accelerator = "Trainium2"
  local_nvme  = true
  sizes = {
    "3xlarge"  = { accelerator_count = 1, vcpus = 12, memory_gb = 128, rdma_interfaces = 1 }
    "48xlarge" = { accelerator_count = 16, vcpus = 192, memory_gb = 2048, rdma_interfaces = 16 }
  }
}

# EC2 reports no accelerator for this family.
family "trn2u" {
  accelerator = "Trainium2"
  local_nvme  = true
  sizes = {
    "48xlarge" = { accelerator_count = 16, vcpus = 192, memory_gb = 2048, rdma_interfaces = 16 }
  }
}

family "trn3" {
  accelerator = "Trainium3"
  local_nvme  = true
  sizes = {
    "48xlarge" = { accelerator_count = 16, vcpus = 192, memory_gb = 2048, rdma_interfaces = 16 }
  }
}

family "vt1" {
  accelerator = "U30"
  sizes = {
    "3xlarge"  = { accelerator_count = 1, vcpus = 12, memory_gb = 24, price = 0.65 }
    "6xlarge"  = { accelerator_count = 2, vcpus = 24, memory_gb = 48, price = 1.3 }
    "24xlarge" = { accelerator_count = 8, vcpus = 96, memory_gb = 192, rdma_interfaces = 1, price = 5.2 }
  }
}
