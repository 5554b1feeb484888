"""Looks at disks and interfaces with the vendors' own SDKs, since the provider does not report them."""

import importlib
import importlib.util
import os
from abc import ABC, abstractmethod
from functools import cached_property
from http import HTTPStatus
from typing import Any

MARK = "gpu-fleet:"


def has_sdks() -> bool:
    return all(importlib.util.find_spec(name) for name in ("boto3", "oci"))


class Witness(ABC):
    """Reads only, but for `remove_marks`. Any failure is the SDK's own exception."""

    def __init__(self, location: dict[str, Any], fleet_name: str) -> None:
        self.region, self.compartment = location["region"], location["compartment_id"]
        self.fleet_name = fleet_name

    @abstractmethod
    def disks(self) -> list[str]:
        """The IDs of the fleet's disks that are not being deleted. On OCI, without boot volumes."""

    @abstractmethod
    def interface_tags(self, instance_id: str) -> dict[str, str]:
        """The tags of a node's first interface."""

    @abstractmethod
    def root_disk(self, instance_id: str) -> dict[str, object]:
        """The `id` of a node's root disk, and what a swap might change about it."""

    @abstractmethod
    def has_root_disk(self, disk_id: str) -> bool:
        """Whether a former root disk exists, and is not being deleted."""

    @abstractmethod
    def remove_marks(self, instance_id: str) -> None:
        """Makes a node look like an instance of no fleet."""


class AwsWitness(Witness):
    @cached_property
    def ec2(self) -> Any:
        return importlib.import_module("boto3").client("ec2", region_name=self.region)

    def disks(self) -> list[str]:
        ours = [{"Name": "tag:gpu-fleet:name", "Values": [self.fleet_name]}]
        volumes = self.ec2.get_paginator("describe_volumes").paginate(Filters=ours).search("Volumes")
        return [volume["VolumeId"] for volume in volumes if not volume["State"].startswith("delet")]

    def interface_tags(self, instance_id: str) -> dict[str, str]:
        (node,) = self.ec2.describe_instances(InstanceIds=[instance_id])["Reservations"][0]["Instances"]
        ids = [node["NetworkInterfaces"][0]["NetworkInterfaceId"]]
        (interface,) = self.ec2.describe_network_interfaces(NetworkInterfaceIds=ids)["NetworkInterfaces"]
        return {tag["Key"]: tag["Value"] for tag in interface.get("TagSet", [])}

    def root_disk(self, instance_id: str) -> dict[str, object]:
        (node,) = self.ec2.describe_instances(InstanceIds=[instance_id])["Reservations"][0]["Instances"]
        ids = [
            disk["Ebs"]["VolumeId"]
            for disk in node["BlockDeviceMappings"]
            if disk["DeviceName"] == node["RootDeviceName"]
        ]
        (volume,) = self.ec2.describe_volumes(VolumeIds=ids)["Volumes"]
        names = ("Size", "VolumeType", "Iops", "Throughput", "Encrypted", "KmsKeyId")
        tags = sorted(tag["Key"] for tag in volume.get("Tags", []))
        return {"id": volume["VolumeId"], "Tags": tags} | {name: volume.get(name) for name in names}

    def has_root_disk(self, disk_id: str) -> bool:
        return disk_id in self.disks()

    def remove_marks(self, instance_id: str) -> None:
        (node,) = self.ec2.describe_instances(InstanceIds=[instance_id])["Reservations"][0]["Instances"]
        marks = [{"Key": tag["Key"]} for tag in node["Tags"] if tag["Key"].startswith(MARK)]
        self.ec2.delete_tags(Resources=[instance_id], Tags=marks)


class OciWitness(Witness):
    """Signs with the API key of the CLI's profile."""

    @cached_property
    def oci(self) -> Any:
        return importlib.import_module("oci")

    def client(self, kind: str) -> Any:
        file = os.environ.get("OCI_CLI_CONFIG_FILE", self.oci.config.DEFAULT_LOCATION)
        config = self.oci.config.from_file(file, os.environ.get("OCI_CLI_PROFILE", "DEFAULT"))
        endpoint = os.environ.get("GPUFLEET_OCI_ENDPOINT", "").replace("{region}", self.region)
        options = {"service_endpoint": endpoint} if endpoint else {}
        return getattr(self.oci.core, kind)(config | {"region": self.region}, **options)

    def disks(self) -> list[str]:
        listing = self.client("BlockstorageClient").list_volumes
        volumes = self.oci.pagination.list_call_get_all_results(listing, compartment_id=self.compartment).data
        ours = [it for it in volumes if it.display_name.startswith(f"gpu-fleet:{self.fleet_name}:")]
        return [volume.id for volume in ours if not volume.lifecycle_state.startswith("TERMINAT")]

    def interface_tags(self, instance_id: str) -> dict[str, str]:
        attachments = self.client("ComputeClient").list_vnic_attachments(
            self.compartment, instance_id=instance_id
        )
        vnic = self.client("VirtualNetworkClient").get_vnic(attachments.data[0].vnic_id)
        return dict(vnic.data.freeform_tags or {})

    def root_disk(self, instance_id: str) -> dict[str, object]:
        compute = self.client("ComputeClient")
        node = compute.get_instance(instance_id).data
        attachments = compute.list_boot_volume_attachments(
            node.availability_domain, node.compartment_id, instance_id=instance_id
        ).data
        (disk_id,) = (it.boot_volume_id for it in attachments if it.lifecycle_state == "ATTACHED")
        volume = self.client("BlockstorageClient").get_boot_volume(disk_id).data
        return {name: getattr(volume, name) for name in ("id", "size_in_gbs", "vpus_per_gb", "kms_key_id")}

    def has_root_disk(self, disk_id: str) -> bool:
        try:
            volume = self.client("BlockstorageClient").get_boot_volume(disk_id).data
        except self.oci.exceptions.ServiceError as error:
            # It was read before the swap, so this is no denial.
            if error.status == HTTPStatus.NOT_FOUND:
                return False
            raise
        return not volume.lifecycle_state.startswith("TERMINAT")

    def remove_marks(self, instance_id: str) -> None:
        compute = self.client("ComputeClient")
        tags = compute.get_instance(instance_id).data.freeform_tags
        kept = {key: value for key, value in tags.items() if not key.startswith(MARK)}
        compute.update_instance(instance_id, self.oci.core.models.UpdateInstanceDetails(freeform_tags=kept))
