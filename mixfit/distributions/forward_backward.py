"""The forward-backward algorithm for a batch of hidden Markov models, vectorized over time.

The input is each state's log density at each row, so the emission family is arbitrary. The rows
are split into consecutive blocks. Each block's transfer matrix is the product over its rows, a
parallel prefix scan of those matrices gives the messages that enter every block, and the recursion
then runs in all blocks at once. Python loops only over the length of one block.
"""

from typing import NamedTuple

import numpy as np

from mixfit.arrays import CHUNK_SIZE, FloatArray, exponentiate_in_place, iterate_chunks
from mixfit.distributions.hidden_markov import compute_stationary_distribution

# Rows between rescalings. A row shrinks a product by at most the least transition probability.
RESCALE_INTERVAL = 8
MIN_BLOCK_LENGTH = 16
ROWS_PER_BLOCK_LENGTH_STEP = 50_000  # bounds the block count of a long series
MIN_RELATIVE_LOG_DENSITY = -200.0  # against the most likely state; avoids underflow
FUNDAMENTAL_MATRIX_RIDGE = 1e-14


class BlockLayout(NamedTuple):
    """The division of `row_count` rows into `block_count` blocks. The last block is padded."""

    row_count: int
    block_length: int
    block_count: int

    @classmethod
    def from_row_count(cls, row_count: int) -> BlockLayout:
        block_length = MIN_BLOCK_LENGTH * max(1, row_count // ROWS_PER_BLOCK_LENGTH_STEP)
        block_count = -(-row_count // block_length)
        return cls(row_count=row_count, block_length=block_length, block_count=block_count)

    @property
    def last_block_length(self) -> int:
        """The number of rows of the last block, without its padding."""
        return self.row_count - self.block_length * (self.block_count - 1)

    def to_blocks(self, values: FloatArray) -> FloatArray:
        """Rearrange `values` from (..., row_count) to (block_length, ..., block_count)."""
        padding = [(0, 0)] * (values.ndim - 1) + [(0, self.block_length - self.last_block_length)]
        padded = np.pad(values, padding, mode="edge")
        return np.moveaxis(padded.reshape(*values.shape[:-1], -1, self.block_length), -1, 0).copy()

    def to_time_order(self, blocked: FloatArray) -> FloatArray:
        """Rearrange `blocked` from (block_length, k, block_count) to (k, row_count)."""
        return blocked.transpose(1, 2, 0).reshape(blocked.shape[1], -1)[:, : self.row_count]

    def split_block_rows(self, values_per_row: int) -> list[slice]:
        """Return slices of the block_length axis that fit in cache at `values_per_row`."""
        slice_length = max(1, 2 * CHUNK_SIZE // (values_per_row * self.block_count))
        return list(iterate_chunks(self.block_length, slice_length))


class ForwardPass(NamedTuple):
    """The filtered probabilities, and the intermediate arrays that the backward pass needs."""

    initial_probabilities: FloatArray  # (starts, k): the stationary distribution
    emissions: FloatArray  # (block_length, starts, k, block_count), with a maximum of 1 over k
    transfer_matrices: FloatArray  # (starts, block_count, k, k)
    filtered: FloatArray  # (block_length + 1, starts, k, block_count); [0] precedes the block
    log_likelihood: FloatArray  # (starts,)


class HmmPosterior(NamedTuple):
    """The result of the E step of Baum-Welch."""

    log_likelihood: FloatArray  # (starts,)
    smoothed: FloatArray  # (block_length, starts, k, block_count); zero in the padding
    transition_counts: FloatArray  # (starts, k, k), in expectation
    transition_gradient: FloatArray  # (starts, k, k): of the log-likelihood
    last_filtered: FloatArray  # (starts, k): the filtered probabilities at the last row


def run_forward_pass(
    layout: BlockLayout, log_densities: FloatArray, transition: FloatArray
) -> ForwardPass:
    """Run the scaled forward recursion from the stationary distribution.

    Parameters
    ----------
    layout : BlockLayout
        The arrangement of the rows.
    log_densities : ndarray of shape (block_length, starts, k, block_count)
        The log density of each row in each state. It is overwritten.
    transition : ndarray of shape (starts, k, k)
        Row-stochastic transition matrices.

    Returns
    -------
    ForwardPass
    """
    block_length, start_count, k, block_count = log_densities.shape
    initial_probabilities = compute_stationary_distribution(transition)
    emissions = log_densities  # exponentiated in place
    emissions[layout.last_block_length :, ..., -1] = 0.0
    log_shifts = sum(
        exponentiate_in_place(emissions[rows], MIN_RELATIVE_LOG_DENSITY).sum(axis=(0, 2))
        for rows in layout.split_block_rows(start_count * k)
    )
    transposed = transition.swapaxes(1, 2).copy()
    product_shape = (start_count, k, k, block_count)
    product = np.broadcast_to(np.eye(k)[:, :, None], product_shape)
    for row in range(block_length):
        product = (transposed @ product.reshape(start_count, k, -1)).reshape(product_shape)
        product *= emissions[row][:, :, None]
        if row % RESCALE_INTERVAL == RESCALE_INTERVAL - 1:
            product /= product.sum(axis=(1, 2), keepdims=True)
    transfer_matrices = product.transpose(0, 3, 2, 1).copy()

    filtered = np.empty((block_length + 1, start_count, k, block_count))
    normalizers = np.empty((block_length, start_count, 1, block_count))
    filtered[0] = _scan_blocks(initial_probabilities, transfer_matrices).swapaxes(1, 2)
    for row in range(block_length):
        probabilities = np.matmul(transposed, filtered[row], out=filtered[row + 1])
        probabilities *= emissions[row]
        probabilities /= np.add.reduce(probabilities, axis=1, keepdims=True, out=normalizers[row])
    return ForwardPass(
        initial_probabilities=initial_probabilities,
        emissions=emissions,
        transfer_matrices=transfer_matrices,
        filtered=filtered,
        log_likelihood=log_shifts + np.log(normalizers, out=normalizers).sum(axis=(0, 2, 3)),
    )


def _run_backward_pass(
    layout: BlockLayout, transition: FloatArray, forward_pass: ForwardPass
) -> tuple[FloatArray, FloatArray]:
    """Return the smoothed probabilities, and their ratios to the predicted probabilities.

    The ratios overwrite `forward_pass.emissions`.
    """
    filtered = forward_pass.filtered
    reversed_matrices = forward_pass.transfer_matrices[:, ::-1].swapaxes(2, 3)
    messages = _scan_blocks(np.ones_like(forward_pass.initial_probabilities), reversed_matrices)
    messages = messages[:, ::-1].swapaxes(1, 2).copy()
    messages /= np.add.reduce(filtered[-1] * messages, axis=1, keepdims=True)
    ratios = forward_pass.emissions
    smoothed = np.empty_like(ratios)
    for row in reversed(range(layout.block_length)):
        np.multiply(filtered[row + 1], messages, out=smoothed[row])
        ratios[row] *= messages
        messages = transition @ ratios[row]
        scale = 1 / np.add.reduce(filtered[row] * messages, axis=1, keepdims=True)
        ratios[row] *= scale
        messages *= scale
    ratios[layout.last_block_length :, ..., -1] = 0.0
    smoothed[layout.last_block_length :, ..., -1] = 0.0
    return smoothed, ratios


def compute_posterior(
    layout: BlockLayout, log_densities: FloatArray, transition: FloatArray
) -> HmmPosterior:
    """Run both passes. The parameters are those of `run_forward_pass`."""
    forward_pass = run_forward_pass(layout, log_densities, transition)
    smoothed, ratios = _run_backward_pass(layout, transition, forward_pass)
    direct_gradient = (forward_pass.filtered[:-1] @ ratios.swapaxes(2, 3)).sum(axis=0)
    # The stationary initial distribution depends on `transition` through the fundamental matrix.
    initial = forward_pass.initial_probabilities
    identity = (1 + FUNDAMENTAL_MATRIX_RIDGE) * np.eye(transition.shape[1])
    inverse_fundamental = identity - transition + initial[:, None]
    initial_gradient = np.matvec(transition, ratios[0, ..., 0]) - 1
    sensitivities = np.linalg.solve(inverse_fundamental, initial_gradient[..., None]).mT
    return HmmPosterior(
        log_likelihood=forward_pass.log_likelihood,
        smoothed=smoothed,
        transition_counts=transition * direct_gradient,
        transition_gradient=direct_gradient + initial[..., None] * sensitivities,
        last_filtered=forward_pass.filtered[layout.last_block_length, ..., -1].copy(),
    )


def compute_state_probabilities(
    log_densities: FloatArray, transition: FloatArray, smoothed: bool = False
) -> FloatArray:
    """Return the probability of each state at each row, for one model.

    Parameters
    ----------
    log_densities : ndarray of shape (k, n)
        The log density of each row in each state.
    transition : ndarray of shape (k, k)
        The row-stochastic transition matrix.
    smoothed : bool
        Condition on all rows. By default the probabilities are filtered, and use no later row.

    Returns
    -------
    ndarray of shape (k, n)
    """
    layout = BlockLayout.from_row_count(log_densities.shape[1])
    log_densities = layout.to_blocks(log_densities[None])
    forward_pass = run_forward_pass(layout, log_densities, transition[None])
    blocked = forward_pass.filtered[1:]
    if smoothed:
        blocked, _ = _run_backward_pass(layout, transition[None], forward_pass)
    return layout.to_time_order(blocked[:, 0])


def _scan_blocks(initial: FloatArray, transfer_matrices: FloatArray) -> FloatArray:
    """Return the message entering each block, (starts, block_count, k), by a pairwise scan.

    `initial` (starts, k) enters the first block.
    """
    start_count, block_count, k, _ = transfer_matrices.shape
    messages = np.empty((start_count, block_count, k))
    if block_count == 1:
        messages[:, 0] = initial
        return messages
    pair_count = block_count // 2
    even_matrices = transfer_matrices[:, 0::2]
    paired = even_matrices.copy()
    np.matmul(even_matrices[:, :pair_count], transfer_matrices[:, 1::2], out=paired[:, :pair_count])
    paired /= paired.sum(axis=(2, 3), keepdims=True)
    messages[:, 0::2] = _scan_blocks(initial, paired)
    odd_messages = np.vecmat(messages[:, :-1:2], even_matrices[:, :pair_count])
    messages[:, 1::2] = odd_messages / odd_messages.sum(axis=2, keepdims=True)
    return messages
