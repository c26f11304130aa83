"""The pretrained encoder under TensorFlow: it lays out ragged ids for `Bert`, and runs them in chunks."""

import functools

import numpy as np
import tensorflow as tf

from trainer.models.bert import Bert, Layout
from trainer.models.network import Tensor
from transforms.encodings.encoding import Fitted

# oneDNN prepares anew for each shape, so sizes are rounded up to multiples of these.
_TOKEN_MULTIPLE, _COLUMN_MULTIPLE = 32, 8
_MOST_KNOWN_VECTORS = 20_000
_CHUNK_TOKENS = 1024  # So many tokens' activations stay in the processor's cache.


class Encoder(Bert):
    def __init__(self, fitted: Fitted, *, tuned_layers: int, precision: str) -> None:
        super().__init__(fitted, tuned_layers=tuned_layers, precision=precision)
        self._digest = str(fitted["digest"])

    def at_once(self, ids: tf.RaggedTensor, *, training: bool = False) -> Tensor:
        """This is the form that has gradients. There is at least one text, and none is empty."""
        return self.apply(lay_out(ids, self.heads), training=training)

    def in_chunks(self, ids: tf.RaggedTensor) -> Tensor:
        """Takes any number of texts in bounded memory, by running those of like length together."""
        order = tf.argsort(ids.row_lengths())
        ids = tf.gather(ids, order)
        chunks, _ = tf.unique(ids.row_starts() // _CHUNK_TOKENS)

        def add_chunk(number: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor]:
            rows = tf.where(ids.row_starts() // _CHUNK_TOKENS == chunks[number])[:, 0]
            return number + 1, tf.concat([vectors, self.at_once(tf.gather(ids, rows))], axis=0)

        _, vectors = tf.while_loop(
            lambda number, vectors: number < tf.size(chunks),
            add_chunk,
            (0, tf.zeros([0, self.width])),
            shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, self.width])),
            parallel_iterations=1,
        )
        return tf.gather(vectors, tf.math.invert_permutation(order))

    def pretrained_vectors(self, texts: list[np.ndarray]) -> np.ndarray:
        """Call this before any training. Fits that share texts, as folds do, then share the work on them."""
        known = _known_vectors(self._digest, self.read_layers, self.precision)
        if len(known) > _MOST_KNOWN_VECTORS:
            known.clear()
        if new := {ids.tobytes(): ids for ids in texts if ids.tobytes() not in known}:
            ids = tf.RaggedTensor.from_row_lengths(np.concatenate([*new.values()]), [*map(len, new.values())])
            known.update(zip(new, tf.function(self.in_chunks, autograph=False)(ids).numpy(), strict=True))
        return np.array([known[ids.tobytes()] for ids in texts])


@functools.lru_cache(maxsize=1)
def _known_vectors(digest: str, layers: tuple[int, ...], precision: str) -> dict[bytes, np.ndarray]:
    """Holds the last encoder's vectors, by the bytes of a text's ids."""
    return {}


def lay_out(ids: tf.RaggedTensor, heads: int) -> Layout:
    lengths = tf.cast(ids.row_lengths(), tf.int32)
    count, longest = tf.reduce_sum(lengths), tf.reduce_max(lengths)
    columns = longest + -longest % _COLUMN_MULTIPLE
    spare = [[0, _TOKEN_MULTIPLE - count % _TOKEN_MULTIPLE]]

    def place(end: Tensor, length: Tensor) -> Tensor:
        room = -end % columns  # A text that does not fit starts the next row.
        return end + length + tf.where(length > room, room, 0)

    ends = tf.scan(place, lengths, tf.constant(0))
    rows, texts = ends[-1] // columns + 1, tf.repeat(tf.range(tf.size(lengths)), lengths)
    positions = tf.range(count) - tf.gather(tf.cumsum(lengths, exclusive=True), texts)
    slots = tf.gather(ends - lengths, texts) + positions

    def in_rectangle(values: Tensor) -> Tensor:
        return tf.reshape(tf.math.unsorted_segment_sum(values, slots, rows * columns), [rows, 1, columns])

    head, owners = tf.range(heads), in_rectangle(texts + 1)
    every_slot = tf.pad(slots, spare, constant_values=ends[-1])[:, None]
    members = tf.one_hot(tf.pad(texts, spare, constant_values=-1), tf.size(lengths), axis=0)
    return Layout(
        ids=tf.pad(ids.values, spare),
        shares=members / tf.cast(lengths[:, None], tf.float32),
        positions=tf.pad(positions, spare),
        of_cells=(in_rectangle(tf.range(count) - count) + count) * heads + head[:, None],
        of_tokens=(every_slot // columns * heads + head) * columns + every_slot % columns,
        apart=owners[..., None] != owners[:, :, None],
    )
