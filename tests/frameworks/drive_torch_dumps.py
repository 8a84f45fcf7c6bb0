"""Saves simulated dumps with the real torch, reads them and slime's own, and prints what came of it.

Usage: drive_torch_dumps.py FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch

from tests.readers.dumps import FIXTURES
from tests.support import read_paths, runs_of

FOLDER = Path(sys.argv[1])


class LeavesAMark:
    def __reduce__(self):
        return Path.touch, (FOLDER / "mark",)


def save(name, **changes):
    sample = {"index": 0, "reward": 1.0, "status": "completed", "response_length": 3, **changes}
    torch.save({"rollout_id": 70_000, "samples": [sample]}, FOLDER / name)


save("tensors.pt", reward=torch.tensor(0.5), loss_mask=torch.tensor([1, 0, 1]), tokens=torch.arange(8))
save("numpy.pt", rollout_routed_experts=np.zeros(3))
save("code.pt", metadata={"payload": LeavesAMark()})
(FOLDER / "cut.pt").write_bytes((FOLDER / "tensors.pt").read_bytes()[:-100])
torch.save({"model": torch.nn.Linear(2, 2).state_dict(), "payload": LeavesAMark()}, FOLDER / "checkpoint.pt")
torch.save({"model": LeavesAMark()}, FOLDER / "legacy.pt", _use_new_zipfile_serialization=False)

monitor = read_paths(FOLDER, FIXTURES / "slime")
rejected = {Path(rejection.path).name: rejection.reason for rejection in monitor.status.rejections}
print(json.dumps({"runs": runs_of(monitor), "rejected": rejected}))
