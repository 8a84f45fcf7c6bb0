"""Runs a tracker's example with the network refused, or prints what the tracker stored. It runs in their venv."""

import json
import runpy
import struct
import sys
import zipfile
from pathlib import Path

REWARD = "rollouts/train/reward/mean"
WANDB_HEADER, WANDB_BLOCK = 7, 32_768
WANDB_CHUNK = struct.Struct("<IHB")
WANDB_WHOLE, WANDB_LAST = 1, 4


def refuse_the_network(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect"):
        address = arguments if event == "socket.getaddrinfo" else arguments[1]
        if isinstance(address, tuple) and address[0] not in ("127.0.0.1", "::1", "localhost"):
            print(f"refused the network: {address[0]}", file=sys.__stderr__)
            raise OSError("tests use loopback only")


def run(example):
    sys.addaudithook(refuse_the_network)
    if "clearml" in example:
        from clearml.utilities.check_updates import CheckPackageUpdates

        # It asks its makers for updates even when offline, and has no setting against that.
        assert CheckPackageUpdates._package_version_checked is False
        CheckPackageUpdates._package_version_checked = True
    sys.path.insert(0, str(Path(example).parent))
    sys.argv = [example]
    runpy.run_path(example, run_name="__main__")


def wandb_records(path):
    """The file is a LevelDB log of protobuf records."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, position, record = path.read_bytes(), WANDB_HEADER, b""
    while position + WANDB_CHUNK.size <= len(data):
        if (left := WANDB_BLOCK - position % WANDB_BLOCK) < WANDB_CHUNK.size:
            position += left
            continue
        _, length, kind = WANDB_CHUNK.unpack_from(data, position)
        position += WANDB_CHUNK.size + length
        record += data[position - length : position]
        if kind in (WANDB_WHOLE, WANDB_LAST):
            yield Record.FromString(record)
            record = b""


def wandb():
    records = [record for path in Path().glob("wandb/offline-run-*/*.wandb") for record in wandb_records(path)]
    rows = [
        {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in record.history.item}
        for record in records
    ]
    return {
        "reward": [(row["rollouts/step"], row[REWARD]) for row in rows if REWARD in row],
        "loss": [row["loss"] for row in rows if "loss" in row],
        "axes": {record.metric.glob_name: record.metric.step_metric for record in records if record.metric.glob_name},
    }


def tensorboard():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    return {
        "reward": [(event.step, event.value) for event in EventAccumulator("runs/simulated").Reload().Scalars(REWARD)]
    }


def clearml():
    [session] = Path().glob("clearml-cache/offline/*.zip")
    events = [
        event for line in zipfile.Path(session, "metrics.jsonl").read_text().splitlines() for event in json.loads(line)
    ]
    return {"reward": [(one["iter"], one["value"]) for one in events if f"{one['metric']}/{one['variant']}" == REWARD]}


if __name__ == "__main__":
    action, subject = sys.argv[1:]
    if action == "run":
        run(subject)
    else:
        print(json.dumps({"wandb": wandb, "tensorboard": tensorboard, "clearml": clearml}[subject]()))
