"""Runs the real `vf-eval` on a simulated model, and prints its view of each trace; or runs `vf-validate`."""

import contextlib
import json
import sys
from pathlib import Path

from tests.frameworks.fake_model import fake_model
from tests.frameworks.loopback import stay_on_loopback


def evaluate():
    from verifiers.v1.cli.eval.main import main
    from verifiers.v1.trace import WireTrace
    from verifiers.v1.utils.trace_store import read_episodes

    with fake_model() as url, contextlib.suppress(SystemExit):
        options = {
            "model": "fake",
            "client.base-url": url,
            "client.api-key-var": "OPENAI_API_KEY",
            "env.agent.runtime.type": "subprocess",
            "num-rollouts": 2,
            "max-concurrent": 3,
            "run.name": "sums",
        }
        sys.argv[1:] = ["verifiers_sums", "--no-push", "--no-rich"]
        sys.argv += [word for name, value in options.items() for word in (f"--{name}", str(value))]
        main()
    for episode in read_episodes(Path("outputs/sums"), WireTrace):
        for trace in episode.traces:
            seen = {name: getattr(trace, name) for name in ("ok", "reward", "num_turns", "num_output_tokens")}
            print("SEEN", json.dumps(seen))


def validate():
    from verifiers.v1.cli.validate import main

    sys.argv[1:] = ["verifiers_sums", "--only-setup", "--runtime.type", "subprocess", "--no-rich"]
    main()


if __name__ == "__main__":
    stay_on_loopback()
    {"evaluate": evaluate, "validate": validate}[sys.argv[1]]()
