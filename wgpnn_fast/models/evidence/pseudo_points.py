"""From each candidate's evidence to its pseudo-points, and from those to its logit's mean and variance."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from wgpnn_fast.models.evidence.description import EvidenceDescription
from wgpnn_fast.models.evidence.features import COUNT_NAMES, column_names
from wgpnn_fast.models.listed_events import EventVectors
from wgpnn_fast.ops import weighted_gp
from wgpnn_fast.ops.candidates import candidate_network
from wgpnn_fast.ops.ragged import weighted_bag
from wgpnn_fast.settings import Settings

# The logit of a certain fact, before training.
FIRST_CEILING = 8.0
# Untrained, the model favours what is frequent and recent, so little data does no harm.
FIRST_WEIGHTS = {f"triple share {name}": 0.2 for name in COUNT_NAMES}
FIRST_WEIGHTS |= {"triple recency": 0.7, "link recency": 0.7, "popularity total": 0.3}


class Candidates(NamedTuple):
    """The tensors of `Evidence` that the network reads."""

    offsets: Tensor
    features: Tensor
    links: tuple[Tensor, Tensor, Tensor]
    views: Tensor | None


class Corrections(NamedTuple):
    """How the logits differ from the prior mean."""

    base_variance: Tensor  # [B] of the objects that are not candidates
    shift: Tensor  # [C]
    variance: Tensor  # [C]
    odds: Tensor  # [C] log-odds that the candidate is among the answers
    prior: Tensor  # [C]


class PseudoPoints(nn.Module):
    """One small network serves every candidate. The query sets its gates, its biases and the base points."""

    def __init__(
        self, settings: Settings, description: EvidenceDescription, relation_ids: int, query_size: int
    ) -> None:
        super().__init__()
        self.settings, self.description = settings, description
        names, width, link_size = (
            column_names(description.inputs)[1],
            description.width,
            description.link_size,
        )
        features, outputs = len(names), 2 + 3 * settings.points  # shift, doubt, τ, y and w
        self.link_kinds = nn.Parameter(0.1 * torch.randn(relation_ids * description.age_buckets, link_size))
        self.first = nn.Parameter(_uniform(features + link_size + 1, width))
        self.second = nn.Parameter(_uniform(width, width))
        self.last = nn.Parameter(torch.zeros(outputs, width))
        sizes = [link_size, width, width, width, features, outputs]
        self.conditions = nn.Linear(query_size, sum(sizes))
        self.ceiling = nn.Linear(query_size, 1)
        self.gamma = nn.Parameter(torch.tensor(0.5))
        if description.shared_ages:
            self.shared_kinds = EventVectors(relation_ids, description.age_buckets, link_size)
        with torch.no_grad():
            if description.shared_ages:
                self.link_kinds.mul_(0.3)
            self.link_kinds[-description.age_buckets :] = 0  # of relations that appear after training
            self.conditions.weight.zero_()
            self.ceiling.weight.zero_()
            self.ceiling.bias.fill_(FIRST_CEILING)
            gate, scale, _, _, direct, base = self.conditions.bias.zero_().split(sizes)
            gate.fill_(1)
            scale.fill_(1)
            for name, weight in FIRST_WEIGHTS.items():
                direct[names.index(name)] = weight
            base[0] = 1
            base[2 : 2 + settings.points] = torch.linspace(-1, 2.5, settings.points)

    @property
    def layer_weights(self) -> tuple[Tensor, ...]:
        return self.first, self.second, self.last

    def forward(
        self, query: Tensor, query_time: Tensor, prior: Tensor, candidates: Candidates
    ) -> Corrections:
        """From query vectors [B, query_size], their times q [B] and the candidates' prior means [C]."""
        backend, conditions = self.settings.backend, self.conditions(self.description.query_scale * query)
        kinds = self.link_kinds + self.shared_kinds() if self.description.shared_ages else self.link_kinds
        links = weighted_bag(kinds, *candidates.links, backend=backend)
        if candidates.views is not None:
            links = links + candidates.views
        scaled_prior = self.description.prior_scale * prior
        inputs = candidates.offsets, candidates.features, links, scaled_prior, conditions
        out = candidate_network(*inputs, self.first, self.second, self.last, backend=backend)
        shift, doubt, points = out.split([1, 1, len(out) - 2])

        def of_candidates(of_queries: Tensor) -> Tensor:
            return of_queries.repeat_interleave(candidates.offsets.diff(), output_size=len(prior))

        if self.settings.gp:
            mean, variance = self._posterior(points, of_candidates(query_time))
            _, base_variance = self._posterior(conditions[:, -len(points) :].T, query_time)
        else:
            mean, variance, base_variance = map(torch.zeros_like, (prior, prior, query_time))
        # A fact happens at most once a step, so certain facts share one logit: μ = ceiling + log P(fact).
        ceiling = of_candidates(self.ceiling(query)[:, 0])
        odds = torch.sigmoid(-doubt[0]) * prior + shift[0] + mean - ceiling
        shift = ceiling + functional.logsigmoid(odds) - prior
        return Corrections(base_variance, shift, variance, odds, prior)

    def _posterior(self, points: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
        """Of n GPs with raw points [3N, n], each at its own time. The kernel only sees τ − q."""
        tau, y, w = points.unflatten(0, (3, 1, self.settings.points))
        tau, now = functional.softplus(tau) - times, times.new_zeros(1, 1)
        mean, variance = weighted_gp(tau, y, w.sigmoid(), now, self.gamma, backend=self.settings.backend)
        return mean.flatten(), variance.flatten()


def _uniform(inputs: int, outputs: int) -> Tensor:
    return torch.empty(inputs, outputs).uniform_(-(inputs**-0.5), inputs**-0.5)
