"""What the trainer, the evaluator and the run folder ask of a model."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from wgpnn_fast.data.arrays import rows_of
from wgpnn_fast.data.events import Events
from wgpnn_fast.data.history import History
from wgpnn_fast.data.queries import Batch, Queries
from wgpnn_fast.ops import uce_loss
from wgpnn_fast.settings import Settings

# Scores that one call of `forward` may return: 16 MB each for the mean and the variance.
TILE_SCORES = 2**22


@dataclass(frozen=True)
class Shape:
    """The data as it was when a model was made. Later events only append entities and relations."""

    entities: tuple[str, ...]
    relation_count: int
    first_step: int
    training_span: int  # steps

    @classmethod
    def of(cls, events: Events) -> "Shape":
        first_step = int(events.facts[0, 3])
        span = max(1, events.split.valid_start - first_step)
        return cls(events.entities, len(events.relations), first_step, span)


class Model(nn.Module):
    """Gives every object's logit a mean and a variance. A model of your own overrides `forward`."""

    # Whether `update` may add entities and relations.
    accepts_new_names: ClassVar[bool] = False
    # Whether a batch holds queries that are neighbours in time, not a random draw.
    batches_by_time: ClassVar[bool] = False
    # Parameters that ranks split by object, each with its object axis. With any, all ranks get whole batches.
    sharded_parameters: ClassVar[Mapping[str, int]] = {}

    def __init__(self, settings: Settings, shape: Shape) -> None:
        super().__init__()
        self.settings = settings
        self.shape = shape

    @classmethod
    def default_settings(cls, events: Events) -> dict[str, Any]:
        """This model's values for the settings that the user leaves out."""
        return {}

    def gather(self, history: History, queries: Queries) -> Any:
        """The input of `forward`, from facts before each cut-off. Runs on a thread beside training."""
        return queries, history.windows(queries, self.settings.history)

    def forward(self, inputs: Any) -> tuple[Tensor, Tensor]:
        """Mean and variance of the logits, each [B, E]."""
        raise NotImplementedError

    def gather_batch(self, history: History, batch: Batch) -> Any:
        """The input of `loss`."""
        return self.gather(history, batch.queries)

    def loss(self, inputs: Any, batch: Batch) -> Tensor:
        """The loss, summed over the batch's facts."""
        mean, variance = self(inputs)
        rows = self.tensor(rows_of(batch.targets.offsets))
        target = self.tensor(batch.targets.objects)
        settings = self.settings
        return uce_loss(mean[rows], variance[rows], target, settings.approximation, settings.backend).sum()

    def predict(self, history: History, queries: Queries) -> Iterator[tuple[slice, Tensor, Tensor]]:
        """Rows of `queries` with their mean and variance on the CPU, a tile at a time. Call `eval` first.

        Queries that are sorted by cut-off make the fewest tiles.
        """
        for rows in self._tiles(history, queries):
            with torch.no_grad():
                mean, variance = self(self.gather(history, queries[rows]))
            yield rows, mean.cpu(), variance.cpu()

    def step_bytes(self, rows: int) -> int:
        """About how much memory a training step on so many queries takes, beside the weights' own."""
        return 4 * 8 * rows * len(self.shape.entities)

    def _tiles(self, history: History, queries: Queries) -> Iterator[slice]:
        """With `batches_by_time`, a tile's queries share their cut-off."""
        tile_rows = max(16, TILE_SCORES // history.entity_count)
        breaks = (np.flatnonzero(np.diff(queries.cutoff)) + 1).tolist() if self.batches_by_time else []
        for start, stop in zip([0, *breaks], [*breaks, len(queries)], strict=True):
            for first in range(start, stop, tile_rows):
                yield slice(first, min(first + tile_rows, stop))

    def tensor(self, array: np.ndarray) -> Tensor:
        """An array on this model's device; real numbers take the parameters' precision."""
        like = next(self.parameters())
        return torch.as_tensor(
            array, dtype=like.dtype if array.dtype.kind == "f" else None, device=like.device
        )
