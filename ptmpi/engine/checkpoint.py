"""Saving a sampler to its store, and restoring it on any number of ranks."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np

from ptmpi.engine.replicas import put_records, record_type, take_records
from ptmpi.engine.sampler import Sampler
from ptmpi.errors import InputError
from ptmpi.parallel.cancellation import shield
from ptmpi.store import commit, files
from ptmpi.store.chunks import Chunked
from ptmpi.store.lock import StoreLock
from ptmpi.store.reader import CHECKPOINT_PREFIX, EXHIBITS, FORMAT_VERSION, PROGRESS, Snapshot
from ptmpi.tempering.ladder import MOST_TUNED_RUNGS

_STALE_RESULT_WARNING = (
    "These results are those of an earlier checkpoint, because new ones could not be computed "
    "when the job ended. The later steps are saved: resume the run to update the results."
)
_NO_PROGRESS_WARNING = (
    "The job was stopped in the middle of an exchange interval or a round, and no step since the "
    "previous checkpoint was complete. If resuming makes no progress, raise --max-time."
)


def plain(value: Any) -> Any:
    """`value` as strict JSON data, with null for a number that is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        is_plain = value.dtype.kind in "iubf" and np.isfinite(value).all()
        return value.tolist() if is_plain else plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Archive:
    """A sampler's store. `origin` holds the root attributes that no commit changes."""

    def __init__(
        self, sampler: Sampler, path: Path, origin: dict[str, Any], commits: int = 0
    ) -> None:
        self.sampler, self.path, self.origin, self.commits = sampler, path, origin, commits
        self._kind, self.writer = record_type(self._saved), files.BackgroundWriter(path)
        self.committed_step = 0
        self._committed_result: dict[str, Any] = {}  # on the coordinator
        self._written_draw_count = 0  # a commit with exactly this many draws need not write any

    @property
    def _saved(self) -> dict[str, np.ndarray]:
        return self.sampler.block.replicas.saved()

    def create(self, progress: dict[str, Any]) -> StoreLock:
        """On the coordinator: the store as it is before the first step, which needs no checkpoint."""
        result = self.sampler.model.result(self.sampler.memory, self.sampler.now())
        self._committed_result = result
        return commit.create(self.path, self._contents(progress, result))

    def reuse_result(self, has_new_steps: bool) -> dict[str, Any]:
        """On the coordinator: the last committed result, with a warning that says so."""
        result = self._committed_result
        warnings = [text for text in result.get("warnings", []) if text != _NO_PROGRESS_WARNING]
        warnings.append(_STALE_RESULT_WARNING if has_new_steps else _NO_PROGRESS_WARNING)
        return result | {"warnings": list(dict.fromkeys(warnings))}

    @property
    def _draw_count(self) -> int:
        return self.sampler.settings.draws_by(self.sampler.step)

    def write_full_chunks(self) -> None:
        """Sampling goes on meanwhile, so the writer gets a copy of the draws."""
        self.writer.start(self.sampler.draws.files(self._draw_count, True))
        self._written_draw_count = self._draw_count

    def _write_share(self) -> None:
        self.writer.finish()
        # Once a full chunk is written, later draws may have overwritten its buffer.
        is_written = self._draw_count == self._written_draw_count
        chunks = [] if is_written else self.sampler.draws.files(self._draw_count, False)
        with files.explained_write_errors(self.path):
            files.write_files(self.path, [*chunks, *self._cell_chunks()])

    def save(self, progress: Any, result: Any) -> None:
        """On all ranks: checkpoint and commit. `progress()` describes the run to readers.

        `result` is the model's result on the coordinator.
        """
        world = self.sampler.world
        self.commits += 1
        with shield():
            world.together(self._write_share)
            world.on_coordinator(lambda: self._commit(progress(), result))
        self.committed_step, self._committed_result = self.sampler.step, result

    def _cells(self, commits: int, record_bytes: int) -> Chunked:
        layout = self.sampler.layout
        shape, chunk = (layout.rungs, layout.ladders, record_bytes), (1, layout.tile, record_bytes)
        return Chunked(
            f"{CHECKPOINT_PREFIX}{commits}/cells", shape, chunk, "uint8", ("rung", "chain", "byte")
        )

    def _cell_chunks(self) -> list[files.File]:
        layout, cells = self.sampler.layout, self._cells(self.commits, self._kind.itemsize)
        records = take_records(self._saved, self._kind, np.arange(layout.count))
        return [
            cells.file((rung, place), records[np.newaxis, tile])
            for rung, place, tile in layout.tiles()
        ]

    def _commit(self, progress: dict[str, Any], result: dict[str, Any]) -> None:
        sampler, name = self.sampler, f"{CHECKPOINT_PREFIX}{self.commits}"
        contents = self._contents(progress, result)
        fields = [
            (field, array.dtype.str, array.shape[1:-1]) for field, array in self._saved.items()
        ]
        contents.groups[name] = {
            "step": sampler.step,
            "betas": plain(sampler.betas),
            "fields": plain(fields),
        }
        contents.arrays.append(self._cells(self.commits, self._kind.itemsize))
        walks = {"walks": sampler.ledger.recent_walks()} if sampler.settings.rungs > 1 else {}
        exhibits = result.get(EXHIBITS, {}) | walks
        groups = {"ledger": sampler.ledger._asdict(), "memory": sampler.memory, EXHIBITS: exhibits}
        for group, arrays in groups.items():
            contents.groups[f"{name}/{group}"] = {}
            for key, values in arrays.items():
                contents.add(f"{name}/{group}/{key}", values)
        with files.explained_write_errors(self.path):
            commit.commit(self.path, contents)

    def _contents(self, progress: dict[str, Any], result: dict[str, Any]) -> commit.Contents:
        sampler, settings = self.sampler, self.sampler.settings
        root = {
            "ptmpi_format": FORMAT_VERSION,
            **self.origin,
            "seed": settings.seed,
            "settings": dataclasses.asdict(settings),
            "commits": self.commits,
            "chunk_draws": sampler.draws.chunk_draws,
        }
        result = {key: value for key, value in result.items() if key != EXHIBITS}
        groups = {"": root, "results": result, PROGRESS: progress, "chains": {}, "swaps": {}}
        if sampler.draws.posterior:
            groups["posterior"] = {}
        arrays = sampler.draws.arrays(settings.draws_by(sampler.step))
        contents = commit.Contents(plain(groups), list(arrays.values()))
        contents.groups["chains"]["coordinates"] = "beta"
        # These chunks are replaced ahead of the commit, so their shape must outlast tuning.
        room = max(settings.rungs, MOST_TUNED_RUNGS)
        contents.add("chains/beta", sampler.betas, ("rung",), (room,))
        for name, values in {
            "tried": sampler.ledger.tried,
            "accepted": sampler.ledger.accepted,
            "rejection_rate": sampler.ledger.rejection_rates(),
        }.items():
            contents.add(f"swaps/{name}", values, ("pair",), (room,))
        contents.add("swaps/round_trips", sampler.ledger.round_trips, ("chain",))
        return contents

    def restore(self, snapshot: Snapshot) -> None:
        """On each rank: take up the last checkpoint, having checked this rank's share of the draws."""
        sampler, name = self.sampler, f"{CHECKPOINT_PREFIX}{self.commits}"
        if sampler.world.is_coordinator:
            exhibits = snapshot.checkpointed(EXHIBITS)
            self._committed_result = snapshot.group("results") | {EXHIBITS: exhibits}
        if self.commits == 0:
            sampler.start()
            return
        snapshot.verify_draws(share=slice(sampler.world.rank, None, sampler.world.size))
        checkpoint = snapshot.group(name)
        sampler.step = self.committed_step = checkpoint["step"]
        sampler.set_betas(np.array(checkpoint["betas"]))
        sampler.memory.update(snapshot.checkpointed("memory"))
        if sampler.world.is_coordinator:
            sampler.ledger = sampler.ledger._replace(**snapshot.checkpointed("ledger"))
        self._restore_cells(
            np.dtype([(key, kind, tuple(shape)) for key, kind, shape in checkpoint["fields"]])
        )
        sampler.draws.reload(self.path, self._draw_count)
        self._written_draw_count = self._draw_count

    def _restore_cells(self, kind: np.dtype) -> None:
        if not set(kind.descr) <= set(self._kind.descr):
            raise InputError(
                f"{self.path} was written by a model with other states. Give the same model."
            )
        layout, cells = self.sampler.layout, self._cells(self.commits, kind.itemsize)
        for rung, place, tile in layout.tiles():
            records = cells.read(self.path, (rung, place))[0, : tile.stop - tile.start]
            put_records(self._saved, kind, np.arange(tile.start, tile.stop), records)
        spare = np.arange(layout.count, self.sampler.block.replicas.energy.size)
        last = take_records(self._saved, self._kind, np.full_like(spare, layout.count - 1))
        put_records(self._saved, self._kind, spare, last)
