"""verl's rollout dumps: `<step>.jsonl`."""

from collections.abc import Iterator

from rolloutwatch.readers.base import Fields, Format, numbers_in

_NOT_EXTRAS = frozenset({"gts", "input", "output", "request_id", "score", "step", "uid"})


class Verl(Format):
    name = "verl"

    @classmethod
    def recognises(cls, row: Fields) -> bool:
        return {"input", "output", "score"} <= row.keys()

    def samples(self, row: Fields) -> Iterator[Fields]:
        if "score" not in row and "output" not in row:
            raise ValueError("not a row of a verl dump")
        stem = self.path.name.partition(".")[0]
        yield {
            "step": row.get("step", stem if stem.isdecimal() else None),
            # Equal `input` proves nothing: with image prompts every row has the same text.
            "group": row.get("uid"),
            "reward": row.get("score"),
            "extras": numbers_in(row, _NOT_EXTRAS),
        }
