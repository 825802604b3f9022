"""Limits and defaults that both the front ends and the analysis state."""

DEFAULT_K = 3
DEFAULT_WINDOW = 1_000
DEFAULT_REFIT = 60
DEFAULT_LEVELS = (0.99, 0.975)
DEFAULT_RISK_AVERSION = 3.0
AUTO_K = {"gmm": range(1, 9), "hmm": range(1, 7)}
AUTO_JOINT_K = range(1, 7)
TRADING_DAYS_PER_YEAR = 252.0  # assumed where no dates give the length of a period
FAMILIES = ("normal", "t", "auto")
OBJECTIVES = ("es", "variance", "risk-parity", "utility")

MAX_K = {"kmeans": 100, "em": 100, "gmm": 20, "hmm": 10}  # a search grows as the cube of k
MAX_AUTO_K = {"gmm": MAX_K["gmm"], "hmm": AUTO_K["hmm"][-1]}  # for one series, while BIC improves
MAX_JOINT_K = 10
MAX_JOINT_SERIES = 100  # in a model with a matrix for each component
MAX_PANEL_SERIES = 1_000  # in a book or a portfolio
MAX_ABSOLUTE_VALUE = 1e100  # squares and their sums must stay finite
MAX_COMPONENTS = 1_000  # in a model file
MAX_DRAWS = 1_000_000_000
MAX_BOOTSTRAP = 100_000
MAX_MODEL_BYTES = 512 << 20
MAX_WINDOWS = 20_000
