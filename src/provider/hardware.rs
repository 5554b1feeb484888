//! The type of the hardware object.

use plugin::schema::{boolean, map, number, object, string};
use tf_provider::schema::AttributeType;

pub fn hardware_type() -> AttributeType {
    object([
        ("cloud", string()),
        ("name", string()),
        ("accelerator", string()),
        ("vendor", string()),
        ("accelerator_count", number()),
        ("accelerator_memory_gb", number()),
        ("total_accelerator_memory_gb", number()),
        ("compute_capability", number()),
        ("vcpus", number()),
        ("memory_gb", number()),
        ("architecture", string()),
        ("local_nvme", boolean()),
        ("rdma", boolean()),
        ("kubernetes_resources", map(number())),
        ("ray_resources", map(number())),
    ])
}
