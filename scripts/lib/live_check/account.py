"""What the check does in one region of an account, through the client and `gpufleet`."""

import json
import math
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .report import Report
from .runner import Failure, Runner
from .witness import AwsWitness, OciWitness, Witness

SOURCE = "terraform.local/gpufleet/gpu"
MOST_NODES = 2
MOST_ZONES = 6
# The least that each cloud allows.
DATA_DISK_GB = {"aws": 1, "oci": 50}
TAG = "nodes"
BLOCK_TYPE = "p5.48xlarge"
READINESS_TIMEOUT = "10m"
# The exit codes with which `gpufleet` gives an answer: yes, no and unknown.
ANSWERED = (0, 3, 4)


def whole_cents(dollars: float) -> float:
    return math.ceil(round(dollars * 100, 6)) / 100


@dataclass(frozen=True)
class Quote:
    instance_type: str
    node_hourly: float

    @property
    def fleet_hourly(self) -> float:
        return whole_cents(self.node_hourly * MOST_NODES)

    @property
    def probe_budget(self) -> float:
        """A minute in each zone."""
        return whole_cents(self.node_hourly * MOST_ZONES / 60)


class Account:
    def __init__(self, runner: Runner, report: Report, client: str, programs: Path, region: str) -> None:
        self.runner, self.report, self.client, self.region = runner, report, client, region
        self.gpufleet = str(programs / "gpufleet")
        # No fleet of the user's can have it, so none is recovered or swept.
        self.name = f"live-check-{secrets.token_hex(4)}"
        self.location: dict[str, Any] = {}
        self.is_on_fabric = False
        # The arguments of `location` that only a fleet takes.
        self.launch_arguments: dict[str, object] = {}
        self.tags: dict[str, str] = {}
        self.head_address = ""
        self.renewal: dict[str, object] = {}
        # The arguments that were last applied.
        self.fleet: dict[str, object] = {}

    def ask(self, *arguments: str, codes: tuple[int, ...] = (0,)) -> Any:
        return self.runner.json(self.gpufleet, *arguments, f"--region={self.region}", "--json", codes=codes)

    def configure(self, folder: str = ".", **blocks: object) -> None:
        cloud = {self.location["cloud"]: [{"regions": [self.location["region"]]}]}
        required = {"required_providers": {"gpu": {"source": SOURCE}}}
        configuration = {"terraform": required, "provider": {"gpu": cloud}, **blocks}
        (self.runner.folder / folder / "main.tf.json").write_text(json.dumps(configuration, indent=2))

    def second_state(self, folder: str, **blocks: object) -> tuple[str, str]:
        """Returns the client's command for it."""
        (self.runner.folder / folder).mkdir()
        self.configure(folder, **blocks)
        client = (self.client, f"-chdir={folder}")
        self.runner.run(*client, "init", f"-plugin-dir={self.runner.folder / 'mirror'}")
        return client

    def apply(self) -> Any:
        """Returns the output `result`."""
        self.runner.run(self.client, "apply", "-auto-approve")
        return self.runner.json(self.client, "output", "-json", "result")

    def open(self, subnet: str | None, image: str | None) -> None:
        """Reads only. It also shows that leftovers could be found."""
        (site,) = self.ask("fleets")["searched"]
        if site["cloud"] == "oci" and not subnet:
            raise Failure("OCI has no default subnet. Name one with --subnet.")
        self.location = {
            "cloud": site["cloud"],
            "region": site["region"],
            "compartment_id": site.get("compartment"),
            "subnet_ids": [subnet] if subnet else None,
            "image_id": image,
        }
        self.report.setting |= {
            "gpufleet": self.runner.run(self.gpufleet, "--version").strip(),
            "client": self.runner.run(self.client, "version").splitlines()[0],
            "cloud": site["cloud"],
            "region": site["region"],
        }
        self.configure()
        self.runner.run(self.gpufleet, "install", "--dir", "mirror")
        self.runner.run(self.client, "init", f"-plugin-dir={self.runner.folder / 'mirror'}")

    def use(self, is_on_fabric: bool, launch_arguments: dict[str, object], tags: dict[str, str]) -> None:
        self.is_on_fabric, self.launch_arguments, self.tags = is_on_fabric, launch_arguments, tags
        used = [*launch_arguments, *(["rdma"] if is_on_fabric else [])]
        self.report.setting["arguments"] = " ".join(used)

    def quote(self, instance_type: str | None, node_count: int) -> Quote:
        """The cheapest type with one NVIDIA GPU that the account may launch. Reads only."""
        hardware = (
            {"instance_types": [instance_type]} if instance_type else {"accelerators": {"nvidia.com/gpu": 1}}
        )
        offers = {**hardware, **self.placed(node_count), "order": "price"}
        self.configure(
            data={"gpu_offers": {"all": offers}}, output={"result": {"value": "${data.gpu_offers.all}"}}
        )
        found = self.apply()
        for offer in found["offers"]:
            has_quota = offer["quota_left"] is None or offer["quota_left"] >= node_count
            if has_quota and offer["hourly_cost"] is not None:
                return Quote(offer["instance_type"], offer["hourly_cost"])
        raise Failure(
            f"No type fits, with a known price and quota for {node_count} nodes.\n{found['summary']}"
        )

    def list_reservations(self) -> str:
        return f"{len(self.ask('reservations')['reservations'])} found"

    def list_blocks(self) -> str:
        sale = self.ask("blocks", BLOCK_TYPE, codes=ANSWERED)
        if sale["unchecked"]:
            raise Failure("; ".join(sale["unchecked"]))
        return f"{len(sale['offerings'])} of {BLOCK_TYPE} on sale"

    def price_everywhere(self, quote: Quote) -> str:
        everywhere = f"--region={self.location['cloud']}/all"
        found = self.runner.json(self.gpufleet, "offers", quote.instance_type, everywhere, "--json")
        if found["unchecked"]:
            raise Failure("; ".join(found["unchecked"]))
        return f"offered in {len({offer['region'] for offer in found['offers']})} regions"

    def placed(self, node_count: int) -> dict[str, object]:
        bond = {"interconnect": "rdma"} if self.is_on_fabric else {"placement": "region"}
        return {"node_count": node_count, "location": [self.location], **bond}

    def command(self, node_count: int) -> str | None:
        """The first node runs the default check. A later one checks what it was told."""
        if node_count == 1:
            return None
        rank = node_count - 1
        told = " ".join(f"$GPU_FLEET_{name}" for name in ("RANK", "INDEX", "NODE_COUNT", "HEAD_ADDRESS"))
        return f'cat /etc/gpu-fleet/env && test "{told}" = "{rank} {rank} {node_count} {self.head_address}"'

    def declare(self, quote: Quote, node_count: int) -> None:
        self.fleet = {
            "name": self.name,
            "instance_types": [quote.instance_type],
            "max_hourly_cost": quote.fleet_hourly,
            "tags": self.tags | {TAG: str(node_count)},
            "data_disk": [{"size_gb": DATA_DISK_GB[self.location["cloud"]]}],
            "node_environment": True,
            "readiness": {"command": self.command(node_count), "timeout": READINESS_TIMEOUT},
            "health": {},
            **self.renewal,
            **self.placed(node_count),
            "location": [self.location | self.launch_arguments],
            "public_ip": self.is_on_fabric or None,
        }
        self.configure(
            resource={"gpu_fleet": {"check": self.fleet}},
            output={"result": {"value": "${gpu_fleet.check.nodes}"}},
        )

    def plan(self, quote: Quote) -> None:
        """Shows a mistake in the options before anything is spent."""
        self.declare(quote, 1)
        self.runner.run(self.client, "plan")

    def scale(self, quote: Quote, node_count: int) -> list[str]:
        """Returns the instance IDs by rank, once state, the cloud and the next plan agree on them."""
        self.declare(quote, node_count)
        nodes = [node for _, node in sorted(self.apply().items())]
        if [node["state"] for node in nodes if node["private_ip"]] != ["running"] * node_count:
            raise Failure(f"Expected {node_count} running with an address, and state has: {nodes}")
        if self.is_on_fabric and not all(node["public_ip"] for node in nodes):
            raise Failure(f"Expected a public address on each node, and state has: {nodes}")
        self.head_address = nodes[0]["private_ip"]
        self.runner.run(self.client, "plan", "-detailed-exitcode")
        held = [node["id"] for node in nodes]
        listed = [node["id"] for fleet in self.running() for node in fleet["nodes"]]
        if sorted(held) != sorted(listed):
            raise Failure(f"State holds {held}, and the cloud lists {listed}.")
        return held

    def reimage(self, quote: Quote, image: str) -> list[str]:
        """As `scale`, for a fleet of one node. No other method is allowed, so it launches nothing."""
        self.location["image_id"] = image
        self.renewal = {"on_change": "roll", "rollout": {"methods": ["reimage"]}}
        held = self.scale(quote, 1)
        (node,) = self.runner.json(self.client, "output", "-json", "result").values()
        if node["image_id"] != image:
            raise Failure(f"{node['id']} has the image {node['image_id']}, and not {image}.")
        return held

    def roll(self, quote: Quote) -> list[str]:
        """As `scale`, for a fleet of one node, whose successor must have run its user data."""
        self.renewal = {
            "on_change": "roll",
            "user_data_wo": "#!/bin/sh\ntouch /run/live-check\n",
            "user_data_wo_version": 1,
            "readiness": {"command": "test -e /run/live-check", "timeout": READINESS_TIMEOUT},
        }
        return self.scale(quote, 1)

    def try_launch(self, quote: Quote) -> bool:
        """Replaces the fleet with one node of another type, and says whether there was one."""
        self.destroy()
        cap = whole_cents(quote.node_hourly)
        fleet = {"name": self.name, "instance_types": [quote.instance_type], "max_hourly_cost": cap}
        self.configure(
            resource={"gpu_fleet": {"check": {**fleet, "min_node_count": 0, **self.placed(1)}}},
            output={"result": {"value": "${gpu_fleet.check.nodes}"}},
        )
        return any(node["id"] for node in self.apply().values())

    def plan_import(self) -> list[str]:
        """The IDs that a second state would hold. Only planned, so no second state ever holds them."""
        site = [self.location[part] for part in ("cloud", "region", "compartment_id")]
        wanted = {"to": "gpu_fleet.check", "id": "/".join([*filter(None, site), self.name])}
        blocks: dict[str, object] = {"resource": {"gpu_fleet": {"check": self.fleet}}, "import": [wanted]}
        client = self.second_state("import", **blocks)
        self.runner.run(*client, "plan", "-out=plan")
        (change,) = self.runner.json(*client, "show", "-json", "plan")["resource_changes"]
        return [node["id"] for node in change["change"]["after"]["nodes"].values()]

    def adopt(self, quote: Quote, node: str) -> list[str]:
        """The IDs that a second fleet then holds. It has no market to launch in, and its state is thrown away:
        the first state still holds the node, whatever its tags, and terminates it."""
        fleet = {"name": self.name, "instance_types": [quote.instance_type], "adopt": [node]}
        nowhere = {"markets": ["reserved"], "reservation_ids": []}
        client = self.second_state(
            "adopt",
            resource={"gpu_fleet": {"check": {**fleet, **nowhere, **self.placed(1)}}},
            output={"result": {"value": "${gpu_fleet.check.nodes}"}},
        )
        self.runner.run(*client, "apply", "-auto-approve")
        return [node["id"] for node in self.runner.json(*client, "output", "-json", "result").values()]

    def watch(self) -> None:
        self.runner.run(self.gpufleet, "watch", "--once", f"--client={self.client}")

    def refreshed(self) -> Any:
        """The fleet's attributes. As an output, a change in them would fill a plan."""
        self.runner.run(self.client, "apply", "-refresh-only", "-auto-approve")
        resources = self.runner.json(self.client, "show", "-json")["values"]["root_module"]["resources"]
        (fleet,) = (resource["values"] for resource in resources if resource["type"] == "gpu_fleet")
        return fleet

    def health(self, rank: int) -> tuple[str, str]:
        """A node's status and its reason."""
        health = self.refreshed()["node_health"].get(str(rank), {"status": "gone", "reason": None})
        return health["status"], health["reason"] or ""

    def witness(self) -> Witness:
        return (OciWitness if self.location["cloud"] == "oci" else AwsWitness)(self.location, self.name)

    def running(self) -> list[Any]:
        return [fleet for fleet in self.ask("fleets")["fleets"] if fleet["name"] == self.name]

    def destroy_command(self) -> list[str]:
        """A launch that could no longer work must not keep the nodes from going."""
        return ["env", "GPUFLEET_PLAN_CHECKS=warn", self.client, f"-chdir={self.runner.folder}", "destroy"]

    def destroy(self) -> None:
        self.runner.run(*self.destroy_command(), "-auto-approve")
        for fleet in self.running():
            if not fleet["finished"]:
                self.ask("sweep", "--fleet", fleet["id"], "--yes")
        if left := [node["id"] for fleet in self.running() for node in fleet["nodes"]]:
            raise Failure(f"The cloud still lists {', '.join(left)}.")

    def probe(self, quote: Quote) -> str:
        """Fails when a trial reservation could not be cancelled, or when no zone gave a true answer."""
        budget = f"--max-cost={quote.probe_budget}"
        answer = self.ask("probe", quote.instance_type, "--max-age=0s", budget, codes=ANSWERED)
        if not any(result["status"] in ("available", "no_capacity") for result in answer["results"]):
            raise Failure(f"No zone said whether it has room.\n{answer['summary']}")
        return ", ".join(f"{result['zone']} {result['status']}" for result in answer["results"])
