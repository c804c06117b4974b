"""Divides an analysis's tasks among the runs of an array job, which share nothing but a file system."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from dt_core.errors import InputError


@dataclass(frozen=True)
class Shard:
    number: int  # from 1
    count: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", str(text))
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(f"--shard {text}: write it as i/n with i from 1 to n, such as 3/10.")
        return cls(int(match[1]), int(match[2]))

    def owner(self, stem: str, place: int) -> int:
        """Each stem starts dealing elsewhere, so that jobs with few tasks spread over the shards."""
        return (zlib.crc32(stem.encode()) + place) % self.count + 1

    def share[Item](self, stem: str, tasks: Sequence[Item]) -> list[Item]:
        return [task for place, task in enumerate(tasks) if self.owner(stem, place) == self.number]
