"""The C++ extension. The headers in csrc/ops give each argument's shape, and say which are written to."""

from numpy import ndarray

def instruction_sets() -> list[str]: ...
def prefer_huge_pages(address: int, size: int, /) -> None: ...

class Runtime:
    def __init__(self, instruction_set: str, threads: int, /) -> None: ...
    def gp_forward(
        self,
        tau: ndarray,
        y: ndarray,
        w: ndarray,
        query: ndarray,
        gamma: float,
        noise: float,
        mean: ndarray,
        variance: ndarray,
        /,
    ) -> None: ...
    def gp_backward(
        self,
        tau: ndarray,
        y: ndarray,
        w: ndarray,
        query: ndarray,
        gamma: float,
        noise: float,
        d_mean: ndarray,
        d_variance: ndarray,
        d_tau: ndarray,
        d_y: ndarray,
        d_w: ndarray,
        d_query: ndarray,
        /,
    ) -> tuple[float, float]: ...
    def uce_forward(
        self,
        mean: ndarray,
        variance: ndarray,
        target: ndarray,
        lognormal: bool,
        loss: ndarray,
        moments: ndarray,
        /,
    ) -> None: ...
    def uce_backward(
        self,
        mean: ndarray,
        variance: ndarray,
        target: ndarray,
        lognormal: bool,
        moments: ndarray,
        d_loss: ndarray,
        d_mean: ndarray,
        d_variance: ndarray,
        /,
    ) -> None: ...
    def head_posterior(
        self,
        buffer: ndarray,
        bias: ndarray,
        query: ndarray,
        gamma: float,
        noise: float,
        mean: ndarray,
        variance: ndarray,
        /,
    ) -> None: ...
    def head_statistics(
        self,
        buffer: ndarray,
        bias: ndarray,
        times: ndarray,
        gamma: float,
        noise: float,
        offsets: ndarray,
        targets: ndarray,
        statistics: ndarray,
        /,
    ) -> None: ...
    def head_gradient(
        self,
        buffer: ndarray,
        times: ndarray,
        gamma: float,
        noise: float,
        offsets: ndarray,
        targets: ndarray,
        statistics: ndarray,
        lognormal: bool,
        alpha: float,
        beta: float,
        nu: float,
        /,
    ) -> tuple[float, float, float, float]: ...
    def sparse_uce(
        self,
        buffer: ndarray,
        base_variance: ndarray,
        candidate_offsets: ndarray,
        candidates: ndarray,
        shift: ndarray,
        variance: ndarray,
        target_offsets: ndarray,
        targets: ndarray,
        lognormal: bool,
        d_base_variance: ndarray,
        d_shift: ndarray,
        d_variance: ndarray,
        /,
    ) -> float: ...
    def gather_rows(
        self, table: ndarray, offsets: ndarray, columns: ndarray, weights: ndarray, dense: ndarray, /
    ) -> None: ...
    def scatter_rows(
        self, dense: ndarray, offsets: ndarray, columns: ndarray, weights: ndarray, table: ndarray, /
    ) -> None: ...
    def dot_rows(
        self, dense: ndarray, table: ndarray, offsets: ndarray, columns: ndarray, out: ndarray, /
    ) -> None: ...
