"""kmeans, em, gmm and hmm."""

from typing import Any

from mixfit.cli import options
from mixfit.cli.options import FILE, Decorator, compose_decorators, define_command, define_option
from mixfit.limits import DEFAULT_K, FAMILIES, MAX_AUTO_K
lazy from mixfit.cli.run import run_command

_K_DEFAULT_HELP = f"[default: {DEFAULT_K}, or that of the initial model]"
_TOLERANCE_HELP = "Stop when less log-likelihood than this is left to gain.  [default: 1e-8]"
_CENTERS = define_option("--centers", "A,B,...", "Start from these centers.")
_EQUAL_VARIANCE = define_option(
    "--equal-variance/--unequal-variance", None, "Give all components one variance."
)
WEIGHTS = compose_decorators(
    define_option("--weights", "COLUMN", "The column of frequency weights."),
    define_option("--half-life", "ROWS", "Halve the weights every ROWS into the past."),
)


def _define_search_options(method: str, noun: str, default_family: str) -> Decorator:
    return compose_decorators(
        define_option(
            "-k",
            "N|A-B|auto",
            f"The number of {noun}, or a range to select from by BIC; auto adds {noun} while "
            f"BIC improves, up to {MAX_AUTO_K[method]}.  {_K_DEFAULT_HELP}",
        ),
        define_option(
            "--family",
            "|".join(FAMILIES),
            f"Their distribution; auto selects by BIC.  [default: {default_family}]",
            choices=FAMILIES,
        ),
        define_option("--bootstrap", "DRAWS", "Test each k of the range against k + 1."),
        options.SEED,
        _EQUAL_VARIANCE,
    )


def _define_common_options(tolerance_help: str) -> Decorator:
    return compose_decorators(
        options.INPUTS,
        define_option("--init", "MODEL", "Start from this model; - for standard input.", type=FILE),
        define_option("--max-iter", "N", "Stop after N iterations."),
        define_option("--tol", "NUMBER", tolerance_help),
        options.OUTPUTS,
        options.BINS,
        options.define_output_option(
            "--trace", None, "Show every iteration, and add them to the JSON."
        ),
        options.TABLE,
        options.ROLLING,
        options.UNATTENDED,
    )


@define_command("kmeans", "Cluster the values: the provably optimal k-means partition.")
@define_option("-k", "N", f"The number of clusters.  {_K_DEFAULT_HELP}")
@_CENTERS
@define_option("--random-start", "SEED", "Start from k rows drawn at random.")
@WEIGHTS
@_define_common_options(
    "Stop when no center moves by more sds of the data than this.  [default: 0]"
)
def kmeans(inputs: tuple[str, ...], init: str | None, **keywords: Any) -> None:
    """\b
    Examples:
      mixfit kmeans sample_data/coin.csv --plot clusters.png
      mixfit kmeans sample_data/wti.csv -k 4 --random-start 42
      mixfit kmeans sample_data/wti.csv | mixfit em

    Find the partition into k clusters with the least inertia. The table shows Lloyd's iterations
    and then the exact optimum. With --centers or --random-start, only Lloyd's algorithm runs, with
    a warning if it ends above the optimum.

    INPUT is a table or a model document; by default, standard input.
    """
    run_command("kmeans", inputs, keywords, init)


@define_command("em", "Fit a Gaussian mixture by textbook EM, from one start.")
@define_option("-k", "N", f"The number of components.  {_K_DEFAULT_HELP}")
@_CENTERS
@_EQUAL_VARIANCE
@WEIGHTS
@_define_common_options(_TOLERANCE_HELP)
@options.BAND
def em(inputs: tuple[str, ...], init: str | None, **keywords: Any) -> None:
    """\b
    Examples:
      mixfit em sample_data/coin.csv --plot fit.png
      mixfit kmeans sample_data/wti.csv | mixfit em --max-iter 20 --trace

    Fit a Gaussian mixture by expectation-maximization from one start. It converges to a local
    maximum of the likelihood. For the best mixture, use gmm, which searches many starts.

    From a kmeans document it starts with those centers, the overall variance and equal weights.
    From an em or gmm document it continues.

    INPUT is a table or a model document; by default, standard input.
    """
    run_command("em", inputs, keywords, init)


@define_command("gmm", "Fit the maximum likelihood mixture, from many starts.")
@_define_search_options("gmm", "components", "normal")
@define_option("--errors", None, "Add standard errors that allow for serial dependence.")
@WEIGHTS
@_define_common_options(_TOLERANCE_HELP)
@options.BAND
@options.JOINT
def gmm(inputs: tuple[str, ...], init: str | None, **keywords: Any) -> None:
    """\b
    Examples:
      mixfit gmm sample_data/wti.csv --plot fit.png
      mixfit gmm sample_data/wti.csv --transform log-return --errors
      mixfit gmm sample_data/coin.csv -k auto -o model.json
      mixfit gmm sample_data/market.csv --all-columns --joint --transform log-return -k 2

    Find the Gaussian mixture with the highest likelihood. gmm searches many starts, including any
    that you pass, and optimizes the best by Newton's method. If the curve is too smooth for your
    histogram, try -k auto, or mixfit compare --validation random.

    INPUT is a table or a model document; by default, standard input.
    """
    run_command("gmm", inputs, keywords, init)


@define_command("hmm", "Fit a regime-switching model: hidden states and their durations.")
@_define_search_options("hmm", "states", "auto")
@_define_common_options(_TOLERANCE_HELP)
@options.BAND
@options.JOINT
@options.define_update_option(
    "--alert-regime", "P", "Exit 4 when another state has become this likely, as 0.9."
)
def hmm(inputs: tuple[str, ...], init: str | None, **keywords: Any) -> None:
    """\b
    Examples:
      mixfit hmm sample_data/wti.csv --transform log-return --plot states.png
      mixfit gmm sample_data/coin.csv | mixfit hmm | mixfit score -o regimes.csv
      mixfit hmm sample_data/coin.csv --transform log-return -k 2 | mixfit score --walk-forward

    Fit a hidden Markov model: the states, their transition probabilities and expected durations,
    and the probability of each at the last row. For volatility regimes, pass --transform
    log-return. mixfit score labels each row, in or out of sample.

    INPUT is a table or a model document; by default, standard input.
    """
    run_command("hmm", inputs, keywords, init)
