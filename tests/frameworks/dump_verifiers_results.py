"""Has a 0.1 release of verifiers evaluate a simulated model, and save `results.jsonl` under `outputs`."""

import os
import sys
from pathlib import Path

import verifiers as vf
from datasets import Dataset

from tests.frameworks.fake_model import fake_model
from tests.frameworks.loopback import stay_on_loopback

RECORDS_ERRORS = hasattr(vf, "ClientConfig")


def correct(prompt, **_):
    return float("[length]" not in str(prompt) and "[http400]" not in str(prompt))


def load_environment():
    questions = ["2 + 2?", "2 + 2? [length]", *(["2 + 2? [http400]"] if RECORDS_ERRORS else [])]
    dataset = Dataset.from_list([{"question": question, "answer": "4"} for question in questions])
    return vf.SingleTurnEnv(dataset=dataset, rubric=vf.Rubric(funcs=[correct]))


def main(url):
    if RECORDS_ERRORS:
        client = vf.ClientConfig(api_base_url=url, api_key_var="OPENAI_API_KEY", max_retries=0)
        saving = {"save_results": True, "results_path": Path("outputs")}
        load_environment().evaluate_sync(client, "fake", rollouts_per_example=2, **saving)
    else:
        from verifiers.scripts.eval import main as evaluate

        sys.argv[1:] = [
            Path(__file__).stem,
            "-m",
            "fake",
            "-b",
            url,
            "-k",
            "OPENAI_API_KEY",
            "-n",
            "2",
            "-r",
            "2",
            "-s",
        ]
        evaluate()


if __name__ == "__main__":
    stay_on_loopback()
    os.environ["HF_DATASETS_OFFLINE"] = "1"
    with fake_model() as model_url:
        main(model_url)
