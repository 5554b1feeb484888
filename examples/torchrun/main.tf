# One training job on four nodes. In a `location`, name an image that has /opt/train.py, and torchrun on root's PATH.

terraform {
  required_providers {
    gpu = { source = "terraform.local/gpufleet/gpu" }
  }
}

provider "gpu" {
  aws { regions = ["us-east-2", "us-west-2"] }
}

resource "gpu_fleet" "train" {
  name             = "train"
  node_count       = 4
  accelerators     = { H100 = 8 }
  interconnect     = "rdma"
  node_environment = true

  # If it is the head that is replaced, the apply warns: the others have its old address, so start the job again.
  readiness { max_replacements = 1 }

  # In the background, since a node checks itself only once its scripts have returned.
  user_data = <<-EOT
    #!/bin/sh
    . /etc/gpu-fleet/env
    nohup torchrun --nnodes="$GPU_FLEET_NODE_COUNT" --node-rank="$GPU_FLEET_INDEX" \
      --nproc-per-node="$GPU_FLEET_ACCELERATOR_COUNT" --master-addr="$GPU_FLEET_HEAD_ADDRESS" \
      /opt/train.py >/var/log/torchrun.log 2>&1 &
  EOT
}
