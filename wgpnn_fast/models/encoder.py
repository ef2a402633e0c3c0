"""The GRU that turns a query's history window into its state (the paper's equations 5 and 6)."""

import numpy as np
import torch
from torch import Tensor, nn

from wgpnn_fast.history.windows import Windows
from wgpnn_fast.ops.ragged import weighted_bag


class HistoryEncoder(nn.Module):
    """Reads [e_s, e_p, mean of a slice's objects], and what else is known of a slice, oldest slice first.

    A first step on [e_s, e_p, 0] gives a pair with no history a state of its own. The cell is
    `nn.GRUCell` with its input weights in two parts, so that [e_s, e_p] is projected once.
    """

    def __init__(self, dim: int, backend: str, slice_extras: int = 0) -> None:
        super().__init__()
        self.backend = backend
        self.from_pair = nn.Linear(2 * dim, 3 * dim)
        self.from_slice = nn.Linear(dim + slice_extras, 3 * dim, bias=False)
        self.from_state = nn.Linear(dim, 3 * dim)
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -(dim**-0.5), dim**-0.5)

    def forward(
        self, pair: Tensor, entities: Tensor, windows: Windows, extras: Tensor | None = None
    ) -> Tensor:
        """State [B, H] from pair [B, 2H], entity embeddings [E, H] and extras [B, M, slice_extras]."""
        rows, length = windows.steps.shape
        sizes = np.diff(windows.offsets)
        shares = torch.as_tensor(1 / np.repeat(sizes, sizes), dtype=pair.dtype, device=pair.device)
        offsets, objects = (
            torch.as_tensor(x, device=pair.device) for x in (windows.offsets, windows.objects)
        )
        slices = weighted_bag(entities, offsets, objects, shares, backend=self.backend)  # eq. 5
        slices = slices.view(rows, length, entities.shape[1])
        if extras is not None:
            slices = torch.cat((slices, extras), dim=2)

        constant = self.from_pair(pair)
        state = _gru_step(constant, self.from_state.bias, pair.new_zeros(()))
        filled = torch.as_tensor(sizes.reshape(rows, length, 1) > 0, device=pair.device)
        for contents, is_filled in zip(slices.unbind(1), filled.unbind(1), strict=True):
            inputs = torch.addmm(constant, contents, self.from_slice.weight.T)
            state = torch.where(is_filled, _gru_step(inputs, self.from_state(state), state), state)  # eq. 6
        return state

    def step_bytes(self, rows: int, slices: int) -> int:
        """What autograd keeps: about 16 vectors for each step of the GRU."""
        return 4 * 16 * rows * (slices + 1) * self.from_state.in_features


def _gru_step(from_input: Tensor, from_state: Tensor, state: Tensor) -> Tensor:
    input_reset, input_keep, input_new = from_input.chunk(3, dim=-1)
    state_reset, state_keep, state_new = from_state.chunk(3, dim=-1)
    new = torch.tanh(torch.addcmul(input_new, torch.sigmoid(input_reset + state_reset), state_new))
    return torch.lerp(new, state, torch.sigmoid(input_keep + state_keep))
