"""The devices and machines that train together."""

import functools
import json
import os

import tensorflow as tf

from transforms.common.errors import UserError


class Cluster:
    """Every machine runs the same steps. Whatever could differ between them goes through `total`."""

    def __init__(self, strategy: tf.distribute.Strategy, *, machines: int = 1, is_chief: bool = True) -> None:
        self.strategy, self.machines, self.is_chief = strategy, machines, is_chief
        self.replicas: int = strategy.num_replicas_in_sync
        # The stream is endless, so the replicas need not ask each other whether it has ended.
        strategy.extended.experimental_enable_get_next_as_optional = False
        self._sum = tf.function(
            lambda values: strategy.reduce("SUM", strategy.run(tf.identity, (values,)), axis=None),
            autograph=False,
        )

    def total(self, *values: float) -> list[float]:
        """Sums over the machines, and so waits for them all."""
        if self.machines == 1:
            return list(values)
        sums = self._sum(tf.constant(list(map(float, values)), tf.float64)).numpy()
        return (sums / (self.replicas // self.machines)).tolist()

    def from_chief(self, *values: float) -> list[float]:
        return self.total(*(value if self.is_chief else 0 for value in values))


@functools.cache
def join() -> Cluster:
    """The machines of TF_CONFIG, or else all of this one's GPUs. Call it before any TensorFlow op runs."""
    if machines := _machines():
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
        return Cluster(strategy, machines=machines, is_chief=strategy.extended.should_checkpoint)
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return Cluster(
        tf.distribute.MirroredStrategy(devices) if len(devices) > 1 else tf.distribute.get_strategy()
    )


def own_copy(variable: tf.Variable) -> tf.Variable:
    """The running replica's. A mirrored variable itself can be neither read nor written by rows."""
    if not isinstance(variable, tf.distribute.DistributedValues):
        return variable
    replica = int(tf.get_static_value(tf.distribute.get_replica_context().replica_id_in_sync_group))
    return variable.values[replica % len(variable.values)]


def _machines() -> int:
    if not (text := os.environ.get("TF_CONFIG")):
        return 0
    try:
        config = json.loads(text)
        roles = {role: config["cluster"].get(role, []) for role in ("chief", "worker")}
        roles[config["task"]["type"]][int(config["task"]["index"])]
    except ValueError, LookupError, TypeError, AttributeError:
        example = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'
        raise UserError(f"TF_CONFIG must list the workers and say which this is, as in {example}.") from None
    return sum(map(len, roles.values()))
