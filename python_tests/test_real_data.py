"""A short training on a real benchmark, from its folder to a forecast."""

import wgpnn_fast


def test_one_epoch_on_icews14_beats_the_published_forecasters(data_dir, tmp_path):
    forecaster = wgpnn_fast.train(data_dir / "ICEWS14", tmp_path / "run", epochs=1, progress=False)
    result = forecaster.evaluate()
    assert 0.45 < result["mrr"] < 0.52  # TiRGN has 0.440; far more would be a leak
    assert abs(result["baseline"]["mrr"] - 0.374) < 0.01  # as published
    assert result["ece"] < 0.025 and 0.88 < result["set_coverage"] < 0.92
    assert "China" in set(forecaster.forecast("Japan", "Consult", top=5)["entity"])
