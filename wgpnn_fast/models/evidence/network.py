"""One member of the default model: a prior mean for every object, which a GP corrects for each candidate."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wgpnn_fast.models.base import Shape, tensor_like
from wgpnn_fast.models.encoder import HistoryEncoder
from wgpnn_fast.models.evidence.description import EvidenceDescription
from wgpnn_fast.models.evidence.embeddings import Embeddings, EntityInputs
from wgpnn_fast.models.evidence.features import column_names
from wgpnn_fast.models.evidence.inputs import QueryInputs
from wgpnn_fast.models.evidence.pseudo_points import Candidates, Corrections, PseudoPoints
from wgpnn_fast.ops.ragged import pair_dot, weighted_bag
from wgpnn_fast.settings import Settings


class Network(nn.Module):
    """An object's prior mean is m = u·e_o, for the query's vector u and the object's row e_o of the table."""

    def __init__(self, settings: Settings, shape: Shape, description: EvidenceDescription) -> None:
        super().__init__()
        self.settings, self.description = settings, description
        dim, relation_ids = settings.dim, 2 * shape.relation_count + 1
        query_columns, columns = column_names(description.inputs)
        self._partner_share = columns.index("link share decayed 3")
        self.embeddings = Embeddings(len(shape.entities), relation_ids, description, dim, settings.backend)
        self.relations = nn.Parameter(0.1 * torch.randn(relation_ids, dim))
        nn.init.zeros_(self.relations[-1])  # of relations that appear after training
        self.encoder = HistoryEncoder(dim, settings.backend, slice_extras=1)
        self.query = nn.Linear(4 * dim + len(query_columns) + 1, 2 * dim)
        self.prior = nn.Linear(2 * dim, dim + description.activity_size)
        self.pseudo_points = PseudoPoints(settings, description, relation_ids, 2 * dim)
        if description.views:
            self.view = nn.Linear(dim, description.link_size, bias=False)

    def table(self, entities: EntityInputs) -> Tensor:
        tensors: Any = (x if x is None else self._tensor(x) for x in entities)
        return self.embeddings(EntityInputs(*tensors))

    def forward(
        self, inputs: QueryInputs, table: Tensor, drop: Callable[[Tensor], Tensor] = lambda x: x
    ) -> tuple[Tensor, Corrections]:
        """The vectors u, and what the pseudo-points add to the prior mean."""
        tensor, backend, evidence = self._tensor, self.settings.backend, inputs.evidence
        offsets, objects, features = map(tensor, (evidence.offsets, evidence.objects, evidence.features))
        names, query_time = table[:, : self.settings.dim].contiguous(), tensor(inputs.query_time)
        subject = names.index_select(0, tensor(inputs.subjects))
        pair = torch.cat((subject, self.relations.index_select(0, tensor(inputs.relations))), dim=1)
        state = self.encoder(pair, names, inputs.windows, tensor(inputs.slice_recency))
        shares = features[:, self._partner_share].expm1() / self.description.scales.share
        partners = weighted_bag(names, offsets, objects, shares, backend)
        learned = drop(torch.cat((pair, state, partners), dim=1))
        counted = torch.cat((tensor(evidence.query_features), query_time.unsqueeze(1)), dim=1)
        query = drop(self.query(torch.cat((learned, counted), dim=1)).relu())
        u = torch.cat((self.prior(query), tensor(inputs.kinds)), dim=1)
        prior = pair_dot(u, table, offsets, objects, backend)
        link_offsets, kinds, weights = map(tensor, evidence.links)
        views = None
        if self.description.views:
            each, ones = tensor(np.arange(len(objects) + 1)), features.new_ones(len(objects))
            views = weighted_bag(self.view(names), each, objects, ones, backend)
        candidates = Candidates(offsets, features, (link_offsets, kinds, weights), views)
        return u, self.pseudo_points(query, query_time, prior, candidates)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return tensor_like(array, self.relations)
