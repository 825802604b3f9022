"""Encodes the result of `backtest` as a JSON document."""

from mixfit.analysis.backtest import BacktestAnalysis
from mixfit.data.panel import Panel
from mixfit.risk.coverage import CoverageStatistics
from mixfit.risk.score_comparison import DieboldMarianoTest
from mixfit.serialization import Document
from mixfit.serialization.parts import build_document
from mixfit.serialization.positions import encode_positions


def encode_backtest(result: BacktestAnalysis) -> Document:
    """Encode the backtest of a series or a book."""
    body: Document = {}
    if isinstance(result.data, Panel):
        body["series"] = list(result.data.names)
        if book := result.book:
            body["book"] = [
                {"series": name, "amount": book.get(name, 0.0)} for name in result.data.names
            ]
            body |= encode_positions(book)
    settings: Document = {
        "window": result.schedule.window,
        "refit": result.options.refit,
        "refits": result.refit_count,
        "horizon": result.schedule.horizon,
        "close_only": result.close_only,
    }
    if result.options.position is not None:
        settings["position"] = result.options.position
    if result.is_resampled:
        settings["resample"] = "1d"
    models: list[Document] = [
        {
            "name": metrics.name,
            "n": result.origins.size,
            "log_score": metrics.log_score,
            "pit_p": metrics.pit_p,
            "levels": [_encode_coverage(coverage) for coverage in metrics.levels],
        }
        for metrics in result.metrics
    ]
    if model := result.source_model:
        models[0] |= {"k": model.components.k, "family": model.components.family}
    for fields, test in zip(models[1:], result.score_tests, strict=True):
        fields["diebold_mariano"] = _encode_score_test(test, result.metrics[0].name)
    body |= {"backtest": settings, "models": models}
    return build_document("backtest", result.data.provenance, body, result.warnings)


def _encode_score_test(test: DieboldMarianoTest, reference_name: str) -> Document:
    return {
        "reference": reference_name,
        "difference": test.difference,
        "standard_error": test.standard_error,
        "statistic": test.statistic,
        "p_value": test.p_value,
        "lags": test.lag_count,
    }


def _encode_coverage(coverage: CoverageStatistics) -> Document:
    return {
        "level": coverage.level,
        "breaches": coverage.breaches,
        "expected": coverage.expected,
        "kupiec_p": coverage.kupiec_p,
        "christoffersen_p": coverage.christoffersen_p,
        "es_p": coverage.es_p,
        "pinball": coverage.pinball,
        "zone": coverage.zone,
        "zone_250": coverage.zone_250,
    }
